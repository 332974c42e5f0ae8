package slab

import "slices"

// One counted B+tree serves all four collections. Inner nodes know how many
// elements lie below each child, so an element is found by rank as quickly as by
// key. Only leaves are ever pinned; a writer copies one that is.

func (a *arena) isRoot(r ref) bool { return a.word(a.node(r).parent).kind() != kindInner }

// position returns the parent of a node that is not the root, and its index there.
func (a *arena) position(r ref) (parent *inner, index int) {
	parent = a.inner(a.node(r).parent)
	return parent, slices.Index(parent.children[:parent.count()], r)
}

// sibling returns the node before r (-1) or after it (+1) under the same parent, or 0.
func (a *arena) sibling(r ref, direction int) ref {
	if a.isRoot(r) {
		return 0
	}
	parent, i := a.position(r)
	i += direction
	if i < 0 || i == parent.count() {
		return 0
	}
	return parent.children[i]
}

// summary returns what a parent records of a node.
func (a *arena) summary(r ref) (first uint64, size uint32) {
	if w := *a.word(r); w.kind() == kindLeaf {
		return keyHead(a.leaf(r).at(0).key()), uint32(w.count())
	}
	n := a.inner(r)
	for _, childSize := range n.sizes[:n.count()] {
		size += childSize
	}
	return n.firsts[0], size
}

// refresh brings the ancestors of a changed node up to date.
func (a *arena) refresh(r ref) {
	for ; !a.isRoot(r); r = a.node(r).parent {
		parent, i := a.position(r)
		parent.firsts[i], parent.sizes[i] = a.summary(r)
	}
}

// replaceChild puts a node in the place of another, whose parent is still set.
func (a *arena) replaceChild(old, r ref) {
	a.node(r).parent = a.node(old).parent
	if a.isRoot(old) {
		a.collection(a.node(old).parent).root = r
		return
	}
	parent, i := a.position(old)
	parent.children[i] = r
}

func (a *arena) adoptChildren(r ref) {
	n := a.inner(r)
	for _, child := range n.children[:n.count()] {
		a.node(child).parent = r
	}
}

// moveChildren moves the children of from, starting at first, to index at of to,
// and makes that the end of to. The two may be one node.
func moveChildren(to *inner, at int, from *inner, first int) {
	end := from.count()
	copy(to.firsts[at:], from.firsts[first:end])
	copy(to.children[at:], from.children[first:end])
	copy(to.sizes[at:], from.sizes[first:end])
	to.setCount(at + end - first)
}

func (s *shard) newInner() ref {
	r := s.alloc(classOf(innerBytes))
	*s.node(r) = node{word: kindInner}
	return r
}

// attachAfter adds a node as the next sibling of left, splitting ancestors that are full.
func (s *shard) attachAfter(left, r ref) {
	if s.isRoot(left) {
		root := s.newInner()
		s.replaceChild(left, root)
		s.inner(root).children[0], s.node(left).parent = left, root
		s.inner(root).setCount(1)
	} else if full := s.node(left).parent; s.word(full).count() == fanout {
		upper := s.newInner()
		moveChildren(s.inner(upper), 0, s.inner(full), fanout/2)
		s.inner(full).setCount(fanout / 2)
		s.adoptChildren(upper)
		s.attachAfter(full, upper)
	}
	parent, i := s.position(left)
	moveChildren(parent, i+2, parent, i+1)
	parent.children[i+1], s.node(r).parent = r, s.node(left).parent
	parent.firsts[i], parent.sizes[i] = s.summary(left)
	s.refresh(r)
}

// detach takes a node out of its tree, and tidies the ancestors that this thins.
func (s *shard) detach(r ref) {
	above := s.node(r).parent
	if s.isRoot(r) {
		s.collection(above).root = 0
		return
	}
	parent, i := s.position(r)
	moveChildren(parent, i, parent, i+1)
	if parent.count() == 0 {
		s.detach(above)
		s.free(above)
		return
	}
	s.refresh(above)
	if !s.mergeInner(s.sibling(above, -1), above) && !s.mergeInner(above, s.sibling(above, +1)) {
		s.shorten(above)
	}
}

func (s *shard) mergeInner(left, right ref) bool {
	if left == 0 || right == 0 || s.word(left).count()+s.word(right).count() > fanout*3/4 {
		return false
	}
	moveChildren(s.inner(left), s.word(left).count(), s.inner(right), 0)
	s.adoptChildren(left)
	s.refresh(left)
	s.detach(right)
	s.free(right)
	return true
}

// shorten replaces a root that has one child by that child.
func (s *shard) shorten(r ref) {
	for s.isRoot(r) && s.word(r).kind() == kindInner && s.word(r).count() == 1 {
		child := s.inner(r).children[0]
		s.replaceChild(r, child)
		s.free(r)
		r = child
	}
}

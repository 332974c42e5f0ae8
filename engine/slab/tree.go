package slab

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"
)

// One counted B+tree serves all four collections. Inner nodes know how many
// elements lie below each child, so an element is found by rank as quickly as by
// key. Only leaves are ever pinned; a writer copies one that is.

// place is an element's leaf and its index there.
type place struct {
	leaf  ref
	index int
}

// placeAt finds the element of a rank. The rank after the last gives the end of
// the last leaf. The tree must not be empty.
func (a *arena) placeAt(root ref, rank int) place {
	r := root
	for a.word(r).kind() == kindInner {
		n, i := a.inner(r), 0
		for last := n.count() - 1; i < last && rank >= int(n.sizes[i]); i++ {
			rank -= int(n.sizes[i])
		}
		r = n.children[i]
	}
	return place{r, rank}
}

func (a *arena) entryAt(root ref, rank int) packed {
	p := a.placeAt(root, rank)
	return a.leaf(p.leaf).at(p.index)
}

// keyHead returns the first 8 bytes of a key as a number that sorts like them.
func keyHead(key []byte) uint64 {
	if len(key) >= 8 {
		return binary.BigEndian.Uint64(key)
	}
	var padded [8]byte
	copy(padded[:], key)
	return binary.BigEndian.Uint64(padded[:])
}

// rankOf counts the elements whose key is below key or, if inclusive, not above it.
func (a *arena) rankOf(c *collection, key []byte, inclusive bool) (rank int) {
	if c.root == 0 {
		return 0
	}
	head, r := keyHead(key), c.root
	for a.word(r).kind() == kindInner {
		n := a.inner(r)
		low, high := 1, n.count()
		for low < high {
			middle := int(uint(low+high) / 2)
			before := n.firsts[middle] < head
			if n.firsts[middle] == head { // Only hex bkeys can differ further.
				before = inclusive && !c.hex || c.hex && precedes(a.entryAt(n.children[middle], 0).key(), key, inclusive)
			}
			if before {
				low = middle + 1
			} else {
				high = middle
			}
		}
		for _, size := range n.sizes[:low-1] {
			rank += int(size)
		}
		r = n.children[low-1]
	}
	e := a.leaf(r)
	// The search would miss the cache several times in turn, and its caller again.
	prefetchRange(addressOf(&e.data[0]), len(e.data))
	if len(key) == 8 && !c.hex {
		return rank + e.rankOfNumber(head, inclusive)
	}
	low, high := 0, len(e.ends)
	for low < high {
		middle := int(uint(low+high) / 2)
		other := e.at(middle).key()
		if otherHead := keyHead(other); otherHead < head || otherHead == head && precedes(other, key, inclusive) {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return rank + low
}

// rankOfNumber searches a leaf whose keys are numbers. It selects where the
// search above branches, since no processor can predict those branches.
func (e entries) rankOfNumber(number uint64, inclusive bool) int {
	if inclusive {
		if number++; number == 0 {
			return len(e.ends)
		}
	}
	numberAfter := func(end uint16) uint64 { return binary.BigEndian.Uint64(e.data[int(end)+entryHeaderBytes:]) }
	if numberAfter(0) >= number {
		return 0
	}
	below := 0
	for left := len(e.ends); left > 1; left -= left / 2 {
		_, less := bits.Sub64(numberAfter(e.ends[below+left/2-1]), number, 0)
		below += left / 2 & -int(less)
	}
	return below + 1
}

func precedes(a, b []byte, inclusive bool) bool {
	order := bytes.Compare(a, b)
	return order < 0 || order == 0 && inclusive
}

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
	if i += direction; i < 0 || i == parent.count() {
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
	if moveChildren(parent, i, parent, i+1); parent.count() == 0 {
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

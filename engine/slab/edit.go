package slab

import (
	"math/bits"
	"slices"

	"github.com/quiver-cache/quiver/engine"
)

// The three changes to a tree: insert, replace and remove.

// mayGrow says whether an element that adds so many bytes can be written.
func (o *operation) mayGrow(bytes int64) engine.Status {
	pages := operationPages
	if o.root == 0 { // Creating the collection may have used the other spare pages.
		pages = 1
	}
	if len(o.spare) < pages || bytes > 0 && o.atItsLimit() {
		return engine.NoMemory
	}
	return engine.OK
}

// atItsLimit reports that the collection may take no more memory.
func (o *operation) atItsLimit() bool {
	if o.header(o.entry.item).sticky() {
		return o.stickyFull()
	}
	return !o.config.NoEviction && o.itemBytes(o.entry.item) >= o.limits.Load().MaxCollectionBytes()
}

// insert gives an element a rank.
func (o *operation) insert(rank int, p packed) engine.Status {
	if status := o.mayGrow(p.bytes()); status != engine.OK {
		return status
	}
	o.image.reset()
	if o.root == 0 {
		o.image.add(p)
		o.root = o.newLeaf(&o.image, 0, 1)
		o.node(o.root).parent = o.entry.item
	} else {
		o.splice(o.placeAt(o.root, rank), 0, p)
	}
	o.grow(1, p.bytes())
	return engine.OK
}

// replace puts an element in the place of the one at a rank.
func (o *operation) replace(rank int, p packed) engine.Status {
	at := o.placeAt(o.root, rank)
	old := o.leaf(at.leaf).at(at.index)
	growth := p.bytes() - old.bytes()
	if len(p) == len(old) && p.blob() == old.blob() && o.node(at.leaf).pins == 0 {
		copy(old, p)
		return engine.OK
	}
	if status := o.mayGrow(growth); status != engine.OK {
		return status
	}
	o.image.reset()
	o.splice(at, 1<<at.index, p)
	o.grow(0, growth)
	return engine.OK
}

func (o *operation) grow(elements int, bytes int64) {
	o.size += uint32(elements)
	o.elementBytes += bytes
	o.account(o.entry.item, 0, bytes)
}

// splice rewrites a leaf with p at a place, and without the entries in removed.
func (o *operation) splice(at place, removed uint64, p packed) {
	m, before := &o.image, maskOf(0, at.index)
	m.addFrom(&o.arena, at.leaf, before)
	m.add(p)
	m.addFrom(&o.arena, at.leaf, ^before&^removed)
	count := len(m.ends)
	if count <= maxEntries && m.leafBytes(0, count) <= maxLeafBytes {
		o.rewrite(at.leaf, removed, p.blob())
		return
	}
	// An insert at either end splits there, so that a growing tree has full leaves.
	middle, _ := slices.BinarySearch(m.ends, uint16(len(m.data)/2))
	switch at.index {
	case 0:
		middle = 1
	case count - 1:
		middle = count - 1
	}
	middle = min(max(middle, 1), count-1)
	left, right := o.newLeaf(m, 0, middle), o.newLeaf(m, middle, count)
	o.replaceChild(at.leaf, left)
	o.discardNode(at.leaf)
	o.attachAfter(left, right)
}

// rewrite gives a leaf the image's entries, which lack those in removed and may
// bring the blob added. It returns the leaf, which is a new one if the old is
// pinned or of the wrong size.
func (o *operation) rewrite(leaf ref, removed uint64, added ref) ref {
	m := &o.image
	have, want := o.info[leaf.page()].class, classOf(m.leafBytes(0, len(m.ends)))
	// A leaf that has shrunk a little stays, in case it grows again.
	if o.node(leaf).pins > 0 || want > have || chunkBytes[want] < chunkBytes[have]*3/4 && o.canAfford(want) {
		fresh := o.newLeaf(m, 0, len(m.ends))
		o.replaceChild(leaf, fresh)
		o.discardNode(leaf)
		o.refresh(fresh)
		return fresh
	}
	if added != 0 {
		o.large(added).pins++
	}
	o.eachBlob(leaf, removed, func(b ref) { o.dropBlob(b, leaf) })
	if added != 0 {
		o.blob(added).leaf = leaf
	}
	o.writeLeaf(leaf, m, 0, len(m.ends))
	o.refresh(leaf)
	return leaf
}

// canAfford reports whether a chunk can be had for an optional change, such as merging
// leaves. The rest of the removal may be counting on the free chunks of an open page.
func (o *operation) canAfford(c class) bool {
	return len(o.spare) > o.promisedPages || o.promisedPages == 0 && o.hasFree(c)
}

// pagesToRemove returns how many pages it may take to copy the leaves that lose
// some of their entries but are pinned, or are about to be.
func (o *operation) pagesToRemove(spans []span, pinning bool) (pages int) {
	var copies [engine.Classes]int
	for _, sp := range spans {
		e := o.leaf(sp.leaf)
		if sp.mask == e.all() || !pinning && o.node(sp.leaf).pins == 0 {
			continue
		}
		size := e.leafBytes(0, len(e.ends))
		for mask := sp.mask; mask != 0; mask &= mask - 1 {
			size -= endBytes + len(e.at(bits.TrailingZeros64(mask)))
		}
		c := classOf(size)
		if copies[c]%chunksPerPage[c] == 0 {
			pages++
		}
		copies[c]++
	}
	return pages
}

// remove takes out the elements of spans, which are in the tree's order, one for
// each leaf. The shard must have pagesToRemove spare.
func (o *operation) remove(spans []span) {
	o.promisedPages = o.pagesToRemove(spans, false)
	var last ref
	for _, sp := range spans {
		e, bytes := o.leaf(sp.leaf), int64(0)
		for mask := sp.mask; mask != 0; mask &= mask - 1 {
			bytes += e.at(bits.TrailingZeros64(mask)).bytes()
		}
		o.grow(-bits.OnesCount64(sp.mask), -bytes)
		if sp.mask == e.all() {
			o.detach(sp.leaf)
			o.discardNode(sp.leaf)
			continue
		}
		o.image.reset()
		o.image.addFrom(&o.arena, sp.leaf, ^sp.mask)
		last = o.rewrite(sp.leaf, sp.mask, 0)
		// Merge only with the previous leaf here, since the next may be in a later span.
		if merged := o.mergeLeaves(o.sibling(last, -1), last); merged != 0 {
			last = merged
		}
	}
	if last != 0 {
		o.mergeLeaves(last, o.sibling(last, +1))
	}
}

// mergeLeaves joins two neighbours that have grown small, or returns 0.
func (o *operation) mergeLeaves(left, right ref) ref {
	if left == 0 || right == 0 {
		return 0
	}
	a, b := o.leaf(left), o.leaf(right)
	count, size := len(a.ends)+len(b.ends), a.leafBytes(0, len(a.ends))+b.leafBytes(0, len(b.ends))-nodeBytes
	if count > maxEntries/2 || size > maxLeafBytes/2 || len(o.spare) <= o.promisedPages {
		return 0
	}
	o.image.reset()
	o.image.addFrom(&o.arena, left, allEntries)
	o.image.addFrom(&o.arena, right, allEntries)
	merged := o.newLeaf(&o.image, 0, count)
	o.replaceChild(left, merged)
	o.discardNode(left)
	o.refresh(merged)
	o.detach(right)
	o.discardNode(right)
	return merged
}

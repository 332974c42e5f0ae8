package slab

import "github.com/quiver-cache/quiver/engine"

// candidatePages is how many open pages are compared to find a sparse one.
const candidatePages = 8

// compact empties a page into the free chunks of its class, which is how memory
// moves between sizes. Unless desperate, it waits for half a page more than it
// needs, or a class would lose the page that it has only just been given.
// The garbage list must be empty.
func (s *shard) compact(desperate bool) bool {
	if desperate {
		s.noteLooseClasses()
	}
	for c := s.looseClasses.first(); c != 0; c = s.looseClasses.first() {
		pages := &s.classes[c]
		s.looseClasses.remove(c) // The next free in the class sets it again.
		if pages.open == 0 || pages.free < chunksPerPage[c] || !desperate && pages.free < chunksPerPage[c]*3/2 {
			continue
		}
		if p := s.sparsePage(pages); p != 0 {
			s.evacuate(p)
			s.looseClasses.add(c)
			return true
		}
	}
	return false
}

// sparsePage picks an open page whose chunks can all move, or returns 0.
func (s *shard) sparsePage(pages *classPages) page {
	for range 2 {
		best, p := pages.open, pages.open
		for range candidatePages {
			p = s.info[p].links[ringOfOpen].next
			if s.info[p].used < s.info[best].used {
				best = p
			}
		}
		movable := true
		s.chunks(best, func(r ref) bool {
			movable = s.movable(r)
			return movable
		})
		if movable {
			return best
		}
		// The page will be filled instead, once it comes first. Look behind it.
		pages.open = s.info[best].links[ringOfOpen].next
	}
	return 0
}

func (s *shard) movable(r ref) bool {
	switch w := *s.word(r); w.kind() {
	case kindSmall, kindLarge:
		return w.stage() != unlinked && !s.pinned(r)
	case kindBlob:
		leaf := s.blob(r).leaf
		return s.large(r).pins == 1 && leaf != 0 && s.movable(leaf)
	case kindFragment:
		return s.movable(s.fragment(r).owner)
	case kindLeaf:
		return s.node(r).pins == 0
	default:
		return true
	}
}

func (s *shard) evacuate(p page) {
	c := s.info[p].class
	pages := &s.classes[c]
	s.chunks(p, func(r ref) bool {
		if w := *s.word(r); w.small() || w.kind() == kindLarge {
			x, tag := s.homeOf(r)
			x.prefetch(tag)
		}
		return true
	})
	s.chunks(p, func(from ref) bool {
		if pages.open == p {
			pages.open = s.info[p].links[ringOfOpen].next
		}
		to := s.alloc(c)
		copy(s.bytes(to, chunkBytes[c]), s.bytes(from, chunkBytes[c]))
		s.repoint(from, to)
		s.free(from)
		return true
	})
}

// repoint makes all that referred to a chunk refer to its copy.
func (s *shard) repoint(from, to ref) {
	switch s.word(to).kind() {
	case kindSmall, kindLarge:
		s.repointSlot(s.entryOf(from).place, to)
		s.noteExpiry(to)
		if s.info[from.page()].mayHaveCold {
			s.info[to.page()].mayHaveCold = true
		}
		s.repointBlocks(to)
		if s.typeOf(to) != engine.KV && s.collection(to).root != 0 {
			s.node(s.collection(to).root).parent = to
		}
	case kindBlob:
		s.leaf(s.blob(to).leaf).repointBlob(from, to)
		s.repointBlocks(to)
	case kindFragment:
		link := &s.large(s.fragment(to).owner).fragment
		for *link != from {
			link = &s.fragment(*link).next
		}
		*link = to
	case kindLeaf:
		s.replaceChild(from, to)
		s.eachBlob(to, allEntries, func(b ref) { s.blob(b).leaf = to })
	case kindInner:
		s.replaceChild(from, to)
		s.adoptChildren(to)
	case kindPrefix:
		*s.numberSlot(s.prefix(to).number) = to
	}
}

func (s *shard) repointBlocks(owner ref) {
	if s.isSmall(owner) {
		return
	}
	for r := s.large(owner).fragment; r != 0 && int(s.fragment(r).payloadLen) == blockPayload; r = s.fragment(r).next {
		s.fragment(r).owner = owner
	}
}

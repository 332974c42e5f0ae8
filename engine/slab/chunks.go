package slab

import "github.com/quiver-cache/quiver/engine"

// A page in use is in two rings of its shard.
const (
	// ringOfAll has every page that is cut into chunks, for the sweep.
	ringOfAll = iota
	// ringOfOpen has the pages of one class that have a free chunk.
	ringOfOpen
)

// classPages is a shard's memory of one class.
type classPages struct {
	open        page
	pages, free int
}

// addToRing puts p last in the ring that starts at *first.
func (a *arena) addToRing(ring int, first *page, p page) {
	link := &a.info[p].links[ring]
	if *first == 0 {
		link.next, link.previous, *first = p, p, p
		return
	}
	link.next, link.previous = *first, a.info[*first].links[ring].previous
	a.info[link.next].links[ring].previous = p
	a.info[link.previous].links[ring].next = p
}

func (a *arena) removeFromRing(ring int, first *page, p page) {
	link := &a.info[p].links[ring]
	if link.next == p {
		*first = 0
		return
	}
	a.info[link.next].links[ring].previous = link.previous
	a.info[link.previous].links[ring].next = link.next
	if *first == p {
		*first = link.next
	}
}

// takeSpare returns a page of unknown contents. The caller has seen that there is one.
func (s *shard) takeSpare() page {
	last := len(s.spare) - 1
	p := s.spare[last]
	s.spare = s.spare[:last]
	return p
}

// alloc returns a chunk of unknown contents, whose word the caller must set. The
// class must have a free chunk, or the shard a spare page.
func (s *shard) alloc(c class) ref {
	if s.asideClass == c {
		s.asideClass = 0
		return s.aside
	}
	pages := &s.classes[c]
	if pages.open == 0 {
		s.openPage(c)
	}
	p := pages.open
	info := &s.info[p]
	r := p.start()
	if info.free != 0 {
		r += ref(info.free - 1)
		info.free = at[freeChunk](s.memory, r).next
	} else {
		r += ref(info.fresh)
		info.fresh += uint16(chunkBytes[c])
	}
	pages.free--
	info.used++
	if int(info.used) == chunksPerPage[c] {
		s.removeFromRing(ringOfOpen, &pages.open, p)
	}
	return r
}

func (s *shard) openPage(c class) {
	p := s.takeSpare()
	info, pages := &s.info[p], &s.classes[c]
	info.free, info.fresh, info.used, info.class, info.earliest = 0, 0, 0, c, engine.Sticky
	info.mayHaveCold = false
	s.addToRing(ringOfAll, &s.sweep.next, p)
	s.addToRing(ringOfOpen, &pages.open, p)
	pages.pages++
	pages.free += chunksPerPage[c]
	s.chunkPages++
}

// hasFree reports whether a chunk can be had without a page.
func (s *shard) hasFree(c class) bool { return s.asideClass == c || s.classes[c].open != 0 }

// setAside frees a chunk, but keeps it from its page for now. A store mostly
// frees a chunk of the size that the next one needs, and this spares both the
// cache misses of the page's description and its neighbours in the ring.
func (s *shard) setAside(r ref, c class) {
	s.freeAside()
	if underRaceDetector {
		s.poison(r, chunkBytes[c])
	}
	*s.word(r), s.aside, s.asideClass = kindFree, r, c
}

// freeAside must come before a page is examined or emptied.
func (s *shard) freeAside() {
	if s.asideClass != 0 {
		s.asideClass = 0
		s.free(s.aside)
	}
}

// free takes back a chunk. A page's last makes the page spare.
func (s *shard) free(r ref) {
	p := r.page()
	info := &s.info[p]
	c := info.class
	pages := &s.classes[c]
	if underRaceDetector {
		s.poison(r, chunkBytes[c])
	}
	*at[freeChunk](s.memory, r) = freeChunk{word: kindFree, next: info.free}
	info.free = uint16(r-p.start()) + 1
	if int(info.used) == chunksPerPage[c] {
		s.addToRing(ringOfOpen, &pages.open, p)
		pages.open = p // The chunk is warm, so it should be the next one used.
	}
	pages.free++
	info.used--
	if info.used == 0 {
		s.closePage(p)
	} else if pages.free >= chunksPerPage[c] {
		s.looseClasses.add(c)
	}
}

func (s *shard) closePage(p page) {
	c := s.info[p].class
	pages := &s.classes[c]
	s.removeFromRing(ringOfOpen, &pages.open, p)
	s.leavePage(p)
	s.removeFromRing(ringOfAll, &s.sweep.next, p)
	pages.pages--
	pages.free -= chunksPerPage[c]
	s.chunkPages--
	s.spare = append(s.spare, p)
}

func (a *arena) poison(r ref, size int) {
	chunk := a.bytes(r, size)
	chunk[0] = 0xdb
	for done := 1; done < size; done *= 2 {
		copy(chunk[done:], chunk[:done])
	}
}

// chunks calls visit on each chunk in use in a page, until it returns false or
// has freed them all.
func (s *shard) chunks(p page, visit func(ref) bool) {
	info := &s.info[p]
	step := ref(chunkBytes[info.class])
	for r, end := p.start(), p.start()+ref(info.fresh); r < end && info.used > 0; r += step {
		if s.word(r).kind() != kindFree && !visit(r) {
			return
		}
	}
}

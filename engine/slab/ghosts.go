package slab

// ghosts remembers about as many evicted keys as the shard has items. A newer
// ghost overwrites an older one, so nothing has to be aged.
type ghosts struct {
	pages []page
	// size is a power of two, or 0 before the first eviction.
	size uint64
}

// ghost is 14 bits of a key's hash, and two marks.
type ghost uint16

const (
	ghostFromMain ghost = 1 << 15
	// ghostMissed says that a read has asked for the key since it was evicted.
	ghostMissed ghost = 1 << 14
	ghostMarks        = ghostFromMain | ghostMissed

	minGhosts     = 64
	ghostsPerPage = pageBytes / 2
)

// locate needs a table that has a size.
func (g *ghosts) locate(tag uint64) (slot ref, fingerprint ghost) {
	mixed := tag >> 32 * 0x9e3779b97f4a7c15
	i := mixed >> 24 & (g.size - 1)
	return g.pages[i/ghostsPerPage].start() + ref(i%ghostsPerPage)*2, max(ghost(mixed>>50), 1)
}

func (s *shard) ghostSlot(tag uint64) (*ghost, ghost) {
	slot, fingerprint := s.ghosts.locate(tag)
	return at[ghost](s.memory, slot), fingerprint
}

// ghostAddress is where to prefetch a key's ghost, or 0. It needs no lock.
func (s *shard) ghostAddress(tag uint64) uintptr {
	g := s.publishedGhosts.Load()
	if g == nil {
		return 0
	}
	slot, _ := g.locate(tag)
	return s.address(slot)
}

func (s *shard) resizeGhosts(size uint64) {
	s.ghosts.size = size
	s.publishedGhosts.Store(new(s.ghosts))
}

// addGhost remembers a key that is being evicted.
func (s *shard) addGhost(tag uint64, from stage) {
	s.fitGhosts()
	if s.ghosts.size == 0 {
		return
	}
	slot, fingerprint := s.ghostSlot(tag)
	if from == inMain {
		fingerprint |= ghostFromMain
	}
	*slot = fingerprint
}

// findGhost returns the ghost of a key that was evicted lately, or nil.
func (s *shard) findGhost(tag uint64) *ghost {
	if s.ghosts.size == 0 {
		return nil
	}
	slot, fingerprint := s.ghostSlot(tag)
	if *slot&^ghostMarks != fingerprint {
		return nil
	}
	return slot
}

// noteMiss learns from a read that found no item, if an eviction was the cause.
func (s *shard) noteMiss(tag uint64) {
	g := s.findGhost(tag)
	if g == nil {
		return
	}
	s.evictions.GetEvicted++
	if *g&ghostMissed == 0 {
		*g |= ghostMissed
		s.hand.adapt(*g&ghostFromMain != 0, s.itemCount())
	}
}

// takeGhost forgets a key that is being stored again, and reports whether it was missed.
func (s *shard) takeGhost(tag uint64) (missed bool) {
	if g := s.findGhost(tag); g != nil {
		missed, *g = *g&ghostMissed != 0, 0
	}
	return missed
}

// fitGhosts moves the table a step towards the number of items. Doubling or
// halving it keeps half of the ghosts.
func (s *shard) fitGhosts() {
	g, items := &s.ghosts, uint64(s.itemCount())
	wanted := max(2*g.size, minGhosts)
	switch {
	case s.shrinkGhosts():
	case g.size > 0 && 5*g.size >= 3*items:
	case uint64(len(g.pages))*ghostsPerPage >= wanted:
		s.resizeGhosts(wanted)
	case len(s.spare) > operationPages:
		p := s.takeSpare()
		clear(s.bytes(p.start(), pageBytes))
		g.pages = append(g.pages, p)
	}
}

// shrinkGhosts halves the table if it is too large, and reports whether it did.
func (s *shard) shrinkGhosts() bool {
	g := &s.ghosts
	if g.size <= max(minGhosts, 2*uint64(s.itemCount())) {
		return false
	}
	s.resizeGhosts(g.size / 2)
	kept := int((g.size + ghostsPerPage - 1) / ghostsPerPage)
	s.spare, g.pages = append(s.spare, g.pages[kept:]...), g.pages[:kept]
	return true
}

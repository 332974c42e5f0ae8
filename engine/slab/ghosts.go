package slab

// ghosts remembers about as many evicted keys as the shard has items, in a byte
// each: seven bits of the key's hash, and the queue that it was evicted from. A
// newer ghost overwrites an older one, so nothing has to be aged.
type ghosts struct {
	pages []page
	// size is a power of two, or 0 before the first eviction.
	size uint64
}

const (
	minGhosts     = 64
	ghostFromMain = 0x80
)

func (s *shard) ghostOf(tag uint64) (slot *byte, fingerprint byte) {
	g := &s.eviction.ghosts
	mixed := tag >> 32 * 0x9e3779b97f4a7c15
	i := mixed >> 24 & (g.size - 1)
	return &s.memory[g.pages[i/pageBytes].start()+ref(i%pageBytes)], max(byte(mixed>>57), 1)
}

// bury remembers a key that is being evicted.
func (s *shard) bury(tag uint64, w word) {
	if s.fitGhosts(); s.eviction.ghosts.size > 0 {
		slot, fingerprint := s.ghostOf(tag)
		if *slot = fingerprint; w&inMain != 0 {
			*slot |= ghostFromMain
		}
	}
}

// exhume reports whether a key was evicted lately, and from where, and forgets it.
func (s *shard) exhume(tag uint64) (found, fromMain bool) {
	if s.eviction.ghosts.size == 0 {
		return false, false
	}
	slot, fingerprint := s.ghostOf(tag)
	if found, fromMain = *slot&^ghostFromMain == fingerprint, *slot&ghostFromMain != 0; found {
		*slot = 0
	}
	return found, fromMain
}

// fitGhosts moves the table a step towards the number of items. Doubling or
// halving it keeps half of the ghosts.
func (s *shard) fitGhosts() {
	g, items := &s.eviction.ghosts, uint64(s.items.count)
	switch wanted := max(2*g.size, minGhosts); {
	case s.shrinkGhosts():
	case g.size > 0 && 5*g.size >= 3*items:
	case uint64(len(g.pages))*pageBytes >= wanted:
		g.size = wanted
	case len(s.spare) > operationPages:
		p := s.takeSpare()
		clear(s.bytes(p.start(), pageBytes))
		g.pages = append(g.pages, p)
	}
}

// shrinkGhosts halves the table if it is too large, and reports whether it did.
func (s *shard) shrinkGhosts() bool {
	g := &s.eviction.ghosts
	if g.size <= max(minGhosts, 2*uint64(s.items.count)) {
		return false
	}
	g.size /= 2
	kept := int((g.size + pageBytes - 1) / pageBytes)
	s.spare, g.pages = append(s.spare, g.pages[kept:]...), g.pages[:kept]
	return true
}

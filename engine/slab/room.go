package slab

import "math/rand/v2"

const (
	// linkPages is what linking an item may take: a prefix record, and its number.
	linkPages = 2
	// operationPages is the most that an operation takes, unless it asks for
	// more: two leaves, inner nodes, and a copy of the leaf that it trims.
	operationPages = 4
	// reservePages is what makeRoom keeps spare. Those above operationPages feed
	// the index and the eviction tables.
	reservePages = operationPages + 2
	// maxSparePages leaves a margin, so that pages do not go to the pool and back.
	maxSparePages = reservePages + 2

	// stepsPerPage bounds the work of freeing one page. That is enough to evict
	// a page's worth in every class.
	stepsPerPage = 1 << 15
	// evictionsPerComparison is how often a full shard asks whether another has more than its share.
	evictionsPerComparison = 128
	// shardsAskedWithoutEviction bounds the locks that a refusal takes, for a full
	// cache that may not evict refuses all the time.
	shardsAskedWithoutEviction = 4
)

// makeRoom sees that the shard has a chunk of class c, unless that is 0, and
// pages spare pages beyond its reserve. It may evict, move chunks and let go of
// the lock meanwhile, so call it before looking anything up.
func (s *shard) makeRoom(c class, pages int) bool {
	return s.garbage == 0 && s.hasRoom(c, pages) || s.findRoom(c, pages)
}

func (s *shard) hasRoom(c class, pages int) bool {
	if c != 0 && !s.hasFree(c) {
		pages++
	}
	return len(s.spare) >= reservePages+pages
}

func (s *shard) findRoom(c class, pages int) bool {
	s.collectGarbage(2) // Each operation leaves less than this.
	s.sweep.fruitless = 0
	evicting := !s.config.NoEviction
	for range (reservePages + pages + 1) * stepsPerPage {
		if s.hasRoom(c, pages) {
			return true
		}
		if p := s.pool.take(); p != 0 {
			s.spare = append(s.spare, p)
		} else if !s.takeFromRicher() && !s.freeSomething(evicting) && !s.takeFromAny() && (!evicting || !s.evictRegardless()) {
			break
		}
	}
	return s.hasRoom(c, pages)
}

// freeSomething does one step towards free memory, the least harmful first, and
// reports false if none is left.
func (s *shard) freeSomething(evicting bool) bool {
	switch {
	case s.asideClass != 0:
		s.freeAside()
		return true
	case s.garbage != 0:
		s.collectGarbage(4)
		return true
	case s.sweep.fruitless < sweepsBeforeEviction && s.sweepPage():
		return true
	case s.looseClasses != 0 && s.compact(false):
		return true
	case s.pool.overLimit() && s.shrinkTables():
		return true
	case evicting && s.evict():
		return true
	default:
		return s.compact(true) || s.sweep.fruitless < sweepsBeforeRefusal && s.sweepRegardless()
	}
}

// shrinkTables does one step of fitting the tables to fewer items. After a limit
// has been lowered they alone may be above it. An index may use up the reserve,
// since it soon gives back twice what it takes.
func (s *shard) shrinkTables() bool {
	for _, x := range [...]*index{&s.items, &s.prefixes.names} {
		if s.shrinking(x) && s.resize(x, 0) {
			return true
		}
	}
	return s.dropStaleProbation() || s.shrinkGhosts()
}

// takeFromRicher now and then takes a page from a shard that has clearly more
// items. Keys spread evenly, so a shard has fewer only if it is too small for
// its share, perhaps because it holds a large value or collection.
func (s *shard) takeFromRicher() bool {
	e := &s.eviction
	if len(s.shards) == 1 || e.sinceComparison < min(evictionsPerComparison, s.items.count/evictionsPerComparison) {
		return false
	}
	e.sinceComparison = 0
	other := s.shards[(s.id+1+rand.IntN(len(s.shards)-1))%len(s.shards)]
	return s.takeFrom(other, s.items.count+s.items.count/8+2)
}

func (s *shard) takeFromAny() bool {
	others, first := len(s.shards)-1, rand.IntN(len(s.shards))
	asked := others
	if s.config.NoEviction {
		asked = min(others, shardsAskedWithoutEviction)
	}
	for i := range asked {
		if s.takeFrom(s.shards[(s.id+1+(first+i)%others)%len(s.shards)], 0) {
			return true
		}
	}
	return false
}

// takeFrom has another shard give up a page, by evicting only if it has at least
// so many items. It holds one lock at a time.
func (s *shard) takeFrom(other *shard, items int) bool {
	s.mu.Unlock()
	other.mu.Lock()
	var p page
	if richer := other.items.count >= items; richer || other.garbage != 0 {
		p = other.surrenderPage(richer)
	}
	other.unlock()
	s.mu.Lock()
	if p != 0 {
		s.spare = append(s.spare, p)
	}
	return p != 0
}

// surrenderPage frees a page beyond the reserve, or returns 0.
func (s *shard) surrenderPage(evicting bool) page {
	s.sweep.fruitless = 0
	evicting = evicting && !s.config.NoEviction
	for range (reservePages + 1) * stepsPerPage {
		if len(s.spare) > reservePages {
			return s.takeSpare()
		}
		if !s.freeSomething(evicting) && (!evicting || !s.evictRegardless()) {
			break
		}
	}
	return 0
}

// Maintain gives each of its shards one short step.
func (h *handle) Maintain(part, parts int) (more bool) {
	if part >= len(h.shards) {
		return false
	}
	// Shards take turns, so that a slice stays short however many there are.
	for range (len(h.shards) - part + parts - 1) / parts {
		if h.maintained += parts; h.maintained%parts != part || h.maintained >= len(h.shards) {
			h.maintained = part
		}
		s := h.shards[h.maintained]
		s.mu.Lock()
		more = s.maintain()
		s.unlock()
		if more {
			return true
		}
	}
	return h.pool.trim()
}

func (s *shard) maintain() (worked bool) {
	s.freeAside()
	switch {
	case s.garbage != 0:
		s.collectGarbage(32)
		return true
	case s.sweepPage():
		return true
	case s.pool.overLimit():
		p := s.surrenderPage(true)
		if p != 0 {
			s.pool.put(p)
		}
		return p != 0
	}
	for _, x := range [...]*index{&s.items, &s.prefixes.names} {
		if x.next.Load() != nil || s.wantedPages(x) != len(x.current.Load().pages) {
			s.refillFromPool()
			worked = s.resize(x, operationPages) || worked
		}
	}
	return worked || s.dropStaleProbation() || s.shrinkGhosts()
}

func (s *shard) refillFromPool() {
	for len(s.spare) < reservePages {
		p := s.pool.take()
		if p == 0 {
			return
		}
		s.spare = append(s.spare, p)
	}
}

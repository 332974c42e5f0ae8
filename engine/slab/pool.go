package slab

import "sync/atomic"

// pool lends pages to the shards, up to the limit, without a lock.
type pool struct {
	arena *arena

	limit, used atomic.Int64
	// Free pages are warm until their memory has gone back to the system.
	warm, cold pageStack
	// highest is the last page that has ever been lent.
	highest atomic.Uint32
}

// pageStack has its top page below a count of changes, which tells a top that
// has stayed from one that left and came back.
type pageStack struct {
	top  atomic.Uint64
	size atomic.Int64
}

func (s *pageStack) push(info []pageInfo, p page) {
	for {
		top := s.top.Load()
		info[p].below.Store(uint32(top))
		if s.top.CompareAndSwap(top, (top>>32+1)<<32|uint64(p)) {
			s.size.Add(1)
			return
		}
	}
}

func (s *pageStack) pop(info []pageInfo) page {
	for {
		top := s.top.Load()
		if page(top) == 0 {
			return 0
		}
		if s.top.CompareAndSwap(top, (top>>32+1)<<32|uint64(info[page(top)].below.Load())) {
			s.size.Add(-1)
			return page(top)
		}
	}
}

const (
	// A cache below smallCacheBytes may need more for its partly filled pages
	// than its recent items leave. Rather than evict those, it may go
	// overdraftPages beyond its limit.
	smallCacheBytes = 8 << 20
	overdraftPages  = 64
)

// setLimit needs the arena open that far, and as far as smallCacheBytes.
func (p *pool) setLimit(pages int64) {
	p.arena.useHugePages(pages >= int64(p.highest.Load()))
	p.limit.Store(pages)
}

// ceiling is the limit with any overdraft.
func (p *pool) ceiling() int64 {
	limit := p.limit.Load()
	return max(limit, min(limit+overdraftPages, smallCacheBytes/pageCostBytes))
}

// take returns a page of unknown contents, or 0 at the limit.
func (p *pool) take() page { return p.takeBelow(p.limit.Load()) }

// overdraw is take with the ceiling for a limit.
func (p *pool) overdraw() page { return p.takeBelow(p.ceiling()) }

func (p *pool) takeBelow(limit int64) page {
	if p.used.Load() >= limit { // A full cache asks often, and must only read.
		return 0
	}
	if p.used.Add(1) <= limit {
		if taken := p.warm.pop(p.arena.info); taken != 0 {
			return taken
		}
		if taken := p.cold.pop(p.arena.info); taken != 0 {
			return taken
		}
		for highest := p.highest.Load(); int64(highest) < limit; highest = p.highest.Load() {
			if p.highest.CompareAndSwap(highest, highest+1) {
				return page(highest + 1)
			}
		}
	}
	p.used.Add(-1)
	return 0
}

func (p *pool) put(free page) {
	p.warm.push(p.arena.info, free)
	p.used.Add(-1)
}

func (p *pool) overLimit() bool { return p.used.Load() > p.limit.Load() }

// overdrawn reports that more is in use than even an overdraft allows.
func (p *pool) overdrawn() bool { return p.used.Load() > p.ceiling() }

// trim gives a few free pages back to the system, if a lowered limit has left
// too many, and reports whether there may be more.
func (p *pool) trim() (more bool) {
	for range 16 {
		if p.used.Load()+p.warm.size.Load() <= p.limit.Load() {
			return false
		}
		free := p.warm.pop(p.arena.info)
		if free == 0 {
			return false
		}
		p.arena.giveBack(free)
		p.cold.push(p.arena.info, free)
	}
	return true
}

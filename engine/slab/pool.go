package slab

import (
	"sync"
	"sync/atomic"
)

// pool lends pages to the shards, up to the limit, without a lock.
type pool struct {
	arena *arena

	limit, used atomic.Int64
	// Free pages are warm until their memory has gone back to the system.
	warm, cold pageStack
	// highest is the last page that has ever been lent.
	highest atomic.Uint32

	setting sync.Mutex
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

func (p *pool) setLimit(pages int64) error {
	p.setting.Lock()
	defer p.setting.Unlock()
	if err := p.arena.open(page(pages)); err != nil {
		return err
	}
	p.arena.useHugePages(pages >= int64(p.highest.Load()))
	p.limit.Store(pages)
	return nil
}

// take returns a page of unknown contents, or 0 at the limit.
func (p *pool) take() page {
	limit := p.limit.Load()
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

package slab

import "slices"

// A table is kept loose while it is a small part of the memory, since that is
// faster, and tight once it takes room from items.
const (
	looseLoadPercent, looseGrowthPercent = 60, 150
	tightLoadPercent, tightGrowthPercent = 86, 114
	shrinkLoadPercent                    = 20
	// tightShare is the part of the shard's memory, as a divisor, from which a table is tight.
	tightShare = 24

	// A table with bunched tags grows while it is below 1/bunchedShare of the memory.
	bunchedShare = 6
	// A table shrinks only if no chunk would then lie over maxDisplacement slots from its home.
	// One step of a resize finds that out for homesPerSurvey homes.
	maxDisplacement, homesPerSurvey = 120, 2048
)

// startIndex gives an index its first page.
func (s *shard) startIndex(x *index) {
	x.tagMask = s.tagMask
	t := newTable(1, 0)
	s.fillTable(x, t)
	x.current.Store(t)
	x.maxCount = t.maxCount()
}

func (s *shard) fillTable(x *index, t *table) {
	p := s.takeSpare()
	slots := at[[slotsPerPage]uint64](s.memory, p.start())
	clear(slots[:])
	t.pages[t.filled], t.slots[t.filled] = p, slots
	t.filled++
	x.pages++
}

func (s *shard) freeTableBelow(x *index, t *table, end int) {
	for ; t.freed < end; t.freed++ {
		s.spare = append(s.spare, t.pages[t.freed])
		x.pages--
	}
}

// lengthen gives a table one more page, if that leaves so many spare. A table that has
// all of its own gets one behind them, for a run that has reached the end.
func (s *shard) lengthen(x *index, t *table, keptPages int) bool {
	if len(s.spare) <= keptPages {
		return false
	}
	if t.filled == len(t.pages) {
		longer := *t // Prefetch may be reading t.
		longer.slots, longer.pages = append(slices.Clip(t.slots), nil), append(t.pages, 0)
		x.current.CompareAndSwap(t, &longer)
		x.next.CompareAndSwap(t, &longer)
		t = &longer
	}
	s.fillTable(x, t)
	return true
}

// insertAtEnd tries again after an insert has failed, if one more page would help.
func (s *shard) insertAtEnd(x *index, tag uint64, r ref) bool {
	return x.count <= x.maxCount && s.lengthen(x, x.tableOf(tag), operationPages) && x.insert(tag, r)
}

// wantedPages returns the size that an index should have, which is mostly the one it has.
func (s *shard) wantedPages(x *index) int {
	t := x.current.Load()
	pages, count := t.size, uint64(x.count)*100
	limit, allPages := s.pool.limit.Load(), int64(pages)*int64(s.liveCount.Load())
	planned := min(limit, s.limits.Load().PlannedBytes()/pageCostBytes)
	switch {
	case x.bunched && allPages*bunchedShare < limit, count > t.homes*looseLoadPercent && allPages*tightShare < planned:
		return max(pages*looseGrowthPercent/100, pages+1)
	case count > t.homes*tightLoadPercent:
		return max(pages*tightGrowthPercent/100, pages+1)
	case count < t.homes*shrinkLoadPercent:
		return (pages + 1 + (x.moreOverflow+slotsPerPage-1)/slotsPerPage) / 2
	}
	return pages
}

// shrinking reports whether the next step of a resize would make an index smaller.
func (s *shard) shrinking(x *index) bool {
	pages := x.current.Load().size
	if next := x.next.Load(); next != nil {
		return next.size < pages
	}
	return s.wantedPages(x) < pages
}

// survey does one step of finding out whether every part of a table would fit into fewer
// pages. The count does not say so: a scan that deletes or reclaims items empties the
// table in order, and leaves the rest as full as it was. The survey waits at such a part.
func (x *index) survey(pages int) (fits, advanced bool) {
	smaller := table{homes: homesIn(pages, x.moreOverflow)}
	last, after := x.rangeFrom(x.surveyFrom, x.tagsHolding(homesPerSurvey, int(smaller.homes)))
	var at, count, displacement uint64
	x.each(x.surveyFrom, last, func(tag uint64, _ ref) {
		home := smaller.home(tag)
		at = max(at, home)
		at, count, displacement = at+1, count+1, max(displacement, at-home)
	})
	if more := uint64(x.moreOverflow); count > homesPerSurvey+more || displacement > maxDisplacement+more {
		x.surveyedHomes = 0
		return false, false
	}
	x.surveyedHomes += smaller.home(last) - smaller.home(x.surveyFrom) + 1
	x.surveyFrom = after
	return x.surveyedHomes >= smaller.homes, true
}

// grow is resize after an insert. It leaves the start of a shrink to Maintain.
func (s *shard) grow(x *index) {
	t := x.current.Load()
	if x.next.Load() != nil || (x.bunched || uint64(x.count)*100 > t.homes*looseLoadPercent) && s.wantedPages(x) > t.size {
		s.resize(x, operationPages)
	}
}

// resize does one step of resizing an index, if one is due and would leave so
// many pages spare, and reports whether it did.
func (s *shard) resize(x *index, keptPages int) bool {
	if x.next.Load() == nil {
		pages, size := s.wantedPages(x), x.current.Load().size
		if pages < size {
			if fits, advanced := x.survey(pages); !fits {
				return advanced
			}
		}
		x.surveyedHomes = 0
		if pages == size {
			return false
		}
		next := newTable(pages, x.moreOverflow)
		x.next.Store(next)
		x.maxCount = min(x.maxCount, next.maxCount())
	}
	return s.moveSlots(x, keptPages)
}

// moveSlots moves the next range of tags to the new table.
func (s *shard) moveSlots(x *index, keptPages int) bool {
	old, next := x.current.Load(), x.next.Load()
	last, after := x.rangeFrom(x.split, x.tagsHolding(slotsPerMove, int(old.homes)))
	// Half a page beyond the last home leaves inserts room for an ordinary run.
	if !s.reach(x, min(next.home(last)+uint64(slotsPerPage/2+x.moreOverflow), uint64(next.size*slotsPerPage-1)), keptPages) {
		return false
	}
	i := next.home(x.split)
	for *next.slot(i) != 0 {
		i++
	}
	var room [2 * slotsPerMove]uint64 // Only a table with bunched tags needs more.
	moved, end := x.appendSlots(room[:0], x.split, last), i
	for _, slot := range moved {
		end = max(end, next.home(slot&x.tagMask)) + 1
	}
	if !s.reach(x, end, keptPages) {
		return false
	}
	next = x.next.Load()
	for _, slot := range moved {
		i = max(i, next.home(slot&x.tagMask))
		*next.slot(i) = slot
		i++
	}
	x.split = after
	if after != 0 {
		s.freeTableBelow(x, old, int(old.home(after)/slotsPerPage))
		return true
	}
	s.freeTableBelow(x, old, len(old.pages))
	x.current.Store(next)
	x.next.Store(nil)
	x.maxCount, x.bunched = next.maxCount(), false
	return true
}

// reach sees that the new table has a slot, or reports that it has to wait for spare pages.
func (s *shard) reach(x *index, slot uint64, keptPages int) bool {
	for uint64(x.next.Load().filled)*slotsPerPage <= slot {
		if !s.lengthen(x, x.next.Load(), keptPages) {
			return false
		}
	}
	return true
}

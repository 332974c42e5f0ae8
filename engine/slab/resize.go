package slab

// A table is kept loose while it is a small part of the memory, since that is
// faster, and tight once it takes room from items.
const (
	looseLoadPercent, looseGrowthPercent = 60, 150
	tightLoadPercent, tightGrowthPercent = 86, 114
	shrinkLoadPercent                    = 20
	// tightShare is the part of the shard's memory, as a divisor, from which a table is tight.
	tightShare = 24
	// A table is halved only if no block of blockSlots has more than sparseSlots in use.
	// One step of a resize looks at blocksPerStep of them.
	blockSlots, sparseSlots, blocksPerStep = 256, 112, 64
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

// wantedPages returns the size that an index should have, which is mostly the one it has.
func (s *shard) wantedPages(x *index) int {
	t := x.current.Load()
	pages, count := len(t.pages), uint64(x.count)*100
	switch {
	case count < t.homes*shrinkLoadPercent:
		return (pages + 1 + (x.moreOverflow+slotsPerPage-1)/slotsPerPage) / 2
	case count <= t.homes*looseLoadPercent:
		return pages
	case int64(pages*len(s.liveShards())*tightShare) < s.pool.limit.Load():
		return max(pages*looseGrowthPercent/100, pages+1)
	case count <= t.homes*tightLoadPercent:
		return pages
	default:
		return max(pages*tightGrowthPercent/100, pages+1)
	}
}

// shrinking reports whether the next step of a resize would make an index smaller.
func (s *shard) shrinking(x *index) bool {
	pages := len(x.current.Load().pages)
	if next := x.next.Load(); next != nil {
		return len(next.pages) < pages
	}
	return s.wantedPages(x) < pages
}

// survey does one step of finding out whether every part of a table would fit into half
// the room. A low count does not say so: a scan that deletes or reclaims items empties the
// table in order, and leaves the rest as full as it was. The survey waits at such a part.
func (x *index) survey(t *table) (sparse, advanced bool) {
	blocks := len(t.pages) * slotsPerPage / blockSlots
	for range blocksPerStep {
		x.nextBlock %= blocks
		used := 0
		for i := range blockSlots {
			if *t.slot(uint64(x.nextBlock*blockSlots + i)) != 0 {
				used++
			}
		}
		if used > sparseSlots {
			x.sparseBlocks = 0
			return false, false
		}
		x.nextBlock++
		x.sparseBlocks++
		if x.sparseBlocks == blocks {
			x.sparseBlocks = 0
			return true, true
		}
	}
	return false, true
}

// resize does one step of resizing an index, if one is due and would leave so
// many pages spare, and reports whether it did.
func (s *shard) resize(x *index, keptPages int) bool {
	old, next := x.current.Load(), x.next.Load()
	if next == nil {
		pages := s.wantedPages(x)
		if pages >= len(old.pages) {
			x.sparseBlocks = 0
		} else if sparse, advanced := x.survey(old); !sparse {
			return advanced
		}
		if pages == len(old.pages) {
			return false
		}
		next = newTable(pages, x.moreOverflow)
		x.next.Store(next)
		x.maxCount = min(x.maxCount, next.maxCount())
	}
	last, after := x.rangeFrom(x.split, x.tagsHolding(slotsPerMove, int(old.homes)))
	// Half a page beyond the last home is room for any run.
	end := int(next.home(last)) + slotsPerPage/2 + x.moreOverflow
	for wanted := min(end/slotsPerPage+1, len(next.pages)); next.filled < wanted; {
		if len(s.spare) <= keptPages {
			return false
		}
		s.fillTable(x, next)
	}
	i := next.home(x.split)
	x.each(x.split, last, func(tag uint64, r ref) {
		for i = max(i, next.home(tag)); *next.slot(i) != 0; {
			i++
		}
		*next.slot(i) = tag | uint64(r/chunkAlign)
	})
	x.split = after
	if after != 0 {
		s.freeTableBelow(x, old, int(old.home(after)/slotsPerPage))
		return true
	}
	s.freeTableBelow(x, old, len(old.pages))
	x.current.Store(next)
	x.next.Store(nil)
	x.maxCount = next.maxCount()
	return true
}

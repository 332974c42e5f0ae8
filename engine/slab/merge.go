package slab

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/quiver-cache/quiver/engine"
)

// Each shard costs about a megabyte in spare and partly filled pages. So when the
// limit is lowered, shards are merged until each has minShardBytes again. The last
// shard goes into the one whose number lacks its highest bit. Pages change their
// owner and no chunk moves, so pins and drafts stay valid.

const (
	// mergingShardBytes is what each shard may keep until it has been merged.
	// Evicting down to it first bounds the items that one merge has to visit.
	mergingShardBytes = minShardBytes / 2
	// mergedAtOnce is about how many items SetLimits visits before it leaves the rest to Maintain.
	mergedAtOnce = 100_000
)

// fittingShards returns how many of the live shards a limit can afford.
func (c *cache) fittingShards(limitBytes int64) int {
	affordable := 1 << (bits.Len64(uint64(max(limitBytes/minShardBytes, 1))) - 1)
	return min(len(c.liveShards()), affordable)
}

// mergeShards merges surplus shards, one and then more until it has visited so
// many items, and reports whether it merged any.
func (c *cache) mergeShards(items int) (merged bool) {
	mayMerge := func() bool {
		return len(c.liveShards()) > c.fittingShards(c.limits.Load().MemoryBytes) && !c.pool.overLimit() && c.excessPages.Load() == 0
	}
	if !mayMerge() || !c.merging.TryLock() {
		return false
	}
	defer c.merging.Unlock()
	for items >= 0 && mayMerge() {
		last := len(c.liveShards()) - 1
		s, from := c.shards[last&^(1<<(bits.Len(uint(last))-1))], c.shards[last]
		s.mu.Lock()
		from.mu.Lock()
		items -= 1 + s.itemCount() + from.itemCount()
		ok := from.searchesAway == 0 && s.absorb(from)
		from.mu.Unlock()
		s.unlock()
		if !ok {
			break
		}
		merged = true
	}
	return merged
}

// absorb takes over all that another shard has, or changes nothing.
func (s *shard) absorb(from *shard) bool {
	s.finishFlushes()
	from.finishFlushes()
	slots := mergeSlots(s.items.slots(), from.items.slots())
	loners, moreOverflow := mergeLoners(&s.loners, &from.loners)
	names := mergeSlots(s.prefixes.names.slots(), from.prefixes.names.slots())
	if !s.items.couldHold(slots, from.items.pages, 0) || !s.loners.couldHold(loners, from.loners.pages, moreOverflow) ||
		!s.prefixes.names.couldHold(names, from.prefixes.names.pages, 0) {
		return false
	}
	s.absorbPages(from)
	numbers := s.absorbPrefixes(from)
	own, others := s.absorbProbation(from)
	s.eachItem(0, ^uint64(0), func(_ uint64, r ref) {
		h := s.header(r)
		h.setStage(own[h.stage()])
	})
	from.eachItem(0, ^uint64(0), func(_ uint64, r ref) {
		h := s.header(r)
		h.setStage(others[h.stage()])
		h.setPrefixNumber(numbers[h.prefixNumber()])
	})
	s.rebuild(&s.items, &from.items, slots)
	s.loners.moreOverflow = moreOverflow
	s.rebuild(&s.loners, &from.loners, loners)
	s.absorbCounts(from)
	s.fitHand()

	from.successor = s
	from.hand.position.Store(never)
	from.hasGarbage.Store(false)
	s.hashBits = bits.Len(uint(from.id)) - 1
	for i := range s.routes {
		s.routes[i].CompareAndSwap(from, s)
	}
	s.census.restart()
	s.liveCount.Add(-1)
	s.applyLimit(s.limits.Load().MemoryBytes)
	return true
}

func (s *shard) absorbPages(from *shard) {
	s.freeAside()
	from.freeAside()
	s.spare, from.spare = slices.Concat(s.spare, from.spare, from.ghosts.pages), nil
	s.joinRings(ringOfAll, &s.sweep.next, from.sweep.next)
	s.chunkPages += from.chunkPages
	// A new round of the sweep finds out when the items expire.
	s.sweep.left, s.sweep.earliest = 0, engine.Expired
	for c := range s.classes {
		pages := &s.classes[c]
		s.joinRings(ringOfOpen, &pages.open, from.classes[c].open)
		pages.pages += from.classes[c].pages
		pages.free += from.classes[c].free
		s.demand[c] += from.demand[c]
	}
	s.noteLooseClasses()
	for r := from.garbage; r != 0; {
		n := s.node(r)
		r, n.parent, s.garbage = n.parent, s.garbage, r
	}
}

// joinRings appends the ring that starts at second to the one that starts at *first.
func (a *arena) joinRings(ring int, first *page, second page) {
	if *first == 0 || second == 0 {
		*first = max(*first, second)
		return
	}
	head, other := &a.info[*first].links[ring], &a.info[second].links[ring]
	a.info[head.previous].links[ring].next = second
	a.info[other.previous].links[ring].next = *first
	head.previous, other.previous = other.previous, head.previous
}

// absorbPrefixes returns the new number of each of the other shard's records.
func (s *shard) absorbPrefixes(from *shard) []uint32 {
	t := &s.prefixes
	numbers := make([]uint32, from.prefixes.highest+1)
	records := from.prefixRecords()
	s.spare = append(s.spare, from.prefixes.pages...)
	var added []uint64
	for _, r := range records {
		record := s.prefix(r)
		old := record.number
		live := record.epoch == t.epoch && record.word&shared == 0 // Shared records stay apart, and have no names.
		if twin := s.findPrefix(s.prefixName(r)); live && twin != 0 {
			numbers[old] = s.joinRecords(twin, r)
			continue
		}
		record.number = s.takePrefixNumber()
		numbers[old], *s.numberSlot(record.number) = record.number, r
		if live {
			added = append(added, s.tagOf(s.prefixName(r))|uint64(record.number))
		} else {
			record.word &^= named
		}
	}
	s.rebuild(&t.names, &from.prefixes.names, mergeSlots(t.names.slots(), added))
	return numbers
}

// joinRecords makes one record of two with the same name, under the first one's number.
func (s *shard) joinRecords(kept, freed ref) uint32 {
	number := s.prefix(kept).number
	if len(s.tallies(freed)) > len(s.tallies(kept)) {
		kept, freed = freed, kept
	}
	for i, t := range s.tallies(freed) {
		s.tallies(kept)[i].add(t.items, t.bytes)
	}
	record, other := s.prefix(kept), s.prefix(freed)
	record.number, record.items, record.created = number, record.items+other.items, min(record.created, other.created)
	*s.numberSlot(number) = kept
	s.free(freed)
	return number
}

// absorbProbation interleaves two queues by age, and returns the new stage for
// each old stage of either shard. Neighbouring segments are joined to fit the ring.
func (s *shard) absorbProbation(from *shard) (own, others [stages]stage) {
	type part struct {
		end     int64
		tags    []uint64
		newName *stage
		tally   tally
	}
	var parts []part
	for _, side := range [...]struct {
		*shard
		names *[stages]stage
	}{{s, &own}, {from, &others}} {
		side.names[unevictable], side.names[inMain] = unevictable, inMain
		for q := &side.probation; q.count > 0; {
			p := part{end: q.segments[q.oldest].end, newName: &side.names[q.oldest], tally: side.byStage[q.oldest]}
			side.byStage[q.oldest] = tally{}
			for range q.segments[q.oldest].tags {
				tag, _ := side.peekTag(&q.tags, 0)
				p.tags = append(p.tags, tag)
				side.dropTags(1)
			}
			parts = append(parts, p)
		}
	}
	s.spare = append(s.spare, from.spare...) // The pages of its queue.
	slices.SortStableFunc(parts, func(a, b part) int { return cmp.Compare(a.end, b.end) })
	q := &s.probation
	for joined := range slices.Chunk(parts, 1+len(parts)/(maxSegments*2/3)) {
		q.openSegment(joined[len(joined)-1].end)
		for _, p := range joined {
			*p.newName = q.newest
			s.byStage[q.newest].add(p.tally.items, p.tally.bytes)
			q.segments[q.newest].tags += len(p.tags)
			for _, tag := range p.tags {
				s.pushTag(&q.tags, tag)
			}
		}
	}
	s.wrote(int(from.probation.unreported))
	return own, others
}

func (s *shard) absorbCounts(from *shard) {
	for _, p := range [...]stage{unevictable, inMain} {
		s.byStage[p].add(from.byStage[p].items, from.byStage[p].bytes)
	}
	s.live.add(from.live.items, from.live.bytes)
	s.sticky.add(from.sticky.items, from.sticky.bytes)
	s.tiers.absorb(&from.tiers)
	s.flushedItems += from.flushedItems
	s.totalItems += from.totalItems
	s.pins += from.pins
	s.lent.bytes += from.lent.bytes
	s.lent.reported += from.lent.reported
	s.getExpired += from.getExpired
	s.getFlushed += from.getFlushed
	s.evictions.Add(&from.evictions)
	for c := range s.classStats {
		s.classStats[c].Add(&from.classStats[c])
	}
}

// slots returns a copy of the index's slots, in order.
func (x *index) slots() []uint64 {
	slots := make([]uint64, 0, x.count)
	x.each(0, ^uint64(0), func(tag uint64, r ref) { slots = append(slots, tag|uint64(r/chunkAlign)) })
	return slots
}

func mergeSlots(a, b []uint64) []uint64 {
	slots := slices.Concat(a, b)
	slices.Sort(slots)
	return slots
}

// mergeLoners is mergeSlots for two indexes of loners. Together they may have more
// than maxLoners under one tag. Runs are then longer, so the new index keeps the
// overflow slots of both, as far as the surplus could fill them.
func mergeLoners(a, b *index) (slots []uint64, moreOverflow int) {
	slots = mergeSlots(a.slots(), b.slots())
	surplus := 0
	for i := maxLoners; i < len(slots); i++ {
		if slots[i]&a.tagMask == slots[i-maxLoners]&a.tagMask {
			surplus++
		}
	}
	return slots, min(surplus, a.moreOverflow+b.moreOverflow+overflowSlots)
}

// couldHold reports whether sorted slots would fit a table of the index's pages and so many more.
func (x *index) couldHold(slots []uint64, morePages, moreOverflow int) bool {
	pages := x.pages + morePages
	t, next := newTable(pages, moreOverflow), uint64(0)
	for _, slot := range slots {
		next = max(next, t.home(slot&x.tagMask)) + 1
	}
	return next+1 < uint64(pages*slotsPerPage)
}

// rebuild fills an index with sorted slots, in the pages that it and another had.
func (s *shard) rebuild(x, other *index, slots []uint64) {
	t := newTable(x.pages+other.pages, x.moreOverflow)
	for _, old := range [...]*index{x, other} {
		for _, table := range [...]*table{old.current.Load(), old.next.Load()} {
			if table != nil {
				s.freeTableBelow(old, table, table.filled)
			}
		}
	}
	for range t.pages {
		s.fillTable(x, t)
	}
	next := uint64(0)
	for _, slot := range slots {
		next = max(next, t.home(slot&x.tagMask))
		*t.slot(next) = slot
		next++
	}
	x.split, x.count, x.maxCount = 0, len(slots), t.maxCount()
	x.current.Store(t)
	x.next.Store(nil)
}

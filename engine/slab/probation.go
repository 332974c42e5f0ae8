package slab

import (
	"math"
	"sync/atomic"
)

// probation queues a shard's items in the order of their last store or change.
//
// Age is measured on one clock, which counts the bytes written to all shards. An
// item has no room for a reading of that clock. So the queue is cut into segments,
// each about a hundredth of the memory long, and an item names its segment.
//
// The queue holds tags. A change pushes the item's tag again, unless the item is
// in the newest segment already. A tag stands for an item only if that names the
// tag's segment, so tags that a delete or a change has left behind are harmless.
type probation struct {
	tags fifo
	// segments is a ring of count segments, from oldest to newest.
	segments       [stages]segment
	oldest, newest stage
	count          int

	// opened is the clock when the newest segment began, and entered the size of
	// the items that have come into it.
	opened, entered int64
	// unreported is what the shard has written but not yet added to the clock.
	unreported int64

	// oldestEnd is the oldest segment's end, or never. Other shards read it unlocked.
	oldestEnd atomic.Int64
}

type segment struct {
	tags int
	// end is the clock at the segment's latest write. No item in it is younger.
	end int64
}

const (
	never = math.MaxInt64

	maxSegments = stages - int(firstSegment)
	// segmentsPerMemory lets the ring span more writes than the memory can hold.
	segmentsPerMemory = 100
	// spareSegments are kept free while the oldest is being emptied.
	spareSegments = 5

	// clockPrecision is the part of the memory, as a divisor, that all shards
	// together may have written without reporting it.
	clockPrecision = 512
)

func (p stage) next() stage {
	if p == stages-1 {
		return firstSegment
	}
	return p + 1
}

// wrote counts bytes as written. Call it before the item is queued, so that an
// item's own bytes do not add to its age.
func (s *shard) wrote(bytes int) {
	q := &s.probation
	q.unreported += int64(bytes)
	if q.unreported > s.reportBytes.Load() {
		s.written.Add(q.unreported)
		q.unreported = 0
	}
}

// writtenBytes is what a write of a key and a value, size bytes together, counts
// as. Small ones count their header too, or they would fill the memory several
// times over before the first of them had aged.
func writtenBytes(size int) int {
	if size < 100 {
		return size + smallBytes
	}
	return size
}

// aged reports whether items last written at that reading of the clock may be evicted.
func (c *cache) aged(end int64) bool {
	limits := c.limits.Load()
	kept := limits.KeptBytes(c.stickyBytes.Load())
	if kept == 0 {
		return end != never
	}
	return c.written.Load()-end >= kept+limits.MemoryBytes/clockPrecision
}

func (s *shard) ageBand(item ref) int {
	at := s.word(item).stage()
	if at < firstSegment {
		return 0
	}
	return s.limits.Load().AgeBand(s.written.Load() - s.probation.segments[at].end)
}

func (h *handle) Renew(key []byte) {
	s, tag := h.arrive(key)
	s = s.lock()
	defer s.unlock()
	s.makeRoom(0)
	if e := s.find(key, tag); e.item != 0 {
		s.wrote(writtenBytes(len(key) + s.valueLen(e.item)))
		s.renew(e)
	}
}

// canEnqueue reports whether enqueue has room for another tag.
func (s *shard) canEnqueue() bool {
	return len(s.spare) > 0 || !s.probation.tags.needsPage() || s.config.NoEviction
}

// stageFor returns the stage of an item of so many bytes that is being stored or
// changed, and queues it if that is a segment. The caller has asked canEnqueue.
func (s *shard) stageFor(h *header, tag uint64, from stage, bytes int64) stage {
	if h.sticky() || s.config.NoEviction {
		return unevictable
	}
	q, now := &s.probation, s.written.Load()
	if q.count == 0 || s.newestIsFull(now) {
		q.openSegment(now)
	}
	newest := &q.segments[q.newest]
	if newest.end != now {
		newest.end = now
		q.publish()
	}
	if from != q.newest {
		s.pushTag(&q.tags, tag)
		newest.tags++
		q.entered += bytes
	}
	return q.newest
}

func (s *shard) newestIsFull(now int64) bool {
	q, memory := &s.probation, s.limits.Load().MemoryBytes
	if (now-q.opened)*segmentsPerMemory >= memory {
		return q.count < maxSegments
	}
	// Touches and changes to collections renew items but hardly move the clock.
	// They may take half of the ring, so that their order is kept too.
	return q.entered*int64(s.liveCount.Load())*32 >= memory && q.count < maxSegments/2
}

func (q *probation) openSegment(now int64) {
	q.newest = max(q.newest.next(), firstSegment)
	if q.count == 0 {
		q.oldest = q.newest
	}
	q.count++
	q.segments[q.newest] = segment{end: now}
	q.opened, q.entered = now, 0
	q.publish()
}

func (q *probation) publish() {
	end := int64(never)
	if q.count > 0 {
		end = q.segments[q.oldest].end
	}
	if q.oldestEnd.Load() != end {
		q.oldestEnd.Store(end)
	}
}

// renew makes a linked item young again, after a change that left it in its chunk.
// If the queue has no room, the item keeps its age.
func (s *shard) renew(e entry) {
	if !s.canEnqueue() {
		return
	}
	h, bytes := s.header(e.item), s.itemBytes(e.item)
	s.move(h, s.stageFor(h, e.tag, h.stage(), bytes), bytes)
	s.trimProbation(bytes)
}

// requeue is renew for a small item that has taken another's place and stage. The caller has asked canEnqueue.
func (s *shard) requeue(h *header, tag uint64, bytes int64) {
	if to := s.stageFor(h, tag, h.stage(), bytes); to != h.stage() {
		s.move(h, to, bytes)
		s.trimProbation(0)
	}
}

// move gives a linked item another stage.
func (s *shard) move(h *header, to stage, bytes int64) {
	s.byStage[h.stage()].add(-1, -bytes)
	s.byStage[to].add(1, bytes)
	h.setStage(to)
}

// popProbation takes the oldest tag. The entry has no item if the tag is out of date.
func (s *shard) popProbation() entry {
	q := &s.probation
	from := q.oldest
	if s.byStage[from].items == 0 {
		s.dropTags(min(q.segments[from].tags, tagsPerPage-q.tags.head))
		return entry{}
	}
	if tag, ok := s.peekTag(&q.tags, 8); ok {
		s.likelyIndex().prefetch(tag)
	}
	if tag, ok := s.peekTag(&q.tags, 4); ok {
		slots := s.likelyIndex().nearHome(tag)
		s.prefetchItem(slots, tag)
		s.prefetchTurnover(slots, tag)
	}
	tag, _ := s.peekTag(&q.tags, 0)
	s.dropTags(1)
	e := s.inStage(&s.items, tag, from)
	if e.item == 0 && s.loners.count > 0 {
		return s.inStage(&s.loners, tag, from)
	}
	return e
}

// inStage finds an item that has a tag and a stage.
func (s *shard) inStage(x *index, tag uint64, wanted stage) entry {
	for p := x.seek(tag); ; p.at++ {
		if r := x.match(p, tag); r == 0 || s.word(r).stage() == wanted {
			return entry{r, tag, p}
		}
	}
}

// dropTags forgets the n oldest tags, which lie in one page and one segment.
func (s *shard) dropTags(n int) {
	q := &s.probation
	s.popTags(&q.tags, n)
	q.segments[q.oldest].tags -= n
	if q.segments[q.oldest].tags == 0 {
		q.oldest = q.oldest.next()
		q.count--
		q.publish()
	}
}

// trimProbation keeps the ring and the queue within bounds while evictions do
// not. Its work is in proportion to the bytes just queued. It evicts nothing, and
// reports whether it did anything.
func (s *shard) trimProbation(bytes int64) (trimmed bool) {
	q := &s.probation
	for range 4 + min(bytes, 1<<20)/32 {
		if q.count < 2 {
			break
		}
		// Tags take 4 bytes each, so this is a 24th of the shard's share of the memory. Waiting
		// that long pays: a segment whose items have all been rewritten is dropped unread.
		bloated := int(s.reportBytes.Load()) * clockPrecision / 24 / 4
		switch {
		case s.byStage[q.oldest].items == 0:
			s.popProbation()
		case q.count < maxSegments-spareSegments && q.tags.length <= max(bloated, 2*s.itemCount()):
			return trimmed
		case s.aged(q.segments[q.oldest].end):
			if e := s.popProbation(); e.item != 0 {
				s.promote(e.item)
			}
		case q.tags.length > max(2*bloated, 3*s.itemCount()) && s.canEnqueue():
			// Only touches can make this many stale tags. Requeue the live items to get past them.
			if e := s.popProbation(); e.item != 0 {
				h, size := s.header(e.item), s.itemBytes(e.item)
				s.move(h, s.stageFor(h, e.tag, unlinked, 0), size)
			}
		default:
			return trimmed
		}
		trimmed = true
	}
	return trimmed
}

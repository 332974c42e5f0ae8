package slab

import "github.com/quiver-cache/quiver/engine"

// eviction is S3-FIFO over all sizes. A new item waits on probation, in a FIFO
// queue, and is evicted from there unless it is used meanwhile; so a scan passes
// through without touching the rest. Items that are used, and keys that come
// back soon after an eviction, join the main queue. That is a clock, whose hand
// visits the index and takes one use off each item until it finds one with none.
//
// Neither queue has links in the items, and a hit only sets bits in its own item.
// Sticky items are marked as main, but counted in neither queue.
type eviction struct {
	probation, main tally
	// fifo may also have tags whose items have gone, or were since added again.
	fifo   fifo
	ghosts ghosts
	hand   uint64
	// probationShare is the part of the bytes that probation should have.
	probationShare float64
	// mainEvictions is the part of the recent evictions that came from the main queue.
	mainEvictions float64

	sinceComparison int
	// evicted is the view for Config.Evicted; a local would be allocated.
	evicted engine.Item
}

const (
	initialProbationShare                = 0.1
	minProbationShare, maxProbationShare = 0.08, 0.9
	// adaptRate is how far the share moves if a cache's worth of evictions all prove mistaken.
	adaptRate        = 0.5
	minEvictionShare = 0.05

	// An eviction looks at this many items, or lines of the index, before it
	// settles for the least used one that it has seen.
	evictionPatience = 64
	// fairSample is how many items in use it must have seen to settle for one.
	// Among fewer, the least used may well be the hottest in the cache.
	fairSample = 8
	// sparseMain is the part of the items, as a divisor, below which the clock slows down.
	sparseMain = 32

	slotsPerLine = 8
	// handStep is 2^64 over the golden ratio, which spreads visits evenly at any
	// table size. A hand that moved in order would leave the index thin behind it
	// and overfull ahead.
	handStep = 0x9e3779b97f4a7c15
)

func (e *eviction) queueOf(w word) *tally {
	if w&inMain != 0 {
		return &e.main
	}
	return &e.probation
}

// use notes an access to an item.
func (s *shard) use(h *header) {
	w := h.word | fetched
	if w&usesMask != usesMask {
		w += 1 << usesShift
	}
	// A hot item's cache line stays clean, and so shared between processors.
	if accessed := uint32(s.time())<<8 | h.accessed&0xff; w != h.word || accessed != h.accessed {
		h.word, h.accessed = w, accessed
	}
}

// admit queues an item whose key is new to the index.
func (s *shard) admit(item ref, tag uint64) {
	e, h := &s.eviction, s.header(item)
	returned, fromMain := s.exhume(tag)
	if returned {
		e.adapt(fromMain, s.items.count)
	}
	if returned || h.expiry == engine.Sticky || !s.pushTag(&e.fifo, tag) {
		h.word |= inMain
	}
}

// adapt grows the queue whose eviction has just proved a mistake. A mistake
// weighs more in the queue that evicts less, so the share settles where both are
// wrong equally often. A fixed share would miss half as much again as LRU on keys
// that are used twice, some time apart.
func (e *eviction) adapt(fromMain bool, items int) {
	step := adaptRate / float64(items) / max(1-e.mainEvictions, minEvictionShare)
	if fromMain {
		step = -adaptRate / float64(items) / max(e.mainEvictions, minEvictionShare)
	}
	e.probationShare = min(max(e.probationShare+step, minProbationShare), maxProbationShare)
}

// inherit gives an item the place in the queues of the one that it replaces.
func (s *shard) inherit(item ref, old entry) {
	h := s.header(item)
	h.word |= *s.word(old.item) & (inMain | usesMask)
	if h.expiry == engine.Sticky {
		h.word |= inMain
	}
}

// dropStaleProbation bounds the queue when deletes, not evictions, remove its items.
func (s *shard) dropStaleProbation() (dropped bool) {
	e := &s.eviction
	for range 4 {
		if e.fifo.length <= 2*int(e.probation.items)+tagsPerPage {
			break
		}
		if oldest := s.popProbation(); oldest.item != 0 {
			s.promote(oldest.item)
		}
		dropped = true
	}
	return dropped
}

// popProbation returns the entry of the oldest tag, without an item if that has gone.
func (s *shard) popProbation() entry {
	q := &s.eviction.fifo
	if tag, ok := s.peekTag(q, 8); ok {
		s.items.prefetch(tag)
	}
	if tag, ok := s.peekTag(q, 4); ok {
		s.prefetchItem(s.items.nearHome(tag), tag)
	}
	tag := s.popTag(q)
	for p := s.items.seek(tag); ; p.at++ {
		if r := s.items.match(p, tag); r == 0 || *s.word(r)&inMain == 0 {
			return entry{r, tag, p}
		}
	}
}

func (s *shard) promote(item ref) {
	e, bytes := &s.eviction, s.itemBytes(item)
	e.probation.add(-1, -bytes)
	e.main.add(1, bytes)
	w := s.word(item)
	*w |= inMain
	// Where items are this large they are few, and the hand may come before the next use.
	if bytes*evictionPatience < e.probation.bytes+e.main.bytes {
		w.setUses(0)
	}
}

// victim is the least used evictable item seen so far.
type victim struct {
	entry
	uses, seen int
}

func (v *victim) fair() bool { return v.seen >= fairSample }

func (v *victim) consider(e entry, uses int) {
	if v.seen++; v.item == 0 || uses < v.uses {
		v.entry, v.uses = e, uses
	}
}

// pace returns how many lines the clock should visit before an item leaves probation.
func (e *eviction) pace() int {
	switch {
	case float64(e.probation.bytes) > e.probationShare*float64(e.probation.bytes+e.main.bytes):
		return 0
	case e.main.items*sparseMain < e.probation.items:
		// A few large items fill the main queue. A hand that hurried on until it
		// met one would age them hundreds of times faster than the others.
		return 1
	default:
		return evictionPatience
	}
}

// evict frees one item, or reports that it has found none that deserves to go.
func (s *shard) evict() bool {
	s.eviction.sinceComparison++
	var v victim
	if lines := s.eviction.pace(); lines > 0 && s.turnClock(&v, lines) {
		return true
	}
	if !v.fair() && s.endProbation(&v) || !v.fair() && s.turnClock(&v, fairSample*evictionPatience) {
		return true
	}
	if v.fair() {
		s.discard(v.entry)
	}
	return v.fair()
}

// evictRegardless is the last resort once evict has failed. What is left is a few
// items in use, perhaps among many sticky or pinned ones.
func (s *shard) evictRegardless() bool {
	var v victim
	if s.turnClock(&v, int(s.items.current.Load().homes)/slotsPerLine*(maxUses+1)) {
		return true
	}
	if v.item != 0 {
		s.discard(v.entry)
	}
	return v.item != 0
}

// endProbation takes items from the head of the queue until it has evicted one.
// Passing many tags whose items have gone counts as progress too.
func (s *shard) endProbation(v *victim) (done bool) {
	for range evictionPatience {
		if s.eviction.fifo.length == 0 {
			return false
		}
		e := s.popProbation()
		if e.item == 0 {
			continue
		}
		uses, pinned := s.word(e.item).uses(), s.pinned(e.item)
		if s.dead(e.item) || uses == 0 && !pinned {
			s.discard(e)
			return true
		}
		if s.promote(e.item); !pinned {
			v.consider(e, uses)
		}
	}
	return !v.fair()
}

// turnClock visits lines of the index until it has evicted an item of the main queue.
func (s *shard) turnClock(v *victim, lines int) (done bool) {
	x := &s.items
	for ; lines > 0 && s.eviction.main.items > 0; lines-- {
		s.eviction.hand += handStep
		s.prefetchClock()
		t, first := x.lineAt(s.eviction.hand)
		for i := first; i < first+slotsPerLine; i++ {
			slot := *t.slot(i)
			e := entry{x.refOf(slot), slot & x.tagMask, probe{t, i}}
			if slot == 0 || x.tableOf(e.tag) != t { // A resize leaves old copies behind.
				continue
			}
			h := s.header(e.item)
			switch uses := h.uses(); {
			case s.dead(e.item):
			case h.word&inMain == 0 || h.expiry == engine.Sticky || s.pinned(e.item):
				continue
			case uses > 0:
				h.setUses(uses - 1)
				v.consider(e, uses)
				continue
			}
			s.discard(e)
			return true
		}
		if v.fair() && lines > evictionPatience {
			break
		}
	}
	return false
}

// lineAt returns the cache line of slots that has a tag's home.
func (x *index) lineAt(tag uint64) (t *table, first uint64) {
	t = x.tableOf(tag)
	return t, t.home(tag) &^ (slotsPerLine - 1)
}

// discard removes an item to make room, and counts it as what it was.
func (s *shard) discard(e entry) {
	if s.dead(e.item) {
		s.reclaim(e)
		return
	}
	h, stats := s.header(e.item), &s.classStats[s.classOfItem(e.item)]
	stats.Evicted++
	stats.EvictedIdle = int64(s.time() - h.lastAccess(s.time()))
	if h.expiry != engine.Never {
		stats.EvictedWithExpiry++
	}
	if h.word&fetched == 0 {
		stats.EvictedUnfetched++
	}
	if s.config.Evicted != nil {
		s.expose(e.item, &s.eviction.evicted)
		s.config.Evicted(&s.eviction.evicted)
	}
	s.bury(e.tag, h.word)
	s.eviction.mainEvictions += (float64(h.word&inMain/inMain) - s.eviction.mainEvictions) / float64(s.items.count)
	s.unlink(e)
}

package slab

import (
	"math/rand/v2"
	"sync/atomic"
)

// hand ages the main part of a shard, in the manner of the CLOCK algorithm. It
// visits the index, takes one use off each item, and evicts those that have none.
//
// The hands of all shards follow one target, so an item ages alike wherever it
// lives. Every eviction moves the target on, which is how idle items go while only
// new ones are being written. It is also pushed when probation has nothing to give.
type hand struct {
	// line and lonersLine are tags, whose homes are the lines of the indexes that were visited last.
	line, lonersLine uint64
	// position is how far the hand has come. It has the value never while the main
	// part is not worth searching. Other shards read it unlocked.
	position atomic.Int64

	// speed is how many rounds the target moves while a cache's worth is evicted.
	speed float64
	// share is the part of the recent evictions that the hand made.
	share float64
	// unreported is how many bytes have been evicted since the target was moved.
	unreported int64
}

const (
	// round is the distance in which a hand visits each line about once.
	round = 1 << 32
	// push is how far the target is moved at a time when nothing else can be evicted.
	push = round / 64

	minSpeed, maxSpeed = 0.4, 4.0
	// adaptRate is by how much, as a power of e, the speed changes if a cache's
	// worth of evictions all prove mistaken.
	adaptRate        = 2.0
	minEvictionShare = 0.05

	slotsPerLine = 8
	// handStep is 2^64 over the golden ratio, which spreads visits evenly at any
	// table size. A hand that moved in order would leave the index thin behind it
	// and overfull ahead.
	handStep = 0x9e3779b97f4a7c15
)

// adapt changes the hand's speed after a read has missed an evicted key. If the hand
// evicted the key, it slows down. If probation did, the hand speeds up, which leaves
// probation more room. A miss weighs more for whichever of the two evicts less, so
// the speed settles where both are wrong equally often.
func (h *hand) adapt(fromMain bool, items int) {
	step := adaptRate / float64(items+1) / max(1-h.share, minEvictionShare)
	if fromMain {
		step = -adaptRate / float64(items+1) / max(h.share, minEvictionShare)
	}
	h.speed = min(max(h.speed*(1+step), minSpeed), maxSpeed)
}

// noteEviction moves the target on, in batches.
func (s *shard) noteEviction(from stage, bytes int64) {
	h, byHand := &s.hand, 0.0
	if from == inMain {
		byHand = 1
	}
	h.share += (byHand - h.share) / float64(s.itemCount())
	h.unreported += bytes
	if h.unreported > s.reportBytes.Load() {
		held := float64(s.pool.used.Load() * pageBytes)
		s.handTarget.Add(int64(float64(h.unreported) / held * h.speed * round))
		h.unreported = 0
	}
}

// fitHand starts or stops the hand, according to what is in the main part. Less
// than a byte for each item of the shard would cost too many visits to find.
func (s *shard) fitHand() {
	worthwhile := s.byStage[inMain].bytes > int64(s.itemCount())
	stopped := s.hand.position.Load() == never
	switch {
	case worthwhile && stopped:
		s.hand.position.Store(s.handTarget.Load())
	case !worthwhile && !stopped:
		s.hand.position.Store(never)
	}
}

// turnHand visits one line of an index. If hurried, it evicts used items too.
func (s *shard) turnHand(hurried bool) {
	x, line, homes := s.nextLine()
	s.prefetchHand(x, line)
	t, first := x.lineAt(line)
	// A hand that is far behind must not take all of an item's uses in one go.
	position := max(s.hand.position.Load(), s.handTarget.Load()-round)
	s.hand.position.Store(position + round*slotsPerLine/int64(homes))

	// Removing an item moves the slots behind it, so the victims are gathered first.
	var room [slotsPerLine]entry
	victims := room[:0]
	for i := first; i < first+slotsPerLine; i++ {
		slot := *t.slot(i)
		e := entry{item: x.refOf(slot), tag: slot & x.tagMask}
		if slot == 0 || x.tableOf(e.tag) != t { // A resize leaves old copies behind.
			continue
		}
		h := s.header(e.item)
		switch {
		case s.dead(e.item):
			victims = append(victims, e)
		case h.stage() != inMain, s.leftToFlash(e.item, hurried) && !s.pinned(e.item):
		case hurried && s.pinned(e.item):
			// Back on probation, it cannot make the next search turn the hand in vain.
			s.renew(e)
		case hurried:
			victims = append(victims, e)
		case s.pinned(e.item) || s.skips(e.item):
		case h.uses() > 0:
			h.setUses(h.uses() - 1)
		default:
			victims = append(victims, e)
		}
	}
	for _, e := range victims {
		s.discard(e)
	}
	s.fitHand()
}

// nextLine moves the hand on in one of the indexes, which it chooses by their sizes.
// It also returns the number of homes that a round has to cover.
func (s *shard) nextLine() (x *index, line, homes uint64) {
	h := &s.hand
	homes = s.items.tableOf(h.line + handStep).homes
	if s.loners.count > 0 {
		more := s.loners.tableOf(h.lonersLine + handStep).homes
		homes += more
		if rand.Uint64N(homes) < more {
			h.lonersLine += handStep
			return &s.loners, h.lonersLine, homes
		}
	}
	h.line += handStep
	return &s.items, h.line, homes
}

// skips reports whether the hand passes over an item this time. A small item
// costs less to keep, so it ages more slowly than the mean, down to a quarter.
func (s *shard) skips(item ref) bool {
	return rand.Float64() > max(s.relativeSize(item), 0.25)
}

// relativeSize returns an item's size over the mean of the shard's.
func (s *shard) relativeSize(item ref) float64 {
	return float64(s.itemBytes(item)*s.live.items) / float64(s.live.bytes+1)
}

// lineAt returns the cache line of slots that has a tag's home.
func (x *index) lineAt(tag uint64) (t *table, first uint64) {
	t = x.tableOf(tag)
	return t, t.home(tag) &^ (slotsPerLine - 1)
}

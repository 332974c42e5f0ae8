package slab

import (
	"math/rand/v2"

	"github.com/quiver-cache/quiver/engine"
)

// Eviction is S3-FIFO over all sizes, with a floor under the age of its victims.
//
// Every store or change puts an item on probation (probation.go). Once it has
// aged, it is evicted from there unless it has been used; so a scan passes through
// without touching the rest. Used items join the main part, which a clock's hand
// ages (hand.go). Reads that miss an evicted key (ghosts.go) set the hand's speed,
// and so the sizes of the two parts.
//
// Neither part has links in the items, and a hit only sets bits in its own item.
// All shards evict as if they had one queue and one hand: a shard that needs
// memory takes it from another whose items are more overdue than its own.

const (
	// comparedShards is how many others a shard looks at to find one more overdue.
	comparedShards = 4
	// handTolerance is how far another shard's hand may lag before it is made to turn.
	handTolerance = 2 * push
	// batchBytes is about how much one step evicts from probation.
	batchBytes = 2 << 10
)

// use notes an access to an item.
func (s *shard) use(h *header) {
	w := h.word | fetched
	if w&usesMask != usesMask {
		w += 1 << usesShift
	}
	// A hot item's cache line stays clean, and so shared between processors.
	if now := s.time(); w != h.word || h.lastAccess(now) != now {
		h.word = w
		h.setLastAccess(now)
	}
}

// evictDue does one step of evicting what is due in this shard, or reports that nothing is.
// If hurried, it evicts items that have aged even if they have been used.
func (s *shard) evictDue(hurried bool) bool {
	switch {
	case s.config.NoEviction:
		return false
	case hurried && s.aged(s.probation.oldestEnd.Load()):
		s.endProbation(hurried)
	case s.hand.position.Load() < s.handTarget.Load():
		s.turnHand(hurried)
	case s.aged(s.probation.oldestEnd.Load()):
		s.endProbations(hurried)
	default:
		return false
	}
	return true
}

// endProbations repeats endProbation until about batchBytes are free, so that the next few
// stores need not search for room. It stays in the oldest segment, since only that is known to have aged.
func (s *shard) endProbations(hurried bool) {
	for segment, enough := s.probation.oldest, s.freedBytes+batchBytes; ; {
		before := s.freedBytes
		s.endProbation(hurried)
		if s.freedBytes == before || s.freedBytes >= enough || s.probation.oldest != segment {
			return
		}
	}
}

// endProbation evicts the oldest item on probation, or promotes it if it has been used.
func (s *shard) endProbation(hurried bool) {
	e := s.popProbation()
	switch {
	case e.item == 0:
	case s.dead(e.item) || (hurried || s.word(e.item).uses() == 0) && !s.leftToFlash(e.item, hurried) && !s.pinned(e.item):
		s.discard(e)
	default:
		s.promote(e.item)
	}
}

// promote moves an item from probation to the main part. That costs it one use,
// unless it is smaller than most.
func (s *shard) promote(item ref) {
	h := s.header(item)
	s.move(h, inMain, s.itemBytes(item))
	if s.relativeSize(item) > 0.9 && !h.isStub() {
		h.setUses(max(h.uses()-1, 0))
	}
	s.fitHand()
}

// evictRecent evicts the oldest item on probation before it has aged. It is the
// last resort, for a cache that holds nothing else.
func (s *shard) evictRecent() {
	e := s.popProbation()
	if e.item == 0 {
		return
	}
	if !s.dead(e.item) {
		s.evictions.EvictedRecent++
	}
	s.discard(e)
}

// moreOverdue returns one of a few other shards that has more reason to give up
// memory than this one, or nil. It takes no lock.
func (s *shard) moreOverdue() *shard {
	shards := s.liveShards()
	target, own := s.handTarget.Load(), s.probation.oldestEnd.Load()
	// Segments end at different times in each shard, so a difference below the margin is noise.
	margin := s.limits.Load().MemoryBytes / segmentsPerMemory
	if !s.aged(own) {
		own, margin = never, 0
	}
	var best *shard
	first := rand.IntN(len(shards))
	for i := range min(len(shards), comparedShards) {
		other := shards[(first+i)%len(shards)]
		switch end := other.probation.oldestEnd.Load(); {
		case other == s:
		case other.hasGarbage.Load() || other.hand.position.Load() < target-handTolerance:
			return other
		case end < own-margin && s.aged(end):
			best, own, margin = other, end, 0
		}
	}
	return best
}

// survey is what all shards have left to give, as far as can be seen without their locks.
type survey struct {
	// overdue has garbage, a hand that is behind, or items that have aged.
	overdue *shard
	// slowestHand is the least position of a hand, or never.
	slowestHand int64
	// oldest has the oldest item on probation.
	oldest *shard
}

func (c *cache) survey() survey {
	found, oldestEnd := survey{slowestHand: never}, int64(never)
	for _, s := range c.liveShards() {
		position, end := s.hand.position.Load(), s.probation.oldestEnd.Load()
		found.slowestHand = min(found.slowestHand, position)
		if s.hasGarbage.Load() || position < c.handTarget.Load() {
			found.overdue = s
		}
		if end < oldestEnd {
			found.oldest, oldestEnd = s, end
		}
	}
	if c.aged(oldestEnd) {
		found.overdue = found.oldest
	}
	return found
}

// pushTarget makes a hand at this position due, unless the target has passed it meanwhile.
func (c *cache) pushTarget(position int64) {
	if target := c.handTarget.Load(); target <= position {
		c.handTarget.CompareAndSwap(target, position+push)
	}
}

// discard removes an item to make room, and counts it as reclaimed if it was dead, or else as evicted.
func (s *shard) discard(e entry) {
	bytes := s.itemBytes(e.item)
	s.freedBytes += bytes
	if s.dead(e.item) {
		s.reclaim(e)
		return
	}
	h, stats := s.header(e.item), &s.classStats[s.classOfItem(e.item)]
	stats.Evicted++
	stats.EvictedIdle = int64(s.time() - h.lastAccess(s.time()))
	s.evictions.AddEviction(stats.EvictedIdle)
	if h.expires() != engine.Never {
		stats.EvictedWithExpiry++
	}
	if h.word&fetched == 0 {
		stats.EvictedUnfetched++
	}
	if s.config.ReportsEviction() {
		s.expose(e.item, &s.evicted)
		s.config.Evicted(&s.evicted)
	}
	keyTag := e.tag
	if s.isLoner(e.item) {
		keyTag = s.tagOf(s.key(e.item))
	}
	s.addGhost(keyTag, h.stage())
	s.noteEviction(h.stage(), bytes)
	s.unlink(e)
}

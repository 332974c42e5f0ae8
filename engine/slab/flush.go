package slab

import (
	"bytes"
	"slices"

	"github.com/quiver-cache/quiver/engine"
)

const (
	// flushStepsAtOnce is how many names or records FlushPrefixes looks at, in all
	// shards together. A shard that would need more keeps the batch pending.
	flushStepsAtOnce = 1 << 15
	// flushStepsPerSlice is how many pending names one call of Maintain applies.
	flushStepsPerSlice = 256
	// maxPendingFlushes bounds the batches that a request may have to consult.
	maxPendingFlushes = 16
)

// flushBatch is the argument of one FlushPrefixes. Shards share it, and it never changes.
type flushBatch struct {
	names    [][]byte
	position map[string]int
}

// pendingFlush is a batch that a shard has not applied in full. The shard applies
// a name before it uses or creates that prefix's record, and Maintain does the rest.
type pendingFlush struct {
	*flushBatch
	// applied has a bit for each name, and all before next are set.
	applied []uint64
	next    int
}

func (p *pendingFlush) isApplied(i int) bool { return p.applied[i/64]>>(i%64)&1 != 0 }

func (c *cache) Flush() {
	c.everyShard(func(s *shard) {
		s.prefixes.epoch = max(s.prefixes.epoch+1, 1) // 0 marks a prefix flushed alone.
		s.pendingFlushes = nil
		s.forget(s.live, s.sticky)
		if s.id == 0 {
			s.tell(engine.Flushed, nil)
			c.census.forget()
		}
	})
}

func (c *cache) FlushPrefix(name []byte) (found bool) {
	c.everyShard(func(s *shard) {
		if s.id == 0 {
			s.tell(engine.PrefixFlushed, name)
		}
		s.applyFlushesOf(name)
		found = s.flushName(name) || found
	})
	return found
}

func (c *cache) FlushPrefixes(names [][]byte) {
	if len(names) == 0 {
		return
	}
	batch := &flushBatch{position: make(map[string]int, len(names))}
	for _, name := range names {
		if _, repeated := batch.position[string(name)]; !repeated {
			batch.position[string(name)] = len(batch.names)
			batch.names = append(batch.names, bytes.Clone(name))
		}
	}
	stepsLeft := flushStepsAtOnce
	c.everyShard(func(s *shard) {
		if s.id == 0 {
			for _, name := range names {
				s.tell(engine.PrefixFlushed, name)
			}
		}
		if steps := min(len(batch.names), s.prefixEntries()); steps <= stepsLeft {
			stepsLeft -= steps
			s.flushNow(batch)
		} else {
			s.flushLater(batch)
		}
	})
}

// flushNow goes through the batch's names or the shard's records, whichever are fewer.
func (s *shard) flushNow(batch *flushBatch) {
	if len(batch.names) <= s.prefixEntries() {
		for _, name := range batch.names {
			s.flushName(name)
		}
		return
	}
	var found []ref
	s.eachPrefix(0, ^uint64(0), func(_ uint64, r ref) {
		if _, listed := batch.position[string(s.nameOf(r))]; listed {
			found = append(found, r)
		}
	})
	for _, r := range found {
		if s.word(r).kind() == kindPrefix {
			s.flushRecord(r)
		} else {
			s.flushLoner(r)
		}
	}
}

func (s *shard) flushLater(batch *flushBatch) {
	if len(s.pendingFlushes) == maxPendingFlushes {
		s.continueFlush(len(s.pendingFlushes[0].names))
	}
	s.pendingFlushes = append(s.pendingFlushes, &pendingFlush{flushBatch: batch, applied: make([]uint64, (len(batch.names)+63)/64)})
}

// continueFlush applies up to count names of the oldest pending batch.
func (s *shard) continueFlush(count int) {
	p := s.pendingFlushes[0]
	for end := min(p.next+count, len(p.names)); p.next < end; p.next++ {
		s.applyName(p, p.next)
	}
	if p.next == len(p.names) {
		s.pendingFlushes = slices.Delete(s.pendingFlushes, 0, 1)
	}
}

func (s *shard) finishFlushes() {
	for len(s.pendingFlushes) > 0 {
		s.continueFlush(flushStepsPerSlice)
	}
}

// applyFlushesOf applies what is pending for one prefix. It frees and moves no item.
func (s *shard) applyFlushesOf(name []byte) {
	for _, p := range s.pendingFlushes {
		if i, listed := p.position[string(name)]; listed {
			s.applyName(p, i)
		}
	}
}

func (s *shard) applyName(p *pendingFlush, i int) {
	if !p.isApplied(i) {
		p.applied[i/64] |= 1 << (i % 64)
		s.flushName(p.names[i])
	}
}

// awaitsFlush is for callers that walk the names, which applying a flush would change.
func (s *shard) awaitsFlush(name []byte) bool {
	for _, p := range s.pendingFlushes {
		if i, listed := p.position[string(name)]; listed && !p.isApplied(i) {
			return true
		}
	}
	return false
}

// prefixFlushed is the slow part of flushed.
func (s *shard) prefixFlushed(item ref) bool {
	if len(s.pendingFlushes) > 0 {
		s.applyFlushesOf(engine.PrefixOf(s.key(item)))
	}
	return !s.hasEpoch(item)
}

// hasEpoch reports that no flush has been applied to an item.
func (s *shard) hasEpoch(item ref) bool {
	number := s.header(item).prefixNumber()
	return number != flushedLoner && s.prefix(s.prefixAt(number)).epoch == s.prefixes.epoch
}

// flushName reports whether the prefix had items.
func (s *shard) flushName(name []byte) (found bool) {
	if r := s.lookUpPrefix(name); r != 0 {
		s.flushRecord(r)
		found = true
	}
	s.eachLoner(name, func(item ref) {
		s.flushLoner(item)
		found = true
	})
	return found
}

// flushRecord ends the life of all items under a live record.
func (s *shard) flushRecord(r ref) {
	var all, sticky tally
	for i, t := range s.tallies(r) {
		if i == stickyTally {
			sticky = t
		} else {
			all.add(t.items, t.bytes)
		}
	}
	s.prefix(r).epoch = 0
	s.unname(r)
	s.forget(all, sticky)
}

// forget stops counting items that have just been flushed.
func (s *shard) forget(all, sticky tally) {
	s.flushedItems += all.items
	s.live.add(-all.items, -all.bytes)
	s.addSticky(-sticky.items, -sticky.bytes)
}

package slab

import (
	"maps"
	"sync"
	"sync/atomic"

	"github.com/quiver-cache/quiver/engine"
)

// A prefix has a record or loners in each shard that has one of its items, and a shared
// count would cost requests a global lock. So Stats counts distinct names itself if
// those are few, and otherwise reports the latest census, which Maintain takes.
// In this file a loner counts as a record.

const (
	// countedAtOnce is how many records Stats may read.
	countedAtOnce = 1 << 14
	// maxSample is how many prefixes a census counts exactly.
	maxSample = 1 << 14
	// censusRecordsPerSecond spaces the rounds of a large census.
	censusRecordsPerSecond = 100_000
	// censusRecordsPerSlice is how many records make a shard's part a slice of Maintain.
	censusRecordsPerSlice = 64
)

// prefixSample counts distinct prefixes by adaptive sampling: it keeps the hashes
// that begin with shift zero bits, and raises shift when there are too many.
type prefixSample struct {
	hashes map[uint64]struct{}
	shift  int
}

// add reads about maxSample of a shard's records at most, and returns how many.
func (p *prefixSample) add(s *shard) (records int) {
	if p.hashes == nil {
		p.hashes = map[uint64]struct{}{}
	}
	for s.prefixEntries()>>p.shift > maxSample {
		p.halve()
	}
	s.eachPrefix(0, ^uint64(0)>>p.shift, func(hash uint64, r ref) {
		records++
		if len(s.nameOf(r)) > 0 {
			p.hashes[hash] = struct{}{}
		}
	})
	for len(p.hashes) > maxSample {
		p.halve()
	}
	return records
}

func (p *prefixSample) halve() {
	p.shift++
	maps.DeleteFunc(p.hashes, func(hash uint64, _ struct{}) bool { return hash > ^uint64(0)>>p.shift })
}

func (p *prefixSample) count() int64 { return int64(len(p.hashes)) << p.shift }

// census counts prefixes in rounds, to which each shard adds its records once.
type census struct {
	// latest is the result of the last round, or of a later count by Stats.
	latest atomic.Int64

	// mu guards the rest. It is taken after a shard's lock.
	mu              sync.Mutex
	round           uint64
	begins          engine.Time
	sample          prefixSample
	shards, records int
}

// joinCensus adds the shard to the round if that is due, and reports whether it took a while.
func (s *shard) joinCensus() bool {
	c := &s.census
	if !c.mu.TryLock() {
		return false
	}
	defer c.mu.Unlock()
	if s.nextCensusRound > c.round || s.time() < c.begins {
		return false
	}
	records := c.sample.add(s)
	s.nextCensusRound = c.round + 1
	c.shards++
	c.records += records
	if c.shards == len(s.liveShards()) {
		c.latest.Store(c.sample.count())
		c.begins = s.time() + 1 + engine.Time(c.records/censusRecordsPerSecond)
		c.nextRound()
	}
	return records >= censusRecordsPerSlice
}

func (c *census) nextRound() {
	c.round++
	clear(c.sample.hashes)
	c.sample.shift, c.shards, c.records = 0, 0, 0
}

// restart abandons the round, whose shards or records no longer exist.
func (c *census) restart() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.begins = 0
	c.nextRound()
}

// forget needs every shard's lock.
func (c *census) forget() {
	c.restart()
	c.latest.Store(0)
}

// prefixCount is the count that one call of Stats attempts.
type prefixCount struct {
	sample  prefixSample
	records int
}

func (p *prefixCount) add(s *shard) {
	records := s.prefixEntries()
	p.records += records
	// Shards are much alike, so one far above its share shows that the count would fail.
	if records*s.Parts() > 4*countedAtOnce {
		p.records += countedAtOnce
	}
	if p.records <= countedAtOnce {
		p.sample.add(s)
	}
}

func (p *prefixCount) result(c *census) int64 {
	if p.records > countedAtOnce {
		return c.latest.Load()
	}
	c.latest.Store(p.sample.count())
	return p.sample.count()
}

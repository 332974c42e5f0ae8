// Package sizing estimates the hit ratio that the cache would have with more or less memory.
//
// It follows a sample of the keys, chosen by their hashes, through miniature caches of
// several sizes. If one key in a thousand is sampled, a miniature with a thousandth of
// the memory misses about a thousandth as often as the real cache would. The sample
// has a fixed number of keys at most, so its rate falls as the cache grows. The method
// is from "Cache Modeling and Optimization using Miniature Simulations", by Waldspurger
// and others (USENIX ATC 2017).
//
// An estimate is the real cache's hit ratio, plus the difference between the miniature
// of the wanted size and that of the real size. Whether a hot key is in the sample
// then hardly matters, since it hits in both.
//
// # Ownership
//
// Each worker has a [Sampler], and they share an [Estimator]. A sampler passes its events
// on in batches, and never waits: if the estimator is busy, it keeps them for later.
package sizing

import (
	"hash/maphash"
	"sync"
	"sync/atomic"

	"github.com/quiver-cache/quiver/engine"
)

// Factors are the multiples of the memory limit for which there are estimates.
var Factors = [sizes]float64{0.25, 0.5, 1, 2, 4, 8}

const (
	sizes = 6
	// realSize is the index of the factor 1.
	realSize = 2

	// There is no estimate before so many reads of sampled keys, or before so many such keys.
	minReads, minKeys = 1000, 100
	// halfLifeSeconds is how long it takes for a read to count half.
	halfLifeSeconds = 3600

	// prefixBuckets is how many groups of prefixes have their flushes told apart.
	prefixBuckets = 4096
)

// Estimate is what the estimator has concluded.
type Estimate struct {
	// Ready is false while it has seen too little. HitRatios is then not set.
	Ready bool
	// HitRatios has a value for each of Factors.
	HitRatios [sizes]float64
	// SampledReads counts the reads that the estimate rests on.
	SampledReads int64
}

// Estimator is safe for concurrent use.
type Estimator struct {
	// seed is for telling sampled keys apart. The hashes that chose them are too much alike.
	seed maphash.Seed
	// prefixFlushed has the second of the latest flush in each bucket of prefixes.
	prefixFlushed [prefixBuckets]atomic.Uint32
	// flushes counts the flushes of everything. The model hears of them with the next batch.
	flushes atomic.Uint32

	mu          sync.Mutex
	model       model
	flushesSeen uint32
	// reads and misses are those of the real cache, for all keys.
	reads, misses float64
	halvedAt      engine.Time
}

// New returns an estimator for an empty cache.
func New(limits engine.Limits, now engine.Time) *Estimator {
	e := &Estimator{seed: maphash.MakeSeed(), halvedAt: now}
	e.model.start(limits, now, &e.prefixFlushed)
	return e
}

// SetLimits begins the counts anew if the memory limit has changed.
func (e *Estimator) SetLimits(limits engine.Limits) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if limits.MemoryBytes != e.model.limits.MemoryBytes {
		e.scaleCounts(0)
	}
	e.model.limits = limits
	e.model.setCapacities()
}

// Reset begins the counts anew. The miniatures keep their keys, as the cache does.
func (e *Estimator) Reset() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.scaleCounts(0)
}

func (e *Estimator) scaleCounts(by float64) {
	e.reads *= by
	e.misses *= by
	e.model.reads *= by
	for i := range e.model.caches {
		e.model.caches[i].misses *= by
	}
}

// Flushed says that every item has been removed. It takes no lock.
func (e *Estimator) Flushed() { e.flushes.Add(1) }

// PrefixFlushed says the same of one prefix.
func (e *Estimator) PrefixFlushed(prefix []byte, now engine.Time) {
	e.prefixFlushed[e.bucketOf(prefix)].Store(uint32(now))
}

func (e *Estimator) bucketOf(prefix []byte) uint16 {
	return uint16(maphash.Bytes(e.seed, prefix) % prefixBuckets)
}

// Estimate may lack the last second's reads.
func (e *Estimator) Estimate() Estimate {
	e.mu.Lock()
	defer e.mu.Unlock()
	m := &e.model
	result := Estimate{SampledReads: int64(m.reads), Ready: m.reads >= minReads && m.keysSeen >= minKeys}
	if !result.Ready {
		return result
	}
	at := func(size int) float64 {
		misses := e.misses + m.caches[size].misses - m.caches[realSize].misses
		return min(max(1-misses/e.reads, 0), 1)
	}
	// By chance a larger miniature may miss more often than a smaller one.
	ratios := &result.HitRatios
	ratios[realSize] = at(realSize)
	for size := realSize + 1; size < sizes; size++ {
		ratios[size] = max(at(size), ratios[size-1])
	}
	for size := realSize - 1; size >= 0; size-- {
		ratios[size] = min(at(size), ratios[size+1])
	}
	return result
}

// take runs a sampler's events through the model. It needs the lock.
func (e *Estimator) take(s *Sampler, now engine.Time) {
	if flushes := e.flushes.Load(); flushes != e.flushesSeen {
		e.flushesSeen = flushes
		e.model.removeAll()
	}
	if now >= e.halvedAt+halfLifeSeconds {
		e.halvedAt = now
		e.scaleCounts(0.5)
	}
	e.model.tick(now)
	e.reads += float64(s.reads)
	e.misses += float64(s.misses)
	for i := range s.events {
		e.model.apply(&s.events[i])
	}
	s.reads, s.misses, s.events, s.threshold = 0, 0, s.events[:0], e.model.threshold
}

package sizing

import (
	"hash/maphash"

	"github.com/quiver-cache/quiver/engine"
)

// Kind is what a command has done to a sampled key.
type Kind uint8

const (
	// Hit and Miss are the outcomes of a read.
	Hit Kind = iota
	Miss
	// Stored says that the key has been given a whole value.
	Stored
	// Changed is any other write. A cache that lacked the key would still lack it.
	Changed
	// MissedTouch is a new expiry for a key that the cache lacks. A larger cache may have it, and would obey.
	MissedTouch
	// Removed says that the key is absent, and would be with any memory.
	Removed
)

type event struct {
	id, hash uint32
	bytes    uint32
	expiry   engine.Time
	prefix   uint16
	kind     Kind
}

const (
	// A sampler offers its events to the estimator once it has batchEvents. It drops those beyond maxEvents.
	batchEvents = 32
	maxEvents   = 8 * batchEvents
)

// Sampler belongs to one worker. The zero Sampler samples nothing.
type Sampler struct {
	// threshold is the model's, as of the last batch.
	threshold     uint32
	reads, misses uint64
	events        []event
	estimator     *Estimator
}

// NewSampler returns a worker's sampler.
func (e *Estimator) NewSampler() Sampler {
	return Sampler{threshold: maxThreshold, events: make([]event, 0, maxEvents), estimator: e}
}

// Count counts a read of any key.
func (s *Sampler) Count(hit bool) {
	s.reads++
	if !hit {
		s.misses++
	}
}

// Wants reports whether the key with this hash is in the sample.
func (s *Sampler) Wants(hash uint32) bool { return hash < s.threshold }

// Add notes a command on a key that the sampler wants. Item is the key's after the
// command. Only its hash is read for Miss and Removed, and its expiry too for MissedTouch.
func (s *Sampler) Add(kind Kind, key []byte, item *engine.Item, now engine.Time) {
	e := event{kind: kind, hash: item.Hash, id: uint32(maphash.Bytes(s.estimator.seed, key))}
	if kind == Miss {
		e.prefix = s.estimator.bucketOf(engine.PrefixOf(key))
	} else {
		e.bytes, e.expiry = uint32(min(item.Bytes, 1<<30)), item.Expiry
	}
	if len(s.events) < maxEvents {
		s.events = append(s.events, e)
	}
	if len(s.events) >= batchEvents {
		s.Flush(now)
	}
}

// Flush passes the events on, unless the estimator is busy. The worker calls it once a second.
func (s *Sampler) Flush(now engine.Time) {
	if e := s.estimator; e != nil && e.mu.TryLock() {
		e.take(s, now)
		e.mu.Unlock()
	}
}

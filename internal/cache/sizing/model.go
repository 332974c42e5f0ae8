package sizing

import (
	"sync/atomic"

	"github.com/quiver-cache/quiver/engine"
)

const (
	// hashes is how many there are. A key is sampled if its hash is below the threshold.
	hashes = 1 << 32
	// maxThreshold bounds the share of the requests that pay for the sample.
	maxThreshold = hashes / 16

	// The rate doubles once the sample has had under sparseKeys keys for sparseSeconds.
	sparseKeys    = maxKeys / 8
	sparseSeconds = 600

	// overheadBytes is what an item takes in the default engine's tables, and by the rounding of its size.
	overheadBytes = 20
	// maxItemShare bounds an item, as a divisor of the miniature of the real size. A sampled
	// item stands for many, and one huge item would otherwise empty the miniatures.
	maxItemShare = 32
)

// model is the sampled keys, and the miniatures that hold them.
type model struct {
	keys   keyTable
	caches [sizes]miniature

	limits    engine.Limits
	threshold uint32
	// weight is how many keys a sampled one stands for.
	weight float64

	now, sparseSince engine.Time
	prefixFlushed    *[prefixBuckets]atomic.Uint32

	// reads counts those of sampled keys.
	reads    float64
	keysSeen int
}

func (m *model) start(limits engine.Limits, now engine.Time, prefixFlushed *[prefixBuckets]atomic.Uint32) {
	m.limits, m.now, m.sparseSince, m.prefixFlushed = limits, now, now, prefixFlushed
	for size := range m.caches {
		m.caches[size].start(&m.keys, size)
	}
	m.setThreshold(maxThreshold)
}

func (m *model) setThreshold(threshold uint32) {
	m.threshold, m.weight = threshold, hashes/float64(threshold)
	m.setCapacities()
}

func (m *model) setCapacities() {
	for size := range m.caches {
		c := &m.caches[size]
		c.capacity = int64(float64(m.limits.MemoryBytes)*Factors[size]/m.weight) + 1
		c.keptBytes = c.capacity * int64(m.limits.KeepRecentPercent) / 100
	}
}

// tick frees expired items once a second, as the engine's sweep does.
func (m *model) tick(now engine.Time) {
	if now <= m.now {
		return
	}
	m.now = now
	m.keys.each(func(k ref) {
		m.expire(k)
		m.keys.removeIfUnheld(k)
	})
	switch {
	case m.keys.count >= sparseKeys:
		m.sparseSince = now
	case now >= m.sparseSince+sparseSeconds:
		m.sparseSince = now
		m.setThreshold(min(2*m.threshold, maxThreshold))
	}
}

func (m *model) expire(k ref) {
	key := m.keys.at(k)
	for size, expiry := range key.expiries {
		if expiry.Passed(m.now) && key.places[size].held() {
			m.caches[size].remove(k)
		}
	}
}

func (m *model) remove(k ref) {
	for size := range m.caches {
		m.caches[size].remove(k)
	}
	m.keys.removeIfUnheld(k)
}

func (m *model) removeAll() { m.keys.each(m.remove) }

// thin lowers the rate until the table has room for another key.
func (m *model) thin() {
	for m.keys.count == maxKeys && m.threshold > 1 {
		m.setThreshold(m.threshold - max(m.threshold/8, 1))
		m.keys.each(func(k ref) {
			if m.keys.at(k).hash >= m.threshold {
				m.remove(k)
			}
		})
	}
}

func (m *model) apply(e *event) {
	k := m.keys.find(e.id)
	if k == 0 && (e.kind == Hit || e.kind == Stored || e.kind == Changed) {
		m.thin()
	}
	if e.hash >= m.threshold {
		return
	}
	switch {
	case e.kind == Miss:
		m.miss(k, e)
	case e.kind == Removed || e.expiry.Passed(m.now):
		if k != 0 {
			m.remove(k)
		}
	case e.kind == MissedTouch:
		m.touch(k, e.expiry)
	case k != 0:
		m.access(k, e)
	case m.keys.count < maxKeys:
		m.admit(e)
	}
}

// miss is a read that the real cache has missed. A miniature that has the key has a hit,
// and would not have seen the store with which the client is about to answer the miss.
func (m *model) miss(k ref, e *event) {
	m.reads++
	if k != 0 && m.prefixFlushed[e.prefix].Load() >= uint32(m.keys.at(k).storedAt) {
		m.remove(k)
		k = 0
	}
	key := m.keys.at(k) // No miniature holds the key 0.
	for size := range m.caches {
		if place := &key.places[size]; place.held() {
			place.use()
			key.ignoresStore |= 1 << size
		} else {
			m.caches[size].misses += m.weight
		}
	}
	if k == 0 {
		m.keysSeen++
	}
}

// touch sets the expiry in each miniature that has the key.
func (m *model) touch(k ref, expiry engine.Time) {
	key := m.keys.at(k) // No miniature holds the key 0.
	for size := range key.places {
		if place := &key.places[size]; place.held() {
			place.use()
			key.expiries[size] = expiry
		}
	}
}

// admit adds a key that no miniature has. If the real cache had it already, it has come from
// a snapshot or another node, or was not sampled then. A larger cache would have it too.
func (m *model) admit(e *event) {
	k := m.keys.add(e.id, e.hash)
	m.keysSeen++
	m.noteWrite(k, e)
	for size := range m.caches {
		if e.kind == Hit && size < realSize {
			m.caches[size].misses += m.weight
		}
		m.caches[size].store(k, e.expiry)
	}
	if e.kind == Hit {
		m.reads++
	}
	m.evict()
}

func (m *model) noteWrite(k ref, e *event) {
	key := m.keys.at(k)
	bytes := uint32(min(int64(e.bytes)+overheadBytes, m.caches[realSize].capacity/maxItemShare+1))
	for size, place := range key.places {
		if place.held() {
			m.caches[size].bytes += int64(bytes) - int64(key.bytes)
		}
	}
	key.bytes, key.storedAt, key.expiry = bytes, m.now, e.expiry
}

// access is a hit or a write in the real cache, of a key that some miniature has.
func (m *model) access(k ref, e *event) {
	key, grew := m.keys.at(k), e.kind != Hit
	ignoring := key.ignoresStore
	key.ignoresStore = 0
	if e.kind == Hit {
		m.reads++
	} else {
		m.noteWrite(k, e)
	}
	for size := range m.caches {
		c, place := &m.caches[size], &key.places[size]
		switch {
		case e.kind == Hit && place.held():
			place.use()
		case e.kind == Hit: // The client would have stored the key again, for as long as before.
			c.misses += m.weight
			c.store(k, key.renewedExpiry(m.now))
			grew = true
		case place.held() && ignoring&(1<<size) != 0:
		case place.held() || e.kind == Stored:
			c.store(k, e.expiry)
		}
	}
	if grew {
		m.evict()
	}
}

func (m *model) evict() {
	for size := range m.caches {
		for c := &m.caches[size]; c.bytes > c.capacity; {
			if k := c.evictStep(); k != 0 {
				m.keys.removeIfUnheld(k)
			}
		}
	}
}

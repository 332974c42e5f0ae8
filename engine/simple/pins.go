package simple

import (
	"sync"

	"github.com/quiver-cache/quiver/engine"
)

// pinnedValues counts the readers of each value, which it knows by the address
// of its first byte. It has a lock of its own, as Scan pins under the cache's.
type pinnedValues struct {
	mu      sync.Mutex
	readers map[*byte]int
	bytes   int64
}

func (p *pinnedValues) add(value []byte, readers int) {
	if len(value) == 0 {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.readers == nil {
		p.readers = map[*byte]int{}
	}
	first := &value[0]
	if p.readers[first] == 0 {
		p.bytes += int64(len(value))
	}
	p.readers[first] += readers
	if p.readers[first] == 0 {
		p.bytes -= int64(len(value))
		delete(p.readers, first)
	}
}

// pinnedBytes returns how much memory is pinned or drafted. It needs the cache's lock.
func (c *cache) pinnedBytes() int64 {
	c.pinned.mu.Lock()
	defer c.pinned.mu.Unlock()
	return c.pinned.bytes + c.drafted
}

func (c *cache) Memory() engine.Memory {
	c.mu.Lock()
	defer c.mu.Unlock()
	limit := c.config.MemoryBytes
	return engine.Memory{Limit: limit, Free: max(limit-c.used(), 0), Pinned: c.pinnedBytes()}
}

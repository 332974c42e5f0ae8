// Package slab is the default engine. It keeps items, collections and its index
// in pages outside the Go heap, so the collector's work does not grow with the cache.
//
// # Ownership
//
// Every page belongs to the pool or to one shard, whose lock guards it. A key's
// hash chooses its shard, and all that belongs to the key lives there.
//
// # Invariants
//
//   - A chunk that is pinned, or is still a draft, is never moved or reused.
//   - An item is freed when it is neither indexed nor pinned, and only then.
//   - Pages hold offsets, never Go pointers.
//   - Chunks are evicted and moved only by makeRoom and Maintain, which run before
//     an operation looks anything up. The operation then allocates from spare
//     pages, so nothing moves under it.
//   - Only a flush holds two shard locks, and it takes them in order.
package slab

import (
	"fmt"
	"hash/maphash"
	"math/bits"
	"sync/atomic"

	"github.com/quiver-cache/quiver/engine"
)

const (
	// minMemoryBytes is what one shard needs for its tables, its reserve and some items.
	minMemoryBytes = 1 << 20
	maxMemoryBytes = 1 << 40

	// A shard may have a partly filled page of every class, which below
	// minShardBytes would be over a tenth of it. Above maxShardBytes its index
	// would run short of hash bits.
	minShardBytes = 16 << 20
	maxShardBytes = 1 << 30

	shardsPerWorker = 16
	maxShards       = 1024
)

type cache struct {
	arena
	shards []*shard
	seed   maphash.Seed
	// tagMask keeps the bits of a hash that the index stores.
	tagMask uint64

	config engine.Config
	limits atomic.Pointer[engine.Limits]
	now    atomic.Uint32

	// What follows is written by every shard, though seldom.
	_    cacheLinePad
	pool pool
	// lastCAS ends the latest block of CAS values that a shard took.
	lastCAS     atomic.Uint64
	stickyBytes atomic.Int64
	// pinnedTotal is the sum of what the shards have reported as pinned or drafted.
	pinnedTotal atomic.Int64
}

// cacheLinePad is two lines long, since processors fetch lines in pairs.
type cacheLinePad [128]byte

// New returns an empty engine. Memory is taken from the system as it is used.
func New(config engine.Config) (engine.Engine, error) {
	if config.MemoryBytes < minMemoryBytes || config.MemoryBytes > maxMemoryBytes {
		return nil, fmt.Errorf("the memory limit must be from %d MiB to %d MiB", minMemoryBytes>>20, maxMemoryBytes>>20)
	}
	c := &cache{config: config, seed: maphash.MakeSeed()}
	if err := c.reserve(config.MemoryBytes); err != nil {
		return nil, err
	}
	c.pool.arena = &c.arena
	c.tagMask = ^uint64(0) << max(32, bits.Len64(uint64(len(c.memory)-1)/chunkAlign))
	c.now.Store(uint32(config.Now))
	if err := c.SetLimits(config.Limits); err != nil {
		return nil, c.abandon(err)
	}
	for id := range shardCount(config.MemoryBytes, config.Workers) {
		c.shards = append(c.shards, newShard(c, id))
	}
	return c, nil
}

func (c *cache) abandon(cause error) error {
	_ = c.Close()
	return cause
}

// shardCount returns a power of two. One worker has nobody to contend with.
func shardCount(memoryBytes int64, workers int) int {
	wanted := max(int64(workers-1)*2*shardsPerWorker, (memoryBytes+maxShardBytes-1)/maxShardBytes)
	return 1 << (bits.Len64(uint64(max(min(wanted, memoryBytes/minShardBytes, maxShards), 1))) - 1)
}

func (c *cache) NewHandle() engine.Handle { return &handle{cache: c} }

// locate returns a key's shard, and the tag under which that indexes it.
func (c *cache) locate(key []byte) (*shard, uint64) {
	hash := maphash.Bytes(c.seed, key)
	return c.shards[hash&uint64(len(c.shards)-1)], hash & c.tagMask
}

func (c *cache) tagOf(name []byte) uint64 { return maphash.Bytes(c.seed, name) & c.tagMask }

func (c *cache) time() engine.Time { return engine.Time(c.now.Load()) }

func (c *cache) Tick(now engine.Time) {
	for old := c.now.Load(); uint32(now) > old && !c.now.CompareAndSwap(old, uint32(now)); {
		old = c.now.Load()
	}
}

func (c *cache) Limits() engine.Limits { return *c.limits.Load() }

func (c *cache) SetLimits(limits engine.Limits) error {
	least, most := int64(max(len(c.shards), 1))*minMemoryBytes, c.capacity()
	if limits.MemoryBytes < least || limits.MemoryBytes > most {
		return fmt.Errorf("the memory limit can be from %d MiB to %d MiB without a restart", least>>20, most>>20)
	}
	if err := c.pool.setLimit(limits.MemoryBytes / pageCostBytes); err != nil {
		return err
	}
	c.limits.Store(&limits)
	return nil
}

// everyShard runs visit on each shard while all are locked, so that no
// operation sees some shards changed and others not.
func (c *cache) everyShard(visit func(*shard)) {
	for _, s := range c.shards {
		s.mu.Lock()
	}
	for _, s := range c.shards {
		visit(s)
	}
	for _, s := range c.shards {
		s.unlock()
	}
}

// eachShard runs visit on each shard in turn, under its lock.
func (c *cache) eachShard(visit func(*shard)) {
	for _, s := range c.shards {
		s.mu.Lock()
		visit(s)
		s.unlock()
	}
}

func (c *cache) Stats() engine.Stats {
	total := engine.Stats{UsedBytes: c.pool.used.Load() * pageCostBytes}
	c.eachShard(func(s *shard) { s.addStats(&total) })
	return total
}

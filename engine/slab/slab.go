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
//   - A key is in at most one of its shard's two indexes; see loners.go.
//   - Pages hold offsets, never Go pointers.
//   - Chunks are evicted and moved only by makeRoom and Maintain, which run before
//     an operation looks anything up. The operation then allocates from spare
//     pages, so nothing moves under it.
//   - Get reads the index and small items without the lock. So they change only under
//     [sequenceLock.Lock], and a page stays readable once freed; see unlocked.go.
//   - Whoever holds two shard locks holds the merging lock too, and takes them in order.
package slab

import (
	"fmt"
	"hash/maphash"
	"math/bits"
	"sync"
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
	// shards are all that the cache began with. The first liveCount are in use.
	shards    []*shard
	liveCount atomic.Int32
	// routes maps the number of each of those to the live shard that now has its keys.
	routes []atomic.Pointer[shard]
	seed   maphash.Seed
	// tagMask keeps the bits of a hash that the index stores.
	tagMask uint64
	// memoryPerRecord is the constant of that name, unless a test wants loners sooner.
	memoryPerRecord int64

	config engine.Config
	// flash is the config's, which every store looks at.
	flash  *engine.Flash
	limits atomic.Pointer[engine.Limits]
	// reportBytes is how much a shard may write or evict before it tells the others.
	reportBytes atomic.Int64
	now         atomic.Uint32
	// fed says that the shards have a feed.
	fed atomic.Bool

	// What follows is written by every shard, though seldom.
	_ cacheLinePad
	// written is the clock by which items age: the bytes written to all shards.
	written    atomic.Int64
	handTarget atomic.Int64
	_          cacheLinePad
	pool       pool
	// lastCAS ends the latest block of CAS values that a shard took.
	lastCAS     atomic.Uint64
	stickyBytes atomic.Int64
	// pinnedTotal is the sum of what the shards have reported as pinned or drafted.
	pinnedTotal atomic.Int64
	// These are the like for the items that could move to flash, and for the stubs.
	movableTotal, stubsTotal atomic.Int64
	// excessPages is [engine.Tiers.Excess]. It changes under merging.
	excessPages atomic.Int64

	// merging is held to change the limits or merge shards, and shared to visit all shards.
	merging sync.RWMutex
	// passes counts the times that all shards were locked, which tests hold to a bound.
	passes atomic.Int64
	census census
}

// cacheLinePad is two lines long, since processors fetch lines in pairs.
type cacheLinePad [128]byte

// New returns an empty engine. Memory is taken from the system as it is used.
func New(config engine.Config) (engine.Engine, error) {
	if config.MemoryBytes < minMemoryBytes || config.MemoryBytes > maxMemoryBytes {
		return nil, fmt.Errorf("the memory limit must be from %d MiB to %d MiB", minMemoryBytes>>20, maxMemoryBytes>>20)
	}
	c := &cache{config: config, flash: config.Flash, seed: maphash.MakeSeed(), memoryPerRecord: memoryPerRecord}
	if err := c.reserve(max(config.MemoryBytes, smallCacheBytes)); err != nil {
		return nil, err
	}
	c.pool.arena = &c.arena
	c.tagMask = ^uint64(0) << max(32, bits.Len64(uint64(len(c.memory)-1)/chunkAlign))
	c.now.Store(uint32(config.Now))
	if err := c.SetLimits(config.Limits); err != nil {
		return nil, c.abandon(err)
	}
	c.routes = make([]atomic.Pointer[shard], shardCount(config.MemoryBytes, config.Workers))
	for id := range c.routes {
		c.shards = append(c.shards, newShard(c, id))
		c.routes[id].Store(c.shards[id])
	}
	c.liveCount.Store(int32(len(c.shards)))
	c.applyLimit(config.MemoryBytes)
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
	return c.routes[hash&uint64(len(c.routes)-1)].Load(), hash & c.tagMask
}

// hashOf returns [engine.Item.Hash] for a key with this tag.
func hashOf(tag uint64) uint32 { return uint32(tag >> 32) }

func (c *cache) liveShards() []*shard { return c.shards[:c.liveCount.Load()] }

func (c *cache) Parts() int { return len(c.liveShards()) }

func (c *cache) tagOf(name []byte) uint64 { return maphash.Bytes(c.seed, name) & c.tagMask }

func (c *cache) time() engine.Time { return engine.Time(c.now.Load()) }

func (c *cache) Tick(now engine.Time) {
	for old := c.now.Load(); uint32(now) > old && !c.now.CompareAndSwap(old, uint32(now)); {
		old = c.now.Load()
	}
	if c.fed.Load() {
		c.everyShard(func(*shard) {})
	}
}

func (c *cache) Limits() engine.Limits { return *c.limits.Load() }

func (c *cache) SetLimits(limits engine.Limits) error {
	if limits.MemoryBytes < minMemoryBytes || limits.MemoryBytes > c.capacity() {
		return fmt.Errorf("the memory limit can be from %d MiB to %d MiB without a restart", minMemoryBytes>>20, c.capacity()>>20)
	}
	c.merging.Lock()
	err := c.open(page(max(limits.MemoryBytes, smallCacheBytes) / pageCostBytes))
	if err == nil {
		c.limits.Store(&limits)
		c.applyLimit(limits.MemoryBytes)
	}
	c.merging.Unlock()
	c.mergeShards(mergedAtOnce)
	return err
}

// applyLimit sets what depends on the limit and the number of shards.
func (c *cache) applyLimit(limitBytes int64) {
	shards := len(c.liveShards())
	c.reportBytes.Store(limitBytes / clockPrecision / int64(max(shards, 1)))
	if shards > c.fittingShards(limitBytes) {
		limitBytes = max(limitBytes, int64(shards)*mergingShardBytes)
	}
	pages := limitBytes/pageCostBytes - c.readPages()
	if c.flash != nil { // The pool keeps what is in use, and a little room, until the tier shrinks it.
		kept := min(c.pool.limit.Load(), c.pool.used.Load()+pages/16)
		c.excessPages.Store(max(kept-pages, 0))
	}
	c.pool.setLimit(pages + c.excessPages.Load())
}

// everyShard runs visit on each shard while all are locked, so that no
// operation sees some shards changed and others not.
func (c *cache) everyShard(visit func(*shard)) {
	c.merging.RLock()
	defer c.merging.RUnlock()
	c.passes.Add(1)
	shards := c.liveShards()
	for _, s := range shards {
		s.mu.Lock()
	}
	for _, s := range shards {
		visit(s)
	}
	for _, s := range shards {
		s.unlock()
	}
}

// eachShard runs visit on each shard in turn, under its lock.
func (c *cache) eachShard(visit func(*shard)) {
	c.merging.RLock()
	defer c.merging.RUnlock()
	c.passes.Add(1)
	for _, s := range c.liveShards() {
		s.mu.Lock()
		visit(s)
		s.unlock()
	}
}

func (c *cache) Stats() engine.Stats {
	total := engine.Stats{UsedBytes: c.pool.used.Load() * pageCostBytes}
	var prefixes prefixCount
	c.eachShard(func(s *shard) {
		s.addStats(&total)
		prefixes.add(s)
	})
	total.Prefixes = prefixes.result(&c.census)
	return total
}

package engine

// Stats are an engine's gauges, and its counters since it was built.
type Stats struct {
	// Items and Bytes leave out flushed items at once, and expired ones when
	// they are reclaimed.
	Items, Bytes             int64
	StickyItems, StickyBytes int64

	// Prefixes counts the prefixes that have items, but for the empty one. It is
	// exact while their number times Engine.Parts is below 4,096. Beyond that it may
	// be a count that Maintain took earlier, and above 4,096 prefixes an estimate.
	Prefixes int64

	// UsedBytes is the part of Limits.MemoryBytes that is taken. IndexBytes is
	// the part of that which serves lookup and eviction.
	UsedBytes, IndexBytes int64

	// Pins counts drafts, pins and selections that have not been given back.
	// It is above zero if there is any.
	Pins int64

	// TotalItems counts items stored and collections created.
	TotalItems int64

	// GetExpired and GetFlushed count calls of Get that met such an item.
	GetExpired, GetFlushed int64

	EvictionStats

	// Classes is indexed by Item.Class.
	Classes [Classes]ClassStats
}

// IdleBounds are the upper bounds, in seconds, of [EvictionStats.EvictedWithin].
var IdleBounds = [...]int64{10, 60, 600, 3600, 86400}

// EvictionStats say whether evictions hurt.
type EvictionStats struct {
	// EvictedWithin counts the evicted items that had been stored or fetched
	// within each of IdleBounds. An item counts under every bound that it meets.
	EvictedWithin [len(IdleBounds)]int64
	// EvictedIdleSeconds adds up for how long all evicted items had been unused.
	EvictedIdleSeconds int64

	// EvictedRecent counts the items that were evicted before [Limits.KeptBytes]
	// had been written after them.
	EvictedRecent int64

	// GetEvicted counts the reads that missed a key which had been evicted lately.
	// An engine remembers about as many such keys as it has items, by their hashes.
	GetEvicted int64
}

// AddEviction adds an eviction of an item that had been unused for so many seconds.
func (s *EvictionStats) AddEviction(idleSeconds int64) {
	s.EvictedIdleSeconds += idleSeconds
	for i, bound := range IdleBounds {
		if idleSeconds <= bound {
			s.EvictedWithin[i]++
		}
	}
}

// Add adds the figures of another part of the engine.
func (s *EvictionStats) Add(other *EvictionStats) {
	for i, count := range other.EvictedWithin {
		s.EvictedWithin[i] += count
	}
	s.EvictedIdleSeconds += other.EvictedIdleSeconds
	s.EvictedRecent += other.EvictedRecent
	s.GetEvicted += other.GetEvicted
}

// ClassStats describes the items of one size class.
type ClassStats struct {
	// The class's memory. An engine without pages leaves these at zero.
	// Some pages may be cut into more and smaller chunks than this says.
	ChunkBytes, ChunksPerPage, Pages, UsedChunks int64

	// Items and Bytes include flushed and expired items until they are reclaimed.
	Items, Bytes int64

	// Evicted counts live items only; the next two are parts of it.
	Evicted, EvictedWithExpiry, EvictedUnfetched int64

	// EvictedIdle is for how many seconds the latest of them had been unused.
	EvictedIdle int64

	// Reclaimed counts expired and flushed items that were freed, and
	// ExpiredUnfetched the expired ones among them that nobody had fetched.
	Reclaimed, ExpiredUnfetched int64

	// OutOfMemory counts allocations that failed.
	OutOfMemory int64
}

// Add adds the figures of items, but not those of memory, of another part of the engine.
func (s *ClassStats) Add(other *ClassStats) {
	s.Items += other.Items
	s.Bytes += other.Bytes
	s.Evicted += other.Evicted
	s.EvictedWithExpiry += other.EvictedWithExpiry
	s.EvictedUnfetched += other.EvictedUnfetched
	s.EvictedIdle = max(s.EvictedIdle, other.EvictedIdle)
	s.Reclaimed += other.Reclaimed
	s.ExpiredUnfetched += other.ExpiredUnfetched
	s.OutOfMemory += other.OutOfMemory
}

// PrefixStats describes the items under one prefix, by type.
type PrefixStats struct {
	Items, Bytes [Types]int64
	// Created is when the prefix got its first item, or later.
	Created Time
}

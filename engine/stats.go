package engine

// Stats are an engine's gauges, and its counters since it was built.
type Stats struct {
	// Items and Bytes leave out flushed items at once, and expired ones when
	// they are reclaimed.
	Items, Bytes             int64
	StickyItems, StickyBytes int64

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

	// Classes is indexed by Item.Class.
	Classes [Classes]ClassStats
}

// ClassStats describes the items of one size class.
type ClassStats struct {
	// The class's memory. An engine without pages leaves these at zero.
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

// PrefixStats describes the items under one prefix, by type.
type PrefixStats struct {
	Items, Bytes [Types]int64
	// Created is when the prefix got its first item, or later.
	Created Time
}

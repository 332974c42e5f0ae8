// Package engine is the storage interface of Quiver. What an operation means is
// decided here, once, so the text, meta and binary protocols cannot disagree.
// Package enginetest checks an implementation against these rules.
//
// # Ownership
//
// An [Engine] is safe for concurrent use. A [Handle] belongs to one goroutine at
// a time, and whatever it lends must be given back to it:
//
//   - a [Draft] by exactly one Store, Collection or Discard;
//   - an [Item] with a non-zero Pin by exactly one Release;
//   - a [Selection] by exactly one call of its Release.
//
// Pinned and selected bytes never change, whatever happens to their key. The
// engine keeps no slice of a request once the call has returned.
//
// # Life of an item
//
// An item is absent for every operation from the second its expiry names, and
// from the moment it is flushed. Each operation is atomic on its key, and one
// that fails changes nothing unless its documentation says otherwise.
//
// # Recent items are kept
//
// An item is not evicted until [Limits.KeptBytes] have been written after its last
// store or change. A touch is a change, and so is any change to a collection.
//
// A write counts as its key and value, or as its element with its field, bkey and
// eflag. Below 256 bytes an engine may count its own overhead too, and so it may
// for the first key of a prefix. A long value counts as its draft is filled,
// whether or not it is stored.
//
// Giving a lifetime to an item that has none may take memory, and so give NoMemory
// as a write would. It never does in an engine that does not evict.
//
// Every older item goes first, however much it is used. If none is left and others
// have pinned much, a write gets NoMemory. Only if recent items alone fill the memory
// is the least recently changed one evicted, and counted in
// [EvictionStats.EvictedRecent]. That takes a lowered limit, changes that renew more
// than they write, or values that are a large part of the memory.
package engine

// Engine is a store of items and collections under one memory limit.
type Engine interface {
	// NewHandle returns a handle for one goroutine. It needs no closing.
	NewHandle() Handle

	// Tick moves the engine's clock forward. An earlier time is ignored. When it returns,
	// the feed has been told of every change that was made by the old time.
	Tick(now Time)

	// Flush removes every item, in a time that does not depend on their number.
	Flush()

	// FlushPrefix does the same for one prefix, and reports whether it had
	// items. The empty prefix is that of keys which have none; see [PrefixOf].
	FlushPrefix(prefix []byte) bool

	// FlushPrefixes flushes all these prefixes at one moment, and tells the feed of
	// each in order. Its time does not depend on how many items they have. If that is
	// very many, Stats and Limits.StickyBytes may count some until Maintain has run.
	FlushPrefixes(prefixes [][]byte)

	// Prefix describes a prefix, or reports that it has no items. Expired items
	// may count until they are reclaimed; flushed ones never do.
	Prefix(prefix []byte) (PrefixStats, bool)

	// ScanPrefixes examines about count prefixes and returns the next cursor.
	// Cursors behave as those of [Handle.Scan]. No lock is held during visit.
	// It examines at most about [MaxScanCount], and fewer if there are many Parts.
	ScanPrefixes(cursor uint64, count int, visit func(prefix []byte, stats PrefixStats)) uint64

	// Parts returns how many locks guard the items. The flushes, Prefix, ScanPrefixes
	// and Stats take each of them once, so a caller can charge its turn for them.
	Parts() int

	// Limits returns the limits in force.
	Limits() Limits

	// SetLimits changes them. Memory above a lowered limit is given back by
	// later calls of Maintain. It fails if the engine cannot grow that far.
	SetLimits(Limits) error

	// SetFeed starts telling feed of changes, or stops if it is nil. The earlier
	// feed is not called again once this has returned.
	SetFeed(feed Feed)

	// ReserveCAS makes every CAS value that the engine picks from now on greater
	// than floor, and returns a bound on those that it has picked so far.
	ReserveCAS(floor uint64) uint64

	// Memory says how full the engine is. It is cheap enough to call between requests.
	Memory() Memory

	// Stats returns the engine's counters and gauges.
	Stats() Stats

	// Check verifies the engine's own invariants, and that every byte in use is
	// reachable or pinned. It takes time in proportion to the items held.
	Check() error

	// Close frees the engine's memory. Nothing it lent may be used afterwards.
	Close() error
}

// Handle is one goroutine's way into an engine.
type Handle interface {
	// Prefetch says that these keys are about to be used, in this order. It is only
	// a hint, and replaces the last.
	Prefetch(keys [][]byte)

	// Expect is a hint too, for keys that become known one at a time. It says that
	// this key will be used after the next two calls of Expect, or sooner.
	Expect(key []byte)

	// Get fills item and returns OK, or returns NotFound. A collection gives
	// TypeMismatch unless the request has [AnyType].
	//
	// Options: Touch, Peek, NoValue, AnyType, Claim, Recache, TouchFirst, Vivify, SetCAS, Restore.
	Get(req *Request, item *Item) Status

	// Allocate reserves an item for req.Key, req.Flags and req.Expiry, with room
	// for the start of a value of size bytes. It returns OK, TooLarge or NoMemory.
	// The item is invisible until it is stored.
	Allocate(req *Request, size int, draft *Draft) Status

	// AllocateElement is Allocate for an element of the collection at key. The
	// draft's Key is not set. TooLarge means above Limits.MaxElementBytes.
	AllocateElement(key []byte, size int, draft *Draft) Status

	// Extend points draft.Space at the next piece of the value, once the last
	// has been filled and while draft.Unreserved is not zero. After NoMemory the
	// draft is as it was, and may be extended later or discarded.
	Extend(draft *Draft) Status

	// Discard frees a draft. It does nothing to one that was already given back.
	Discard(draft *Draft)

	// Store links a filled draft according to req.Mode, and consumes the draft
	// whatever the outcome. req.Key is not read. On OK it fills item, without
	// key, value or pin. A collection at the key gives TypeMismatch.
	//
	// Options: CompareCAS, SetCAS, Invalidate, Vivify.
	Store(req *Request, draft *Draft, item *Item) Status

	// Put is Allocate, filling the draft and Store in one call, for a key and a value of at most
	// [MaxPutBytes] together. The mode must be ModeSet, ModeAdd or ModeReplace. The statistics
	// may not count its NoMemory, after which a caller should try Allocate.
	Put(req *Request, value []byte, item *Item) Status

	// Delete removes an item: OK or NotFound, or Exists if CompareCAS fails. A
	// collection gives TypeMismatch unless the request has [AnyType], and always
	// with Invalidate or DropValue. It sets item.Class and item.Value.Len.
	//
	// Options: AnyType, CompareCAS, Invalidate, DropValue, Touch, SetCAS.
	Delete(req *Request, item *Item) Status

	// Increment adds req.Delta to a decimal value, wrapping at 2^64, or subtracts
	// it, stopping at 0. It stores the bare digits under a new CAS value, keeps
	// the flags, the expiry and the marks Stale and Claimed, and fills item
	// without key, value or pin. Failures, in order: NotFound, TypeMismatch,
	// Exists, NonNumeric (see [ParseCounter]).
	//
	// Options: Decrement, Vivify, Touch, CompareCAS, SetCAS.
	Increment(req *Request, item *Item) (uint64, Status)

	ValueReader

	// Collection runs one operation on a list, set, map or b+tree. It consumes
	// req.Value, if there is one, whatever the outcome.
	Collection(req *CollectionRequest, result *CollectionResult) Status

	// Attributes describes an item of any type: OK or NotFound.
	Attributes(key []byte, attrs *Attributes) Status

	// SetAttributes changes the named attributes, all or none: OK, NotFound or
	// BadValue. Those that the item's type lacks are ignored. The CAS value stays.
	SetAttributes(key []byte, attrs *Attributes, which AttributeSet) Status

	// Scan examines about count items and returns the next cursor, with the
	// number of expired or flushed items that it reclaimed on the way. A scan
	// begins and ends at cursor 0, and visits exactly once every item that exists
	// throughout. Cursors grow on the way, and any is safe to pass. The item, key and value included,
	// is valid only during visit, which may call nothing but NextChunk.
	// A call stops at about [MaxScanCount] items or at [MaxScanLocks] locks, so it
	// may visit nothing and still return a cursor.
	Scan(cursor uint64, count int, visit func(*Item)) (next uint64, reclaimed int)

	// ScanBand is Scan for the items in one band of ages; see [Limits.AgeBand]. While
	// nothing is written and Maintain is not called, every item stays in its band.
	ScanBand(band int, cursor uint64, count int, visit func(*Item)) (next uint64)

	// Renew makes an item the one most recently written, and counts its key and value
	// as written. Nothing else changes, and the feed is not told.
	Renew(key []byte)

	// Maintain does a short slice of background work, such as reclaiming expired
	// items, on part of the engine, and reports whether more is waiting there.
	// Calling it for each part from 0 to parts-1 covers the whole engine.
	Maintain(part, parts int) (more bool)
}

// MaxPutBytes bounds a call of [Handle.Put].
const MaxPutBytes = 4000

// The bounds on one call of a scan.
const (
	MaxScanCount = 2048
	MaxScanLocks = 64
)

// Memory is the state of an engine's memory in bytes, to within a few percent of Limit.
type Memory struct {
	// Limit is Limits.MemoryBytes.
	Limit int64
	// Free is what can be written before anything has to be evicted.
	Free int64
	// Pinned is what pins, selections and drafts keep from being reused. A value
	// counts once, however many read it. The engine does not bound it: its callers must.
	Pinned int64
}

// ValueReader is the part of a [Handle] that a holder of its values needs.
type ValueReader interface {
	// Release ends a pin. The zero Pin is ignored.
	Release(pin Pin)

	// NextChunk moves value.Chunk to the next piece of a value whose More is not zero.
	NextChunk(value *Value)
}

// Config is what an engine is built from.
type Config struct {
	Limits

	// Now is the engine's time until the first Tick.
	Now Time

	// Workers is the number of handles expected to be busy at once.
	Workers int

	// NoEviction makes a full engine answer NoMemory instead of evicting.
	NoEviction bool

	// StrictPrefixes makes the creation of an item answer BadPrefix unless
	// [ValidPrefix] accepts its key's prefix.
	StrictPrefixes bool

	// Evicted, if set, is told of each live item that is evicted. It runs under
	// the engine's lock, so it must be quick and must not call the engine.
	Evicted func(*Item)
	// Watched, if set, is asked before each such call, and can spare the engine the work of it.
	Watched func() bool

	// Flash is nil unless the engine is [Tiered] and has a flash tier.
	Flash *Flash
}

// ReportsEviction reports whether Evicted is to be called for the next eviction.
func (c *Config) ReportsEviction() bool { return c.Evicted != nil && (c.Watched == nil || c.Watched()) }

// Limits are the settings that may change while an engine runs.
type Limits struct {
	// MemoryBytes covers items, elements and the index.
	MemoryBytes int64

	// LastingBytes, unless 0, is the limit to which MemoryBytes will soon return.
	// An engine sizes its tables for that one, since they do not shrink with the limit.
	LastingBytes int64

	// StickyBytes is the part of MemoryBytes that sticky items may take. Once they use
	// that much, creating one or adding an element to one gives NoMemory.
	StickyBytes int64

	// KeepRecentPercent is the part of it that must be written after an item
	// before the item may be evicted. It is at most [MaxKeepRecentPercent].
	KeepRecentPercent int

	// MaxItemBytes bounds the key and the value of an item together.
	MaxItemBytes int

	// MaxElementBytes bounds the value of an element.
	MaxElementBytes int

	// MaxElements bounds a collection's MaxCount, by type.
	MaxElements [Types]int
}

// MaxKeepRecentPercent is also the default.
const MaxKeepRecentPercent = 40

// PlannedBytes returns the memory for which an engine should size its tables.
func (l *Limits) PlannedBytes() int64 {
	if l.LastingBytes == 0 {
		return l.MemoryBytes
	}
	return min(l.LastingBytes, l.MemoryBytes)
}

// KeptBytes returns how much must be written after an item before it may be evicted.
// That is less than KeepRecentPercent only if sticky items leave too little room.
func (l *Limits) KeptBytes(stickyBytes int64) int64 {
	return min(l.MemoryBytes*int64(l.KeepRecentPercent), max(l.MemoryBytes-stickyBytes, 0)*70) / 100
}

// AgeBands is how many bands of age there are. A copy of an engine that stores or
// renews them in order has its items' ages to within one band.
const AgeBands = 9

// AgeBand returns the band of an item after which so many bytes have been written.
// Band 0 has all that are not kept for being recent, and the last the newest.
func (l *Limits) AgeBand(age int64) int {
	kept := l.KeptBytes(0)
	if age >= kept {
		return 0
	}
	return AgeBands - 1 - int(age*(AgeBands-1)/kept)
}

// MaxCollectionBytes is the size at which a collection takes no more elements, so
// that one cannot push out all other items. Adding to it gives NoMemory. The bound
// does not apply to a sticky collection, or to an engine that does not evict.
func (l *Limits) MaxCollectionBytes() int64 { return l.MemoryBytes / 2 }

// MaxKeyBytes is the longest key that an engine must accept.
const MaxKeyBytes = 16000

// DefaultLimits returns the limits of a server that was given only a memory size.
func DefaultLimits(memoryBytes int64) Limits {
	return Limits{
		MemoryBytes:       memoryBytes,
		KeepRecentPercent: MaxKeepRecentPercent,
		MaxItemBytes:      1 << 20,
		MaxElementBytes:   16384 - len("\r\n"),
		MaxElements:       [Types]int{List: 50000, Set: 50000, Map: 50000, BTree: 50000},
	}
}

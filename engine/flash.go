package engine

import "sync/atomic"

// An engine with a flash tier keeps some values outside its memory. Such an item is a
// stub: its key and all else stay, and a [Location] stands for the value. The engine
// never touches the disk. An operation that needs the value changes nothing, describes
// the item, and returns OnFlash. Its caller reads the value into a [FlashValue], and tries
// again with that in the request. This can happen to:
//
//   - Get, unless the request has NoValue;
//   - Store, for an append or a prepend, which then leaves the draft with its caller;
//   - Delete with Invalidate, while there is a feed.
//
// Scan and Config.Evicted give a stub's Value.Len, but none of its bytes. Collections,
// sticky items and values that could be counters always stay in memory.

// Location says where on flash a value is. Its meaning is the tier's, and 0 is none.
type Location uint64

// Flash is what an engine knows of its tier.
type Flash struct {
	// MinBytes and MaxBytes bound the key and the value, together, of an item that may move.
	MinBytes, MaxBytes int
	// Accepting says that items which may move soon will, so others should be evicted first.
	Accepting atomic.Bool
	// Count is told of each stub that begins (1) or ends (-1), with the length of its key
	// and value. It runs under the engine's lock, so it must be quick and must not call the engine.
	Count func(at Location, change, bytes int)
}

// FlashValue is memory for a value that is read from flash. Its Pin is ended by Release,
// unless a Get has passed it on to its item and set it to 0.
type FlashValue struct {
	At    Location
	Value Value
	Pin   Pin
}

// Tiered is an engine that can have a flash tier. Its handles are [FlashHandle]s.
type Tiered interface {
	Engine

	// Tiers says what the memory holds, to within a percent of it. It takes no lock.
	Tiers() Tiers

	// Aged reports whether all that was written by then may be evicted; see [Tiers].
	Aged(written int64) bool

	// Shrink gives up so much of [Tiers.Excess]. What is then over the limit is evicted.
	Shrink(bytes int64)
}

// Tiers is a state of the memory, in bytes.
type Tiers struct {
	// Movable is the size of the items that could move to flash, and Stubs of those that have.
	Movable, Stubs int64
	// Written is the clock by which items age: all that has been written so far.
	Written int64
	// Excess is the memory that is kept above a lowered limit, so that its values can move first.
	Excess int64
}

// StubShare is the part of the memory, as a divisor, within which stubs are evicted after other items.
const StubShare = 3

// Cold says which items are to move.
type Cold struct {
	// MinAge, unless negative, picks those after which so many bytes have been
	// written. An item that has been used is passed over, and loses one use.
	MinAge int64
	// MinIdle, unless negative, picks those that have been unused for so many seconds.
	MinIdle int64
	// MaxBytes ends a call once it has picked that much.
	MaxBytes int
}

// Verdict is what has become of a stub.
type Verdict uint8

// The verdicts.
const (
	// Gone says that the key no longer has that value.
	Gone Verdict = iota
	Evicted
	Spared
)

// FlashHandle is what the tier needs beyond a [Handle]. A method that is given a
// location does nothing unless the key's item is alive and has its value there.
type FlashHandle interface {
	Handle

	// PickCold goes on through the memory, and returns how many bytes of it it has passed.
	// An item with a Pin is the caller's to Release. Any other lasts only during visit,
	// which may call nothing.
	PickCold(cold Cold, visit func(*Item)) (passed int64)

	// MoveOut makes an item a stub, if it is the one that was picked: that of the pin
	// or, if that is 0, one with this value. The feed is not told.
	MoveOut(key, value []byte, pin Pin, to Location) bool

	// Relocate gives a stub the location of a copy of its value.
	Relocate(key []byte, from, to Location) bool

	// EvictIdle evicts a stub unless it is recent, or has been used since the last such call.
	EvictIdle(key []byte, at Location) Verdict

	// Lose evicts a stub whose value cannot be read, and reports whether there was one.
	Lose(key []byte, at Location) bool

	// Reserve sets the Value and the Pin of fetched to room for size bytes: OK or NoMemory.
	Reserve(key []byte, size int, fetched *FlashValue) Status

	// Adopt stores a stub for a key that is absent. It reads the item's Key, Flags, Expiry,
	// CAS, Value.Len, At and the mark Stale. The feed is not told.
	Adopt(item *Item) Status
}

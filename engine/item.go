package engine

import "math"

// Time is a Unix time in seconds.
type Time uint32

// Expiry times with a meaning of their own.
const (
	// Never does not expire, but may be evicted.
	Never Time = 0
	// Expired has always passed.
	Expired Time = 1
	// Sticky neither expires nor is evicted. An item is sticky or not for life:
	// a touch to or from Sticky gives BadValue.
	Sticky Time = math.MaxUint32
)

// Passed reports whether an item with this expiry is gone at now.
func (t Time) Passed(now Time) bool { return t != Never && t <= now }

// Type is what a key holds.
type Type uint8

// The item types, and their number.
const (
	KV Type = iota
	List
	Set
	Map
	BTree
	Types = 5
)

// Mode is the condition under which Store links an item.
type Mode uint8

// The store modes. A refusal is NotStored, except as noted under [CompareCAS].
const (
	// ModeSet always stores.
	ModeSet Mode = iota
	// ModeAdd stores only if the key is absent.
	ModeAdd
	// ModeReplace stores only if the key is present.
	ModeReplace
	// ModeAppend extends a present value, keeping its flags and expiry. A result
	// above Limits.MaxItemBytes is NotStored.
	ModeAppend
	// ModePrepend does the same at the front.
	ModePrepend
)

// Options modify an operation. Each method of [Handle] lists those it reads.
type Options uint16

const (
	// Touch gives the item req.Expiry. Get still returns an item that this
	// expires. Delete reads it only with Invalidate or DropValue.
	Touch Options = 1 << iota
	// Peek leaves the fetched mark, the access time and the eviction order alone.
	Peek
	// NoValue asks for the length of the value only, and so for no pin.
	NoValue
	// AnyType lets the operation apply to a collection, whose value is empty.
	AnyType
	// Claim takes part in the race to refill an item. If nobody has claimed it
	// yet, the caller wins a stale item, one that Recache selects, or one that
	// Vivify has just made. A store ends the claim; Increment does not.
	Claim
	// Recache selects an item whose expiry, before any Touch, is earlier than
	// req.RecacheBefore. One that never expires is not selected.
	Recache
	// TouchFirst makes Recache look at the expiry after Touch instead.
	TouchFirst
	// Vivify creates a missing item, expiring at req.VivifyExpiry whatever Touch
	// says: empty for Get; holding req.Initial for Increment, with req.Flags; and
	// the draft itself, with its own expiry, for an append or prepend.
	Vivify
	// CompareCAS gives Exists unless the item has req.CAS. With ModeSet and
	// ModeReplace a missing item is then NotFound. ModeAdd ignores it.
	CompareCAS
	// SetCAS uses req.NewCAS if the operation gives the item a new CAS value.
	// Otherwise the engine picks one that is above 0, below 2^63 and unused.
	SetCAS
	// Invalidate makes Delete keep the item, stale, unclaimed and under a new
	// CAS value. It makes ModeSet and ModeReplace accept a req.CAS that is lower
	// than the item's, and store the value stale, with the old expiry and claim.
	Invalidate
	// DropValue makes Delete replace the item by an empty one with req.Flags and
	// no expiry, to which Invalidate and Touch then apply. The CAS value stays,
	// unless Invalidate or SetCAS changes it.
	DropValue
	// Decrement makes Increment subtract.
	Decrement
	// Restore lets Get bring req.Fetched back to memory, if the item has been read from flash before.
	Restore
)

// Request is a key-value operation: a superset of the meta commands.
type Request struct {
	Key           []byte
	Options       Options
	Mode          Mode
	Flags         uint32
	Expiry        Time
	VivifyExpiry  Time
	RecacheBefore Time
	CAS           uint64
	NewCAS        uint64
	Delta         uint64
	Initial       uint64
	// Fetched, unless nil, is a value that has been read from flash after OnFlash.
	Fetched *FlashValue
}

// Has reports whether the request has any of the options.
func (r *Request) Has(options Options) bool { return r.Options&options != 0 }

// Marks are facts about an item, as an operation found it.
type Marks uint8

const (
	// Fetched says that Get had returned the item before, without Peek.
	Fetched Marks = 1 << iota
	// Stale says that the item was invalidated.
	Stale
	// Claimed says that an earlier caller won the item.
	Claimed
	// Won says that this caller did.
	Won
	// Created says that Vivify made the item.
	Created
	// Restored says that Restore has brought its value back from flash.
	Restored
)

// Classes bounds Item.Class, which groups items by size for statistics.
// Classes are numbered from 1.
const Classes = 64

// Pin keeps a value's bytes in place. Its meaning is the engine's own.
type Pin uint64

// Item is a view of a stored item.
type Item struct {
	// Key is set by Scan and for Config.Evicted only.
	Key []byte
	// Value is valid until Release or, if Pin is zero, until the handle's next call.
	Value Value
	Pin   Pin
	CAS   uint64
	// At is 0 unless the value is on flash.
	At    Location
	Flags uint32
	// Hash is that of the key, and the same for as long as the engine lives. Get, Store, Put, Delete
	// and Increment set it whatever their outcome. Its top bits are spread evenly.
	Hash uint32
	// Expiry is the expiry after the operation, PriorExpiry the one before.
	Expiry      Time
	PriorExpiry Time
	// Accessed is when the item was stored or last fetched, before this operation.
	Accessed Time
	// Bytes is the memory that the item takes, elements included.
	Bytes int
	Type  Type
	Class uint8
	Marks Marks
}

// Value is a view of a value that may lie in several pieces.
type Value struct {
	// Len is the length of all pieces together.
	Len int
	// Chunk is the current piece. It may be empty.
	Chunk []byte
	// More is not zero if [Handle.NextChunk] has another piece.
	More uint64
}

// Draft is an item or element that is being received.
type Draft struct {
	// Key is the engine's copy of the key.
	Key []byte
	// Space is where the next bytes of the value go. It may be empty.
	Space []byte
	// Unreserved is how many bytes of the value lie beyond Space.
	Unreserved int
	// Pin is not zero until the draft is given back.
	Pin Pin
	// Tail is the engine's own.
	Tail uint64
}

// Fill copies a whole value into a fresh draft.
func (d *Draft) Fill(h Handle, value []byte) Status {
	for value = value[copy(d.Space, value):]; d.Unreserved > 0; value = value[copy(d.Space, value):] {
		if status := h.Extend(d); status != OK {
			return status
		}
	}
	return OK
}

// AppendTo appends the rest of the value to dst, leaving v at its last piece.
func (v *Value) AppendTo(h ValueReader, dst []byte) []byte {
	for dst = append(dst, v.Chunk...); v.More != 0; dst = append(dst, v.Chunk...) {
		h.NextChunk(v)
	}
	return dst
}

package slab

import (
	"sync/atomic"
	"unsafe"

	"github.com/quiver-cache/quiver/engine"
)

// This file has the layout of everything in the arena, and all use of unsafe.

// ref is the offset of a chunk in the arena. Page 0 is never used, so 0 means none.
type ref uint64

// word begins every chunk. A small item needs all of its bits, so one bit marks
// that kind, and the other kinds are told apart where it has its value's length.
//
//	31      22 21    14 13    12    10 9     8 7      1 0
//	  valueLen   keyLen flags   marks    uses    stage  1   a small item
//	kind  -      -      -       marks    uses    stage  0   a large item
//	kind  -      count  -       -        -       blobs  0   a tree node
type word uint32

const kindSmall word = 1 // A key-value item that is always copied out, so needs no pins.

const (
	kindFree word = iota << 29
	// kindLarge is any other item, collections included.
	kindLarge
	// kindBlob is an element's value that is too large for its leaf, or a draft of one.
	kindBlob
	kindFragment
	kindLeaf
	kindInner
	kindPrefix
	kindMask word = 7 << 29
)

const (
	// hasBlobs says that a leaf may refer to blobs.
	hasBlobs word = 1 << 1
	// named says that a prefix is in the index of names.
	named word = 1 << 1
	// allTallies says that a prefix counts collections and sticky items too.
	allTallies word = 1 << 2
	// shared says that a record counts loners, of whatever prefix.
	shared word = 1 << 3

	stageShift      = 1
	stageMask  word = (stages - 1) << stageShift

	usesShift      = 8
	maxUses        = 3
	usesMask  word = maxUses << usesShift

	marksShift      = 10
	fetched         = word(engine.Fetched) << marksShift
	stale           = word(engine.Stale) << marksShift
	claimed         = word(engine.Claimed) << marksShift
	marksMask       = fetched | stale | claimed
	hasFlags   word = 1 << 13

	countShift    = 14
	valueLenShift = 22

	maxSmallKey   = 1<<8 - 1
	maxSmallValue = 1<<10 - 1
	maxSmallCAS   = 1<<48 - 1
)

// stage is where an item stands in the order of eviction.
type stage uint8

const (
	// unlinked is a draft, or an item that has left the index but is still pinned.
	unlinked stage = iota
	// unevictable is a sticky item, or any item of a cache that may not evict.
	unevictable
	// inMain is an item that has passed probation.
	inMain
	// From firstSegment on, a stage is a segment of the probation queue.
	firstSegment
	stages = 128
)

func (w word) kind() word {
	if w&kindSmall != 0 {
		return kindSmall
	}
	return w & kindMask
}

func (w word) small() bool         { return w&kindSmall != 0 }
func (w word) count() int          { return int(uint8(w >> countShift)) }
func (w word) uses() int           { return int(w & usesMask >> usesShift) }
func (w word) marks() engine.Marks { return engine.Marks(w & marksMask >> marksShift) }
func (w word) stage() stage        { return stage(w & stageMask >> stageShift) }

func (w *word) setCount(n int)   { *w = *w&^(0xff<<countShift) | word(n)<<countShift }
func (w *word) setUses(n int)    { *w = *w&^usesMask | word(n)<<usesShift }
func (w *word) setStage(p stage) { *w = *w&^stageMask | word(p)<<stageShift }

// freeChunk is a link in its page's list of them.
type freeChunk struct {
	word
	next uint16
}

// header begins every item. A small item goes on with its flags, if they are not
// zero, then its key and its value.
type header struct {
	word
	// casLow holds the key's tag while the item is a draft.
	casLow    uint32
	casMiddle uint16
	prefixLow uint16
	// accessed has 24 bits of time, the bits noExpiry and stubMark, and the top 6 of the prefix's number.
	accessed uint32
	// expiry is left out of a small item that has noExpiry. What follows begins here then.
	expiry engine.Time
}

// large is the longer header of large items and blobs. It is followed by a
// collection if the item is one, then the key, then the first inlineLen bytes of
// the value. The rest of the value is in fragments.
type large struct {
	header
	// pins counts the readers of an item, or the leaves that refer to a blob.
	pins     uint32
	fragment ref
	flags    uint32
	valueLen uint32

	keyLen    uint16
	casHigh   uint16
	inlineLen uint16
	itemType  engine.Type
}

// blob lays a parent over the fields of large that only items use.
type blob struct {
	_ [8]byte
	// leaf is the one in a tree that refers to the blob, if any does.
	leaf ref
}

// fragment is a piece of a value: a block or a whole page. A value's blocks come
// first, and only they ever move, so only they keep their owner up to date.
type fragment struct {
	word
	payloadLen uint32
	owner      ref
	next       ref
}

// collection is the part of an item that is particular to a list, set, map or b+tree.
type collection struct {
	root         ref
	elementBytes int64
	size         uint32
	// maxCount is negative if it follows the limit.
	maxCount int32

	overflow                 engine.Overflow
	unreadable, trimmed, hex bool
	maxBkeyRange             engine.Bkey
}

// node begins a leaf or an inner node. A leaf goes on with the end offset of
// each entry, in two bytes, and then the entries.
type node struct {
	word
	pins uint32
	// parent is an inner node or, for the root, the item. On the garbage list it is
	// the next node. A pinned leaf that has left its tree has none; its word cannot
	// say so, because readers use that unlocked.
	parent ref
}

// fanout fills a chunk of 1 KiB.
const fanout = 50

// inner holds, for each child, the first 8 bytes of its first key and its number of elements.
type inner struct {
	node
	firsts   [fanout]uint64
	children [fanout]ref
	sizes    [fanout]uint32
}

// tally is a number of items and their size.
type tally struct{ items, bytes int64 }

// stickyTally follows the tallies by type, and counts some of their items again.
const stickyTally = engine.Types

// prefix is a shard's record of one key prefix. It is followed by one tally, or
// by all of them, and then its name.
type prefix struct {
	word
	number uint32
	// epoch is the shard's, unless the prefix has been flushed.
	epoch   uint32
	created engine.Time
	items   uint32
	nameLen uint32
}

// pageInfo describes a page. It fills a cache line, as its neighbours may be other shards'.
type pageInfo struct {
	// free is one more than the offset of the first free chunk, and fresh the
	// offset of the first that was never used.
	free, fresh uint16
	used        uint16
	class       class
	// mayHaveCold is false if no item that begins in the page could move to flash.
	mayHaveCold bool
	// earliest is no later than the expiry of any item in the page.
	earliest engine.Time
	links    [2]struct{ next, previous page }
	// below is the next page in a stack of the pool.
	below atomic.Uint32
	_     [32]byte
}

const (
	smallBytes      = int(unsafe.Sizeof(header{}))
	expiryBytes     = 4
	flagsBytes      = 4
	largeBytes      = int(unsafe.Sizeof(large{}))
	fragmentBytes   = int(unsafe.Sizeof(fragment{}))
	collectionBytes = int(unsafe.Sizeof(collection{}))
	nodeBytes       = int(unsafe.Sizeof(node{}))
	innerBytes      = int(unsafe.Sizeof(inner{}))
	prefixBytes     = int(unsafe.Sizeof(prefix{}))
	tallyBytes      = int(unsafe.Sizeof(tally{}))
	pageInfoBytes   = int(unsafe.Sizeof(pageInfo{}))
)

// at views the arena at r. T must hold no Go pointer.
func at[T any](memory []byte, r ref) *T { return (*T)(unsafe.Pointer(&memory[r])) }

// sliceAt views n values of T at r.
func sliceAt[T any](memory []byte, r ref, n int) []T { return unsafe.Slice(at[T](memory, r), n) }

func (a *arena) word(r ref) *word             { return at[word](a.memory, r) }
func (a *arena) header(r ref) *header         { return at[header](a.memory, r) }
func (a *arena) large(r ref) *large           { return at[large](a.memory, r) }
func (a *arena) blob(r ref) *blob             { return at[blob](a.memory, r) }
func (a *arena) fragment(r ref) *fragment     { return at[fragment](a.memory, r) }
func (a *arena) collection(r ref) *collection { return at[collection](a.memory, r+ref(largeBytes)) }
func (a *arena) node(r ref) *node             { return at[node](a.memory, r) }
func (a *arena) inner(r ref) *inner           { return at[inner](a.memory, r) }
func (a *arena) prefix(r ref) *prefix         { return at[prefix](a.memory, r) }

// bytes returns n bytes at r, with no room to append.
func (a *arena) bytes(r ref, n int) []byte { return a.memory[r : r+ref(n) : r+ref(n)] }

// address is for prefetching, which is harmless at any offset.
func (a *arena) address(r ref) uintptr {
	return uintptr(unsafe.Pointer(unsafe.SliceData(a.memory))) + uintptr(r)
}

func addressOfBytes(b []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(b))) }

func addressOf[T any](p *T) uintptr { return uintptr(unsafe.Pointer(p)) }

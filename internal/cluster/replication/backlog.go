package replication

import (
	"errors"
	"math/bits"
	"sync"
	"sync/atomic"
)

const (
	// maxReplicas is the most that clients accept in a group.
	maxReplicas = 2
	// blockBytes is the unit in which the backlog counts finished writes.
	blockBytes = 64 << 10
	// cacheLine keeps the counter that every writer changes from those that all read.
	cacheLine = 64
)

var errBehind = errors.New("it fell behind by more than the backlog holds")

// backlog is a ring of bytes with any number of writers and a few readers. A
// position counts the bytes since its start, and never wraps.
//
// A writer reserves its range with one addition to head, copies, and adds to the
// count of each block that it touched. A block can be read as far as head once
// its count has caught up. Writers never wait: they cut off a reader in their way.
type backlog struct {
	// memory goes on past size, so that a change that wraps can be written in one piece.
	memory []byte
	size   uint64 // A power of two of blocks.
	filled []atomic.Uint64
	// readers are nil where there is none.
	readers [maxReplicas]atomic.Pointer[reader]
	// broken says that a write had to be left out, so nothing more can be read.
	broken atomic.Bool

	_    [cacheLine]byte
	head atomic.Uint64
	_    [cacheLine]byte
}

// maxChangeBytes is the most that may be reserved at once in a ring of that size.
func maxChangeBytes(size int) int { return size / 4 }

// newBacklog takes memory for size bytes and one change more.
func newBacklog(memory []byte, size int) *backlog {
	return &backlog{memory: memory, size: uint64(size), filled: make([]atomic.Uint64, size/blockBytes)}
}

// block returns the count of the block at position, and what that will be once
// everything before position has been written.
func (b *backlog) block(position uint64) (count *atomic.Uint64, before uint64) {
	laps, offset := position>>bits.TrailingZeros64(b.size), position&(b.size-1)
	return &b.filled[offset/blockBytes], laps*blockBytes + position%blockBytes
}

// reserve returns empty space with room for one change, so head is always between
// two changes. The caller fills it and calls commit, unless it is nil.
func (b *backlog) reserve(size int) (space []byte, position uint64) {
	end := b.head.Add(uint64(size))
	position = end - uint64(size)
	free := !b.broken.Load() && b.clearWay(end)
	for at := position - position%blockBytes; free && at < end; at += blockBytes {
		count, before := b.block(at)
		free = count.Load() >= before // A lower count means that a writer of the last lap has not finished.
	}
	if !free {
		b.broken.Store(true)
		return nil, 0
	}
	offset := position & (b.size - 1)
	return b.memory[offset : offset : offset+uint64(size)], position
}

func (b *backlog) commit(position uint64, size int) {
	if end := position&(b.size-1) + uint64(size); end > b.size {
		copy(b.memory, b.memory[b.size:end])
	}
	for end := position + uint64(size); position < end; {
		n := min(end-position, blockBytes-position%blockBytes)
		count, _ := b.block(position)
		count.Add(n)
		position += n
	}
}

// clearWay reports whether the ring may be written up to end. It cuts a reader
// off early, which gives one that is copying time to finish.
func (b *backlog) clearWay(end uint64) bool {
	for i := range b.readers {
		r := b.readers[i].Load()
		if r == nil {
			continue
		}
		lag := int64(end - r.position.Load())
		if lag <= int64(b.size/8*7) {
			continue
		}
		r.cut.Store(true)
		if r.copying.TryLock() {
			b.readers[i].CompareAndSwap(r, nil)
			r.copying.Unlock()
		} else if lag > int64(b.size-blockBytes) {
			return false
		}
	}
	return true
}

// reader follows a backlog. One goroutine at a time may read; any may close.
type reader struct {
	backlog  *backlog
	position atomic.Uint64
	cut      atomic.Bool
	// copying is held while the ring's memory is read.
	copying sync.Mutex
}

// newReader starts at the head, or returns nil if there are too many. Calls must not overlap.
func (b *backlog) newReader() *reader {
	for i := range b.readers {
		r := &reader{backlog: b}
		r.position.Store(b.head.Load())
		if b.readers[i].CompareAndSwap(nil, r) {
			// Writers did not know of the reader until now, and may have overwritten that position.
			r.position.Store(b.head.Load())
			return r
		}
	}
	return nil
}

// read appends what lies between the reader and limit, which head has reached.
// It stops early at the end of a block, and before a write that is unfinished.
func (r *reader) read(dst []byte, limit uint64) ([]byte, error) {
	r.copying.Lock()
	defer r.copying.Unlock()
	if r.lost() {
		return dst, errBehind
	}
	b, position := r.backlog, r.position.Load()
	count, before := b.block(position)
	written := count.Load() // Load this before head, or a later write could be counted for an unfinished one.
	end := min(b.head.Load(), position-position%blockBytes+blockBytes)
	if written != before+end-position {
		return dst, nil
	}
	end = min(end, limit)
	offset := position & (b.size - 1)
	dst = append(dst, b.memory[offset:offset+end-position]...)
	r.position.Store(end)
	return dst, nil
}

func (r *reader) lost() bool { return r.cut.Load() || r.backlog.broken.Load() }

// close returns once the reader will not touch the ring's memory again.
func (r *reader) close() {
	r.copying.Lock()
	defer r.copying.Unlock()
	r.cut.Store(true)
	for i := range r.backlog.readers {
		r.backlog.readers[i].CompareAndSwap(r, nil)
	}
}

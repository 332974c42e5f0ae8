package changelog

import (
	"math/bits"
	"runtime"
	"sync/atomic"
)

const (
	// blockBytes is the unit in which the ring counts finished writes.
	blockBytes = 64 << 10
	// cacheLine keeps the counter that every writer changes from what all read.
	cacheLine = 64
)

// ring holds the latest bytes of a stream, for any number of writers and readers.
// A position counts the bytes since its start, and never wraps.
//
// A writer reserves its range with one addition to head, copies, and adds to the
// count of each block that it touched. A block can be read as far as head once its
// count has caught up. Writers know nothing of readers: a reader copies, and then
// checks that head has not come round to what it copied.
type ring struct {
	// memory goes on past size, so that a write that wraps can be made in one piece.
	memory []byte
	size   uint64 // A power of two of blocks.
	filled []atomic.Uint64

	_    [cacheLine]byte
	head atomic.Uint64
	_    [cacheLine]byte
}

// maxWriteBytes is the most that may be reserved at once in a ring of that size.
func maxWriteBytes(size int) int { return size / 4 }

// block returns the count of the block at position, and what that will be once
// everything before position has been written.
func (r *ring) block(position uint64) (count *atomic.Uint64, before uint64) {
	laps, offset := position>>bits.TrailingZeros64(r.size), position&(r.size-1)
	return &r.filled[offset/blockBytes], laps*blockBytes + position%blockBytes
}

// reserve returns empty space with room for size bytes. The caller fills it and calls commit.
func (r *ring) reserve(size int) (space []byte, position uint64) {
	end := r.head.Add(uint64(size))
	position = end - uint64(size)
	for at := position - position%blockBytes; at < end; at += blockBytes {
		// This waits only for a writer that has been descheduled for a whole lap, in the middle of a copy.
		for count, before := r.block(at); count.Load() < before; {
			runtime.Gosched()
		}
	}
	offset := position & (r.size - 1)
	return r.memory[offset : offset : offset+uint64(size)], position
}

func (r *ring) commit(position uint64, size int) {
	if end := position&(r.size-1) + uint64(size); end > r.size {
		copy(r.memory, r.memory[r.size:end])
	}
	for end := position + uint64(size); position < end; {
		n := min(end-position, blockBytes-position%blockBytes)
		count, _ := r.block(position)
		count.Add(n)
		position += n
	}
}

// tail is the oldest position that can be read. It leaves out the block that head is about to reuse.
func (r *ring) tail() uint64 {
	head := r.head.Load()
	return head - min(head, r.size-blockBytes)
}

// read appends what lies between position and limit, which head has reached. It stops
// before a block with an unfinished write, and reports false if position is behind the tail.
func (r *ring) read(dst []byte, position, limit uint64) ([]byte, bool) {
	from, length := position, len(dst)
	for position < limit {
		count, before := r.block(position)
		written := count.Load() // Load this before head, or a later write could be counted for an unfinished one.
		end := min(r.head.Load(), position-position%blockBytes+blockBytes)
		if written != before+end-position {
			break
		}
		end = min(end, limit)
		offset := position & (r.size - 1)
		dst, position = append(dst, r.memory[offset:offset+end-position]...), end
	}
	if from < r.tail() {
		return dst[:length], false
	}
	return dst, true
}

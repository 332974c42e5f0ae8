// Package wire holds a connection's bytes: its unparsed input, and the vector
// of replies that has not been sent yet.
//
// Both borrow from their worker's Pool and give back as soon as they are empty,
// so an idle connection holds nothing and a busy worker reuses warm memory.
package wire

import (
	"math/bits"
	"sync/atomic"
)

const (
	minBufferShift = 8
	// Buffers up to this size are always granted, and kept for reuse. One holds
	// the longest command line.
	basicBufferShift = 15
	basicBufferBytes = 1 << basicBufferShift

	// keptPerSize bounds what a pool holds idle.
	keptPerSize = 32
)

// Budget accounts for the buffers of a whole server. It is touched when a
// buffer is made or dropped, not when one is reused.
type Budget struct {
	limit        int64
	basic, extra atomic.Int64
}

// NewBudget returns a budget that grants limit bytes beyond the basic buffers.
func NewBudget(limit int64) *Budget { return &Budget{limit: limit} }

// Bytes returns the size of all buffers, in use or kept for reuse.
func (b *Budget) Bytes() int64 { return b.basic.Load() + b.extra.Load() }

// ExtraBytes returns the part of Bytes that counts against the limit.
func (b *Budget) ExtraBytes() int64 { return b.extra.Load() }

// Limit returns what the budget grants beyond the basic buffers.
func (b *Budget) Limit() int64 { return b.limit }

// Available returns what is left of the limit, which is negative if that is overdrawn.
func (b *Budget) Available() int64 { return b.limit - b.extra.Load() }

// Pool lends buffers to the connections of one worker.
type Pool struct {
	budget  *Budget
	buffers [basicBufferShift + 1][][]byte
	vectors []*vector
	// moreVectors is how many are kept beyond keptPerSize.
	moreVectors int
	lent        int
	// extra is this pool's part of the budget's.
	extra int
}

// NewPool returns an empty pool.
func NewPool(budget *Budget) *Pool { return &Pool{budget: budget} }

// Budget returns the server's budget, which the pool draws on.
func (p *Pool) Budget() *Budget { return p.budget }

// Lent returns the number of buffers that have not come back.
func (p *Pool) Lent() int { return p.lent }

// ExtraBytes returns what the pool has lent against the budget's limit.
func (p *Pool) ExtraBytes() int { return p.extra }

// Charge counts memory that is in use already, so it may overdraw the budget. A
// negative size gives it back.
func (p *Pool) Charge(size int) {
	p.budget.extra.Add(int64(size))
	p.extra += size
}

// Get lends a buffer of at least size bytes. It returns nil if the size is above
// 32 KiB and the server's budget is spent.
func (p *Pool) Get(size int) []byte {
	shift := max(bits.Len(uint(max(size, 1)-1)), minBufferShift)
	size = 1 << shift
	if shift > basicBufferShift {
		if !p.Reserve(size) {
			return nil
		}
		return make([]byte, size)
	}
	p.lent++
	if kept := p.buffers[shift]; len(kept) > 0 {
		buffer := kept[len(kept)-1]
		kept[len(kept)-1], p.buffers[shift] = nil, kept[:len(kept)-1]
		return buffer
	}
	p.budget.basic.Add(int64(size))
	return make([]byte, size)
}

// Put takes back a buffer from Get, which may have been cut at its end. It ignores nil.
func (p *Pool) Put(buffer []byte) {
	if buffer == nil {
		return
	}
	p.lent--
	size := cap(buffer)
	switch shift := bits.TrailingZeros(uint(size)); {
	case shift > basicBufferShift:
		p.Charge(-size)
	case len(p.buffers[shift]) < keptPerSize:
		p.buffers[shift] = append(p.buffers[shift], buffer[:size])
	default:
		p.budget.basic.Add(-int64(size))
	}
}

// Reserve counts memory that a command holds in some other form as if it were a
// buffer: up to 32 KiB is always granted, and more only within the server's budget.
func (p *Pool) Reserve(size int) bool {
	if size <= basicBufferBytes {
		return true
	}
	if p.budget.extra.Add(int64(size)) > p.budget.limit {
		p.budget.extra.Add(-int64(size))
		return false
	}
	p.lent++
	p.extra += size
	return true
}

// Unreserve undoes a Reserve of the same size that was granted.
func (p *Pool) Unreserve(size int) {
	if size > basicBufferBytes {
		p.Charge(-size)
		p.lent--
	}
}

// KeepReplies lets the pool keep the memory of so many more replies, for a worker
// that has them wait all at once. It drops what is beyond that.
func (p *Pool) KeepReplies(count int) {
	p.moreVectors = count
	if keep := keptPerSize + count; len(p.vectors) > keep {
		p.budget.basic.Add(-vectorBytes * int64(len(p.vectors)-keep))
		clear(p.vectors[keep:])
		p.vectors = p.vectors[:keep]
	}
}

func (p *Pool) getVector() *vector {
	p.lent++
	if last := len(p.vectors) - 1; last >= 0 {
		v := p.vectors[last]
		p.vectors[last], p.vectors = nil, p.vectors[:last]
		return v
	}
	p.budget.basic.Add(vectorBytes)
	return newVector()
}

func (p *Pool) putVector(v *vector) {
	p.lent--
	if len(p.vectors) < keptPerSize+p.moreVectors && cap(v.pieces) <= 4*fullPieces {
		p.vectors = append(p.vectors, v)
	} else {
		p.budget.basic.Add(-vectorBytes)
	}
}

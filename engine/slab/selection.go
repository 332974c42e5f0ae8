package slab

import (
	"math/bits"
	"slices"

	"github.com/quiver-cache/quiver/engine"
)

const (
	// A handle keeps this many selections for reuse, with this many spans each.
	keptSelections = 256
	keptSpans      = 256

	// The sizes of a selection and a span on the Go heap.
	selectionBytes = 144
	spanBytes      = 16
)

// span is some of the entries of one leaf.
type span struct {
	leaf ref
	mask uint64
}

// selection pins the leaves of its spans, so it costs 16 bytes for each leaf
// however large the elements are, and reads them without a lock.
type selection struct {
	handle *handle
	shard  *shard
	spans  []span
	// backwards reads each span from its last entry.
	backwards bool
	itemType  engine.Type
	hex       bool

	pinnedBytes int

	// left is what remains of the span before next, and entries is its leaf.
	next    int
	left    uint64
	entries entries
}

// Next runs for every element. It makes calls only at its start and its end, so
// that the compiler need not save registers around them.
func (s *selection) Next(element *engine.Element) bool {
	left := s.left
	if left == 0 {
		return s.nextSpan() && s.Next(element)
	}
	i := bits.TrailingZeros64(left)
	if s.backwards {
		i = bits.Len64(left) - 1
	}
	s.left = left &^ (1 << (i & 63))
	p := s.entries.at(i)
	keyEnd := p.keyEnd()
	labelEnd := keyEnd + int(p[1])
	element.Hex, element.Bkey, element.Eflag, element.Field = s.hex, element.Bkey[:0], element.Eflag[:0], element.Field[:0]
	if s.itemType != engine.BTree {
		element.Field = p[keyEnd:labelEnd]
	} else {
		element.Bkey = p[entryHeaderBytes:keyEnd]
		if labelEnd > keyEnd {
			element.Eflag = p[keyEnd:labelEnd]
		}
	}
	if p[0]&blobBit != 0 {
		s.viewBlob(i, element)
		return true
	}
	element.Value.Len, element.Value.Chunk, element.Value.More = len(p)-labelEnd, p[labelEnd:], 0
	return true
}

func (s *selection) nextSpan() bool {
	if s.next == len(s.spans) {
		return false
	}
	s.entries, s.left = s.shard.leaf(s.spans[s.next].leaf), s.spans[s.next].mask
	s.next++
	return true
}

func (s *selection) viewBlob(i int, element *engine.Element) {
	element.Value = s.shard.value(s.entries.at(i).blob())
}

func (s *selection) PinnedBytes() int { return s.pinnedBytes }

func (s *selection) HeapBytes() int { return selectionBytes + cap(s.spans)*spanBytes }

func (s *selection) Release() {
	shard := s.shard.lock()
	shard.unpinLeaves(s.spans)
	shard.unlock()
	s.shard = nil // A second Release must not pass unnoticed.
	if h := s.handle; len(h.selections) < keptSelections && cap(s.spans) <= keptSpans {
		h.selections = append(h.selections, s)
	}
}

// lend makes the result's selection of the chosen spans.
func (o *operation) lend(backwards bool) {
	var s *selection
	if h := o.handle; len(h.selections) > 0 {
		s, h.selections = h.selections[len(h.selections)-1], h.selections[:len(h.selections)-1]
	} else {
		s = new(selection)
	}
	*s = selection{
		handle: o.handle, shard: o.shard, spans: append(s.spans[:0], o.spans...),
		backwards: backwards, itemType: o.typeOf(o.entry.item), hex: o.hex,
	}
	s.pinnedBytes = o.pinLeaves(s.spans)
	o.result.Elements = s
}

// chooseRanks chooses the elements from first up to end, in spans of ascending order.
func (o *operation) chooseRanks(first, end int) (chosen int) {
	o.spans = o.spans[:0]
	for rank := first; rank < end; {
		at := o.placeAt(o.root, rank)
		n := min(o.word(at.leaf).count()-at.index, end-rank)
		o.spans = append(o.spans, span{at.leaf, maskOf(at.index, at.index+n)})
		rank += n
	}
	return max(end-first, 0)
}

// chooseEach chooses the elements of o.ranks, in that order.
func (o *operation) chooseEach() (chosen int) {
	o.spans = o.spans[:0]
	for _, rank := range o.ranks {
		at := o.placeAt(o.root, rank)
		if last := len(o.spans) - 1; last >= 0 && o.spans[last].leaf == at.leaf && o.spans[last].mask < 1<<at.index {
			o.spans[last].mask |= 1 << at.index
		} else {
			o.spans = append(o.spans, span{at.leaf, 1 << at.index})
		}
	}
	return len(o.ranks)
}

// chooseMatches goes through the ranks from first up to end, or backwards, and
// chooses those that pass the filter: up to limit of them, after skipping some.
func (o *operation) chooseMatches(first, end, skip, limit int, backwards bool) (chosen int) {
	if o.req.Filter == nil && backwards {
		return o.chooseRanks(max(first, end-skip-limit), end-skip)
	}
	if o.req.Filter == nil {
		return o.chooseRanks(first+skip, min(end, first+skip+limit))
	}
	o.spans = o.spans[:0]
	rank, step := first, 1
	if backwards {
		rank, step = end-1, -1
	}
	for rank >= first && rank < end && chosen < limit {
		at := o.placeAt(o.root, rank)
		e, mask := o.leaf(at.leaf), uint64(0)
		for i := at.index; i >= 0 && i < len(e.ends) && rank >= first && rank < end && chosen < limit; i, rank = i+step, rank+step {
			o.result.Visited++
			switch {
			case !o.req.Filter.Match(e.at(i).label()):
			case skip > 0:
				skip--
			default:
				mask |= 1 << i
				chosen++
			}
		}
		if mask != 0 {
			o.spans = append(o.spans, span{at.leaf, mask})
		}
	}
	if backwards {
		slices.Reverse(o.spans)
	}
	return chosen
}

// mark adds a rank to o.ranks, unless it is there already.
func (o *operation) mark(rank int) bool {
	if words := int(o.size)/64 + 1; len(o.marked) < words {
		o.marked = append(o.marked, make([]uint64, words-len(o.marked))...)
	}
	if o.marked[rank/64]>>(rank%64)&1 != 0 {
		return false
	}
	o.marked[rank/64] |= 1 << (rank % 64)
	o.ranks = append(o.ranks, rank)
	return true
}

// unmark readies the marks for the next operation.
func (o *operation) unmark() {
	for _, rank := range o.ranks {
		o.marked[rank/64] = 0
	}
}

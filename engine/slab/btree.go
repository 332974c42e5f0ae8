package slab

import (
	"bytes"
	"sort"

	"github.com/quiver-cache/quiver/engine"
)

func (o *operation) onBTree() engine.Status {
	req := o.req
	switch {
	case req.Op == engine.OpReadPositions:
		return o.deliverPositions(req.Index, req.LastIndex)
	case req.Op == engine.OpRead && req.Offset >= int(o.size):
		return engine.NoElement
	case o.otherKind():
		return engine.BkeyMismatch
	}
	switch req.Op {
	case engine.OpRead:
		return o.readRange()
	case engine.OpRemove:
		return o.deliver(o.chooseInRange())
	case engine.OpCount:
		o.countRange()
		return engine.OK
	}
	rank := o.rankOf(o.collection, req.From.Bytes(), false)
	found := rank < int(o.size) && bytes.Equal(o.bkeyAt(rank), req.From.Bytes())
	counts := req.Op == engine.OpIncrement || req.Op == engine.OpDecrement
	switch {
	case req.Op == engine.OpExist:
		return engine.TypeMismatch
	case o.inserts() && found:
		return o.upsert(rank, o.element(req.From.Bytes(), req.Eflag))
	case o.inserts():
		return o.insertInBTree(rank, o.element(req.From.Bytes(), req.Eflag))
	case counts && !found && req.HasInitial:
		return o.insertInBTree(rank, o.counter(req.Initial, req.Eflag))
	case !found:
		return engine.NoElement
	case counts:
		return o.countElement(rank)
	case req.Op == engine.OpUpdate:
		return o.updateElement(rank)
	default:
		return o.locateElement(rank)
	}
}

func (o *operation) bkeyAt(rank int) []byte { return o.entryAt(o.root, rank).key() }

// otherKind reports whether the request's bkey is a number in a tree of hex bkeys, or the reverse.
func (o *operation) otherKind() bool {
	if o.size > 0 {
		return o.req.From.Hex() != o.hex
	}
	adds := o.inserts() || o.req.Op == engine.OpIncrement || o.req.Op == engine.OpDecrement
	return adds && !o.maxBkeyRange.IsZero() && o.req.From.Hex() != o.maxBkeyRange.Hex()
}

func (o *operation) trimsSmallest() bool {
	return o.overflow == engine.SmallestTrim || o.overflow == engine.SmallestSilentTrim
}

// insertInBTree adds an element whose bkey is absent, within the tree's range and count.
func (o *operation) insertInBTree(rank int, p packed) engine.Status {
	size := int(o.size)
	atTrimmedEnd := o.trimsSmallest() && rank == 0 || !o.trimsSmallest() && rank == size
	if first, end := o.withinRange(rank, p.key()); first > 0 || end < size {
		if o.overflow == engine.OverflowError || atTrimmedEnd {
			return engine.OutOfRange
		}
		status := o.insert(rank, p)
		if status == engine.OK {
			o.trim(end+1, size+1, false)
			o.trim(0, first, false)
			o.trimmed = false
		}
		return status
	}
	if !o.full() {
		o.hex = o.req.From.Hex()
		return o.insert(rank, p)
	}
	if o.overflow == engine.OverflowError {
		return engine.Overflowed
	}
	status := engine.OutOfRange
	if !atTrimmedEnd {
		if status = o.insert(rank, p); status != engine.OK {
			return status
		}
		if o.trimsSmallest() {
			size = 0
		}
		o.trim(size, size+1, o.req.GetTrimmed && o.inserts())
	}
	o.trimmed = o.trimmed || o.overflow == engine.SmallestTrim || o.overflow == engine.LargestTrim
	return status
}

// withinRange returns the ranks of the elements that may stay beside a new bkey,
// which would go at rank. Only a bkey beyond an end can stretch the tree.
func (o *operation) withinRange(rank int, bkey []byte) (first, end int) {
	size, span := int(o.size), &o.maxBkeyRange
	switch {
	case span.IsZero() || size == 0:
	case rank == size && !span.Spans(o.bkeyAt(0), bkey):
		return sort.Search(size, func(i int) bool { return span.Spans(o.bkeyAt(i), bkey) }), size
	case rank == 0 && !span.Spans(bkey, o.bkeyAt(size-1)):
		return 0, sort.Search(size, func(i int) bool { return !span.Spans(bkey, o.bkeyAt(i)) })
	}
	return 0, size
}

// rangeRanks returns the ranks of the request's range, and its direction.
func (o *operation) rangeRanks() (first, end int, backwards bool) {
	low, high := o.req.From.Bytes(), o.req.To.Bytes()
	backwards = bytes.Compare(low, high) > 0
	if backwards {
		low, high = high, low
	}
	first, end = o.ranksOf(o.collection, low, high)
	return first, end, backwards
}

func (o *operation) chooseInRange() (chosen int, backwards bool) {
	first, end, backwards := o.rangeRanks()
	limit := end - first
	if o.req.Count > 0 {
		limit = min(limit, o.req.Count)
	}
	return o.chooseMatches(first, end, o.req.Offset, limit, backwards), backwards
}

func (o *operation) countRange() {
	first, end, _ := o.rangeRanks()
	o.result.Count = end - first
	if o.req.Filter != nil {
		o.result.Count = o.chooseMatches(first, end, 0, end-first, false)
	}
}

func (o *operation) readRange() engine.Status {
	chosen, backwards := o.chooseInRange()
	if o.trimmed {
		result := o.result
		result.FromTrimmed, result.ToTrimmed = o.inTrimmedRegion(&o.req.From), o.inTrimmedRegion(&o.req.To)
		stopped := o.req.Count > 0 && chosen == o.req.Count
		result.Trimmed = result.FromTrimmed || result.ToTrimmed && !stopped
		if result.Trimmed && chosen == 0 {
			return engine.OutOfRange
		}
	}
	return o.deliver(chosen, backwards)
}

// inTrimmedRegion also notes the bkey beside the region, if it reports true.
func (o *operation) inTrimmedRegion(bkey *engine.Bkey) bool {
	edge, beyond := o.bkeyAt(0), -1
	switch o.overflow {
	case engine.SmallestTrim:
	case engine.LargestTrim:
		edge, beyond = o.bkeyAt(int(o.size)-1), +1
	default:
		return false
	}
	if bytes.Compare(bkey.Bytes(), edge) != beyond {
		return false
	}
	o.result.Edge = engine.BkeyOf(edge, o.hex)
	return true
}

func (o *operation) counter(number uint64, eflag []byte) packed {
	o.result.Number = number
	return o.appendEntry(o.entryBuffer[:0], o.req.From.Bytes(), eflag, o.handle.decimal(number).Chunk, 0)
}

func (o *operation) countElement(rank int) engine.Status {
	old := o.entryAt(o.root, rank)
	number, ok := applyDelta(o.elementValue(old), o.req.Delta, o.req.Op == engine.OpDecrement)
	if !ok {
		return engine.NonNumeric
	}
	return o.replace(rank, o.counter(number, old.label()))
}

func (o *operation) updateElement(rank int) engine.Status {
	var buffer [engine.MaxEflagBytes]byte
	eflag, ok := o.req.Change.Apply(buffer[:0], o.entryAt(o.root, rank).label())
	if !ok {
		return engine.EflagMismatch
	}
	return o.update(rank, eflag)
}

// inOrder converts between a rank and a position in the request's order.
func (o *operation) inOrder(position int64) int64 {
	if o.req.Descending {
		return int64(o.size) - 1 - position
	}
	return position
}

func (o *operation) deliverPositions(from, to int64) engine.Status {
	return o.deliver(o.choosePositions(o.inOrder(from), o.inOrder(to)))
}

// locateElement serves OpPosition and OpReadAround.
func (o *operation) locateElement(rank int) engine.Status {
	position, around := o.inOrder(int64(rank)), int64(o.req.Count)
	o.result.Position = int(position)
	if o.req.Op == engine.OpPosition {
		return engine.OK
	}
	o.result.PositionInReply = int(min(position, around))
	return o.deliverPositions(position-around, position+around)
}

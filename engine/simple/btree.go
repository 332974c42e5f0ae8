package simple

import (
	"bytes"
	"slices"

	"github.com/quiver-cache/quiver/engine"
)

func (c *collection) lowest() []byte  { return c.elements[0].name }
func (c *collection) highest() []byte { return c.elements[len(c.elements)-1].name }

func (o *operation) onTree() engine.Status {
	req := o.req
	switch {
	case req.Op == engine.OpReadPositions:
		return o.choose(o.inOrder(o.between(req.Index, req.LastIndex)))
	case req.Op == engine.OpRead && req.Offset >= len(o.elements):
		return engine.NoElement
	case o.otherKind():
		return engine.BkeyMismatch
	}
	switch req.Op {
	case engine.OpInsert, engine.OpUpsert:
		return o.insertInTree(o.value)
	case engine.OpUpdate:
		return o.update(req.From.Bytes(), &req.Change)
	case engine.OpRemove:
		return o.choose(o.matches(req.Offset, req.Count))
	case engine.OpRead:
		return o.readRange()
	case engine.OpCount:
		o.out.Count = len(o.matches(0, 0))
		return engine.OK
	case engine.OpIncrement, engine.OpDecrement:
		return o.countElement()
	case engine.OpPosition, engine.OpReadAround:
		return o.locate()
	}
	return engine.TypeMismatch
}

func (o *operation) otherKind() bool {
	if len(o.elements) > 0 {
		return o.req.From.Hex() != o.hex
	}
	switch o.req.Op {
	case engine.OpInsert, engine.OpUpsert, engine.OpIncrement, engine.OpDecrement:
		return !o.maxBkeyRange.IsZero() && o.req.From.Hex() != o.maxBkeyRange.Hex()
	}
	return false
}

func (o *operation) insertInTree(value []byte) engine.Status {
	e := &element{name: bytes.Clone(o.req.From.Bytes()), eflag: bytes.Clone(o.req.Eflag), value: value}
	at, found := o.search(e.name)
	switch {
	case found:
		return o.upsert(at, e)
	case len(o.elements) > 0 && (o.tooFar(e.name, o.lowest()) || o.tooFar(e.name, o.highest())):
		return o.insertBeyondRange(at, e)
	case o.full():
		return o.insertInFullTree(at, e)
	}
	o.hex = o.req.From.Hex()
	return o.insert(at, e)
}

// tooFar reports whether two bkeys are farther apart than the tree allows.
func (c *collection) tooFar(a, b []byte) bool {
	if bytes.Compare(a, b) > 0 {
		a, b = b, a
	}
	return !c.maxBkeyRange.IsZero() && !c.maxBkeyRange.Spans(a, b)
}

// trimmedEnd returns the position at which an element that is inserted would
// be the one to be trimmed.
func (c *collection) trimmedEnd() int {
	if c.overflow == engine.SmallestTrim || c.overflow == engine.SmallestSilentTrim {
		return 0
	}
	return len(c.elements)
}

func (o *operation) insertBeyondRange(at int, e *element) engine.Status {
	if o.overflow == engine.OverflowError || at == o.trimmedEnd() {
		return engine.OutOfRange
	}
	if status := o.insert(at, e); status != engine.OK {
		return status
	}
	var distant []int
	for i, other := range o.elements {
		if o.tooFar(e.name, other.name) {
			distant = append(distant, i)
		}
	}
	o.remove(distant...)
	o.trimmed = false
	return engine.OK
}

func (o *operation) insertInFullTree(at int, e *element) engine.Status {
	if o.overflow == engine.OverflowError {
		return engine.Overflowed
	}
	end, marks := o.trimmedEnd(), o.overflow == engine.SmallestTrim || o.overflow == engine.LargestTrim
	if at == end {
		o.trimmed = o.trimmed || marks
		return engine.OutOfRange
	}
	if status := o.insert(at, e); status != engine.OK {
		return status
	}
	if o.req.GetTrimmed && (o.req.Op == engine.OpInsert || o.req.Op == engine.OpUpsert) {
		o.lend([]int{end})
	}
	o.remove(end)
	o.trimmed = o.trimmed || marks
	return engine.OK
}

// matches returns the positions in the request's range that pass its filter,
// without the first offset, and at most count unless that is 0.
func (o *operation) matches(offset, count int) []int {
	low, high := o.req.From.Bytes(), o.req.To.Bytes()
	downwards := bytes.Compare(low, high) > 0
	if downwards {
		low, high = high, low
	}
	start, _ := o.search(low)
	end, found := o.search(high)
	if found {
		end++
	}
	var positions []int
	for i := 0; i < end-start && (count == 0 || len(positions) < offset+count); i++ {
		at := start + i
		if downwards {
			at = end - 1 - i
		}
		o.out.Visited++
		if o.req.Filter.Match(o.elements[at].eflag) {
			positions = append(positions, at)
		}
	}
	return positions[min(offset, len(positions)):]
}

// trimmedAt reports whether a bkey lies in the trimmed region of a tree that
// has elements, and if so notes the bkey beside the region.
func (o *operation) trimmedAt(bkey []byte) bool {
	switch {
	case o.trimmed && o.overflow == engine.SmallestTrim && bytes.Compare(bkey, o.lowest()) < 0:
		o.out.Edge = engine.BkeyOf(o.lowest(), o.hex)
	case o.trimmed && o.overflow == engine.LargestTrim && bytes.Compare(bkey, o.highest()) > 0:
		o.out.Edge = engine.BkeyOf(o.highest(), o.hex)
	default:
		return false
	}
	return true
}

func (o *operation) readRange() engine.Status {
	req, out := o.req, o.out
	positions := o.matches(req.Offset, req.Count)
	stopped := req.Count > 0 && len(positions) == req.Count
	out.FromTrimmed, out.ToTrimmed = o.trimmedAt(req.From.Bytes()), o.trimmedAt(req.To.Bytes())
	out.Trimmed = out.FromTrimmed || out.ToTrimmed && !stopped
	if len(positions) == 0 && out.Trimmed {
		return engine.OutOfRange
	}
	return o.choose(positions)
}

func (o *operation) countElement() engine.Status {
	at, found := o.search(o.req.From.Bytes())
	if !found && !o.req.HasInitial {
		return engine.NoElement
	}
	if !found {
		o.out.Number = o.req.Initial
		return o.insertInTree(digits(o.req.Initial))
	}
	e := *o.elements[at]
	n, ok := count(e.value, o.req.Delta, o.req.Op == engine.OpDecrement)
	if !ok {
		return engine.NonNumeric
	}
	o.out.Number, e.value = n, digits(n)
	return o.replace(at, &e)
}

// inOrder converts between ascending positions and those in the request's order.
func (o *operation) inOrder(positions []int) []int {
	if o.req.Descending {
		for i, at := range positions {
			positions[i] = len(o.elements) - 1 - at
		}
	}
	return positions
}

// locate serves OpPosition and OpReadAround.
func (o *operation) locate() engine.Status {
	at, found := o.search(o.req.From.Bytes())
	if !found {
		return engine.NoElement
	}
	o.out.Position = o.inOrder([]int{at})[0]
	if o.req.Op == engine.OpPosition {
		return engine.OK
	}
	positions := o.inOrder(o.between(int64(o.out.Position-o.req.Count), int64(o.out.Position+o.req.Count)))
	o.out.PositionInReply = slices.Index(positions, at)
	return o.choose(positions)
}

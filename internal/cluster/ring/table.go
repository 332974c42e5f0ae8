package ring

import (
	"bytes"
	"crypto/md5"
	"encoding/binary"
	"math"
)

// Position returns a key's place on the ring. With shardKey, a key that holds "{tag}"
// is placed by the tag alone.
func Position(key []byte, shardKey bool) uint32 {
	if shardKey {
		_, rest, _ := bytes.Cut(key, []byte("{"))
		if tag, _, closed := bytes.Cut(rest, []byte("}")); closed && len(tag) > 0 {
			key = tag
		}
	}
	digest := md5.Sum(key)
	return binary.LittleEndian.Uint32(digest[:])
}

// An Arc is the positions after the arc before it, up to and including End.
type Arc[T comparable] struct {
	End   uint32
	Value T
}

// A Table gives every position a value. Its arcs are in order, the last ends at the
// highest position, and neighbours differ. So equal tables have equal arcs.
type Table[T comparable] []Arc[T]

// Uniform returns the table that has one value everywhere.
func Uniform[T comparable](value T) Table[T] { return Table[T]{{math.MaxUint32, value}} }

// Append extends a table that is being built up to end.
func (t Table[T]) Append(end uint32, value T) Table[T] {
	if last := len(t) - 1; last >= 0 && t[last].Value == value {
		t[last].End = end
		return t
	}
	return append(t, Arc[T]{end, value})
}

// At returns the value at a position.
func (t Table[T]) At(position uint32) T {
	// Positions are random, so a search that branches would mispredict at every step.
	first := 0
	for n := len(t); n > 1; n -= n / 2 {
		first += n / 2 & int((int64(t[first+n/2-1].End)-int64(position))>>63)
	}
	return t[first].Value
}

// indexBits gives most parts of the ring a single arc, in a table of one member's arcs.
const indexBits = 12

// An Index finds the values of a table in about one step, for a caller that looks up very many.
type Index[T comparable] struct {
	table Table[T]
	// first has the first arc of each equal part of the ring.
	first [1 << indexBits]int32
}

// Index returns one for a table that is complete.
func (t Table[T]) Index() *Index[T] {
	x, arc := &Index[T]{table: t}, int32(0)
	for part := range x.first {
		for t[arc].End < uint32(part)<<(32-indexBits) {
			arc++
		}
		x.first[part] = arc
	}
	return x
}

// At is [Table.At].
func (x *Index[T]) At(position uint32) T {
	arc := x.first[position>>(32-indexBits)]
	for x.table[arc].End < position {
		arc++
	}
	return x.table[arc].Value
}

// Shares returns the part of the ring that each value has, from 0 to 1.
func (t Table[T]) Shares() map[T]float64 {
	shares, before := map[T]float64{}, int64(-1)
	for _, arc := range t {
		shares[arc.Value] += float64(int64(arc.End)-before) / (1 << 32)
		before = int64(arc.End)
	}
	return shares
}

// Combine returns the table that has at each position what join makes of the values of a and b there.
func Combine[A, B, T comparable](a Table[A], b Table[B], join func(A, B) T) (t Table[T]) {
	for len(a) > 0 {
		end := min(a[0].End, b[0].End)
		t = t.Append(end, join(a[0].Value, b[0].Value))
		if a[0].End == end {
			a = a[1:]
		}
		if b[0].End == end {
			b = b[1:]
		}
	}
	return t
}

// Table returns the owner of every position, which for an empty ring is "".
func (r *Ring) Table() (t Table[string]) {
	if len(r.points) == 0 {
		return Uniform("")
	}
	for i, p := range r.points {
		if i == 0 || p.position != r.points[i-1].position {
			t = t.Append(p.position, r.members[p.member])
		}
	}
	if t[len(t)-1].End < math.MaxUint32 {
		t = t.Append(math.MaxUint32, r.members[r.points[0].member])
	}
	return t
}

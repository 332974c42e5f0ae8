package client

import (
	"bytes"
	"math"
)

// A Query selects elements of a b+tree. [All], [Newest], [Oldest], [Between] and
// [Only] make the usual ones.
type Query struct {
	// From and To are inclusive, and of one kind. If From is the greater, the scan
	// runs downwards. One that is left out is 0, and leaving out both is an error.
	From, To BKey
	Filter   *Filter // Optional.
	Offset   int     // Matches to skip.
	Count    int     // Matches to take; 0 is all.
}

// Between selects the elements from one bkey to another, inclusive and in that direction.
func Between(from, to BKey) Query {
	if !from.isGiven() {
		from = UintBKey(0)
	}
	return Query{From: from, To: to}
}

// Only selects the element with the given bkey.
func Only(bkey BKey) Query { return Between(bkey, bkey) }

// All selects every element, smallest bkey first. For byte bkeys add [Query.OfBytes].
func All() Query { return Between(UintBKey(0), UintBKey(math.MaxUint64)) }

// Oldest selects the n elements with the smallest bkeys, smallest first. An n
// below 1 makes the call fail. For byte bkeys add [Query.OfBytes].
func Oldest(n int) Query {
	q := All()
	q.Count = n
	if n == 0 {
		q.Count = -1 // A Count of 0 would select, and might delete, everything.
	}
	return q
}

// Newest is like [Oldest], but selects the largest bkeys, largest first.
func Newest(n int) Query {
	q := Oldest(n)
	q.From, q.To = q.To, q.From
	return q
}

// OfBytes fits a query from [All], [Newest] or [Oldest] to a tree of byte bkeys. It
// turns the least and greatest numeric bkeys into the least and greatest byte bkeys.
func (q Query) OfBytes() Query {
	for _, bound := range []*BKey{&q.From, &q.To} {
		switch *bound {
		case UintBKey(0):
			if bound.isGiven() {
				*bound = BytesBKey([]byte{0})
			}
		case UintBKey(math.MaxUint64):
			*bound = BytesBKey(bytes.Repeat([]byte{0xFF}, maxHexBytes))
		}
	}
	return q
}

// selection adds q's range and filter.
func (c *command) selection(q Query) *command {
	c.require(q.From.isGiven() || q.To.isGiven(), "the Query has no range: set From or To, or start from All, Newest, Oldest or Only").
		require(q.From.isBytes == q.To.isBytes, "From and To must be the same kind of bkey").
		require(q.Count >= 0, "the Count must not be negative, and Newest and Oldest take at least 1").bkey(q.From)
	if q.To != q.From {
		c.text("..").bkeyText(q.To)
	}
	if q.Filter != nil {
		c.filter(q.Filter)
	}
	return c
}

// query adds all of q.
func (c *command) query(q Query) *command { return c.selection(q).count(q.Offset).count(q.Count) }

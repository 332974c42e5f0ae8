package client

import (
	"bytes"
	"math"
	"testing"
)

func testNamedRanges(t *testing.T, c *Client) {
	ctx := t.Context()
	for key, bkeys := range map[string][]BKey{
		"ranges:numbers": {UintBKey(0), UintBKey(7), UintBKey(math.MaxUint64)},
		"ranges:bytes":   {BytesBKey([]byte{0}), BytesBKey([]byte{0, 0}), BytesBKey(bytes.Repeat([]byte{0xFF}, 31))},
	} {
		for _, bkey := range bkeys {
			matches(t, c.BopInsert(ctx, key, Element{BKey: bkey}, &CreateOptions{}), nil)
		}
		least, middle, greatest := bkeys[0], bkeys[1], bkeys[2]
		for _, tc := range []struct {
			query Query
			want  []BKey
		}{
			{All(), bkeys},
			{Oldest(2), []BKey{least, middle}},
			{Newest(2), []BKey{greatest, middle}},
			{Between(middle, least), []BKey{middle, least}},
			{Only(least), []BKey{least}},
			{Query{From: least, To: least, Count: 10}, []BKey{least}}, // As on the last page of a downward scan.
		} {
			if least.isBytes {
				tc.query = tc.query.OfBytes()
			}
			tree, err := c.BopGet(ctx, key, tc.query)
			var got []BKey
			for _, e := range tree.Elements {
				got = append(got, e.BKey)
			}
			of(got, err).is(t, tc.want)
		}
	}
	of(c.BopCount(ctx, "ranges:numbers", Only(BKey{}))).is(t, 1)
}

func TestTheZeroBKeyEqualsTheNumberZero(t *testing.T) {
	same(t, UintBKey(0) == BKey{}, true)
	same(t, map[BKey]string{{}: "zero"}[UintBKey(0)], "zero")
}

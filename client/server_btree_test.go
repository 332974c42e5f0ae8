package client

import (
	"fmt"
	"testing"
)

func plant(t *testing.T, c *Client, key string, create CreateOptions, ns ...uint64) {
	t.Helper()
	for _, e := range elements(ns...) {
		matches(t, c.BopInsert(t.Context(), key, e, &create), nil)
	}
}

func testTreeWrites(t *testing.T, c *Client) {
	ctx, k := t.Context(), BytesBKey([]byte{0xab, 0})
	holds := func(eflag []byte, value string) {
		t.Helper()
		of(c.BopGet(ctx, "b", Query{From: k, To: k})).is(t, Elements{Elements: []Element{{k, eflag, []byte(value)}}})
	}
	matches(t, c.BopCreate(ctx, "b", CreateOptions{}), nil)
	of(c.BopIncr(ctx, "b", k, 1, nil)).fails(t, ErrElementNotFound)
	of(c.BopIncr(ctx, "b", k, 1, &Initial{Value: 7, EFlag: []byte{1}})).is(t, uint64(7))
	of(c.BopDecr(ctx, "b", k, 2, &Initial{})).is(t, uint64(5))
	holds([]byte{1}, "5")
	matches(t, c.BopInsert(ctx, "b", Element{BKey: k}, nil), ErrElementExists)
	matches(t, c.BopInsert(ctx, "b", element(1), nil), ErrBKeyMismatch)
	matches(t, c.BopUpsert(ctx, "b", Element{k, []byte{1, 2}, []byte(awkward)}, nil), nil)
	matches(t, c.BopUpdate(ctx, "b", k, ElementChange{EFlag: []byte{0xf0}, Op: Or, Offset: 1}), nil)
	holds([]byte{1, 0xf2}, awkward)
	matches(t, c.BopUpdate(ctx, "b", k, ElementChange{EFlag: []byte{1}, Op: Xor, Offset: 2}), ErrEFlagMismatch)
	matches(t, c.BopUpdate(ctx, "b", k, ElementChange{EFlag: []byte{9}, Value: []byte{}}), nil)
	holds([]byte{9}, "")
	matches(t, c.BopUpdate(ctx, "b", k, ElementChange{RemoveEFlag: true}), nil)
	matches(t, c.BopUpdate(ctx, "b", k, ElementChange{Value: []byte("v")}), nil)
	holds(nil, "v")
	matches(t, c.BopUpdate(ctx, "b", k, ElementChange{}), ErrNothingToUpdate)
	matches(t, c.BopDelete(ctx, "b", Query{From: k, To: k}, DropEmpty), nil)
	matches(t, c.BopDelete(ctx, "b", All(), DropEmpty), ErrNotFound)
}

func testTreeReads(t *testing.T, c *Client) {
	ctx := t.Context()
	plant(t, c, "r", CreateOptions{Flags: 5}, 1, 2, 3, 4, 5, 6, 7)
	tree := func(ns ...uint64) Elements { return Elements{Flags: 5, Elements: elements(ns...)} }
	odd := between(9, 0)
	odd.Filter = &Filter{Op: And, Operand: []byte{1}, Compare: Equal, Values: [][]byte{{1}}}
	of(c.BopGet(ctx, "r", odd)).is(t, tree(7, 5, 3, 1))
	of(c.BopCount(ctx, "r", odd)).is(t, 4)
	odd.Offset, odd.Count = 1, 2
	of(c.BopGet(ctx, "r", odd)).is(t, tree(5, 3))
	of(c.BopGet(ctx, "r", between(20, 30))).is(t, Elements{})
	of(c.BopGet(ctx, "r", Query{To: UintBKey(4), Filter: &Filter{Compare: NotEqual, Values: [][]byte{{1}, {3}}}})).is(t, tree(2, 4))
	of(c.BopPosition(ctx, "r", UintBKey(2), Descending)).is(t, 5)
	of(c.BopPosition(ctx, "r", UintBKey(8), Ascending)).fails(t, ErrElementNotFound)
	of(c.BopGetByPosition(ctx, "r", Descending, 2, 0)).is(t, tree(5, 6, 7))
	of(c.BopNeighbors(ctx, "r", UintBKey(6), Ascending, 2)).is(t, Neighbors{Flags: 5, Elements: elements(4, 5, 6, 7), Index: 2, Position: 5})
	of(c.BopNeighbors(ctx, "r", UintBKey(8), Ascending, 2)).fails(t, ErrElementNotFound)
	of(c.BopTake(ctx, "r", odd, DropEmpty)).is(t, tree(5, 3))
	odd.Offset, odd.Count = 0, 1
	matches(t, c.BopDelete(ctx, "r", odd, KeepEmpty), nil)
	of(c.BopTake(ctx, "r", between(0, 9), KeepEmpty)).is(t, tree(1, 2, 4, 6))
}

func testTreeTrimming(t *testing.T, c *Client) {
	ctx := t.Context()
	of(c.BopInsertGetTrimmed(ctx, "t", element(10), &CreateOptions{MaxCount: 2})).is(t, Elements{})
	of(c.BopUpsertGetTrimmed(ctx, "t", element(20), nil)).is(t, Elements{})
	of(c.BopInsertGetTrimmed(ctx, "t", element(30), nil)).is(t, Elements{Elements: elements(10), Trimmed: true})
	of(c.BopInsertGetTrimmed(ctx, "t", element(5), nil)).fails(t, ErrOutOfRange)
	of(c.BopGet(ctx, "t", between(0, 25))).is(t, Elements{Elements: elements(20), Trimmed: true})
	of(c.BopGet(ctx, "t", between(0, 9))).is(t, Elements{Trimmed: true})
}

func testManyTrees(t *testing.T, c *Client) {
	ctx := t.Context()
	plant(t, c, "t:a", CreateOptions{}, 2, 6)
	plant(t, c, "t:b", CreateOptions{MaxCount: 2}, 1, 4, 6)
	plant(t, c, "t:far", CreateOptions{}, 99)
	plant(t, c, "t:hidden", CreateOptions{Unreadable: true}, 3)
	keys, q := []string{"t:a", "t:b", "t:a", "t:hidden", "t:far", "t:none"}, Query{From: UintBKey(9), Count: 5}

	padded := keys
	for i := range 4 * treesPerGet {
		padded = append(padded, fmt.Sprint("t:none", i))
	}
	trees, err := c.BopGetMulti(ctx, padded, q)
	same(t, trees, map[string]Elements{"t:a": {Elements: elements(6, 2)}, "t:b": {Elements: elements(6, 4), Trimmed: true}, "t:far": {}})
	matches(t, err, ErrUnreadable)
	same(t, failedIndices(err), []int{3})

	missed := map[string]error{"t:hidden": ErrUnreadable, "t:none": ErrNotFound}
	of(c.BopSortMerge(ctx, keys, q, KeepDuplicates)).is(t, Merged{
		Elements: []MergedElement{{element(6), "t:b", 0}, {element(6), "t:a", 0}, {element(4), "t:b", 0}, {element(2), "t:a", 0}},
		Missed:   missed, Trimmed: map[string]BKey{"t:b": UintBKey(4)},
	})
	q.Offset, q.Count = 1, 1
	of(c.BopSortMerge(ctx, keys, q, SkipDuplicates)).is(t, Merged{Elements: []MergedElement{{element(4), "t:b", 0}}, Missed: missed})
	matches(t, c.Set(ctx, Item{Key: "t:none"}), nil)
	of(c.BopSortMerge(ctx, keys, q, SkipDuplicates)).fails(t, ErrTypeMismatch)
}

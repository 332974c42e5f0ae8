package client

import (
	"errors"
	"fmt"
	"testing"
)

func testManyWrites(t *testing.T, c *Client) {
	ctx, keys := t.Context(), []string{"noreply"}
	items := []Item{{Key: "noreply", Value: []byte("first")}, {Key: "writes:large", Value: make([]byte, 2<<20)}}
	for i := range 4 * writesPerRequest {
		keys = append(keys, fmt.Sprint("writes:", i))
	}
	for _, key := range keys {
		items = append(items, Item{Key: key, Value: []byte(awkward + key), Flags: 5})
	}
	err := c.SetMulti(ctx, items)
	rejected(t, err)
	if failed, ok := err.(*CommandError); !ok || failed.Index != 1 || failed.Key != "writes:large" { //nolint:errorlint // It must be the only one.
		t.Errorf("the error is %v, want only the large item's", err)
	}
	got, err := c.GetMulti(ctx, keys)
	of(len(got), err).is(t, len(keys))
	for key, item := range got {
		if string(item.Value) != awkward+key || item.Flags != 5 {
			t.Errorf("%s holds %+v", key, item)
		}
	}
	of(c.DeleteMulti(ctx, append(keys, keys[0], "writes:none"))).is(t, len(keys))
	of(c.GetMulti(ctx, keys)).is(t, map[string]Item{})
	of(c.DeleteMulti(ctx, nil)).is(t, 0)
	matches(t, c.SetMulti(ctx, nil), nil)
}

func TestSetMultiResendsOnlyWhatWasRefused(t *testing.T) {
	b := replying(t, "STORED", "STORED")
	c := connectListed(t, oneGroup(replying(t, "STORED", "SWITCHOVER "+b.addr), b))
	matches(t, c.SetMulti(t.Context(), []Item{{Key: "x"}, {Key: "y"}, {Key: "z"}}), nil)
	same(t, b.received(), [][]string{{"set y 0 0 0|"}, {"set z 0 0 0|"}})
}

func TestSetMultiDoesNotTrustRepliesThatMayBeOutOfStep(t *testing.T) {
	c := connectTo(t, replying(t, "STORED", "CLIENT_ERROR bad command line format", "STORED"))
	err := c.SetMulti(t.Context(), []Item{{Key: "x"}, {Key: "y"}, {Key: "z"}})
	errs, _ := errors.AsType[joinedErrors](err)
	if len(errs) != 2 {
		t.Fatalf("the error is %v, want two", err)
	}
	rejected(t, errs[0])
	matches(t, errs[1], ErrOutcomeUnknown)
}

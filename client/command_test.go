package client

import (
	"math"
	"strings"
	"testing"
	"time"
)

func errorOf[T any](_ T, err error) error { return err }

func TestBadKeysAreRefusedBeforeConnecting(t *testing.T) {
	a := replying(t)
	c, ctx := connectTo(t, a), t.Context()
	for _, key := range []string{"", "a b", "a\rb", "a\nflush_all", "a\x00", "a\t", strings.Repeat("k", maxKeyBytes+1)} {
		for _, err := range []error{
			errorOf(c.Get(ctx, key)),
			errorOf(c.GetAndTouch(ctx, key, 0)),
			errorOf(c.GetMulti(ctx, []string{"good", key})),
			c.Set(ctx, Item{Key: key}),
			c.SetMulti(ctx, []Item{{Key: "good"}, {Key: key}}),
			errorOf(c.DeleteMulti(ctx, []string{"good", key})),
			c.CompareAndSwap(ctx, Item{Key: key}),
			errorOf(c.Update(ctx, key, appending("x"))),
			errorOf(c.GetOrLoad(ctx, key, LoadOptions{}, giving("v"))),
			c.Invalidate(ctx, key, time.Second),
			c.LopInsert(ctx, key, 0, nil, &CreateOptions{}),
			errorOf(c.BopGetMulti(ctx, []string{key}, Newest(1))),
			errorOf(c.BopSortMerge(ctx, []string{key}, Newest(1), KeepDuplicates)),
			errorOf(c.Pipeline().SopExist(key, nil).Execute(ctx)),
		} {
			matches(t, err, ErrInvalidKey)
		}
	}
	ever, _ := a.connections()
	same(t, ever, 0)
}

func TestBadArgumentsAreRefusedBeforeConnecting(t *testing.T) {
	a := replying(t)
	c, ctx := connectTo(t, a), t.Context()
	one, two, long := []byte{1}, []byte{1, 2}, make([]byte, 32)
	filtered := func(f Filter) error { return errorOf(c.BopGet(ctx, "k", Query{To: UintBKey(9), Filter: &f})) }
	for _, err := range []error{
		c.FlushPrefix(ctx, "a b"),
		c.LopInsert(ctx, "k", math.MaxInt32+1, nil, nil),
		c.LopInsert(ctx, "k", 0, nil, &CreateOptions{Overflow: OverflowLargestTrim}),
		c.SopCreate(ctx, "k", CreateOptions{Overflow: OverflowHeadTrim}),
		errorOf(c.SopGet(ctx, "k", -1)),
		c.MopInsert(ctx, "k", "a b", nil, nil),
		c.MopUpdate(ctx, "k", strings.Repeat("f", 251), nil),
		c.MopDelete(ctx, "k", nil, KeepEmpty),
		errorOf(c.MopTake(ctx, "k", nil, KeepEmpty)),
		errorOf(c.MopGet(ctx, "k", "f", "")),
		c.SetAttributes(ctx, "k", AttributeChange{}),
		c.SetAttributes(ctx, "k", AttributeChange{Overflow: "error\r\nflush_all"}),
		c.BopInsert(ctx, "k", Element{BKey: BytesBKey(nil)}, nil),
		c.BopInsert(ctx, "k", Element{EFlag: long}, nil),
		c.BopUpdate(ctx, "k", BKey{}, ElementChange{EFlag: one, RemoveEFlag: true}),
		c.BopUpdate(ctx, "k", BKey{}, ElementChange{EFlag: two, Op: Or, Offset: 30}),
		c.BopUpdate(ctx, "k", BKey{}, ElementChange{EFlag: one, Offset: 1}),
		c.BopDelete(ctx, "k", Query{To: UintBKey(9), Offset: 1}, KeepEmpty),
		c.BopDelete(ctx, "k", Query{}, KeepEmpty),
		c.BopDelete(ctx, "k", Oldest(0), KeepEmpty),
		errorOf(c.BopGet(ctx, "k", Query{Count: 10})),
		errorOf(c.BopGet(ctx, "k", Query{Count: 10}.OfBytes())),
		errorOf(c.BopGet(ctx, "k", Newest(-1))),
		errorOf(c.Update(ctx, "k", nil)),
		errorOf(c.UpdateOrCreate(ctx, "k", 0, nil)),
		errorOf(c.GetOrLoad(ctx, "k", LoadOptions{}, nil)),
		errorOf(c.GetOrLoad(ctx, "k", LoadOptions{TTL: -1}, giving("v"))),
		errorOf(c.GetOrLoad(ctx, "k", LoadOptions{Stale: 30 * day}, giving("v"))),
		errorOf(c.GetOrLoad(ctx, "k", LoadOptions{Timeout: -1}, giving("v"))),
		c.Invalidate(ctx, "k", 0),
		errorOf(c.BopIncr(ctx, "k", BKey{}, 0, nil)),
		errorOf(c.BopGet(ctx, "k", Query{To: BytesBKey(one)})),
		errorOf(c.BopCount(ctx, "k", Oldest(1))),
		errorOf(c.BopGetByPosition(ctx, "k", Ascending, 0, -1)),
		errorOf(c.BopGetMulti(ctx, []string{"k"}, Newest(51))),
		errorOf(c.BopSortMerge(ctx, []string{"k"}, Query{To: UintBKey(9), Offset: 1, Count: 2000}, KeepDuplicates)),
		filtered(Filter{Compare: Equal}),
		filtered(Filter{Compare: "==", Values: [][]byte{one}}),
		filtered(Filter{Compare: Less, Values: [][]byte{one, one}}),
		filtered(Filter{Compare: Equal, Values: [][]byte{one, two}}),
		filtered(Filter{Compare: Equal, Values: [][]byte{one}, Op: And, Operand: two}),
		filtered(Filter{Compare: Equal, Values: [][]byte{one}, Operand: one}),
		filtered(Filter{Compare: Equal, Values: [][]byte{one}, Offset: 31}),
	} {
		matches(t, err, ErrInvalidArgument)
	}
	ever, _ := a.connections()
	same(t, ever, 0)
}

func TestBadConfigs(t *testing.T) {
	servers := []string{replying(t).addr}
	for _, cfg := range []Config{
		{},
		{Servers: []string{" "}},
		{Servers: []string{"127.0.0.1"}},
		{Servers: servers, ZooKeeper: servers, Service: "s"},
		{Servers: servers, Service: "s"},
		{ZooKeeper: servers},
		{ZooKeeper: servers, Service: "a/b"},
		{Servers: servers, Connections: -1},
		{Servers: servers, Timeout: 3},
		{Servers: servers, ReadPreference: 9},
		{Servers: servers, Password: "p"},
		{Servers: servers, Username: "a b", Password: "p"},
	} {
		matches(t, errorOf(New(t.Context(), cfg)), ErrInvalidArgument)
	}
}

func TestExpiry(t *testing.T) {
	const month = 30 * 24 * time.Hour
	for ttl, want := range map[time.Duration]int{
		0: 0, 1: 1, time.Second: 1, time.Second + 1: 2, month: maxRelativeSeconds,
		-1: -2, -time.Second: -2, math.MinInt64: -2, Sticky: -1, math.MaxInt64: math.MaxInt32,
	} {
		same(t, new(command).expiry(ttl), want)
	}
	earliest := time.Now().Add(2 * month).Unix()
	if got := int64(new(command).expiry(2 * month)); got < earliest || got > time.Now().Add(2*month).Unix() {
		t.Errorf("two months became %d, want about %d", got, earliest)
	}
}

func TestShardKeyKeepsATagOnOneNode(t *testing.T) {
	a, b := replying(t), replying(t)
	c := connect(t, Config{Servers: []string{a.addr, " " + b.addr, ""}, ShardKey: true})
	for _, tag := range append(keysOn(c, a, 20), keysOn(c, b, 20)...) {
		same(t, c.Owner("user:{"+tag+"}:name"), c.Owner(tag))
	}
}

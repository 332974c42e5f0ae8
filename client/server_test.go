package client

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

// A step is one call's results. Ordinary answers must be exactly the sentinel.
type step struct {
	value any
	err   error
}

func of[T any](value T, err error) step { return step{value, err} }

func (s step) is(t *testing.T, want any) {
	t.Helper()
	matches(t, s.err, nil)
	same(t, s.value, want)
}

func (s step) fails(t *testing.T, want error) {
	t.Helper()
	matches(t, s.err, want)
}

func rejected(t *testing.T, err error) {
	t.Helper()
	if _, ok := errors.AsType[*ServerError](err); !ok {
		t.Errorf("the error is %v, want a ServerError", err)
	}
}

func values(flags uint32, texts ...string) Values {
	v := Values{Flags: flags}
	for _, text := range texts {
		v.Values = append(v.Values, []byte(text))
	}
	return v
}

func element(n uint64) Element {
	return Element{BKey: UintBKey(n), EFlag: []byte{byte(n)}, Value: fmt.Append(nil, n)}
}

func elements(ns ...uint64) (all []Element) {
	for _, n := range ns {
		all = append(all, element(n))
	}
	return all
}

func between(from, to uint64) Query { return Query{From: UintBKey(from), To: UintBKey(to)} }

// awkward is a value that looks like protocol.
const awkward = "a b\r\nEND\r\n"

var commandTests = []struct {
	name      string
	memcached bool // It needs nothing that memcached lacks.
	run       func(*testing.T, *Client)
}{
	{"storage", true, testStorage},
	{"arithmetic", true, testArithmetic},
	{"many keys", true, testManyKeys},
	{"many writes", true, testManyWrites},
	{"update", true, testUpdate},
	{"contended update", true, testContendedUpdate},
	{"flush all", true, testFlushAll},
	{"get and touch", true, testGetAndTouch},
	{"arcus key-value", false, testArcusKeyValue},
	{"flush prefix", false, testFlushPrefix},
	{"attributes", false, testAttributes},
	{"lists", false, testLists},
	{"sets", false, testSets},
	{"maps", false, testMaps},
	{"tree writes", false, testTreeWrites},
	{"tree reads", false, testTreeReads},
	{"named ranges", false, testNamedRanges},
	{"tree trimming", false, testTreeTrimming},
	{"many trees", false, testManyTrees},
	{"pipeline", false, testPipeline},
}

func threeServers(t *testing.T, command ...string) []string {
	return []string{realServer(t, command...), realServer(t, command...), realServer(t, command...)}
}

func TestEveryCommandOnRealServers(t *testing.T) {
	c := connect(t, Config{Servers: threeServers(t)})
	for _, tc := range commandTests {
		t.Run(tc.name, func(t *testing.T) { tc.run(t, c) })
	}
}

func valueOf(t *testing.T, c *Client, key string) step {
	item, err := c.Get(t.Context(), key)
	return step{string(item.Value), err}
}

func testStorage(t *testing.T, c *Client) {
	ctx := t.Context()
	for _, key := range []string{"kv", "noreply", "pipe", "END", "ключ", strings.Repeat("k", 250)} {
		item := Item{Key: key, Value: []byte(awkward), Flags: math.MaxUint32}
		matches(t, c.Replace(ctx, item), ErrNotStored)
		matches(t, c.Append(ctx, key, nil), ErrNotStored)
		matches(t, c.Add(ctx, item), nil)
		matches(t, c.Add(ctx, item), ErrNotStored)
		matches(t, c.Replace(ctx, item), nil)
		matches(t, c.Append(ctx, key, []byte(">")), nil)
		matches(t, c.Prepend(ctx, key, []byte("<")), nil)
		got, err := c.Get(ctx, key)
		of(got, err).is(t, Item{Key: key, Value: []byte("<" + awkward + ">"), Flags: math.MaxUint32, CAS: got.CAS})
		got.Value = nil
		matches(t, c.CompareAndSwap(ctx, got), nil)
		matches(t, c.CompareAndSwap(ctx, got), ErrExists)
		valueOf(t, c, key).is(t, "")
		matches(t, c.Touch(ctx, key, 90*24*time.Hour), nil)
		matches(t, c.Delete(ctx, key), nil)
		matches(t, c.Delete(ctx, key), ErrNotFound)
		matches(t, c.Touch(ctx, key, 0), ErrNotFound)
		matches(t, c.CompareAndSwap(ctx, got), ErrNotFound)
	}
	matches(t, c.Set(ctx, Item{Key: "past", TTL: -time.Second}), nil)
	valueOf(t, c, "past").fails(t, ErrNotFound)
	big := bytes.Repeat([]byte("0123456789"), 90_000)
	matches(t, c.Set(ctx, Item{Key: "big", Value: big}), nil)
	valueOf(t, c, "big").is(t, string(big))
	rejected(t, c.Set(ctx, Item{Key: "big", Value: slices.Concat(big, big)}))
	matches(t, c.Ping(ctx), nil)
}

func testArithmetic(t *testing.T, c *Client) {
	ctx := t.Context()
	of(c.Incr(ctx, "n", 1)).fails(t, ErrNotFound)
	matches(t, c.Set(ctx, Item{Key: "n", Value: []byte("5")}), nil)
	of(c.Incr(ctx, "n", 10)).is(t, uint64(15))
	of(c.Decr(ctx, "n", 100)).is(t, uint64(0))
	matches(t, c.Set(ctx, Item{Key: "n", Value: []byte("x")}), nil)
	rejected(t, errorOf(c.Incr(ctx, "n", 1)))
}

func testManyKeys(t *testing.T, c *Client) {
	var keys []string
	for i := range 4 * keysPerGet {
		keys = append(keys, fmt.Sprint("many:", i))
		if i%10 == 0 {
			matches(t, c.Set(t.Context(), Item{Key: keys[i], Value: []byte(keys[i])}), nil)
		}
	}
	items, err := c.GetMulti(t.Context(), append(keys, keys[0]))
	of(len(items), err).is(t, len(keys)/10)
	for key, item := range items {
		same(t, string(item.Value), key)
	}
	of(c.GetMulti(t.Context(), nil)).is(t, map[string]Item{})
}

func fill(t *testing.T, c *Client, prefix string) (keys []string) {
	for i := range 30 {
		keys = append(keys, fmt.Sprint(prefix, i))
		matches(t, c.Set(t.Context(), Item{Key: keys[i]}), nil)
	}
	return keys
}

func testFlushAll(t *testing.T, c *Client) {
	keys := fill(t, c, "all:")
	matches(t, c.FlushAll(t.Context()), nil)
	of(c.GetMulti(t.Context(), keys)).is(t, map[string]Item{})
}

func testGetAndTouch(t *testing.T, c *Client) {
	matches(t, c.Set(t.Context(), Item{Key: "gat", Value: []byte("v")}), nil)
	item, err := c.GetAndTouch(t.Context(), "gat", -time.Second)
	if errors.Is(err, ErrNotSupported) && testingAnotherServer() {
		t.Skip("Arcus has no gats")
	}
	of(string(item.Value), err).is(t, "v")
	valueOf(t, c, "gat").fails(t, ErrNotFound)
}

func testArcusKeyValue(t *testing.T, c *Client) {
	ctx := t.Context()
	of(c.IncrOrCreate(ctx, "up", 2, 7, time.Hour)).is(t, uint64(7))
	of(c.IncrOrCreate(ctx, "up", 2, 7, time.Hour)).is(t, uint64(9))
	of(c.DecrOrCreate(ctx, "down", 2, 7, 0)).is(t, uint64(7))
	of(c.DecrOrCreate(ctx, "down", 2, 7, 0)).is(t, uint64(5))
	long := strings.Repeat("k", maxKeyBytes)
	matches(t, c.Set(ctx, Item{Key: long, Value: []byte("v")}), nil)
	valueOf(t, c, long).is(t, "v")
	rejected(t, c.Set(ctx, Item{Key: "sticky", TTL: Sticky})) // No memory is set aside for it.
}

func testFlushPrefix(t *testing.T, c *Client) {
	ctx, keys := t.Context(), fill(t, c, "gone:")
	matches(t, c.Set(ctx, Item{Key: "bare", Value: []byte("v")}), nil)
	matches(t, c.FlushPrefix(ctx, "gone"), nil)
	matches(t, c.FlushPrefix(ctx, "noreply"), nil)
	of(c.GetMulti(ctx, keys)).is(t, map[string]Item{})
	valueOf(t, c, "bare").is(t, "v")
	matches(t, c.FlushPrefix(ctx, ""), nil)
	valueOf(t, c, "bare").fails(t, ErrNotFound)
}

func testAttributes(t *testing.T, c *Client) {
	ctx := t.Context()
	of(c.GetAttributes(ctx, "attr")).fails(t, ErrNotFound)
	matches(t, c.Set(ctx, Item{Key: "attr:kv", Flags: 3}), nil)
	of(c.GetAttributes(ctx, "attr:kv")).is(t, Attributes{Type: "kv", Flags: 3})

	create := &CreateOptions{Flags: 4, MaxCount: 9, Overflow: OverflowError, Unreadable: true}
	matches(t, c.BopInsert(ctx, "attr", element(5), create), nil)
	of(c.BopGet(ctx, "attr", between(0, 9))).fails(t, ErrUnreadable)
	matches(t, c.SetAttributes(ctx, "attr", AttributeChange{
		TTL: new(time.Hour), MaxCount: new(20), Overflow: OverflowLargestTrim, Readable: true, MaxBKeyRange: new(UintBKey(100)),
	}), nil)
	got, err := c.GetAttributes(ctx, "attr")
	got.TTL = got.TTL.Round(time.Minute)
	of(got, err).is(t, Attributes{
		Type: "b+tree", Flags: 4, TTL: time.Hour, Count: 1, MaxCount: 20, Overflow: OverflowLargestTrim, Readable: true,
		MaxBKeyRange: UintBKey(100), MinBKey: UintBKey(5), MaxBKey: UintBKey(5),
	})
	rejected(t, c.SetAttributes(ctx, "attr", AttributeChange{Overflow: OverflowHeadTrim}))
	matches(t, c.LopCreate(ctx, "attr:max", CreateOptions{MaxCount: -1}), nil)
	got, err = c.GetAttributes(ctx, "attr:max")
	of(got.MaxCount, err).is(t, 50_000)
}

func testLists(t *testing.T, c *Client) {
	ctx := t.Context()
	matches(t, c.LopInsert(ctx, "l", 0, nil, nil), ErrNotFound)
	matches(t, c.LopCreate(ctx, "l", CreateOptions{Flags: 1, MaxCount: 4, Overflow: OverflowError}), nil)
	matches(t, c.LopCreate(ctx, "l", CreateOptions{}), ErrExists)
	of(c.LopGet(ctx, "l", 0, -1)).is(t, Values{})
	matches(t, c.LopInsert(ctx, "l", 3, nil, nil), ErrOutOfRange)
	for _, text := range []string{"a", "", awkward, "d"} {
		matches(t, c.LopInsert(ctx, "l", -1, []byte(text), nil), nil)
	}
	matches(t, c.LopInsert(ctx, "l", 0, nil, nil), ErrOverflowed)
	rejected(t, c.LopInsert(ctx, "l", 0, make([]byte, 20_000), nil))
	matches(t, c.Set(ctx, Item{Key: "l"}), ErrTypeMismatch)
	of(c.LopGet(ctx, "l", -1, 0)).is(t, values(1, "d", awkward, "", "a"))
	matches(t, c.LopDelete(ctx, "l", 1, 1, KeepEmpty), nil)
	matches(t, c.LopDelete(ctx, "l", 8, 9, DropEmpty), ErrElementNotFound)
	of(c.LopTake(ctx, "l", 0, 0, KeepEmpty)).is(t, values(1, "a"))
	of(c.LopTake(ctx, "l", 0, -1, DropEmpty)).is(t, values(1, awkward, "d"))
	of(c.LopGet(ctx, "l", 0, -1)).fails(t, ErrNotFound)
}

func testSets(t *testing.T, c *Client) {
	ctx, v := t.Context(), []byte(awkward)
	matches(t, c.SopCreate(ctx, "s", CreateOptions{Flags: 2}), nil)
	matches(t, c.SopInsert(ctx, "s", v, nil), nil)
	matches(t, c.SopInsert(ctx, "s", v, nil), ErrElementExists)
	of(c.SopExist(ctx, "s", v)).is(t, true)
	of(c.SopExist(ctx, "s", nil)).is(t, false)
	of(c.SopGet(ctx, "s", 0)).is(t, values(2, awkward))
	of(c.SopTake(ctx, "s", 5, KeepEmpty)).is(t, values(2, awkward))
	matches(t, c.SopDelete(ctx, "s", v, KeepEmpty), ErrElementNotFound)
	matches(t, c.SopInsert(ctx, "s", v, &CreateOptions{}), nil)
	matches(t, c.SopDelete(ctx, "s", v, DropEmpty), nil)
	of(c.SopExist(ctx, "s", v)).fails(t, ErrNotFound)
}

func testMaps(t *testing.T, c *Client) {
	ctx, v, w := t.Context(), []byte(awkward), []byte("w")
	matches(t, c.MopCreate(ctx, "m", CreateOptions{Flags: 3}), nil)
	matches(t, c.MopUpdate(ctx, "m", "a,b", w), ErrElementNotFound)
	for _, field := range []string{"a,b", "create", "pipe", "noreply"} {
		matches(t, c.MopInsert(ctx, "m", field, v, nil), nil)
	}
	matches(t, c.MopInsert(ctx, "m", "pipe", v, nil), ErrElementExists)
	matches(t, c.MopUpsert(ctx, "m", "pipe", w, &CreateOptions{}), nil)
	matches(t, c.MopUpdate(ctx, "m", "noreply", w), nil)
	of(c.MopGet(ctx, "m")).is(t, Fields{3, map[string][]byte{"a,b": v, "create": v, "pipe": w, "noreply": w}})
	of(c.MopGet(ctx, "m", "a,b", "absent")).is(t, Fields{3, map[string][]byte{"a,b": v}})
	matches(t, c.MopDelete(ctx, "m", []string{"pipe", "noreply"}, DropEmpty), nil)
	of(c.MopTake(ctx, "m", []string{"a,b"}, KeepEmpty)).is(t, Fields{3, map[string][]byte{"a,b": v}})
	of(c.MopTakeAll(ctx, "m", KeepEmpty)).is(t, Fields{3, map[string][]byte{"create": v}})
	matches(t, c.MopInsert(ctx, "m", "f", v, nil), nil)
	matches(t, c.MopDeleteAll(ctx, "m", DropEmpty), nil)
	of(c.MopGet(ctx, "m")).fails(t, ErrNotFound)
}

func testPipeline(t *testing.T, c *Client) {
	create, v, one := &CreateOptions{}, []byte("v"), UintBKey(1)
	err := executes(t, c.Pipeline().
		LopInsert("p:l", -1, v, create).LopDelete("p:l", 0, 0, DropEmpty).LopDelete("p:l", 0, 0, KeepEmpty).
		SopInsert("p:s", v, create).SopExist("p:s", v).SopDelete("p:s", v, KeepEmpty).SopExist("p:s", v).
		MopInsert("p:m", "f", v, create).MopUpsert("p:m", "g", v, nil).MopUpdate("p:m", "h", v).
		MopDelete("p:m", []string{"f"}, KeepEmpty).MopDeleteAll("p:m", DropEmpty).
		BopInsert("p:b", element(1), create).BopUpsert("p:b", element(1), nil).BopUpdate("p:b", one, ElementChange{}).
		BopIncr("p:b", one, 9, nil).BopDecr("p:b", one, 3, nil).LopInsert("p:b", 0, v, nil).BopDelete("p:b", between(1, 1), DropEmpty),
		"true,true,false,true,true,true,false,true,true,false,true,true,true,true,false,10,7,failed,true")
	same(t, failedIndices(err), []int{17})

	rejected(t, executes(t, c.Pipeline().
		BopInsert("p:e", Element{Value: v}, create).BopIncr("p:e", BKey{}, 1, nil).BopInsert("p:e", element(1), nil),
		"true,failed,not executed"))
	of(c.BopCount(t.Context(), "p:e", between(0, 9))).is(t, 1)

	p := c.Pipeline()
	for i := range MaxPipeline {
		p.LopInsert("p:full", -1, fmt.Append(nil, i), create)
	}
	matches(t, errorOf(p.Execute(t.Context())), nil)
	of(c.LopGet(t.Context(), "p:full", -2, -1)).is(t, values(0, "498", "499"))
}

// One server's own merge is the model for the client's merge across three.
func TestMergingAcrossNodesEqualsMergingOnOne(t *testing.T) {
	one, three := connect(t, Config{Servers: []string{realServer(t)}}), connect(t, Config{Servers: threeServers(t)})
	random := rand.New(rand.NewPCG(1, 2))
	keys := []string{"absent"}
	for i := range 12 {
		keys = append(keys, fmt.Sprint("tree", i))
		create := &CreateOptions{Flags: uint32(i), MaxCount: 6, Overflow: []Overflow{OverflowSmallestTrim, OverflowLargestTrim}[i%2]}
		for range random.IntN(12) {
			e := element(random.Uint64N(40))
			matches(t, three.BopUpsert(t.Context(), keys[i+1], e, create), one.BopUpsert(t.Context(), keys[i+1], e, create))
		}
	}
	for range 300 {
		q, duplicates := between(random.Uint64N(40), random.Uint64N(40)), Duplicates(random.IntN(2) == 0)
		q.Offset, q.Count = random.IntN(3), 1+random.IntN(30)
		want, err := one.BopSortMerge(t.Context(), keys, q, duplicates)
		matches(t, err, nil)
		of(three.BopSortMerge(t.Context(), keys, q, duplicates)).is(t, want)
	}
}

package enginetest

import (
	"encoding/binary"
	"fmt"
	"math"
	"strings"

	"github.com/quiver-cache/quiver/engine"
)

// The functions here build calls for the tables of rules.

func on(kind engine.Type, op engine.Op) call {
	return call{CollectionRequest: engine.CollectionRequest{Type: kind, Op: op}}
}

func create(kind engine.Type, maxCount int, overflow engine.Overflow) call {
	c := on(kind, engine.OpCreate)
	c.Attrs = engine.Attributes{MaxCount: maxCount, Overflow: overflow}
	return c
}

func list(op engine.Op, index, last int64) call {
	c := on(engine.List, op)
	c.Index, c.LastIndex = index, last
	return c
}

func named(kind engine.Type, op engine.Op, names ...string) call {
	c := on(kind, op)
	for _, name := range names {
		c.Names = append(c.Names, []byte(name))
	}
	return c
}

func tree(op engine.Op, from, to uint64) call {
	c := on(engine.BTree, op)
	c.From, c.To = engine.NumberBkey(from), engine.NumberBkey(to)
	return c
}

func at(op engine.Op, bkey uint64) call { return tree(op, bkey, bkey) }

func put(bkey uint64) call { return at(engine.OpInsert, bkey).holding("") }

func positions(first, last int64) call {
	c := list(engine.OpReadPositions, first, last)
	c.Type = engine.BTree
	return c
}

func (c call) holding(value string) call      { c.value = append([]byte{}, value...); return c }
func (c call) tagged(eflag string) call       { c.Eflag = []byte(eflag); return c }
func (c call) page(offset, count int) call    { c.Offset, c.Count = offset, count; return c }
func (c call) initially(n uint64) call        { c.HasInitial, c.Initial = true, n; return c }
func (c call) by(delta uint64) call           { c.Delta = delta; return c }
func (c call) creating() call                 { c.Create = true; return c }
func (c call) unreadable() call               { c.Attrs.Unreadable = true; return c }
func (c call) removing() call                 { c.Remove = true; return c }
func (c call) dropping() call                 { c.Drop = true; return c }
func (c call) descending() call               { c.Descending = true; return c }
func (c call) gettingTrimmed() call           { c.GetTrimmed = true; return c }
func (c call) edit(e engine.EflagChange) call { c.Change = e; return c }

func (c call) where(comparison engine.Comparison, eflag string) call {
	c.Filter = &engine.Filter{Length: len(eflag), Comparison: comparison, Values: []byte(eflag)}
	return c
}

func (c call) hex(from, to string) call {
	c.From, c.To = engine.BkeyOf([]byte(from), true), engine.BkeyOf([]byte(to), true)
	return c
}

func (e element) number() uint64 { return binary.BigEndian.Uint64([]byte(e.Bkey)) }

// brief gives the parts that an element has: bkey or field, eflag, value.
func (e element) brief() string {
	name := e.Field + e.Bkey
	if e.Bkey != "" && !e.Hex {
		name = fmt.Sprint(e.number())
	}
	return strings.Join(strings.Fields(name+" "+e.Eflag+" "+e.Value), "/")
}

// answer runs a call and puts what it found into words.
func (r *rig) answer(c call) string {
	result, status := r.collect(c)
	elements := r.borrowElements(result.Elements, 0)()
	if unordered(c) {
		sorted(elements)
	}
	words := []string{status.String()}
	for _, e := range elements {
		words = append(words, e.brief())
	}
	ok := status == engine.OK
	for _, fact := range []struct {
		holds bool
		word  string
	}{
		{ok && (c.Op == engine.OpCount || c.Op == engine.OpRemove), fmt.Sprint("count=", result.Count)},
		{ok && (c.Op == engine.OpIncrement || c.Op == engine.OpDecrement), fmt.Sprint("number=", result.Number)},
		{ok && (c.Op == engine.OpPosition || c.Op == engine.OpReadAround), fmt.Sprint("position=", result.Position)},
		{ok && c.Op == engine.OpReadAround, fmt.Sprint("place=", result.PositionInReply)},
		{result.Created && c.Op != engine.OpCreate, "created"},
		{result.Replaced, "replaced"},
		{result.Dropped, "dropped"},
		{ok && result.Trimmed, "trimmed"},
		{result.FromTrimmed, fmt.Sprintf("from:%x", result.Edge.Bytes())},
		{result.ToTrimmed, fmt.Sprintf("to:%x", result.Edge.Bytes())},
	} {
		if fact.holds {
			words = append(words, strings.Replace(fact.word, ":00000000000000", ":0x", 1))
		}
	}
	return strings.Join(words, " ")
}

// unordered reports whether a call's elements may come in any order.
func unordered(c call) bool { return c.Type == engine.Set || c.Type == engine.Map && len(c.Names) == 0 }

// exchange is a call and its answer.
type exchange struct {
	call   call
	answer string
}

func (r *rig) play(name string, exchanges ...exchange) {
	r.t.Helper()
	for i, x := range exchanges {
		x.call.Key = []byte(name)
		want(r, fmt.Sprintf("%s, call %d", name, i), r.answer(x.call), x.answer)
	}
}

func collectionRules(r *rig) {
	for _, table := range []map[string][]exchange{listRules, setAndMapRules, treeRules} {
		for name, exchanges := range table {
			r.play(name, exchanges...)
		}
	}
}

func (r *rig) attributes(key []byte) (attrs engine.Attributes) {
	r.t.Helper()
	want(r, "Attributes", r.Attributes(key, &attrs), engine.OK)
	return attrs
}

func attributes(r *rig) {
	key := keyf("value")
	want(r, "setting on a missing key", r.SetAttributes(key, new(engine.Attributes), engine.AttrExpiry), engine.NotFound)
	cas := r.mustStore(engine.Request{Key: key, Flags: 5}, nil).CAS
	all := engine.Attributes{Expiry: epoch + 9, MaxCount: 1, Overflow: engine.HeadTrim, Unreadable: true, Trimmed: true}
	want(r, "setting what a value lacks", r.SetAttributes(key, &all, math.MaxUint8), engine.OK)
	want(r, "attributes of a value", r.attributes(key), engine.Attributes{Flags: 5, Expiry: epoch + 9})
	want(r, "its CAS value", r.holds(key, "").CAS, cas)

	capacities := map[int][2]int{0: {4000, 4000}, 7: {7, 7}, 70_000: {50_000, 50_000}, -1: {50_000, 60_000}}
	for given, inForce := range capacities {
		key = keyf("list%d", given)
		r.play(string(key), exchange{create(engine.List, given, 0), "OK"})
		wanted := engine.Attributes{Type: engine.List, MaxCount: inForce[0], FollowsLimit: given < 0, Overflow: engine.TailTrim}
		want(r, "attributes of a new list", r.attributes(key), wanted)
	}
	r.setLimits(func(l *engine.Limits) { l.MaxElements[engine.List] = 60_000 })
	for given, inForce := range capacities {
		want(r, "MaxCount under a raised limit", r.attributes(keyf("list%d", given)).MaxCount, inForce[1])
	}
	treeAttributes(r)
}

func treeAttributes(r *rig) {
	key := keyf("tree")
	set := func(which engine.AttributeSet, attrs engine.Attributes) engine.Status {
		return r.SetAttributes(key, &attrs, which)
	}
	r.play("tree", exchange{create(engine.BTree, 2, 0), "OK"})
	want(r, "a range on an empty tree", set(engine.AttrMaxBkeyRange, engine.Attributes{MaxBkeyRange: engine.NumberBkey(20)}), engine.OK)
	r.play("tree", []exchange{
		{put(0).hex("a", "a"), "BkeyMismatch"},
		{at(engine.OpIncrement, 0).hex("a", "a"), "BkeyMismatch"},
		{at(engine.OpCount, 0).hex("a", "z"), "OK count=0"},
		{put(10), "OK"}, {put(20), "OK"}, {put(30), "OK"},
		{put(9), "OutOfRange"},
	}...)
	wanted := engine.Attributes{
		Type: engine.BTree, Count: 2, MaxCount: 2, Overflow: engine.SmallestTrim, Trimmed: true,
		MaxBkeyRange: engine.NumberBkey(20), MinBkey: engine.NumberBkey(20), MaxBkey: engine.NumberBkey(30),
	}
	for _, bad := range []engine.Attributes{
		{MaxCount: 1}, {Overflow: engine.HeadTrim},
		{MaxBkeyRange: engine.NumberBkey(9)}, {MaxBkeyRange: engine.BkeyOf([]byte{0xff}, true)},
	} {
		bad.Expiry, bad.Unreadable = epoch+1, true
		want(r, "a bad attribute", set(math.MaxUint8, bad), engine.BadValue)
		want(r, "attributes after a refusal", r.attributes(key), wanted)
	}
	want(r, "the same overflow action", set(engine.AttrOverflow, wanted), engine.OK)
	result, _ := r.collect(exporting(key))
	want(r, "exported elements", len(r.borrowElements(result.Elements, 0)()), 2)
	want(r, "exported attributes", result.Attrs, wanted)
	r.play("tree", []exchange{
		{put(50).gettingTrimmed(), "OK"},
		{tree(engine.OpRead, 0, 99), "OK 30 50"},
		{put(40), "OK"},
	}...)
	want(r, "another overflow action", set(engine.AttrOverflow, engine.Attributes{Overflow: engine.LargestTrim}), engine.OK)
	want(r, "Trimmed after it", r.attributes(key).Trimmed, false)
	want(r, "restoring Trimmed", set(engine.AttrOverflow|engine.AttrTrimmed, wanted), engine.OK)
	want(r, "Trimmed after it", r.attributes(key).Trimmed, true)
}

package enginetest

import (
	"bytes"
	"fmt"
	"math"
	"strings"

	"github.com/quiver-cache/quiver/engine"
)

func storeModes(r *rig) {
	const cas, older, newer = 50, 49, 51
	const compare, stale = engine.CompareCAS, engine.CompareCAS | engine.Invalidate
	for i, c := range []struct {
		mode             engine.Mode
		options          engine.Options
		cas              uint64
		missing, present engine.Status
		value            string // Of the present item, afterwards.
		keepsFlags       bool
		keepsExpiry      bool
	}{
		{engine.ModeSet, 0, 0, engine.OK, engine.OK, "new", false, false},
		{engine.ModeSet, compare, cas, engine.NotFound, engine.OK, "new", false, false},
		{engine.ModeSet, compare, older, engine.NotFound, engine.Exists, "old", true, true},
		{engine.ModeSet, compare, 0, engine.NotFound, engine.Exists, "old", true, true},
		{engine.ModeSet, stale, older, engine.NotFound, engine.OK, "new", false, true},
		{engine.ModeSet, stale, cas, engine.NotFound, engine.OK, "new", false, false},
		{engine.ModeSet, stale, newer, engine.NotFound, engine.Exists, "old", true, true},
		{engine.ModeAdd, 0, 0, engine.OK, engine.NotStored, "old", true, true},
		{engine.ModeAdd, compare, older, engine.OK, engine.NotStored, "old", true, true},
		{engine.ModeReplace, 0, 0, engine.NotStored, engine.OK, "new", false, false},
		{engine.ModeReplace, compare, newer, engine.NotFound, engine.Exists, "old", true, true},
		{engine.ModeReplace, stale, older, engine.NotFound, engine.OK, "new", false, true},
		{engine.ModeAppend, 0, 0, engine.NotStored, engine.OK, "oldnew", true, true},
		{engine.ModeAppend, stale, older, engine.NotStored, engine.Exists, "old", true, true},
		{engine.ModeAppend, engine.Vivify, 0, engine.OK, engine.OK, "oldnew", true, true},
		{engine.ModePrepend, compare, cas, engine.NotStored, engine.OK, "newold", true, true},
		{engine.ModePrepend, engine.Vivify, 0, engine.OK, engine.OK, "newold", true, true},
	} {
		row, key := fmt.Sprint("row ", i), keyf("%d", i)
		req := engine.Request{Key: key, Mode: c.mode, Options: c.options, CAS: c.cas, Flags: 2, Expiry: epoch + 2}
		want(r, row+" on a missing key", r.storeStatus(req, "new"), c.missing)
		if c.missing == engine.OK {
			item := r.holds(key, "new")
			want(r, row+" has the draft's flags and expiry", item.Flags == 2 && item.Expiry == epoch+2, true)
		} else {
			r.lacks(key)
		}
		r.mustStore(engine.Request{Key: key, Options: engine.SetCAS, NewCAS: cas, Flags: 1, Expiry: epoch + 1}, []byte("old"))
		req.Options, req.NewCAS = req.Options|engine.SetCAS, 99
		want(r, row+" on a present key", r.storeStatus(req, "new"), c.present)
		item := r.holds(key, c.value)
		want(r, row+" keeps the flags", item.Flags == 1, c.keepsFlags)
		want(r, row+" keeps the expiry", item.Expiry == epoch+1, c.keepsExpiry)
		want(r, row+" changes the CAS value", item.CAS == 99, c.present == engine.OK)
	}
}

func casValues(r *rig) {
	seen := map[uint64]bool{}
	handles := []client{r.client, {r.engine.NewHandle()}}
	for i := range 2000 {
		key := keyf("%d", i%100)
		item, _ := handles[i%2].store(engine.Request{Key: key}, []byte("1"))
		want(r, "the CAS value is in range and unused", item.CAS > 0 && item.CAS < 1<<63 && !seen[item.CAS], true)
		want(r, "the CAS value that is read", r.holds(key, "1").CAS, item.CAS)
		seen[item.CAS] = true
		if i%500 == 0 {
			r.engine.Flush()
		}
	}
	key := keyf("chosen")
	for _, cas := range []uint64{0, 1, 1 << 32, 1 << 63, math.MaxUint64} {
		r.mustStore(engine.Request{Key: key, Options: engine.SetCAS, NewCAS: cas}, nil)
		want(r, "a chosen CAS value", r.holds(key, "").CAS, cas)
		want(r, "Delete with another", r.delete(engine.Request{Key: key, Options: engine.CompareCAS, CAS: cas ^ 1<<62}), engine.Exists)
		want(r, "Delete with it", r.delete(engine.Request{Key: key, Options: engine.CompareCAS, CAS: cas}), engine.OK)
	}
	want(r, "the next CAS value is in range", r.set(key, "").CAS < 1<<63, true)
}

func sizes(r *rig) {
	var lengths []int
	for size := range 600 {
		lengths = append(lengths, size)
	}
	for size := 1024; size <= mib; size *= 2 {
		lengths = append(lengths, size-30, size-1, size, size+1, size*3/2)
	}
	keyLengths := []int{1, 7, 250, 255, 256, 4000, engine.MaxKeyBytes}
	for i, size := range append(lengths, 5*mib) {
		key, value := noise(uint64(i), keyLengths[i%len(keyLengths)]), noise(uint64(size), size)
		stored := r.mustStore(engine.Request{Key: key, Flags: math.MaxUint32}, value)
		want(r, "Store gives a length and no pin", stored.Value.Len == size && stored.Pin == 0, true)
		item := r.holds(key, string(value))
		want(r, "flags", item.Flags, math.MaxUint32)
		want(r, "the class is in range", item.Class >= 1 && item.Class < engine.Classes, true)
		want(r, "Bytes covers the key and the value", item.Bytes >= len(key)+size, true)
		bare := r.mustGet(engine.Request{Key: key, Options: engine.NoValue})
		want(r, "NoValue gives a length and no pin", bare.Value.Len == size && bare.Pin == 0, true)
		extra := noise(1, size/16+1)
		r.mustStore(engine.Request{Key: key, Mode: engine.ModeAppend}, extra)
		r.mustStore(engine.Request{Key: key, Mode: engine.ModePrepend}, extra)
		r.holds(key, string(extra)+string(value)+string(extra))
	}
	long := bytes.Repeat([]byte("k"), engine.MaxKeyBytes)
	r.set(long, "whole")
	r.lacks(long[1:])
	r.Prefetch([][]byte{long, long[1:], keyf("k")})
	r.holds(long, "whole")
}

func sizeLimits(r *rig) {
	key := keyf("key")
	for _, limit := range []int{mib, 2 * mib, 2048} {
		r.setLimits(func(l *engine.Limits) { l.MaxItemBytes = limit })
		most := strings.Repeat("x", limit-len(key))
		r.set(key, most[1:])
		want(r, "one byte too many", r.storeStatus(engine.Request{Key: key}, most+"x"), engine.TooLarge)
		want(r, "appending up to the limit", r.storeStatus(engine.Request{Key: key, Mode: engine.ModeAppend}, "x"), engine.OK)
		want(r, "appending beyond it", r.storeStatus(engine.Request{Key: key, Mode: engine.ModeAppend}, "x"), engine.NotStored)
		r.holds(key, most)
		r.set(key, most)
	}
	want(r, "an absurd size", r.Allocate(&engine.Request{Key: key}, math.MaxInt32, new(engine.Draft)), engine.TooLarge)
	for _, limit := range []int{1022, 32766} {
		r.setLimits(func(l *engine.Limits) { l.MaxElementBytes = limit })
		for _, kind := range collectionTypes {
			c, _ := adding(keyf("c%d", kind), kind, uint64(limit), noise(0, limit+1))
			want(r, "an element too large", r.collectStatus(c), engine.TooLarge)
			c.value = c.value[:limit]
			want(r, "the largest element", r.collectStatus(c), engine.OK)
		}
	}
}

func drafts(r *rig) {
	key := keyf("key")
	for _, size := range []int{0, 10, 5000, 900_000} {
		r.set(key, "old")
		var abandoned, draft engine.Draft
		want(r, "Allocate", r.Allocate(&engine.Request{Key: key}, size, &abandoned), engine.OK)
		want(r, "Allocate", r.Allocate(&engine.Request{Key: key, Flags: 7}, size, &draft), engine.OK)
		want(r, "the draft's key", string(draft.Key), "key")
		want(r, "the draft's size", len(draft.Space)+draft.Unreserved, size)
		want(r, "a draft is a pin", draft.Pin != 0 && r.engine.Stats().Pins > 0, true)
		want(r, "Fill", draft.Fill(r.Handle, noise(1, size)), engine.OK)
		r.holds(key, "old")
		r.check()
		r.Discard(&abandoned)
		r.Discard(&abandoned)
		r.engine.Flush() // What is stored later survives, whenever it was allocated.
		r.engine.FlushPrefix(nil)
		r.maintain()
		want(r, "Store", r.Store(&engine.Request{Mode: engine.ModeAdd}, &draft, new(engine.Item)), engine.OK)
		want(r, "Pin after Store", draft.Pin, 0)
		r.Discard(&draft)
		want(r, "flags", r.holds(key, string(noise(1, size))).Flags, 7)

		want(r, "AllocateElement", r.AllocateElement(key, size%16000, &draft), engine.OK)
		r.check()
		r.Discard(&draft)
		want(r, "pins", r.engine.Stats().Pins, 0)
	}
	r.Discard(new(engine.Draft))
	r.Release(0)
}

func expiry(r *rig) {
	key := keyf("key")
	r.mustStore(engine.Request{Key: key, Expiry: epoch + 2}, []byte("1"))
	r.advance(1)
	r.holds(key, "1")
	r.advance(1)
	r.engine.Tick(epoch)
	r.lacks(key)
	want(r, "GetExpired", r.engine.Stats().GetExpired, 1)

	for name, absent := range map[string]func() bool{
		"add": func() bool { return r.storeStatus(engine.Request{Key: key, Mode: engine.ModeAdd}, "") == engine.OK },
		"append": func() bool {
			return r.storeStatus(engine.Request{Key: key, Mode: engine.ModeAppend}, "") == engine.NotStored
		},
		"touch":      func() bool { return r.getStatus(engine.Request{Key: key, Options: engine.Touch}) == engine.NotFound },
		"Delete":     func() bool { return r.delete(engine.Request{Key: key}) == engine.NotFound },
		"Increment":  func() bool { return r.countStatus(engine.Request{Key: key}) == engine.NotFound },
		"Collection": func() bool { return r.collectStatus(exporting(key)) == engine.NotFound },
		"Attributes": func() bool { return r.Attributes(key, new(engine.Attributes)) == engine.NotFound },
	} {
		r.mustStore(engine.Request{Key: key, Expiry: r.now + 1}, []byte("1"))
		r.advance(1)
		want(r, "an expired item is absent for "+name, absent(), true)
	}

	r.set(key, "live")
	r.mustStore(engine.Request{Key: key, Expiry: engine.Expired}, nil)
	r.lacks(key)

	cas := r.set(key, "v").CAS
	prior := engine.Never
	for _, next := range []engine.Time{r.now + 5, engine.Never, engine.Sticky - 1, engine.Expired} {
		item, value, _ := r.get(engine.Request{Key: key, Options: engine.Touch, Expiry: next})
		want(r, "expiries around a touch", [2]engine.Time{item.PriorExpiry, item.Expiry}, [2]engine.Time{prior, next})
		want(r, "a touch keeps the value and its CAS", value == "v" && item.CAS == cas, true)
		prior = next
	}
	r.lacks(key)
}

func fetchMarks(r *rig) {
	key := keyf("key")
	r.set(key, "v")
	for i, c := range []struct {
		options  engine.Options
		marks    engine.Marks
		accessed engine.Time
	}{{engine.Peek, 0, epoch}, {0, 0, epoch}, {engine.Peek, engine.Fetched, epoch + 20}, {0, engine.Fetched, epoch + 20}} {
		r.advance(10)
		item := r.mustGet(engine.Request{Key: key, Options: c.options})
		want(r, fmt.Sprint("marks at read ", i), item.Marks, c.marks)
		want(r, fmt.Sprint("access time at read ", i), item.Accessed, c.accessed)
	}
	r.set(key, "w")
	want(r, "marks of a new value", r.holds(key, "w").Marks, 0)
}

// marks returns what a read with these options finds, apart from Fetched.
func (r *rig) marks(key []byte, options engine.Options) engine.Marks {
	r.t.Helper()
	req := engine.Request{Key: key, Options: options, Expiry: epoch + 900, VivifyExpiry: epoch + 50, RecacheBefore: epoch + 100}
	return r.mustGet(req).Marks &^ engine.Fetched
}

func claims(r *rig) {
	key := keyf("key")
	const vivify, recache = engine.Claim | engine.Vivify, engine.Claim | engine.Recache
	want(r, "the first to vivify", r.marks(key, vivify|engine.Touch), engine.Created|engine.Won)
	want(r, "its expiry", r.holds(key, "").Expiry, epoch+50)
	want(r, "the second", r.marks(key, vivify), engine.Claimed)
	r.mustStore(engine.Request{Key: key, Mode: engine.ModeAppend}, []byte("1"))
	want(r, "after an append", r.marks(key, engine.Claim), 0)
	want(r, "Recache without Claim", r.marks(key, engine.Recache), 0)
	want(r, "Recache", r.marks(key, recache), engine.Won)
	want(r, "Recache again", r.marks(key, recache), engine.Claimed)
	want(r, "Increment", r.countStatus(engine.Request{Key: key, Delta: 1}), engine.OK)
	want(r, "after Increment", r.marks(key, recache), engine.Claimed)
	for _, c := range []struct {
		before, after engine.Time
		options       engine.Options
		marks         engine.Marks
	}{
		{epoch + 50, epoch + 900, 0, engine.Won},
		{epoch + 50, epoch + 900, engine.TouchFirst, 0},
		{epoch + 50, engine.Never, engine.TouchFirst, 0},
		{engine.Never, epoch + 50, 0, 0},
		{engine.Never, epoch + 50, engine.TouchFirst, engine.Won},
		{epoch + 900, epoch + 50, engine.TouchFirst, engine.Won},
	} {
		r.mustStore(engine.Request{Key: key, Expiry: c.before}, nil)
		req := engine.Request{Key: key, Options: recache | engine.Touch | c.options, Expiry: c.after, RecacheBefore: epoch + 100}
		want(r, fmt.Sprint("Recache with Touch ", c), r.mustGet(req).Marks, c.marks)
	}
	for _, expiry := range []engine.Time{engine.Never, epoch + 100} {
		r.mustStore(engine.Request{Key: key, Expiry: expiry}, nil)
		want(r, "Recache of an item that lasts", r.marks(key, recache), 0)
	}
}

func invalidation(r *rig) {
	key := keyf("key")
	first := r.mustStore(engine.Request{Key: key, Flags: 4, Expiry: epoch + 9}, []byte("old"))
	for range 2 {
		want(r, "invalidating", r.delete(engine.Request{Key: key, Options: engine.Invalidate}), engine.OK)
		want(r, "a plain read", r.marks(key, 0), engine.Stale)
		want(r, "the first claim", r.marks(key, engine.Claim), engine.Stale|engine.Won)
		want(r, "the second", r.marks(key, engine.Claim), engine.Stale|engine.Claimed)
	}
	item := r.holds(key, "old")
	want(r, "only the CAS value changed", item.CAS != first.CAS && item.Flags == 4 && item.Expiry == epoch+9, true)
	r.mustStore(engine.Request{Key: key, Options: engine.CompareCAS | engine.Invalidate, CAS: item.CAS - 1}, []byte("late"))
	want(r, "after a late store", r.marks(key, engine.Claim), engine.Stale|engine.Claimed)

	drop := engine.Request{Key: key, Options: engine.DropValue | engine.Touch | engine.SetCAS, Expiry: epoch + 5, NewCAS: 77}
	want(r, "dropping the value", r.delete(drop), engine.OK)
	item = r.holds(key, "")
	want(r, "what is left is blank, and touched", item.Flags == 0 && item.Expiry == epoch+5 && item.Marks == 0 && item.CAS == 77, true)
	drop.Options |= engine.Invalidate
	want(r, "dropping and invalidating", r.delete(drop), engine.OK)
	item = r.holds(key, "")
	want(r, "what is left is stale and touched", item.Expiry == epoch+5 && item.Marks == engine.Stale, true)

	before := r.set(key, "1").CAS
	want(r, "dropping alone", r.delete(engine.Request{Key: key, Options: engine.DropValue, Flags: 5}), engine.OK)
	item = r.holds(key, "")
	want(r, "the CAS value stays, and the flags are new", item.CAS == before && item.Flags == 5, true)

	r.set(key, "9")
	want(r, "invalidating a counter", r.delete(engine.Request{Key: key, Options: engine.Invalidate}), engine.OK)
	for _, marks := range []engine.Marks{engine.Stale | engine.Won, engine.Stale | engine.Claimed} {
		want(r, "Increment", r.countStatus(engine.Request{Key: key, Delta: 1}), engine.OK)
		want(r, "a claim after Increment", r.marks(key, engine.Claim), marks)
	}

	stored := r.set(key, "four")
	want(r, "Delete", r.Delete(&engine.Request{Key: key}, &item), engine.OK)
	want(r, "Delete gives the class and length", item.Class == stored.Class && item.Value.Len == 4, true)
	want(r, "dropping a missing value", r.delete(drop), engine.NotFound)
}

// hashes reuses one item, as callers do, so that a hash which is not set shows.
func hashes(r *rig) {
	const keys = 1000
	var item engine.Item
	low := 0
	for i := range keys {
		req := engine.Request{Key: fmt.Appendf(nil, "key:%d", i)}
		r.Get(&req, &item)
		hash := item.Hash
		if hash < 1<<31 {
			low++
		}
		stored, _ := r.store(req, noise(1, i*5))
		var counted, deleted engine.Item
		r.Increment(&req, &counted)
		r.Delete(&req, &deleted)
		result, _ := r.collect(exporting(req.Key))
		want(r, "every call gives the same hash", [...]uint32{stored.Hash, counted.Hash, deleted.Hash, result.Hash}, [...]uint32{hash, hash, hash, hash})
	}
	want(r, "about half of the hashes are low", low > keys/3 && low < keys*2/3, true)
}

func counters(r *rig) {
	key := keyf("key")
	for _, c := range []struct {
		before  string
		options engine.Options
		delta   uint64
		after   string // Empty if the value is not a number.
	}{
		{"9", 0, 1, "10"},
		{"1000", engine.Decrement, 995, "5"},
		{"3", engine.Decrement, 4, "0"},
		{"18446744073709551615", 0, 3, "2"},
		{"0", 0, math.MaxUint64, "18446744073709551615"},
		{" +007 ", 0, 0, "7"},
		{"", 0, 1, ""},
		{"-1", 0, 1, ""},
		{"18446744073709551616", 0, 1, ""},
		{strings.Repeat("0", 100_000), 0, 1, ""},
	} {
		before := r.mustStore(engine.Request{Key: key, Flags: 3, Expiry: epoch + 9}, []byte(c.before))
		var item engine.Item
		n, status := r.Increment(&engine.Request{Key: key, Options: c.options, Delta: c.delta}, &item)
		if c.after == "" {
			want(r, "Count on "+digest([]byte(c.before)), status, engine.NonNumeric)
			r.holds(key, c.before)
			continue
		}
		want(r, "Count on "+c.before, fmt.Sprint(status, " ", n), "OK "+c.after)
		want(r, "the CAS value is new", item.CAS != before.CAS && item.CAS == r.holds(key, c.after).CAS, true)
		want(r, "flags and expiry stay", item.Flags == 3 && item.Expiry == epoch+9, true)
	}
	wrong := engine.Request{Key: key, Options: engine.CompareCAS, CAS: r.set(key, "text").CAS + 1}
	want(r, "Exists comes before NonNumeric", r.countStatus(wrong), engine.Exists)

	req := engine.Request{Key: keyf("new"), Delta: 2, Initial: 40, Flags: 6, Expiry: epoch + 7, VivifyExpiry: epoch + 8}
	want(r, "a missing counter", r.countStatus(req), engine.NotFound)
	req.Options = engine.Vivify | engine.Touch
	var item engine.Item
	n, _ := r.Increment(&req, &item)
	want(r, "a new counter", n == 40 && item.Marks&engine.Created != 0 && item.Flags == 6 && item.Expiry == epoch+8, true)
	want(r, "counting again", r.countStatus(req), engine.OK)
	want(r, "its touched expiry", r.holds(req.Key, "42").Expiry, epoch+7)
}

func collectionsAmongItems(r *rig) {
	for _, kind := range collectionTypes {
		key := keyf("%d", kind)
		r.addElements(key, kind, 3)
		for mode := engine.ModeSet; mode <= engine.ModePrepend; mode++ {
			want(r, "Store", r.storeStatus(engine.Request{Key: key, Mode: mode}, "v"), engine.TypeMismatch)
		}
		want(r, "Get", r.getStatus(engine.Request{Key: key, Options: engine.Vivify}), engine.TypeMismatch)
		want(r, "Increment", r.countStatus(engine.Request{Key: key, Options: engine.CompareCAS}), engine.TypeMismatch)
		for _, options := range []engine.Options{0, engine.AnyType | engine.Invalidate, engine.AnyType | engine.DropValue} {
			want(r, "Delete", r.delete(engine.Request{Key: key, Options: options}), engine.TypeMismatch)
		}
		item, value, _ := r.get(engine.Request{Key: key, Options: engine.AnyType | engine.Touch, Expiry: r.now + 1})
		want(r, "Get with AnyType", item.Type == kind && value == "", true)
		r.advance(1)
		want(r, "an expired collection", r.collectStatus(exporting(key)), engine.NotFound)
		r.addElements(key, kind, 3)
		want(r, "Delete with AnyType", r.delete(engine.Request{Key: key, Options: engine.AnyType}), engine.OK)
		r.set(key, "v")
		c, _ := adding(key, kind, 0, []byte("v"))
		want(r, "inserting into a value", r.collectStatus(c), engine.TypeMismatch)
		want(r, "exporting a value", r.collectStatus(exporting(key)), engine.TypeMismatch)
		c.Op, c.value = engine.OpCreate, nil
		want(r, "creating over a value", r.collectStatus(c), engine.Exists)
	}
	want(r, "TotalItems", r.engine.Stats().TotalItems, int64(3*len(collectionTypes)))
}

package enginetest

import (
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/quiver-cache/quiver/engine"
)

// workers is how many goroutines use an engine at once.
const workers = 4

// rig is an engine under test, with a handle for the test's own goroutine.
type rig struct {
	client
	t         *testing.T
	engine    engine.Engine
	now       engine.Time
	evictions atomic.Int64
}

// newRig builds an engine, which must be sound and free of pins when the test ends.
func newRig(t *testing.T, build func(engine.Config) (engine.Engine, error), configure func(*engine.Config)) *rig {
	r := &rig{t: t, now: epoch}
	config := engine.Config{Limits: engine.DefaultLimits(ampleMemory), Now: epoch, Workers: workers}
	config.Evicted = func(*engine.Item) { r.evictions.Add(1) }
	if configure != nil {
		configure(&config)
	}
	var err error
	if r.engine, err = build(config); err != nil {
		t.Fatalf("building the engine: %v", err)
	}
	r.Handle = r.engine.NewHandle()
	t.Cleanup(func() {
		if t.Failed() {
			return // The engine may be in any state, its locks included.
		}
		r.check()
		want(r, "pins at the end", r.engine.Stats().Pins, 0)
		want(r, "Close", r.engine.Close(), nil)
	})
	return r
}

func want[T comparable](r *rig, what string, got, wanted T) {
	if got != wanted {
		r.t.Helper()
		r.t.Fatalf("%s: got %+v, want %+v", what, got, wanted)
	}
}

func keyf(format string, args ...any) []byte { return fmt.Appendf(nil, format, args...) }

// numbered is a cheaper keyf, for tests that make millions of keys.
func numbered(prefix string, n int) []byte {
	return strconv.AppendInt(append(make([]byte, 0, 24), prefix...), int64(n), 10)
}

func (r *rig) check() {
	r.t.Helper()
	want(r, "Check", r.engine.Check(), nil)
}

func (r *rig) advance(seconds engine.Time) {
	r.now += seconds
	r.engine.Tick(r.now)
}

func (r *rig) setLimits(change func(*engine.Limits)) {
	r.t.Helper()
	limits := r.engine.Limits()
	change(&limits)
	want(r, "SetLimits", r.engine.SetLimits(limits), nil)
	want(r, "Limits", r.engine.Limits(), limits)
}

// maintain calls Maintain on every part until none has more to do.
func (r *rig) maintain() {
	for part := range workers {
		for calls := 0; r.Maintain(part, workers); calls++ {
			want(r, "Maintain has more to do after a million calls", calls > 1e6, false)
		}
	}
}

// maintainUntil gives the engine some seconds of maintenance to reach a state.
func (r *rig) maintainUntil(what string, reached func(*engine.Stats) bool) {
	r.t.Helper()
	for range 10 {
		r.maintain()
		if stats := r.engine.Stats(); reached(&stats) {
			return
		}
		r.advance(1)
	}
	stats := r.engine.Stats()
	r.t.Fatalf("after maintenance, want %s: %d items, %d bytes, %d in use", what, stats.Items, stats.Bytes, stats.UsedBytes)
}

// classTotal sums a figure over the size classes.
func (r *rig) classTotal(figure func(engine.ClassStats) int64) (total int64) {
	for _, class := range r.engine.Stats().Classes {
		total += figure(class)
	}
	return total
}

func (r *rig) mustStore(req engine.Request, value []byte) engine.Item {
	item, status := r.store(req, value)
	if status != engine.OK {
		r.t.Helper()
		r.t.Fatalf("storing %d bytes at %.40q: %v", len(value), req.Key, status)
	}
	return item
}

func (r *rig) set(key []byte, value string) engine.Item {
	r.t.Helper()
	return r.mustStore(engine.Request{Key: key}, []byte(value))
}

func (r *rig) storeStatus(req engine.Request, value string) engine.Status {
	_, status := r.store(req, []byte(value))
	return status
}

func (r *rig) getStatus(req engine.Request) engine.Status {
	_, _, status := r.get(req)
	return status
}

func (r *rig) mustGet(req engine.Request) engine.Item {
	r.t.Helper()
	item, _, status := r.get(req)
	want(r, "Get", status, engine.OK)
	return item
}

func (r *rig) delete(req engine.Request) engine.Status { return r.Delete(&req, new(engine.Item)) }

func (r *rig) countStatus(req engine.Request) engine.Status {
	_, status := r.Increment(&req, new(engine.Item))
	return status
}

// holds requires a key to have a value, and returns its item.
func (r *rig) holds(key []byte, value string) engine.Item {
	item, got, status := r.get(engine.Request{Key: key, Options: engine.Peek})
	if status != engine.OK || got != digest([]byte(value)) {
		r.t.Helper()
		r.t.Fatalf("%.40q: got %v %q, want %q", key, status, got, digest([]byte(value)))
	}
	return item
}

func (r *rig) lacks(key []byte) {
	if _, found := r.peek(key); found {
		r.t.Helper()
		r.t.Fatalf("%.40q is present", key)
	}
}

// collectStatus runs a call and releases its selection unread.
func (c client) collectStatus(call call) engine.Status {
	result, status := c.collect(call)
	if result.Elements != nil {
		result.Elements.Release()
	}
	return status
}

// addElements adds count elements to a collection, and returns them.
func (r *rig) addElements(key []byte, kind engine.Type, count int) []element {
	r.t.Helper()
	var elements []element
	for n := range uint64(count) {
		c, e := adding(key, kind, n, noise(n, 8+int(n*n%2000)))
		want(r, "inserting", r.collectStatus(c), engine.OK)
		elements = append(elements, e)
	}
	return elements
}

// flood writes values of one size that together take so many bytes.
func (r *rig) flood(size, total int) {
	r.t.Helper()
	value := noise(0, size)
	for i := range total / size {
		r.mustStore(engine.Request{Key: keyf("flood:%d.%d", size, i)}, value)
	}
}

// scanAll visits every item.
func (r *rig) scanAll(count int, visit func(*engine.Item)) {
	for cursor, _ := r.Scan(0, count, visit); cursor != 0; {
		cursor, _ = r.Scan(cursor, count, visit)
	}
}

// prefixItems scans the prefixes and returns their numbers of items.
func (r *rig) prefixItems() map[string][engine.Types]int64 {
	found := map[string][engine.Types]int64{}
	visit := func(prefix []byte, stats engine.PrefixStats) {
		_, twice := found[string(prefix)]
		want(r, "a prefix is visited twice", twice, false)
		found[string(prefix)] = stats.Items
		direct, _ := r.engine.Prefix(prefix) // No lock may be held here.
		want(r, "Prefix beside ScanPrefixes", direct, stats)
	}
	for cursor := r.engine.ScanPrefixes(0, 7, visit); cursor != 0; {
		cursor = r.engine.ScanPrefixes(cursor, 7, visit)
	}
	return found
}

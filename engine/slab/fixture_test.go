package slab

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/quiver-cache/quiver/engine"
)

const epoch engine.Time = 1_800_000_000

// fixture is a cache with one handle, which is checked when the test ends.
type fixture struct {
	testing.TB
	*handle
	req   engine.Request
	item  engine.Item
	draft engine.Draft
}

func newFixture(t testing.TB, memoryBytes int64, workers int, options ...func(*engine.Config)) *fixture {
	config := engine.Config{Limits: engine.DefaultLimits(memoryBytes), Now: epoch, Workers: workers}
	for _, option := range options {
		option(&config)
	}
	e, err := New(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		for _, s := range e.(*cache).shards {
			if !s.mu.mutex.TryLock() {
				t.Error("a shard is still locked") // Perhaps by a panic, which a deadlock would hide.
				return
			}
			s.mu.mutex.Unlock()
		}
		if err := e.Check(); err != nil {
			t.Error(err)
		}
		if err := e.Close(); err != nil {
			t.Error(err)
		}
	})
	return &fixture{TB: t, handle: e.NewHandle().(*handle)}
}

// keyOf returns a key of 20 bytes. Tests make millions, so it avoids package fmt.
func keyOf(id int) []byte {
	const offset = 5e15 // Gives every id 16 digits, negative ones too.
	return strconv.AppendInt(append(make([]byte, 0, 20), "key:"...), offset+int64(id), 10)
}

// fill reserves the rest of a draft whose allocation gave status.
func (f *fixture) fill(status engine.Status) engine.Status {
	for status == engine.OK && f.draft.Unreserved > 0 {
		status = f.Extend(&f.draft)
	}
	if status != engine.OK {
		f.Discard(&f.draft)
	}
	return status
}

// try stores a value of unspecified bytes.
func (f *fixture) try(req engine.Request, size int) engine.Status {
	f.req = req
	if status := f.fill(f.Allocate(&f.req, size, &f.draft)); status != engine.OK {
		return status
	}
	return f.Store(&f.req, &f.draft, &f.item)
}

func (f *fixture) set(key []byte, size int) {
	if status := f.try(engine.Request{Key: key}, size); status != engine.OK {
		f.Fatalf("storing %d bytes at %s: %v", size, key, status)
	}
}

func (f *fixture) remove(key []byte) {
	f.req = engine.Request{Key: key}
	f.Delete(&f.req, &f.item)
}

func (f *fixture) has(key []byte) bool {
	f.req = engine.Request{Key: key, Options: engine.NoValue | engine.AnyType}
	return f.Get(&f.req, &f.item) == engine.OK
}

// fetch is a look-aside read, and reports whether it hit.
func (f *fixture) fetch(id, size int) bool {
	key := keyOf(id)
	if f.has(key) {
		return true
	}
	f.set(key, size)
	return false
}

func (f *fixture) settle() {
	for f.Maintain(0, 1) {
	}
}

func withoutEviction(c *engine.Config) { c.NoEviction = true }

// keyIn returns the nth key that belongs to a shard.
func (f *fixture) keyIn(shard, n int) []byte {
	for id := 0; ; id++ {
		key := fmt.Appendf(nil, "key:%d.%d", n, id)
		if s, _ := f.locate(key); s.id == shard {
			return key
		}
	}
}

// push adds an element of unspecified bytes to a b+tree, which it makes if need be.
func (f *fixture) push(key []byte, bkey, size int, eflag ...byte) (engine.CollectionResult, engine.Status) {
	var result engine.CollectionResult
	status := f.fill(f.AllocateElement(key, size, &f.draft))
	if status == engine.OK {
		status = f.Collection(&engine.CollectionRequest{
			Key: key, Type: engine.BTree, Op: engine.OpInsert, Create: true, Attrs: engine.Attributes{MaxCount: -1},
			From: engine.NumberBkey(uint64(bkey)), Eflag: eflag, Value: &f.draft,
		}, &result)
	}
	return result, status
}

// build makes a b+tree of so many bytes, which must not be evicted meanwhile.
func (f *fixture) build(key []byte, bytes int) {
	f.Helper()
	for bkey := range bytes / 8000 {
		if result, status := f.push(key, bkey, 8000); status != engine.OK || result.Size != bkey {
			f.Fatalf("inserting element %d: %v, after %d others", bkey, status, result.Size)
		}
		f.settle()
	}
}

func (f *fixture) incr(key []byte) engine.Status {
	_, status := f.Increment(&engine.Request{Key: key, Options: engine.Vivify, Delta: 1}, &f.item)
	return status
}

package slab

import (
	"fmt"
	"testing"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/engine/enginetest"
	"github.com/quiver-cache/quiver/engine/simple"
)

func TestConformance(t *testing.T) { enginetest.Run(t, New) }

func TestAgainstModel(t *testing.T) { enginetest.Compare(t, New, simple.New) }

const epoch engine.Time = 1_800_000_000

// fixture is a cache with one handle, which is checked when the test ends.
type fixture struct {
	testing.TB
	*handle
	req   engine.Request
	item  engine.Item
	draft engine.Draft
}

func newFixture(t testing.TB, memoryBytes int64, workers int) *fixture {
	e, err := New(engine.Config{Limits: engine.DefaultLimits(memoryBytes), Now: epoch, Workers: workers})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := e.Check(); err != nil {
			t.Error(err)
		}
		if err := e.Close(); err != nil {
			t.Error(err)
		}
	})
	return &fixture{TB: t, handle: e.NewHandle().(*handle)}
}

func keyOf(id int) []byte { return fmt.Appendf(nil, "key:%016d", id) }

// set stores a value of unspecified bytes.
func (f *fixture) set(key []byte, size int) {
	f.req = engine.Request{Key: key}
	status := f.Allocate(&f.req, size, &f.draft)
	for status == engine.OK && f.draft.Unreserved > 0 {
		status = f.Extend(&f.draft)
	}
	if status == engine.OK {
		status = f.Store(&f.req, &f.draft, &f.item)
	}
	if status != engine.OK {
		f.Fatalf("storing %d bytes at %s: %v", size, key, status)
	}
}

func (f *fixture) has(key []byte) bool {
	f.req = engine.Request{Key: key, Options: engine.NoValue}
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

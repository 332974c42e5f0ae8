package flash

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/engine/slab"
	"github.com/quiver-cache/quiver/internal/cache/flash/flashtest"
	"github.com/quiver-cache/quiver/internal/tests/must"
)

const mib = 1 << 20

// rig is a tier whose mover and clock only the test moves.
type rig struct {
	*Tier
	t      testing.TB
	disk   *flashtest.Disk
	mover  *mover
	handle *Handle
	// passed is how far the clock has been advanced.
	passed atomic.Int64
	logged bytes.Buffer
}

type settings struct {
	Options
	engine engine.Config
	bytes  int64
	disk   *flashtest.Disk
}

// build returns a tier that has not been started.
func build(t testing.TB, configure func(*settings)) *rig {
	r := &rig{t: t}
	s := settings{
		Options: Options{MinBytes: 128, MaxBytes: mib, IdleSeconds: -1, RestoreRate: 1 << 30, CompactPercent: 80, Workers: 1},
		engine:  engine.Config{Limits: engine.DefaultLimits(8 * mib), Now: engine.Time(r.now().Unix()), Workers: 1},
		bytes:   32 * mib, disk: flashtest.NewDisk(flashtest.Faults{}, 1),
	}
	if configure != nil {
		configure(&s)
	}
	s.Log, s.Clock, s.NoEviction = zerolog.New(zerolog.SyncWriter(&r.logged)), r.now, s.engine.NoEviction
	s.Files, r.disk = append(s.Files, File{"disk", s.bytes, s.disk}), s.disk
	r.Tier = must.Get(New(s.Options))
	s.engine.Flash = r.Link()
	must.Succeed(t, r.Attach(must.Get(slab.New(s.engine))))
	r.handle = r.NewHandle()
	return r
}

func (r *rig) start() *rig {
	r.mover = must.Get(r.prepare())
	return r
}

// newRig returns one that must be sound when the test ends.
func newRig(t testing.TB, configure func(*settings)) *rig {
	r := build(t, configure).start()
	t.Cleanup(r.finish)
	return r
}

func (r *rig) finish() {
	r.check()
	if pins := r.engine.Stats().Pins; pins != 0 {
		r.t.Errorf("%d pins are left", pins)
	}
	must.Succeed(r.t, r.Close())
	must.Succeed(r.t, r.engine.Close())
}

// check compares the regions' counts with the engine's stubs.
func (r *rig) check() {
	r.t.Helper()
	must.Succeed(r.t, r.engine.Check())
	live := make([]int64, len(r.regions))
	for cursor, first := uint64(0), true; first || cursor != 0; first = false {
		cursor, _ = r.handle.Scan(cursor, 1000, func(item *engine.Item) {
			if item.At != 0 {
				live[numberOf(item.At)] += int64(overheadBytes + len(item.Key) + item.Value.Len)
			}
		})
	}
	for i := range r.regions {
		if region := &r.regions[i]; region.live.Load() != live[i] || live[i] > region.filled.Load() {
			r.t.Fatalf("region %d has stubs of %d bytes, counts %d, and is filled to %d", i, live[i], region.live.Load(), region.filled.Load())
		}
	}
}

func (r *rig) advance(d time.Duration) {
	r.passed.Add(int64(d))
	r.beat.Store(int64(r.elapsed())) // A real mover would have ticked meanwhile.
	r.engine.Tick(engine.Time(r.now().Unix()))
}

// catchUp lets the mover do the least that a worker would wait for.
func (r *rig) catchUp() {
	for steps := 0; r.Behind(); steps++ {
		if !r.mover.step() {
			r.advance(time.Millisecond)
		}
		if steps > 100_000 {
			r.t.Fatal("writers wait for ever")
		}
	}
	if !r.link.Accepting.Load() { // A real mover would go on meanwhile.
		r.advance(time.Millisecond)
		r.mover.step()
	}
}

// settle lets it do all that it wants to.
func (r *rig) settle() {
	for steps := 0; r.mover.step(); steps++ {
		if steps > 100_000 {
			r.t.Fatal("the mover never rests")
		}
	}
}

var noise = func() []byte {
	data := make([]byte, 3*mib)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}()

func keyOf(n int) []byte { return fmt.Appendf(nil, "key:%07d", n) }

func valueOf(n, size int) []byte { return noise[n%mib:][:size] }

func (r *rig) store(key, value []byte, req engine.Request) engine.Status {
	r.catchUp()
	req.Key = key
	var draft engine.Draft
	status := r.handle.Allocate(&req, len(value), &draft)
	if status == engine.OK {
		status = draft.Fill(r.handle, value)
	}
	if status == engine.OK {
		status = r.handle.Store(&req, &draft, new(engine.Item))
	}
	r.handle.Discard(&draft)
	return status
}

// fill stores the keys with the numbers from first to before end.
func (r *rig) fill(first, end, size int) {
	for n := first; n < end; n++ {
		if status := r.store(keyOf(n), valueOf(n, size), engine.Request{}); status != engine.OK {
			r.t.Fatalf("storing key %d: %v", n, status)
		}
	}
}

func (r *rig) get(key []byte, options engine.Options) (value []byte, found bool) {
	var item engine.Item
	if r.handle.Get(&engine.Request{Key: key, Options: options}, &item) != engine.OK {
		return nil, false
	}
	defer r.handle.Release(item.Pin)
	return item.Value.AppendTo(r.handle, nil), true
}

// count returns how many of those keys are left, each of which must have its value.
func (r *rig) count(first, end, size int, options engine.Options) (found int) {
	r.t.Helper()
	for n := first; n < end; n++ {
		if value, ok := r.get(keyOf(n), options); ok {
			found++
			if !bytes.Equal(value, valueOf(n, size)) {
				r.t.Fatalf("key %d has a wrong value", n)
			}
		}
	}
	return found
}

func (r *rig) requireAll(first, end, size int) {
	r.t.Helper()
	if found := r.count(first, end, size, engine.Peek); found != end-first {
		r.t.Fatalf("of the keys from %d to %d, %d are left; %+v", first, end, found, r.Stats())
	}
}

func (r *rig) peek(key []byte) (item engine.Item, found bool) {
	found = r.handle.Get(&engine.Request{Key: key, Options: engine.Peek | engine.NoValue}, &item) == engine.OK
	return item, found
}

func (r *rig) evictions() (total int64) {
	for _, class := range r.engine.Stats().Classes {
		total += class.Evicted
	}
	return total
}

func (r *rig) now() time.Time { return time.Unix(1_800_000_000, r.passed.Load()) }

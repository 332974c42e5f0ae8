//go:build !race

package flash

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/cache/flash/flashtest"
	"github.com/quiver-cache/quiver/internal/tests/must"
)

func TestNothingIsEvictedWhileTheFileHasRoom(t *testing.T) {
	for _, size := range []int{700, 1023, 1024, 4000, 32744, 100_000, 500_000} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			t.Parallel()
			r := newRig(t, nil)
			const small = 1_000_000
			r.fill(small, small+2000, 20) // These cannot move, and are never used.
			items := 26 * mib / size
			r.fill(0, items, size)
			r.requireAll(0, items, size)
			r.requireAll(small, small+2000, 20)
		})
	}
}

func TestGarbageIsReclaimedBeforeAnythingIsEvicted(t *testing.T) {
	t.Parallel()
	r := newRig(t, nil)
	const items, size = 10_000, 2000
	r.fill(0, items, size)
	random := rand.New(rand.NewPCG(1, 1))
	for range 5 * items {
		n := items/10 + random.IntN(items-items/10)
		r.fill(n, n+1, size)
	}
	r.requireAll(0, items, size)
	if s := r.Stats(); s.ItemsRescued == 0 || s.RegionsReclaimed == 0 || s.RegionsEvicted != 0 {
		t.Errorf("%+v", s)
	}
}

// No worker sweeps here, so the dead items still count in their regions when the file fills.
func TestDeadItemsAreSweptBeforeLiveOnesAreEvicted(t *testing.T) {
	for name, kill := range map[string]func(r *rig){
		"flushed": func(r *rig) { r.engine.FlushPrefix([]byte("dead")) },
		"expired": func(r *rig) { r.advance(time.Hour) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, nil)
			const size = 2000
			for n := range 7000 {
				r.fill(n, n+1, size)
				r.store(append([]byte("dead:"), keyOf(n)...), valueOf(n, size), engine.Request{Expiry: engine.Time(r.now().Unix()) + 1000})
			}
			kill(r)
			r.fill(7000, 12_000, size)
			r.requireAll(0, 12_000, size)
		})
	}
}

func TestAFullFileKeepsWhatIsInUseAndWhatIsNew(t *testing.T) {
	// The keys in use either fill regions of their own, or lie among others.
	for _, stride := range []int{1, 10} {
		t.Run(fmt.Sprint(stride), func(t *testing.T) {
			t.Parallel()
			r := newRig(t, nil)
			const size, used, round = 4000, 600, 2000
			for first := 0; first < 16*round; first += round {
				r.fill(first, first+round, size)
				for n := 0; n < min(used*stride, first+round); n += stride {
					if r.count(n, n+1, size, 0) == 0 {
						t.Fatalf("key %d is gone after %d", n, first)
					}
				}
			}
			r.requireAll(14*round, 16*round, size)
			if left := r.count(4*round, 8*round, size, engine.Peek); left != 0 {
				t.Errorf("%d idle items outlast newer ones", left)
			}
			if s := r.Stats(); s.ItemsEvicted != r.evictions() || s.Bytes < 24*mib {
				t.Errorf("%d evictions, and %+v", r.evictions(), s)
			}
		})
	}
}

func TestWhenKeysFillTheMemoryTheOldestGo(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(s *settings) { s.bytes = 128 * mib })
	const items, size = 300_000, 200
	r.fill(0, items, size)
	kept := r.count(0, items, size, engine.Peek)
	if kept < 8*mib/80 || kept == items {
		t.Errorf("%d items are kept", kept)
	}
	r.requireAll(items-kept*9/10, items, size)
}

// Small items have to be evicted here, which must not take the large ones along.
func TestValuesMoveAlthoughSmallItemsFillTheMemory(t *testing.T) {
	t.Parallel()
	r := newRig(t, nil)
	const large, size, smallEach = 1500, 1000, 300
	for n := range large {
		r.fill(n, n+1, size)
		r.fill((n+10)*smallEach, (n+11)*smallEach, 30)
		r.mover.step()
	}
	if r.evictions() == 0 {
		t.Error("nothing was evicted")
	}
	r.requireAll(0, large, size)
}

func TestRecentItemsAreKeptByAFileThatIsSmallerThanThey(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(s *settings) { s.bytes = mib })
	const size, recent = 2000, 8 * mib * 40 / 100 / 2020
	for end := 1000; end <= 20_000; end += 1000 {
		r.fill(end-1000, end, size)
		r.advance(time.Second)
		r.settle()
		r.requireAll(max(end-recent, 0), end, size)
	}
	if s := r.Stats(); s.ItemsEvicted == 0 {
		t.Errorf("%+v", s)
	}
}

func TestValuesInUseStayInMemoryOrComeBack(t *testing.T) {
	t.Parallel()
	r := newRig(t, nil)
	const size = 4000
	onFlash := func(n int) bool { item, _ := r.peek(keyOf(n)); return item.At != 0 }
	for n := range 6000 {
		r.fill(n, n+1, size)
		r.count(0, 1, size, 0)
	}
	if onFlash(0) || !onFlash(1) {
		t.Fatalf("on flash: the key in use %t, an idle one %t", onFlash(0), onFlash(1))
	}
	before, _ := r.peek(keyOf(1))
	reader := r.NewReader(nil)
	for reads := 1; reads <= 2; reads++ {
		r.handle.Fetch([][]byte{keyOf(1)})
		r.handle.batch.stage = landed
		c := Client{reader: reader, batch: &r.handle.batch}
		req, item := engine.Request{Key: keyOf(1)}, before
		if status := c.Retry(&req, &item, func() engine.Status { return reader.handle.Get(&req, &item) }); status != engine.OK {
			t.Fatal(status)
		}
		r.handle.Release(item.Pin)
		if onFlash(1) != (reads == 1) {
			t.Errorf("after %d reads, on flash: %t", reads, onFlash(1))
		}
	}
	if after, _ := r.peek(keyOf(1)); after.CAS != before.CAS {
		t.Errorf("the CAS value %d became %d", before.CAS, after.CAS)
	}
	r.requireAll(0, 2, size)
}

func TestIdleValuesMoveOnRequestWhileMemoryIsFree(t *testing.T) {
	for idle, want := range map[int64]int64{-1: 0, 60: 100, 600: 0} {
		r := newRig(t, func(s *settings) { s.IdleSeconds = idle })
		r.fill(0, 100, 500)
		r.advance(time.Minute)
		r.fill(100, 200, 500)
		r.settle()
		if moved := r.Stats().Items; moved != want {
			t.Errorf("at %d seconds, %d moved", idle, moved)
		}
	}
}

func TestOnlyWhatMayMoveDoes(t *testing.T) {
	r := newRig(t, func(s *settings) { s.IdleSeconds, s.MinBytes, s.MaxBytes, s.engine.StickyBytes = 0, 0, 5000, mib })
	for name, c := range map[string]struct {
		value  []byte
		expiry engine.Time
		moves  bool
	}{
		"counter": {[]byte("7" + strings.Repeat(" ", engine.MaxCounterBytes-1)), engine.Never, false},
		"short":   {valueOf(0, engine.MaxCounterBytes+1), engine.Never, true},
		"sticky":  {valueOf(0, 1000), engine.Sticky, false},
		"long":    {valueOf(0, 5000), engine.Never, false},
	} {
		r.store([]byte(name), c.value, engine.Request{Expiry: c.expiry})
		r.advance(time.Second)
		r.settle()
		if item, found := r.peek([]byte(name)); !found || (item.At != 0) != c.moves {
			t.Errorf("%s: found %t, at %d", name, found, item.At)
		}
	}
}

func TestAValueThatChangesWhileItIsWrittenStaysInMemory(t *testing.T) {
	for _, size := range []int{500, 5000} {
		r := newRig(t, nil)
		r.fill(0, 1, size)
		r.mover.gather(engine.Cold{MinIdle: -1, MaxBytes: 1})
		first, _ := r.peek(keyOf(0))
		r.store(keyOf(0), valueOf(1, size), engine.Request{Options: engine.SetCAS, NewCAS: first.CAS})
		r.mover.moveOut()
		if value, _ := r.get(keyOf(0), 0); !bytes.Equal(value, valueOf(1, size)) || r.Stats().BytesWritten == 0 {
			t.Errorf("size %d: the old value is back, or was never written", size)
		}
	}
}

func TestTheWriteLimitHoldsForEveryDay(t *testing.T) {
	t.Parallel()
	const daily = 16 * mib
	r := newRig(t, func(s *settings) { s.DailyBytes = daily })
	var written []int64
	for hour := range 50 {
		written = append(written, r.Stats().BytesWritten)
		r.fill(hour*1000, hour*1000+1000, 4000)
		r.settle()
		if day := r.Stats().BytesWritten - written[max(hour-23, 0)]; day > daily || hour > 24 && day < daily*3/4 {
			t.Fatalf("the day up to hour %d has %d bytes", hour, day)
		}
		r.requireAll(hour*1000+300, hour*1000+1000, 4000)
		if hour > 2 && r.Stats().Limited != 1 {
			t.Fatalf("hour %d is not reported as limited", hour)
		}
		r.advance(time.Hour)
		r.settle()
	}
}

func TestWithoutEvictionAFullFileRefusesStoresAndServesReads(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(s *settings) { s.engine.NoEviction = true })
	const size = 300_000
	n := 0
	for ; r.store(keyOf(n), valueOf(n, size), engine.Request{}) == engine.OK; n++ {
	}
	for small := 1000; r.store(keyOf(small), nil, engine.Request{}) == engine.OK; small++ {
	}
	r.requireAll(0, n, size)
	if n*size < 28*mib || r.evictions() != 0 {
		t.Errorf("%d stored, %d evicted", n, r.evictions())
	}
}

func TestAMasterLeavesRegionsFree(t *testing.T) {
	t.Parallel()
	free := map[bool]int64{}
	for _, leading := range []bool{false, true} {
		r := newRig(t, nil)
		r.SetLeading(leading)
		r.fill(0, 15_000, 4000)
		r.advance(time.Second)
		r.settle()
		free[leading] = r.Stats().RegionsFree
	}
	if free[true] < free[false]+2 {
		t.Errorf("free regions: %v", free)
	}
}

func TestFlushedAndExpiredItemsGiveTheirRegionsBack(t *testing.T) {
	t.Parallel()
	r := newRig(t, nil)
	for n := range 6000 {
		r.store(keyOf(n), valueOf(n, 4000), engine.Request{Expiry: engine.Time(r.now().Unix()) + engine.Time(5+n%2*1000)})
	}
	r.advance(10 * time.Second)
	if left := r.count(0, 6000, 4000, engine.Peek); left != 3000 {
		t.Errorf("%d are left after half have expired", left)
	}
	r.engine.Flush()
	for r.handle.Maintain(0, 1) {
	}
	r.settle()
	if s := r.Stats(); s.Items != 0 || s.Bytes != 0 || s.RegionsUsed > 1 {
		t.Errorf("%+v", s)
	}
}

func TestSeveralFilesAreOnePool(t *testing.T) {
	t.Parallel()
	other := flashtest.NewDisk(flashtest.Faults{}, 1)
	r := newRig(t, func(s *settings) { s.Files, s.bytes = []File{{"other", 16 * mib, other}}, 16*mib })
	r.fill(0, 8000, 4000)
	r.requireAll(0, 8000, 4000)
}

func TestPinsThatFillTheMemoryCostNoItemOnFlash(t *testing.T) {
	t.Parallel()
	r := newRig(t, nil)
	const items, size = 100, 200_000
	r.fill(0, items, size)
	onFlash := r.Stats().Items
	var values [items]engine.FlashValue
	for n := 0; n < items && r.handle.Reserve(keyOf(n), size, &values[n]) == engine.OK; n++ {
	}
	for _, value := range values {
		r.handle.Release(value.Pin)
	}
	if left := r.Stats().Items; left != onFlash || left == 0 {
		t.Errorf("%d of %d are left", left, onFlash)
	}
}

func TestALoweredLimitMovesValuesAndEvictsOnlyWhatCannotMove(t *testing.T) {
	for size, kept := range map[int]bool{4000: true, 60: false} {
		r := newRig(t, func(s *settings) { s.engine.MemoryBytes = 24 * mib })
		items := 16 * mib / (size + 30)
		r.fill(0, items, size)
		must.Succeed(t, r.engine.SetLimits(engine.DefaultLimits(8*mib)))
		for range 2 { // The engine's upkeep may come before the mover.
			for r.handle.Maintain(0, 1) {
			}
			r.settle()
		}
		if found := r.count(0, items, size, engine.Peek); (found == items) != kept || r.engine.Tiers().Excess != 0 {
			t.Errorf("size %d: %d of %d are left, and %+v", size, found, items, r.engine.Tiers())
		}
	}
}

func TestWithoutEvictionStoresLeaveTheRoomForReads(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(s *settings) { s.engine.NoEviction, s.bytes, s.MaxBytes = true, 4*mib, 64<<10 })
	const size = 20_000
	items := 0
	for ; r.store(keyOf(items), valueOf(items, size), engine.Request{}) == engine.OK; items++ {
	}
	// A store comes while each read has its memory.
	for n := range items {
		var reading engine.FlashValue
		r.handle.Reserve(keyOf(n), size, &reading)
		r.store(keyOf(items+n), valueOf(n, 3000), engine.Request{})
		r.handle.Release(reading.Pin)
		r.store(keyOf(n), nil, engine.Request{Mode: engine.ModeAppend})
	}
	r.requireAll(0, items, size)
}

func TestAValueThatALoweredLimitCannotHoldIsEvictedAlone(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(s *settings) {
		s.IdleSeconds, s.bytes, s.MaxBytes = 0, 256*mib, 3*mib
		s.engine.MemoryBytes, s.engine.MaxItemBytes = 16*mib, 3*mib
	})
	const large = 5 * mib / 2
	r.fill(0, 1, large)
	r.fill(1, 100, 1000)
	r.moveAll()
	limits := r.engine.Limits()
	limits.MemoryBytes = 2 * mib
	must.Succeed(t, r.engine.SetLimits(limits))
	r.settle()
	if r.count(0, 1, large, 0) != 0 {
		t.Error("the large value was served")
	}
	r.requireAll(1, 100, 1000)
	if _, found := r.peek(keyOf(0)); found {
		t.Error("its key is left")
	}
}

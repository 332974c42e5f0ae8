//go:build !race

package flash

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/cache/flash/flashtest"
	"github.com/quiver-cache/quiver/internal/tests/must"
)

func (r *rig) requireLog(text string) {
	r.t.Helper()
	if log := r.logged.String(); !strings.Contains(log, text) || strings.Count(log, "\n") > 20 {
		r.t.Errorf("want a few lines with %q, got %.1000s", text, log)
	}
}

// moveAll sends every value to flash, of a tier whose IdleSeconds are 0.
func (r *rig) moveAll() {
	for moved := int64(-1); moved != r.Stats().ItemsWritten; r.settle() {
		moved = r.Stats().ItemsWritten
		r.advance(3 * time.Second)
	}
}

func atOnce(s *settings) { s.IdleSeconds = 0 }

func TestEveryChangedBitOfARecordCostsItsKeyAlone(t *testing.T) {
	const size = 130
	r := newRig(t, atOnce)
	r.fill(1, 2, size)
	for offset := range overheadBytes + len(keyOf(0)) + size {
		r.fill(0, 1, size)
		r.moveAll()
		item, _ := r.peek(keyOf(0))
		r.disk.Change(func(data []byte) { data[offsetOf(item.At)+offset] ^= 1 << (offset % 8) })
		if _, found := r.get(keyOf(0), 0); found {
			t.Fatalf("a change at %d goes unnoticed", offset)
		}
		if _, found := r.peek(keyOf(0)); found {
			t.Fatal("the key outlasts its value")
		}
	}
	r.requireAll(1, 2, size)
	if s := r.Stats(); s.BadChecksums != s.ReadMisses || s.ReadMisses < size {
		t.Errorf("%+v", s)
	}
}

// The second value has the first one's key, length and place.
func TestAWriteThatTheDiskHasLostDoesNotReviveAnOldValue(t *testing.T) {
	r := newRig(t, atOnce)
	r.fill(0, 1, 500)
	r.moveAll()
	first, _ := r.peek(keyOf(0))
	var old []byte
	r.disk.Change(func(data []byte) { old = bytes.Clone(data) })
	r.store(keyOf(0), valueOf(1, 500), engine.Request{})
	r.mover.closeRegion()
	r.mover.releaseEmpty()
	r.moveAll()
	second, _ := r.peek(keyOf(0))
	if numberOf(second.At) != numberOf(first.At) || offsetOf(second.At) != offsetOf(first.At) {
		t.Fatalf("the values are at %x and %x", first.At, second.At)
	}
	r.disk.Change(func(data []byte) { copy(data, old) })
	if _, found := r.get(keyOf(0), 0); found {
		t.Error("the old value is served")
	}
	r.requireLog("wrong checksum")
}

func TestAShortFileCostsOnlyTheValuesBeyondItsEnd(t *testing.T) {
	t.Parallel()
	r := newRig(t, atOnce)
	r.fill(0, 4000, 4000)
	r.moveAll()
	must.Succeed(t, r.disk.Truncate(8*mib))
	if left := r.count(0, 4000, 4000, 0); left < 2000 || left > 2100 || int64(left) != r.engine.Stats().Items {
		t.Errorf("%d values and %d keys are left", left, r.engine.Stats().Items)
	}
	r.requireLog("unexpected EOF")
	r.fill(0, 4000, 4000)
	r.requireAll(0, 4000, 4000)
}

func TestAFullDiskServesAsASmallerFile(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(s *settings) {
		s.bytes, s.disk = 128*mib, flashtest.NewDisk(flashtest.Faults{Capacity: 33 * mib}, 1)
	})
	for end := 2000; end <= 40_000; end += 2000 {
		r.fill(end-2000, end, 4000)
		r.advance(10 * time.Second)
	}
	r.requireAll(35_000, 40_000, 4000)
	r.requireLog("no space left")

	r.disk.SetFaults(flashtest.Faults{})
	r.advance(retireTime)
	r.fill(40_000, 60_000, 4000)
	r.requireAll(40_000, 60_000, 4000)
}

func TestADiskThatTakesNoWritesKeepsWhatItHas(t *testing.T) {
	t.Parallel()
	r := newRig(t, nil)
	r.fill(0, 8000, 4000)
	before := r.Stats().Items
	r.disk.SetFaults(flashtest.Faults{FailedWrites: 1})
	for end := 8500; end <= 20_000; end += 500 {
		r.fill(end-500, end, 4000)
		r.advance(time.Second)
		r.settle()
	}
	r.requireAll(19_300, 20_000, 4000)
	if s := r.Stats(); s.Items < before*3/4 || s.WriteErrors == 0 {
		t.Errorf("of %d items: %+v", before, s)
	}
	r.requireLog("cannot write to flash")
}

// Damage breaks the chain of records, so that a walk cannot find those behind it.
func TestADamagedRegionIsReclaimedWithoutLosingItsOtherValues(t *testing.T) {
	t.Parallel()
	r := newRig(t, atOnce)
	const items, size = 4000, 4000
	r.fill(0, items, size)
	r.moveAll()
	r.disk.Change(func(data []byte) {
		for start := 0; start+mib < len(data); start += r.regionBytes {
			clear(data[start+100_000:][:5000])
		}
	})
	for range 8 {
		for n := 0; n < items; n += 2 {
			r.fill(n, n+1, size)
		}
		r.moveAll()
	}
	for n := items; r.Stats().ItemsLost == 0 && n < 2*items; n++ {
		r.fill(n, n+1, size)
		r.moveAll()
	}
	if left, s := r.count(0, items, size, engine.Peek), r.Stats(); left < items-20 || s.ItemsRescued == 0 || s.ItemsLost == 0 {
		t.Errorf("%d are left; %+v", left, s)
	}
}

func TestWritersDoNotWaitForAMoverThatIsStuck(t *testing.T) {
	r := newRig(t, nil)
	r.fill(0, 3000, 4000)
	for n := 3000; !r.Behind(); n++ {
		r.fill(n, n+1, 4000)
	}
	r.passed.Add(int64(stallTime + time.Millisecond))
	if r.Behind() || r.link.Accepting.Load() {
		t.Error("writers still wait, or eviction still spares what cannot move")
	}
}

// FuzzRegion requires that no contents of a file make a read or a reclaim go wrong.
func FuzzRegion(f *testing.F) {
	f.Add(uint16(64), []byte{0xff, 0xff, 0xff, 0xff, 0xff, 0xff})
	f.Add(uint16(66), []byte{0, 0, 0, 0})
	f.Add(uint16(385), []byte("\x0b\x00\x2c\x01\x00\x00key:0000000"))
	f.Fuzz(func(t *testing.T, offset uint16, damage []byte) {
		r := newRig(t, func(s *settings) { s.IdleSeconds, s.bytes = 0, mib })
		r.fill(0, 150, 300)
		r.moveAll()
		r.disk.Change(func(data []byte) { copy(data[int(offset)%len(data):], damage) })
		r.mover.closeRegion()
		r.mover.reclaiming.start(&r.regions[0])
		r.settle()
		if left := r.count(0, 150, 300, 0); left < 148-len(damage)/300 || r.regions[0].items.Load() != 0 {
			t.Errorf("%d values are left, %d of them in the region", left, r.regions[0].items.Load())
		}
	})
}

func TestAFullDiskIsReusedAtOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t, nil)
	r.disk.SetFaults(flashtest.Faults{Capacity: 16 * mib})
	const size, round = 4000, 1000
	for first := 0; first < 12*round; first += round {
		r.fill(first, first+round, size)
		r.advance(time.Second)
		r.settle()
	}
	r.requireAll(9*round, 12*round, size)
}

// Package flashtest has a disk in memory that fails on demand, and an engine that keeps its tier busy.
package flashtest

import (
	"io"
	"math"
	"math/rand/v2"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/quiver-cache/quiver/engine"
)

// Faults say what goes wrong. A number n stands for one call in n, and 0 for none.
type Faults struct {
	// Uncached reads fail unless they may wait. Slow calls take up to a millisecond.
	Uncached, Slow int
	// A failed write may have written some of its bytes. A torn one has, and reports success.
	FailedWrites, TornWrites, FailedReads int
	// Capacity, unless 0, is where the disk is full.
	Capacity int64
}

// Harmless faults must cost no item, and Damaging ones no more than the items that they hit.
var (
	Harmless = Faults{Uncached: 2, Slow: 200, FailedWrites: 50}
	Damaging = Faults{Uncached: 2, Slow: 200, FailedWrites: 50, TornWrites: 20, FailedReads: 50}
)

// Disk is one file. The faults spare its header, without which a tier does not start.
type Disk struct {
	mu     sync.Mutex
	data   []byte
	faults Faults
	random *rand.Rand
	// Calls wait while these are locked.
	reads, writes sync.RWMutex
}

// NewDisk returns an empty one.
func NewDisk(faults Faults, seed uint64) *Disk {
	return &Disk{faults: faults, random: rand.New(rand.NewPCG(seed, 0))}
}

// SetFaults changes them.
func (d *Disk) SetFaults(faults Faults) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.faults = faults
}

// Change lets a test see or damage the contents.
func (d *Disk) Change(change func(data []byte)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change(d.data)
}

// HangReads has no read end until release, which may be called more than once.
func (d *Disk) HangReads() (release func()) {
	d.reads.Lock()
	return sync.OnceFunc(d.reads.Unlock)
}

// HangWrites is the like for writes.
func (d *Disk) HangWrites() (release func()) {
	d.writes.Lock()
	return sync.OnceFunc(d.writes.Unlock)
}

func (d *Disk) oneIn(n int) bool { return n > 0 && d.random.IntN(n) == 0 }

// begin locks the disk, after any delay.
func (d *Disk) begin() {
	d.mu.Lock()
	if d.oneIn(d.faults.Slow) {
		delay := time.Duration(d.random.Int64N(int64(time.Millisecond)))
		d.mu.Unlock()
		time.Sleep(delay)
		d.mu.Lock()
	}
}

func (d *Disk) Read(pieces [][]byte, offset int64, wait bool) error {
	if wait {
		d.reads.RLock()
	} else if !d.reads.TryRLock() {
		return unix.EAGAIN
	}
	defer d.reads.RUnlock()
	d.begin()
	defer d.mu.Unlock()
	switch {
	case !wait && d.oneIn(d.faults.Uncached):
		return unix.EAGAIN
	case offset > 0 && d.oneIn(d.faults.FailedReads):
		return unix.EIO
	}
	for _, piece := range pieces {
		if copy(piece, d.data[min(offset, int64(len(d.data))):]) < len(piece) {
			return io.ErrUnexpectedEOF
		}
		offset += int64(len(piece))
	}
	return nil
}

// WriteAt implements [io.WriterAt].
func (d *Disk) WriteAt(data []byte, offset int64) (n int, err error) {
	d.writes.RLock()
	defer d.writes.RUnlock()
	d.begin()
	defer d.mu.Unlock()
	n = len(data)
	switch end := offset + int64(n); {
	case offset == 0:
	case d.faults.Capacity > 0 && end > d.faults.Capacity:
		return 0, unix.ENOSPC
	case d.oneIn(d.faults.FailedWrites):
		n, err = d.random.IntN(n), unix.EIO
		data = data[:n]
	case d.oneIn(d.faults.TornWrites):
		data = data[:d.random.IntN(n)]
	}
	d.data = append(d.data, make([]byte, max(int(offset)+n-len(d.data), 0))...)
	copy(d.data[offset:], data)
	return n, err
}

// Truncate only shortens.
func (d *Disk) Truncate(size int64) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.data = d.data[:min(size, int64(len(d.data)))]
	return nil
}

// Sync has nothing to do.
func (d *Disk) Sync() error { return nil }

// Close keeps the contents, for a restart.
func (d *Disk) Close() error { return nil }

// Restless returns an engine of 64 MiB or more that always seems to be short of memory, so that its
// tier moves every value as soon as it can, however much that is used.
func Restless(e engine.Engine) engine.Engine { return restless{e.(engine.Tiered)} }

type restless struct{ engine.Tiered }

func (r restless) Memory() engine.Memory {
	memory := r.Tiered.Memory()
	memory.Free = min(memory.Free, memory.Limit/20)
	return memory
}

func (r restless) Tiers() engine.Tiers {
	tiers := r.Tiered.Tiers()
	tiers.Movable = max(tiers.Movable, r.Limits().MemoryBytes/15)
	return tiers
}

func (r restless) NewHandle() engine.Handle {
	return restlessHandle{r.Tiered.NewHandle().(engine.FlashHandle)}
}

type restlessHandle struct{ engine.FlashHandle }

// PickCold has a batch end with its first find, and the search go on for long without one.
func (h restlessHandle) PickCold(cold engine.Cold, visit func(*engine.Item)) (passed int64) {
	runtime.Gosched()
	cold.MinAge = 0
	h.FlashHandle.PickCold(cold, func(item *engine.Item) {
		passed = math.MaxInt32
		visit(item)
	})
	return passed
}

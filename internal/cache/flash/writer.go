package flash

import (
	"errors"
	"slices"
	"time"

	"github.com/quiver-cache/quiver/engine"
)

const (
	writeBufferBytes = 1 << 20
	// After a failed write nothing is written for failurePause. After maxFailures in a row
	// the region is closed, and if it has taken none it is left alone for retireTime.
	failurePause = 100 * time.Millisecond
	maxFailures  = 3
	retireTime   = time.Minute
	// Of a day's bytes, one part in burstParts may be written at once. The rest comes evenly.
	burstParts = 8
)

var (
	errNoRoom  = errors.New("no region is free")
	errLimited = errors.New("the write limit has been reached")
)

// writer appends records to the open region. It belongs to the mover.
type writer struct {
	*Tier
	// open is nil until there is something to write. Its records end with buffer, which is unwritten.
	open   *region
	buffer []byte
	// proven says that a write to it has succeeded.
	proven bool
	// free is a stack of regions. Retired ones are empty too.
	free, retired []*region
	// sequence is the latest that a region has got, and order likewise.
	sequence, order uint64

	// check is the checksum so far of the record that is under way.
	check uint32
	head  []byte
	// err is the failure of a write since the last flush. Nothing that was appended since may be used.
	err error
	// failures counts the writes since the last that succeeded. None is tried until pausedUntil.
	failures    int
	pausedUntil time.Duration

	// credit is what the write limit allows as of creditAt, and wanted the length of the last record that it refused.
	credit   float64
	creditAt time.Duration
	wanted   int
}

func newWriter(t *Tier) writer {
	w := writer{Tier: t, buffer: make([]byte, 0, writeBufferBytes), credit: float64(t.options.DailyBytes) / burstParts}
	for i := range slices.Backward(t.regions) {
		r := &t.regions[i]
		r.order, r.allocated = r.sequence.Load(), r.filled.Load()
		w.sequence = max(w.sequence, r.order)
		if r.items.Load() == 0 {
			w.release(r)
		} else if w.open == nil || r.order > w.open.order {
			w.open, w.proven = r, true // A reclaim may have been filling it.
		}
	}
	w.order = w.sequence
	return w
}

// mayWrite is false after a failure, and at the write limit.
func (w *writer) mayWrite(now time.Duration) bool {
	if daily := float64(w.options.DailyBytes); daily > 0 {
		burst := daily / burstParts
		w.credit, w.creditAt = min(w.credit+(daily-burst)*(now-w.creditAt).Hours()/24, burst), now
		limited := w.credit < min(float64(w.wanted), burst)
		w.counters.limited.Store(limited)
		if limited {
			return false
		}
	}
	return now >= w.pausedUntil
}

// hasRoom reports whether a record of so many bytes fits, and leaves that many regions free.
func (w *writer) hasRoom(size, spared int) bool {
	return len(w.free) > spared || len(w.free) == spared && w.fits(size)
}

func (w *writer) fits(size int) bool { return w.open != nil && w.end()+size <= w.regionBytes }

func (w *writer) end() int { return int(w.open.filled.Load()) + len(w.buffer) }

// begin starts a record, whose value must follow by add, and then finish.
func (w *writer) begin(key []byte, valueLen, spared int) (engine.Location, error) {
	size := overheadBytes + len(key) + valueLen
	switch {
	case w.options.DailyBytes > 0 && w.credit < float64(size):
		w.wanted = max(size, int(w.options.DailyBytes>>16)) // So that writes resume in batches.
		return 0, errLimited
	case !w.hasRoom(size, spared):
		return 0, errNoRoom
	case !w.fits(size):
		w.write()
		if w.err == nil {
			w.closeRegion()
			w.openRegion()
		}
	}
	if w.err != nil {
		return 0, w.err
	}
	w.credit -= float64(size)
	at := locationOf(w.open, w.end())
	w.check, w.head = w.seed(at), appendHead(w.head[:0], key, valueLen)
	w.add(w.head)
	return at, nil
}

func (w *writer) add(data []byte) {
	w.check = sum(w.check, data)
	for len(data) > 0 && w.err == nil {
		n := min(len(data), cap(w.buffer)-len(w.buffer))
		w.buffer, data = append(w.buffer, data[:n]...), data[n:]
		if len(w.buffer) == cap(w.buffer) {
			w.write()
		}
	}
}

func (w *writer) finish() {
	w.head = le.AppendUint32(w.head[:0], w.check)
	w.add(w.head)
}

// flush reports whether all records since the last flush have been written.
func (w *writer) flush() bool {
	w.write()
	err := w.err
	w.err = nil
	return err == nil
}

func (w *writer) write() {
	if len(w.buffer) == 0 {
		return
	}
	r, data := w.open, w.buffer
	w.buffer = w.buffer[:0]
	_, w.err = r.file.WriteAt(data, r.start+r.filled.Load())
	// A place is never written twice, since a record that has been given up would pass for the next.
	r.filled.Add(int64(len(data)))
	if w.err == nil {
		w.failures, w.proven, r.allocated = 0, true, max(r.allocated, r.filled.Load())
		w.counters.bytesWritten.Add(int64(len(data)))
		return
	}
	w.counters.writeErrors.Add(1)
	w.log.Error().Str("file", r.file.Name).Err(w.err).Msg("cannot write to flash")
	now := w.elapsed()
	w.pausedUntil = now + failurePause
	// A file that cannot grow may still be overwritten, so that is no reason to stop reclaiming.
	if !isFull(w.err) || r.filled.Load() <= r.allocated {
		w.failures++
	}
	if w.failures%maxFailures != 0 && !isFull(w.err) {
		return
	}
	w.closeRegion()
	if !w.proven {
		w.retire(r, now)
	}
	if isFull(w.err) { // What lies further on in that file has no blocks either.
		w.free = slices.DeleteFunc(w.free, func(other *region) bool {
			beyond := other.file == r.file && other.start > r.start
			if beyond {
				w.retire(other, now)
			}
			return beyond
		})
	}
}

func (w *writer) openRegion() {
	last := len(w.free) - 1
	w.open, w.free, w.proven = w.free[last], w.free[:last], false
	w.sequence++
	w.open.sequence.Store(w.sequence)
	w.open.filled.Store(headerBytes)
	w.counters.regionsOpened.Add(1)
}

func (w *writer) closeRegion() {
	if w.open != nil {
		w.open.written = w.engine.Tiers().Written
		w.requeue(w.open)
		w.open = nil
	}
}

// requeue makes a region the last to be evicted from.
func (w *writer) requeue(r *region) {
	w.order++
	r.order = w.order
	r.read.Store(0)
}

// closed reports whether a region has records, and takes no more.
func (w *writer) closed(r *region) bool { return r != w.open && r.filled.Load() != 0 }

// release frees a region that no stub names.
func (w *writer) release(r *region) {
	r.filled.Store(0)
	w.free = append(w.free, r)
}

func (w *writer) retire(r *region, now time.Duration) {
	r.filled.Store(0)
	r.retiredAt, w.retired = now, append(w.retired, r)
}

// recall has retired regions tried again. They come first, so that those which work stay in reserve.
func (w *writer) recall(now time.Duration) {
	if len(w.retired) > 0 && now-w.retired[0].retiredAt >= retireTime {
		slices.SortFunc(w.retired, func(a, b *region) int { return b.number - a.number })
		w.free, w.retired = append(w.free, w.retired...), w.retired[:0]
	}
}

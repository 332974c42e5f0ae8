package cache

import (
	"errors"
	"math/bits"
	"sync/atomic"
	"time"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/cache/changelog"
	"github.com/quiver-cache/quiver/internal/record"
)

const (
	// The changes that an outflow has yet to pass on may take an eighth of the memory limit, within these bounds.
	minOutflowBytes, maxOutflowBytes = 32 << 20, 256 << 20
	// outflowReadBytes is how much of them is passed on at once.
	outflowReadBytes = 64 << 10
	// writerPause is the wait for a change that is in the middle of being logged.
	writerPause = 50 * time.Microsecond
)

// ErrOverrun says that keys were changed faster than an outflow was read, for too long.
var ErrOverrun = errors.New("the keys change faster than they can be sent")

var errOversized = errors.New("a value that was written meanwhile is too large for the log of changes, which will be larger next time")

// Emit takes whole records, which last until it returns. Scanned tells those of the scan from changes.
type Emit func(records []byte, scanned bool) error

// Outflow is the stream of some keys that are leaving while they are served. It is one scan,
// mixed with their changes and all flushes in the order that [record.Exporter] asks for.
// The scan also has short values of keys that stay, which the reader must leave out.
//
// Writers copy each change into a log of the outflow's own, and never wait for its reader.
// One goroutine at a time may use it.
type Outflow struct {
	term     term
	leaves   func(key []byte) bool
	changes  *changelog.Log
	exporter *record.Exporter
	unwatch  func()
	expected uint64
	// oversized says that a change did not fit, so the stream has a removal in its place.
	oversized atomic.Bool

	// read is how far the log has been read, and place where the scan's next records belong in it.
	read, place uint64
	// partial is the beginning of a record of the log.
	partial []byte
	scanned []byte
}

// NewOutflow begins to note the changes of the keys that leave. Leaves runs under the
// engine's locks, on any goroutine. A cache has one outflow at most, which the caller must Close.
func (c *Cache) NewOutflow(leaves func(key []byte) bool) (*Outflow, error) {
	t, err := c.currentTerm()
	if err != nil {
		return nil, err
	}
	limits := c.Limits()
	// A change of more than a quarter of the log would become a removal.
	size := min(max(limits.MemoryBytes/8, 16*int64(limits.MaxItemBytes), minOutflowBytes), maxOutflowBytes)
	size = max(size, 8*c.oversizedBytes.Load()) // Rounded down, that is still over four times.
	changes, err := changelog.New(1 << (bits.Len64(uint64(size)) - 1))
	if err != nil {
		return nil, err
	}
	o := &Outflow{term: t, leaves: leaves, changes: changes, expected: uint64(c.engine.Stats().Items)}
	o.exporter = c.newBlockingExporter(record.AnyOrder)
	o.exporter.Wanted = leaves
	o.unwatch = changes.WatchExports(o.exporter, &o.place)
	if err := o.attach(); err != nil {
		return nil, errors.Join(err, changes.Close())
	}
	return o, nil
}

func (o *Outflow) attach() error {
	c := o.term.cache
	c.leading.Lock()
	defer c.leading.Unlock()
	if err := o.term.check(); err != nil {
		return err
	}
	if c.outflow != nil {
		return errors.New("another hand-over is under way")
	}
	c.outflow = o
	c.engine.SetFeed(outflowFeed{group: c.log, outflow: o})
	return nil
}

// Close stops the noting of changes, and frees them.
func (o *Outflow) Close() {
	c := o.term.cache
	c.leading.Lock()
	if c.outflow == o { // Otherwise follow has taken the feed away.
		c.outflow = nil
		if c.log != nil {
			c.engine.SetFeed(c.log)
		} else {
			c.engine.SetFeed(nil)
		}
	}
	c.leading.Unlock()
	o.exporter.Close()
	o.unwatch()
	_ = o.changes.Close() // Unmapping a whole mapping cannot fail.
}

// outflowFeed is the engine's feed while there is an outflow.
type outflowFeed struct {
	// group is nil outside a group.
	group   *changelog.Log
	outflow *Outflow
}

func (f outflowFeed) Changed(change *engine.Change) {
	if f.group != nil {
		f.group.Changed(change)
	}
	o := f.outflow
	if change.Kind != engine.Flushed && change.Kind != engine.PrefixFlushed && !o.leaves(change.Key) {
		return
	}
	if size := record.ChangeSize(change); !o.changes.Fits(size) {
		o.term.cache.oversizedBytes.Store(int64(size))
		o.oversized.Store(true)
	}
	o.changes.Changed(change)
}

// Scanned reports whether the scan has ended.
func (o *Outflow) Scanned() bool { return o.exporter.Done() }

// Progress estimates how much of the scan is done, from 0 to 1.
func (o *Outflow) Progress() float64 {
	if o.Scanned() {
		return 1
	}
	return min(float64(o.exporter.Items()+o.exporter.Skipped())/float64(o.expected+1), 0.99)
}

// Step emits the next part of the scan, after the changes that come before it.
func (o *Outflow) Step(emit Emit) error {
	if !o.exporter.InItem() {
		o.place = o.changes.Head()
	}
	o.scanned = o.exporter.Step(o.scanned[:0])
	if err := o.emitChanges(o.place, emit); err != nil {
		return err
	}
	return emit(o.scanned, true)
}

// CatchUp emits the changes so far, and returns their size. The scan must have ended.
func (o *Outflow) CatchUp(emit Emit) (bytes uint64, err error) {
	from, to := o.read, o.changes.Head()
	return to - from, o.emitChanges(to, emit)
}

// Finish emits all that is left, once clients can no longer change the keys that leave.
func (o *Outflow) Finish(emit Emit) error {
	c := o.term.cache
	// The schedule comes first: a flush that has left it by now is among the changes.
	schedule := c.FlushSchedule()
	if _, err := o.CatchUp(emit); err != nil {
		return err
	}
	var flush record.Control
	for schedule.Pop(&flush) {
		if len(flush.Data) > engine.MaxKeyBytes { // No key has so long a prefix.
			continue
		}
		if err := emit(record.AppendControl(o.scanned[:0], &flush), false); err != nil {
			return err
		}
	}
	return emit(record.AppendControl(o.scanned[:0], record.BoundOf(c.engine)), false)
}

func (o *Outflow) emitChanges(to uint64, emit Emit) error {
	for o.read < to {
		before := len(o.partial)
		records, err := o.changes.Read(o.partial, o.read, min(to, o.read+outflowReadBytes))
		if err != nil {
			return ErrOverrun
		}
		if len(records) == before {
			time.Sleep(writerPause)
			continue
		}
		o.read += uint64(len(records) - before)
		whole := record.Whole(records)
		if err := emit(records[:whole], false); err != nil {
			return err
		}
		o.partial = records[:copy(records, records[whole:])]
	}
	if o.oversized.Load() {
		return errOversized
	}
	return o.term.check() // After the term, the log hears of nothing.
}

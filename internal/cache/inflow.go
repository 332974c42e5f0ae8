package cache

import (
	"context"
	"errors"
	"fmt"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/record"
)

const (
	// inflowRunBytes is about how many bytes of records are applied at once. In a group it is at
	// most one part in runsPerLog of the log, where elements take several times the room.
	inflowRunBytes, runsPerLog = 256 << 10, 32
	// sweepStepsPerCall is the share of a sweep that one call of Apply does, about a millisecond's worth.
	sweepStepsPerCall = 32
)

var errForeignKey = errors.New("the source sent a key that is not part of the hand-over")

// Inflow applies another node's [Outflow] to the keys that are arriving, and touches no other.
// No client may be changing those keys. Each of them is as the stream has it, or absent.
// One goroutine at a time may use it.
type Inflow struct {
	term     term
	arrives  func(key []byte) bool
	skew     int64
	runBytes int
	lanes    *lanes
	flushes  *partialFlushes
}

// NewInflow first deletes every key that arrives. Skew is how many seconds this server's
// clock is ahead of the source's. The caller must Close the inflow.
func (c *Cache) NewInflow(ctx context.Context, arrives func(key []byte) bool, skew int64) (*Inflow, error) {
	t, err := c.currentTerm()
	if err == nil {
		err = t.drop(ctx, arrives)
	}
	if err != nil {
		return nil, err
	}
	in := &Inflow{term: t, arrives: arrives, skew: skew, runBytes: inflowRunBytes, lanes: c.newLanes()}
	if c.log != nil {
		in.runBytes = min(in.runBytes, int(c.log.Size()/runsPerLog))
	}
	in.flushes = newPartialFlushes(c.engine, c.engine.NewHandle(), arrives)
	in.lanes.each(func(a *record.Applier) { a.Copying, a.Shift, a.Control = true, in.shift, in.control })
	return in, nil
}

func (in *Inflow) shift(t engine.Time) engine.Time { return shiftTime(t, in.skew) }

// EndScan says that the scan has come, and all the changes that were made during it.
func (in *Inflow) EndScan() { in.lanes.each(func(a *record.Applier) { a.Copying = false }) }

// Apply applies whole records, of which there may be none, and goes on with any sweep.
func (in *Inflow) Apply(ctx context.Context, records []byte) error {
	if record.Whole(records) < len(records) {
		return fmt.Errorf("%w: a record runs past its frame", record.ErrDamaged)
	}
	for len(records) > 0 {
		in.term.cache.AwaitFlash()
		err := in.term.write(ctx, func() (err error) {
			records, err = in.applyRun(records)
			return err
		})
		if err != nil {
			return err
		}
	}
	if in.flushes.full() {
		defer in.flushes.forget()
		return in.finishSweep(ctx)
	}
	for range sweepStepsPerCall {
		if !in.flushes.sweeping() {
			break
		}
		if err := in.term.write(ctx, in.flushes.step); err != nil {
			return err
		}
	}
	return nil
}

// applyRun applies some records, up to the first that concerns more than one key, and returns the rest.
func (in *Inflow) applyRun(records []byte) (rest []byte, err error) {
	for n := 0; len(records) > 0 && n < in.runBytes; {
		next := records[:record.Size(records)]
		records, n = records[len(next):], n+len(next)
		switch subject, name := record.SubjectOf(next); subject {
		case record.AboutItem, record.AboutKey:
			if !in.arrives(name) {
				return nil, errForeignKey
			}
			in.flushes.receive(name)
			in.lanes.queue(name, next)
		case record.AboutAll, record.AboutPrefix:
			err = in.lanes.apply()
			in.flush(subject == record.AboutAll, name)
			return records, err
		case record.AboutStream: // It may act as a flush, so it is applied alone.
			if err := in.lanes.apply(); err != nil {
				return nil, err
			}
			in.lanes.queue(nil, next)
			return records, in.lanes.apply()
		default: // The applier refuses one that is malformed.
			in.lanes.queue(nil, next)
		}
	}
	return records, in.lanes.apply()
}

func (in *Inflow) flush(all bool, prefix []byte) {
	in.lanes.each((*record.Applier).Abandon)
	if all {
		in.flushes.flushAll()
	} else {
		in.flushes.flushPrefix(prefix)
	}
}

func (in *Inflow) control(c *record.Control) error {
	switch c.Kind {
	case record.CASBound: // The applier has obeyed it.
	case record.DelayedFlush, record.DelayedPrefixFlush:
		// One that is due must not wait for the next tick, nor take this node's own keys a second time.
		if c.Time != engine.Never && !in.term.cache.adoptFlush(c.Kind, in.shift(c.Time), c.Data) {
			in.flush(c.Kind == record.DelayedFlush, c.Data)
		}
	default:
		return fmt.Errorf("%w: a record of kind %d in a hand-over", record.ErrDamaged, c.Kind)
	}
	return nil
}

// Sweeps reports whether flushed keys have yet to be found, and how many sweeps for such keys have ended.
func (in *Inflow) Sweeps() (sweeping bool, ended int) {
	return in.flushes.sweeping(), in.flushes.sweeps
}

func (in *Inflow) finishSweep(ctx context.Context) (err error) {
	for in.flushes.hurry(); in.flushes.sweeping() && err == nil; {
		err = in.term.write(ctx, in.flushes.step)
	}
	return err
}

// Finish is for the end of the stream. Once it has succeeded the keys may be served, by the replicas too.
func (in *Inflow) Finish(ctx context.Context) error {
	if in.lanes.inItem() {
		return record.ErrCutShort
	}
	if err := in.finishSweep(ctx); err != nil {
		return err
	}
	return in.term.confirm(ctx, record.BoundOf(in.term.cache.engine))
}

// Close gives up on an item that has come only in part. Unless Finish has succeeded,
// the keys that have arrived must be dropped before they are served.
func (in *Inflow) Close() {
	err := in.term.hold(func() error {
		in.lanes.each((*record.Applier).Abandon)
		return nil
	})
	if err != nil {
		in.lanes.each((*record.Applier).Release) // A replica's copy changes only with its master's log.
	}
}

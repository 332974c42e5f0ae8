package cache

import (
	"context"
	"errors"
	"fmt"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/record"
)

const (
	// inflowRunBytes is about how many bytes of records are applied without a look at the replicas.
	inflowRunBytes = 32 << 10
	// sweepStepsPerCall is the share of a sweep that one call of Apply does, about a millisecond's worth.
	sweepStepsPerCall = 32
)

var errForeignKey = errors.New("the source sent a key that is not part of the hand-over")

// Inflow applies another node's [Outflow] to the keys that are arriving, and touches no other.
// No client may be changing those keys. Each of them is as the stream has it, or absent.
// One goroutine at a time may use it.
type Inflow struct {
	term    term
	arrives func(key []byte) bool
	skew    int64
	applier *record.Applier
	flushes *partialFlushes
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
	handle := c.engine.NewHandle()
	in := &Inflow{term: t, arrives: arrives, skew: skew, applier: record.NewApplier(c.engine, handle)}
	in.flushes = newPartialFlushes(c.engine, handle, arrives)
	in.applier.Copying, in.applier.Shift, in.applier.Control = true, in.shift, in.control
	return in, nil
}

func (in *Inflow) shift(t engine.Time) engine.Time { return shiftTime(t, in.skew) }

// EndScan says that the scan has come, and all the changes that were made during it.
func (in *Inflow) EndScan() { in.applier.Copying = false }

// Apply applies whole records, of which there may be none, and goes on with any sweep.
func (in *Inflow) Apply(ctx context.Context, records []byte) error {
	if record.Whole(records) < len(records) {
		return fmt.Errorf("%w: a record runs past its frame", record.ErrDamaged)
	}
	for len(records) > 0 {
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

// applyRun applies a flush, or some of the records before the next one, and returns the rest.
func (in *Inflow) applyRun(records []byte) (rest []byte, err error) {
	n := 0
	for n < len(records) && n < inflowRunBytes {
		size := record.Size(records[n:])
		switch subject, name := record.SubjectOf(records[n : n+size]); subject {
		case record.AboutItem, record.AboutKey:
			if !in.arrives(name) {
				return nil, errForeignKey
			}
			in.flushes.receive(name)
		case record.AboutAll, record.AboutPrefix:
			if n > 0 {
				return records[n:], in.applier.Apply(records[:n])
			}
			in.flush(subject == record.AboutAll, name)
			return records[size:], nil
		case record.AboutStream: // It may act as a flush, so no key after it may be noted yet.
			return records[n+size:], in.applier.Apply(records[:n+size])
		}
		n += size
	}
	return records[n:], in.applier.Apply(records[:n])
}

func (in *Inflow) flush(all bool, prefix []byte) {
	in.applier.Abandon()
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
	if in.applier.InItem() {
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
		in.applier.Abandon()
		return nil
	})
	if err != nil {
		in.applier.Release() // A replica's copy changes only with its master's log.
	}
}

package snapshot

import (
	"cmp"
	"context"
	"io"

	"golang.org/x/sync/errgroup"

	"github.com/quiver-cache/quiver/internal/record"
)

const (
	// One reader cannot feed more than maxLanes.
	maxLanes = 8
	// laneFrames is how far the reader may run ahead of a lane.
	laneFrames = 8
)

// A lane is a goroutine that stores frames. A dump has each key once, so lanes
// need no order among them, as long as all frames of one item take the same.
type lane struct {
	applier *record.Applier
	// Each buffer is in one of these or in use, so no send can block.
	full, empty chan []byte
}

func (l *lane) run() error {
	defer l.applier.Abandon()
	for records := range l.full {
		if err := l.applier.Apply(records); err != nil {
			return err
		}
		l.empty <- records
	}
	return nil
}

// read stores a whole stream in a cache that nothing else uses, or else leaves it empty.
func read(ctx context.Context, source io.Reader, cache *Cache, meter *meter) (counts record.Counts, err error) {
	o := &outline{now: cache.Now(), keepsFlushes: true}
	cache.Engine.Tick(o.now)
	running, ctx := errgroup.WithContext(ctx)
	lanes := make([]lane, min(max(cache.Workers, 1), maxLanes))
	for i := range lanes {
		lanes[i] = lane{o.newApplier(cache.Engine, cache.Engine.NewHandle()), make(chan []byte, laneFrames), make(chan []byte, laneFrames)}
		for range laneFrames {
			lanes[i].empty <- nil
		}
		running.Go(lanes[i].run)
	}
	err = deal(ctx, source, o, lanes, meter)
	for _, l := range lanes {
		close(l.full)
	}
	if err = cmp.Or(running.Wait(), err); err != nil {
		cache.Engine.Flush()
		return counts, err
	}
	for _, l := range lanes {
		counts.Expired += l.applier.Expired
	}
	counts.Items, cache.DelayedFlushes = o.items, o.delayedFlushes()
	return counts, nil
}

func deal(ctx context.Context, source io.Reader, o *outline, lanes []lane, meter *meter) error {
	reader := record.NewReader(source)
	for turn := 0; !o.ended; meter.report(o.items, o.expected) {
		records, err := o.next(reader)
		if err = cmp.Or(ctx.Err(), err); err != nil {
			return err
		}
		if !record.Continues(records) {
			turn = (turn + 1) % len(lanes)
		}
		select {
		case buffer := <-lanes[turn].empty:
			lanes[turn].full <- append(buffer[:0], records...)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return requireEnd(source)
}

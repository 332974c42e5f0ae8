package snapshot

import (
	"bufio"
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

// sizedReader is a stream that knows its length.
type sizedReader interface {
	io.Reader
	Size() int64
}

// read stores a whole stream in a cache that nothing else uses, or else leaves it empty.
// The cache may end up above its limits; see origin.room.
func read(ctx context.Context, source sizedReader, cache *Cache, meter *meter) (counts record.Counts, err error) {
	o := &outline{now: cache.Now(), keepsFlushes: true, flash: cache.Flash}
	cache.Engine.Tick(o.now)
	buffered := bufio.NewReaderSize(source, ioBytes)
	reader := record.NewReader(buffered)
	first, err := o.next(reader)
	if err != nil {
		return counts, err
	}
	putBack := record.LimitsOf(cache.Engine).Raise(o.origin.room(cache.Engine.Limits(), source.Size()))
	defer putBack()

	running, ctx := errgroup.WithContext(ctx)
	lanes := make([]lane, min(max(cache.Workers, 1), maxLanes))
	for i := range lanes {
		lanes[i] = lane{o.newApplier(cache.Engine, cache.Engine.NewHandle()), make(chan []byte, laneFrames), make(chan []byte, laneFrames)}
		for range laneFrames {
			lanes[i].empty <- nil
		}
		running.Go(lanes[i].run)
	}
	if err = deal(ctx, first, reader, o, lanes, meter); err == nil {
		err = requireEnd(buffered)
	}
	for _, l := range lanes {
		close(l.full)
	}
	if err = cmp.Or(running.Wait(), err); err != nil {
		cache.Engine.Flush()
		return counts, err
	}
	if o.noFlash != nil {
		meter.Log.Warn().Err(o.noFlash).Msg("the snapshot's values on flash are not kept")
	}
	for _, l := range lanes {
		counts.Expired += l.applier.Expired
	}
	counts.Items, cache.Flushes, cache.Label = o.items, o.flushes, o.origin.label
	return counts, nil
}

// deal gives the lanes the frame that has been read, and then all the others.
func deal(ctx context.Context, records []byte, reader *record.Reader, o *outline, lanes []lane, meter *meter) (err error) {
	for turn := 0; ctx.Err() == nil; {
		if !record.Continues(records) {
			turn = (turn + 1) % len(lanes)
		}
		select {
		case buffer := <-lanes[turn].empty:
			lanes[turn].full <- append(buffer[:0], records...)
		case <-ctx.Done():
			return ctx.Err()
		}
		meter.report(o.items, o.expected)
		if o.ended {
			return nil
		}
		if records, err = o.next(reader); err != nil {
			return err
		}
	}
	return ctx.Err()
}

package replication

import (
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/record"
)

// batchDelay is how long changes gather before the senders are woken.
const batchDelay = 2 * time.Millisecond

// feed writes an engine's changes into a backlog. It exists only while there is
// a replica to read them.
type feed struct {
	*backlog
	senders [maxReplicas]atomic.Pointer[sender]

	batch    *time.Timer
	batching atomic.Bool
	// omitted says that a change was too large, and went out as a removal.
	omitted atomic.Bool
}

// newFeed maps the ring outside the Go heap, where it would double the
// collector's goal and outlast its use.
func newFeed(size int) (*feed, error) {
	memory, err := unix.Mmap(-1, 0, size+maxChangeBytes(size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return nil, fmt.Errorf("no memory for the backlog: %w", err)
	}
	f := &feed{backlog: newBacklog(memory, size)}
	f.batch = time.AfterFunc(batchDelay, f.endBatch)
	return f, nil
}

// free needs the engine to have let go of the feed, and every reader to be closed.
func (f *feed) free() {
	f.batch.Stop()
	go func() { _ = unix.Munmap(f.memory) }() // It takes milliseconds, and the caller may be a worker.
}

// Changed implements [engine.Feed].
func (f *feed) Changed(change *engine.Change) {
	if change.Kind == engine.Exported {
		for i := range f.senders {
			if s := f.senders[i].Load(); s != nil {
				s.place(change)
			}
		}
		return
	}
	switch size := record.ChangeSize(change); {
	case size > maxChangeBytes(int(f.size)):
		f.omitted.Store(true)
		removal := engine.Change{Kind: engine.Removed, Key: change.Key}
		f.add(&removal, record.ChangeSize(&removal))
	case size > 0:
		f.add(change, size)
	}
}

func (f *feed) add(change *engine.Change, size int) {
	if space, position := f.reserve(size); space != nil {
		record.AppendChange(space, change)
		f.commit(position, size)
	}
	if !f.batching.Load() && !f.batching.Swap(true) {
		f.batch.Reset(batchDelay)
	}
}

func (f *feed) endBatch() {
	f.batching.Store(false)
	for i := range f.senders {
		if s := f.senders[i].Load(); s != nil {
			s.wake()
		}
	}
}

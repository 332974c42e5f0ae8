package replication

import (
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/record"
)

// Changes gather before the senders are woken, since a wake costs as much as a
// hundred requests. They gather longer while batches have busyBytes or more, but
// never beyond maxBatchBytes.
const (
	quietDelay, busyDelay    = time.Millisecond, 8 * time.Millisecond
	busyBytes, maxBatchBytes = 1 << 10, 256 << 10
)

// feed writes an engine's changes into a backlog. It exists only while there is
// a replica to read them.
type feed struct {
	*backlog
	senders [maxReplicas]atomic.Pointer[sender]

	batch    *time.Timer
	batching atomic.Bool
	// batched is where the last batch ended.
	batched atomic.Uint64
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
	_ = unix.Madvise(memory, unix.MADV_HUGEPAGE) // A failure only costs more page faults.
	f := &feed{backlog: newBacklog(memory, size)}
	f.batch = time.AfterFunc(time.Hour, f.endBatch)
	f.batch.Stop()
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
		if position%maxBatchBytes+uint64(size) >= maxBatchBytes {
			f.wakeSenders()
		}
	}
	if !f.batching.Load() && !f.batching.Swap(true) {
		f.batch.Reset(quietDelay)
	}
}

func (f *feed) endBatch() {
	if head := f.head.Load(); head-f.batched.Swap(head) >= busyBytes {
		f.batch.Reset(busyDelay)
	} else {
		f.batching.Store(false)
	}
	f.wakeSenders()
}

func (f *feed) wakeSenders() {
	for i := range f.senders {
		if s := f.senders[i].Load(); s != nil {
			s.wake()
		}
	}
}

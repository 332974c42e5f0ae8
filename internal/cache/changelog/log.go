// Package changelog keeps a cache's latest changes as records, for several readers.
// An offset counts the bytes of records, and is the same on every member of a group.
//
// Writers take no lock and never wait for a reader. One that falls behind by the
// size of the log gets ErrGone.
package changelog

import (
	"errors"
	"fmt"
	"hash/maphash"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/record"
)

// keySlots is large beside the number of changes that wait for replicas at one time.
const keySlots = 8192

// ErrGone says that the log no longer holds an offset.
var ErrGone = errors.New("it fell behind by more than the backlog holds")

// Log is safe for concurrent use.
type Log struct {
	ring ring
	// An offset is a position of the ring plus shift. None before first belongs to the present stream.
	shift, first atomic.Uint64

	// changedAt has the end of the last change to any key that hashes to a slot, and
	// flushedAt that of the last flush, as positions of the ring.
	seed      maphash.Seed
	changedAt [keySlots]atomic.Uint64
	flushedAt atomic.Uint64

	// exports has a place for the head for each exporter that is being watched.
	exports sync.Map
}

// New returns a log of size bytes, a power of two of at least 1 MiB. It is mapped outside the
// Go heap, where it would double the collector's goal. The caller must Close it.
func New(size int) (*Log, error) {
	memory, err := unix.Mmap(-1, 0, size+maxWriteBytes(size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return nil, fmt.Errorf("no memory for the backlog: %w", err)
	}
	_ = unix.Madvise(memory, unix.MADV_HUGEPAGE) // A failure only costs more page faults.
	return &Log{ring: ring{memory: memory, size: uint64(size), filled: make([]atomic.Uint64, size/blockBytes)}, seed: maphash.MakeSeed()}, nil
}

// Close frees the log, which nothing may be using.
func (l *Log) Close() error { return unix.Munmap(l.ring.memory) }

// Size is about how many bytes the log holds.
func (l *Log) Size() uint64 { return l.ring.size }

// Head returns the offset after the last change.
func (l *Log) Head() uint64 { return l.ring.head.Load() + l.shift.Load() }

// Tail returns the oldest offset that can be read.
func (l *Log) Tail() uint64 { return max(l.ring.tail(), l.first.Load()) + l.shift.Load() }

// Restart empties the log, which goes on from offset. Nothing else may be writing.
func (l *Log) Restart(offset uint64) {
	head := l.ring.head.Load()
	l.first.Store(head)
	l.shift.Store(offset - head)
}

// Read appends the bytes from one offset to another, or fewer if a change among
// them is still being written.
func (l *Log) Read(dst []byte, from, to uint64) ([]byte, error) {
	shift := l.shift.Load()
	if from < l.Tail() || to > l.Head() {
		return dst, ErrGone
	}
	dst, ok := l.ring.read(dst, from-shift, to-shift)
	if !ok {
		return dst, ErrGone
	}
	return dst, nil
}

// Append adds records that another log has had. Nothing else may be writing.
func (l *Log) Append(records []byte) {
	for len(records) > 0 {
		n := min(len(records), blockBytes)
		space, position := l.ring.reserve(n)
		copy(space[:n], records)
		l.ring.commit(position, n)
		records = records[n:]
	}
}

// Changed implements [engine.Feed]. A change of more than a quarter of the log becomes a removal.
func (l *Log) Changed(change *engine.Change) {
	size := record.ChangeSize(change)
	switch {
	case change.Kind == engine.Exported:
		l.placeExport(change)
	case !l.Fits(size):
		l.Remove(change.Key)
	case size > 0:
		space, position := l.ring.reserve(size)
		record.AppendChange(space, change)
		l.ring.commit(position, size)
		if change.Kind == engine.Flushed || change.Kind == engine.PrefixFlushed {
			raise(&l.flushedAt, position+uint64(size))
		} else {
			raise(l.slot(change.Key), position+uint64(size))
		}
	}
}

// Remove adds the removal of a key.
func (l *Log) Remove(key []byte) { l.Changed(&engine.Change{Kind: engine.Removed, Key: key}) }

// Control adds a control record.
func (l *Log) Control(control *record.Control) {
	size := record.ControlSize(control)
	space, position := l.ring.reserve(size)
	record.AppendControl(space, control)
	l.ring.commit(position, size)
}

// Used adds a note that a key is in use.
func (l *Log) Used(key []byte) {
	size := record.UsedSize(key)
	space, position := l.ring.reserve(size)
	record.AppendUsed(space, key)
	l.ring.commit(position, size)
}

// Hash is the log's hash of a key.
func (l *Log) Hash(key []byte) uint64 { return maphash.Bytes(l.seed, key) }

func (l *Log) slot(key []byte) *atomic.Uint64 { return &l.changedAt[l.Hash(key)%keySlots] }

func raise(slot *atomic.Uint64, position uint64) {
	for old := slot.Load(); old < position && !slot.CompareAndSwap(old, position); {
		old = slot.Load()
	}
}

// MarkAllChanged counts every key as changed at the head. Append does not note which ones it changes.
func (l *Log) MarkAllChanged() { raise(&l.flushedAt, l.ring.head.Load()) }

// ChangedAfter reports whether a key may have been changed or flushed beyond an offset.
func (l *Log) ChangedAfter(key []byte, offset uint64) bool {
	if offset >= l.Head() {
		return false
	}
	last := max(l.slot(key).Load(), l.flushedAt.Load())
	return last > l.first.Load() && last+l.shift.Load() > offset
}

// WatchExports sets *head whenever the exporter takes a collection, to the place of
// that among the changes. It does so on the exporter's goroutine, until stop is called.
func (l *Log) WatchExports(exporter *record.Exporter, head *uint64) (stop func()) {
	l.exports.Store(exporter, head)
	return func() { l.exports.Delete(exporter) }
}

func (l *Log) placeExport(change *engine.Change) {
	for exporter, head := range l.exports.Range {
		if exporter.(*record.Exporter).Owns(change) {
			*head.(*uint64) = l.Head()
		}
	}
}

// Fits reports whether a change of so many bytes is small enough to be logged.
func (l *Log) Fits(size int) bool { return size <= maxWriteBytes(int(l.ring.size)) }

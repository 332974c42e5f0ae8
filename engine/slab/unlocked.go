package slab

import (
	"bytes"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/quiver-cache/quiver/engine"
)

// Most reads of a small item take no lock, so workers that read one hot key do not
// slow each other. The reader copies the item, and keeps the copy if the shard's
// lock was not taken meanwhile. In any other case it reads again under the lock.

// readsUnlocked needs a processor that reorders neither two loads nor two stores. The
// race detector would report these reads, so only unlocked_test.go checks them.
const readsUnlocked = runtime.GOARCH == "amd64" && !underRaceDetector

// sequenceLock is a mutex with a version, by which a reader can tell that nobody has held it during a read.
type sequenceLock struct {
	// mutex is taken without a new version only to note a read in an item. That
	// changes nothing that another reader's copy depends on.
	mutex sync.Mutex
	// version is odd while the lock is held. Only the holder writes it, so that needs no atomic instruction.
	version uint64
}

func (l *sequenceLock) Lock() {
	l.mutex.Lock()
	l.version++
}

func (l *sequenceLock) Unlock() {
	l.version++
	l.mutex.Unlock()
}

func (l *sequenceLock) read() uint64 { return atomic.LoadUint64(&l.version) }

// getUnlocked serves a plain read of a small item that is alive, or reports false and
// changes nothing but item. The location may be a wrong guess, since the key is compared.
//
// Until the version has been checked, anything that was read may be garbage. So it
// is checked before a slot is followed to an item, and before that item's lengths are used.
func (h *handle) getUnlocked(at location, req *engine.Request, item *engine.Item) bool {
	s, tag := at.shard, at.tag
	version := s.mu.read()
	if version&1 != 0 || s.successor != nil || s.flushedItems > 0 || len(s.pendingFlushes) > 0 {
		return false
	}
	r := s.items.firstMatch(tag)
	if r == 0 || s.mu.read() != version {
		return false
	}
	stored := s.header(r)
	head, now := stored.copySmall(), s.time()
	expiry := head.expires()
	if s.mu.read() != version || head.word&(kindSmall|stale|claimed) != kindSmall || head.isStub() || expiry.Passed(now) {
		return false
	}
	size, valueLen := head.smallItemBytes(), int(head.word>>valueLenShift)
	chunk := s.bytes(r, size)
	if !bytes.Equal(chunk[head.smallKeyOffset():size-valueLen], req.Key) {
		return false
	}
	item.Flags = head.smallFlags(chunk)
	item.Value.Chunk = h.copied[:0]
	if !req.Has(engine.NoValue) {
		item.Value.Chunk = h.copied[:valueLen]
		copy(h.copied[:valueLen], chunk[size-valueLen:])
	}
	item.Pin, item.At, item.Value.More, item.Value.Len = 0, 0, 0, valueLen
	item.Expiry, item.PriorExpiry, item.Accessed = expiry, expiry, head.lastAccess(now)
	item.CAS, item.Hash, item.Type = head.smallCAS(), hashOf(tag), engine.KV
	item.Bytes, item.Class, item.Marks = size, uint8(classOf(size)), head.marks()
	if head.word&(fetched|usesMask) == fetched|usesMask && item.Accessed == now { // There is nothing new to note in the item.
		return s.mu.read() == version
	}
	return s.useIfUnchanged(stored, head.word, version)
}

// useIfUnchanged notes a read of an item that still has this word, in a shard that still has this version.
func (s *shard) useIfUnchanged(h *header, w word, version uint64) bool {
	s.mu.mutex.Lock()
	unchanged := s.mu.version == version && h.word == w
	if unchanged {
		s.use(h)
	}
	s.mu.mutex.Unlock()
	return unchanged
}

// firstMatch returns the first chunk that has a tag, or 0. It looks no further than the end
// of the page that has the tag's home. Without the lock it is safe, but may return garbage.
func (x *index) firstMatch(tag uint64) ref {
	for _, slot := range x.nearHome(tag) {
		if slot-1 < tag {
			continue
		}
		if slot&x.tagMask == tag {
			return x.refOf(slot)
		}
		break
	}
	return 0
}

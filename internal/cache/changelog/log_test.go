package changelog

import (
	"bytes"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/record"
)

const testBytes = 1 << 20

func newLog(t *testing.T) *Log {
	l, err := New(testBytes)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Close() })
	return l
}

func stored(key string, size int) *engine.Change {
	return &engine.Change{Kind: engine.Stored, Key: []byte(key), Value: [][]byte{bytes.Repeat([]byte(key[:1]), size)}}
}

func TestConcurrentChangesArriveWholeAndInOrderOverManyLaps(t *testing.T) {
	const writers, each = 4, 1000
	change := func(writer, serial int) *engine.Change {
		return stored(fmt.Sprintf("%d-%04d", writer, serial), serial*serial%9000)
	}
	l := newLog(t)
	var read atomic.Uint64
	var all sync.WaitGroup
	defer all.Wait()
	defer read.Store(1 << 62) // This frees the writers after a failure.
	for writer := range writers {
		all.Go(func() {
			for serial := range each {
				for l.Head() > read.Load()+testBytes/2 {
					runtime.Gosched()
				}
				l.Changed(change(writer, serial))
			}
		})
	}
	var next [writers]int
	var pending []byte
	for count := 0; count < writers*each; runtime.Gosched() {
		before := len(pending)
		var err error
		if pending, err = l.Read(pending, read.Load(), l.Head()); err != nil {
			t.Fatal(err)
		}
		read.Add(uint64(len(pending) - before))
		for whole := record.Whole(pending); whole > 0; count++ {
			writer := int(pending[record.HeadBytes+2] - '0')
			want := record.AppendChange(nil, change(writer, next[writer]))
			if !bytes.HasPrefix(pending, want) {
				t.Fatalf("change %d of writer %d is damaged or out of place", next[writer], writer)
			}
			pending, whole = pending[len(want):], whole-len(want)
			next[writer]++
		}
	}
}

func TestAReaderIsToldOfWhatIsGoneAndHeldBackByWhatIsUnfinished(t *testing.T) {
	l := newLog(t)
	l.Append(make([]byte, 2*testBytes))
	if _, err := l.Read(nil, l.Tail()-1, l.Head()); !errors.Is(err, ErrGone) {
		t.Errorf("before the tail: %v", err)
	}
	if got, err := l.Read(nil, l.Tail(), l.Head()); len(got) != testBytes-blockBytes || err != nil {
		t.Errorf("from the tail: %d bytes, %v", len(got), err)
	}
	l.Restart(7)
	space, position := l.ring.reserve(1)
	l.Append([]byte("b"))
	if got, _ := l.Read(nil, 7, 9); len(got) > 0 {
		t.Errorf("read %q past an unfinished write", got)
	}
	_ = append(space, 'a')
	l.ring.commit(position, 1)
	if got, err := l.Read(nil, 7, 9); string(got) != "ab" || l.Tail() != 7 {
		t.Errorf("read %q, %v, with the tail at %d", got, err, l.Tail())
	}
}

func TestTheLogKnowsWhichKeysHaveChangedLately(t *testing.T) {
	l := newLog(t)
	l.Changed(stored("old", 1))
	l.Restart(1000)
	l.Changed(stored("a", 1))
	middle := l.Head()
	l.Used([]byte("a"))
	if !l.ChangedAfter([]byte("a"), 1000) || l.ChangedAfter([]byte("a"), middle) {
		t.Error("the change is misplaced")
	}
	l.Changed(&engine.Change{Kind: engine.Flushed})
	if !l.ChangedAfter([]byte("b"), middle) || l.ChangedAfter([]byte("b"), l.Head()) {
		t.Error("the flush is misplaced")
	}
}

func TestAChangeTooLargeForTheLogIsARemoval(t *testing.T) {
	l := newLog(t)
	l.Changed(stored("k", testBytes/4))
	got, _ := l.Read(nil, 0, l.Head())
	if want := record.AppendChange(nil, &engine.Change{Kind: engine.Removed, Key: []byte("k")}); !bytes.Equal(got, want) {
		t.Errorf("the log has %.40q", got)
	}
}

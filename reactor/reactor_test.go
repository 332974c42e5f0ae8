package reactor

import (
	"bytes"
	"errors"
	"io"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/quiver-cache/quiver/internal/tests/must"
)

type handlerFunc func(Events)

func (f handlerFunc) Ready(events Events) { f(events) }

func newLoop(t *testing.T, onWake func()) *Loop {
	loop, err := New(onWake)
	must.Succeed(t, err)
	t.Cleanup(func() { must.Succeed(t, loop.Close()) })
	return loop
}

func pair(t *testing.T) (a, b Socket) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	must.Succeed(t, err)
	a, b = Socket(fds[0]), Socket(fds[1])
	t.Cleanup(func() { must.Succeed(t, errors.Join(a.Close(), b.Close())) })
	return a, b
}

func TestEventsFollowTheInterestAndRepeat(t *testing.T) {
	loop := newLoop(t, nil)
	a, b := pair(t)
	var got Events
	watch, err := loop.Add(a, Readable, handlerFunc(func(events Events) { got = events }))
	must.Succeed(t, err)
	expect := func(interest, want Events) {
		t.Helper()
		got = 0
		must.Succeed(t, errors.Join(loop.Want(watch, interest), loop.Wait(0)))
		if loop.Dispatch(); got != want {
			t.Errorf("waiting for %#x gave %#x, want %#x", interest, got, want)
		}
	}
	expect(Readable, 0)
	_, err = b.Write([][]byte{{1}})
	must.Succeed(t, err)
	expect(Readable, Readable)
	expect(Readable, Readable)
	expect(Readable|Writable, Readable|Writable)
	expect(0, 0)
	must.Succeed(t, errors.Join(a.CloseWrite(), b.CloseWrite()))
	expect(0, unix.EPOLLHUP)
}

func TestAnEventDoesNotReachTheNextOwnerOfItsWatch(t *testing.T) {
	loop := newLoop(t, nil)
	a, b := pair(t)
	stale := handlerFunc(func(Events) { t.Error("a stale event was delivered") })
	first, err := loop.Add(a, Writable, stale)
	must.Succeed(t, errors.Join(err, loop.Wait(0)))
	loop.Remove(first)
	if _, err := loop.Add(-1, Readable, stale); !errors.Is(err, unix.EBADF) {
		t.Errorf("adding a bad descriptor: %v", err)
	}
	if second, err := loop.Add(b, Readable, stale); err != nil || second != first {
		t.Fatalf("watch %d was not reused: %d, %v", first, second, err)
	}
	loop.Dispatch()
}

func TestNoWakeupIsLost(t *testing.T) {
	const wakers, each = 4, 20_000
	var queued atomic.Int64
	var seen int64
	loop := newLoop(t, func() { seen = queued.Load() })
	var group sync.WaitGroup
	defer group.Wait()
	for range wakers {
		group.Go(func() {
			for range each {
				queued.Add(1)
				loop.Wake()
			}
		})
	}
	for deadline := time.Now().Add(30 * time.Second); seen < wakers*each; loop.Dispatch() {
		if must.Succeed(t, loop.Wait(time.Second)); time.Now().After(deadline) {
			t.Fatalf("the last wakeup saw %d", seen)
		}
	}
}

func TestASignalOnlyEndsAWaitEarly(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	thread := unix.Gettid()
	var done atomic.Bool
	var group sync.WaitGroup
	defer group.Wait()
	defer done.Store(true)
	group.Go(func() {
		for ; !done.Load(); time.Sleep(time.Millisecond) {
			_ = unix.Tgkill(unix.Getpid(), thread, unix.SIGURG) // The runtime's own way to preempt.
		}
	})
	for _, unannounced := range []bool{false, true} {
		loop := newLoop(t, func() { t.Error("a signal was taken for an event") })
		// A busy loop's wait is short, so that one may have to be repeated until it is interrupted.
		for interrupted := false; !interrupted; interrupted = loop.busy == unannounced {
			loop.OwnsProcessor, loop.busy = unannounced, unannounced
			must.Succeed(t, loop.Wait(-1))
			loop.Dispatch()
		}
	}
}

func TestAVectorCrossesASmallBuffer(t *testing.T) {
	a, b := pair(t)
	must.Succeed(t, unix.SetsockoptInt(int(a), unix.SOL_SOCKET, unix.SO_SNDBUF, 4096))
	var pieces [][]byte
	for i := range 2000 { // More than IOV_MAX.
		pieces = append(pieces, bytes.Repeat([]byte{byte(i)}, 1+i%97))
	}
	want, blocked := bytes.Join(pieces, nil), false
	var got []byte
	for first, second := make([]byte, 7), make([]byte, 500); len(got) < len(want); {
		if len(pieces) > 0 {
			n, err := a.Write(pieces)
			blocked = blocked || errors.Is(err, ErrWouldBlock)
			for ; len(pieces) > 0 && n >= len(pieces[0]); pieces = pieces[1:] {
				n -= len(pieces[0])
			}
			if n > 0 {
				pieces[0] = pieces[0][n:]
			}
		}
		n, err := b.Read(first, second)
		must.Succeed(t, err)
		got = append(got, append(bytes.Clone(first), second...)[:n]...)
	}
	if !bytes.Equal(got, want) || !blocked {
		t.Errorf("intact %t, blocked %t", bytes.Equal(got, want), blocked)
	}
}

func TestSocketErrors(t *testing.T) {
	a, b := pair(t)
	space := make([]byte, 1)
	if _, err := b.Read(nil, space); !errors.Is(err, ErrWouldBlock) {
		t.Errorf("reading nothing: %v", err)
	}
	must.Succeed(t, a.CloseWrite())
	if _, err := b.Read(space, nil); !errors.Is(err, io.EOF) {
		t.Errorf("reading the end: %v", err)
	}
	for _, pieces := range [][][]byte{{space}, {space, space}} {
		if _, err := a.Write(pieces); !errors.Is(err, unix.EPIPE) {
			t.Errorf("writing %d pieces after the end: %v", len(pieces), err)
		}
	}
}

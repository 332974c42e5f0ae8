// Package reactor is an epoll loop with a wakeup pipe, and the non-blocking
// socket calls that go with it. It knows nothing of caching.
//
// A Loop belongs to one goroutine; only Wake may be called from others.
// Readiness is level-triggered, so a handler need not drain its socket.
//
// The package is exported for wiring a server together, not as a general library.
package reactor

import (
	"errors"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// Events is a set of conditions on a socket.
type Events uint32

// The conditions. Broken is reported whether or not it was asked for.
const (
	Readable Events = unix.EPOLLIN
	Writable Events = unix.EPOLLOUT
	Broken   Events = unix.EPOLLERR | unix.EPOLLHUP
	// Exclusive wakes one of the loops that watch a socket rather than all. A
	// watch that has it cannot be changed.
	Exclusive Events = unix.EPOLLEXCLUSIVE
)

// Handler is told when its socket is ready.
type Handler interface {
	Ready(Events)
}

// Watch names one socket's registration.
type Watch int32

// slot is a registration. Slots are reused, so an event carries the generation
// too, and one that was collected before its socket closed is dropped.
type slot struct {
	handler    Handler
	socket     Socket
	interest   Events
	generation int32
}

const (
	eventsPerWait = 256
	// busyMilliseconds bounds a wait that Go's scheduler is not told of.
	busyMilliseconds = 20
)

// Loop waits for sockets and for wakeups.
type Loop struct {
	// OwnsProcessor says that GOMAXPROCS leaves one for this loop. While busy, it
	// then keeps that through its waits. Otherwise Go's monitor thread takes it
	// away every 10 ms, and after each time polls dozens of times at short intervals.
	OwnsProcessor bool
	// busy lasts from a wait that found events until one has timed out.
	busy bool

	epoll  int
	slots  []slot
	unused []Watch
	events [eventsPerWait]unix.EpollEvent
	// Of the first ready events, those from next on have yet to be dispatched.
	ready, next int

	pipe   [2]int
	onWake func()

	// Other threads write this; the events above keep it off the loop's hot lines.
	wakePending atomic.Bool
}

// New returns a loop that calls onWake, from Dispatch, after any call of Wake.
func New(onWake func()) (*Loop, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	l := &Loop{epoll: epoll, onWake: onWake}
	if err := unix.Pipe2(l.pipe[:], unix.O_NONBLOCK|unix.O_CLOEXEC); err != nil {
		return nil, errors.Join(os.NewSyscallError("pipe2", err), unix.Close(epoll))
	}
	if _, err := l.Add(Socket(l.pipe[0]), Readable, (*wakeup)(l)); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

// Close frees the loop's descriptors. No Wake may run during or after it.
func (l *Loop) Close() error {
	return errors.Join(unix.Close(l.pipe[0]), unix.Close(l.pipe[1]), unix.Close(l.epoll))
}

// Add starts watching a socket.
func (l *Loop) Add(socket Socket, interest Events, handler Handler) (Watch, error) {
	if len(l.unused) == 0 {
		l.unused = append(l.unused, Watch(len(l.slots)))
		l.slots = append(l.slots, slot{})
	}
	watch := l.unused[len(l.unused)-1]
	l.slots[watch].socket = socket
	if err := l.control(unix.EPOLL_CTL_ADD, watch, interest); err != nil {
		return 0, err
	}
	l.unused = l.unused[:len(l.unused)-1]
	l.slots[watch].handler = handler
	return watch, nil
}

// Want changes what a watch waits for. It makes no system call if nothing changes.
func (l *Loop) Want(watch Watch, interest Events) error {
	if l.slots[watch].interest == interest {
		return nil
	}
	return l.control(unix.EPOLL_CTL_MOD, watch, interest)
}

// Remove ends a watch. Call it before closing the socket: epoll forgets a socket
// by itself only when every duplicate of the descriptor is closed too.
func (l *Loop) Remove(watch Watch) {
	_ = l.control(unix.EPOLL_CTL_DEL, watch, 0) // It fails only if the watch is gone already.
	l.slots[watch] = slot{generation: l.slots[watch].generation + 1}
	l.unused = append(l.unused, watch)
}

func (l *Loop) control(op int, watch Watch, interest Events) error {
	s := &l.slots[watch]
	event := unix.EpollEvent{Events: uint32(interest), Fd: int32(watch), Pad: s.generation}
	if err := unix.EpollCtl(l.epoll, op, int(s.socket), &event); err != nil {
		return os.NewSyscallError("epoll_ctl", err)
	}
	s.interest = interest
	return nil
}

// Wait collects events, for at most timeout, or without limit if that is
// negative. It may end early with none.
func (l *Loop) Wait(timeout time.Duration) error {
	milliseconds := -1
	if timeout >= 0 {
		milliseconds = int((timeout + time.Millisecond - 1) / time.Millisecond)
	}
	var n int
	var err error
	if l.busy && l.OwnsProcessor {
		n, err = waitUnannounced(l.epoll, l.events[:], int(min(uint(milliseconds), busyMilliseconds)))
	} else {
		n, err = unix.EpollWait(l.epoll, l.events[:], milliseconds)
	}
	l.ready, l.busy = max(n, 0), n > 0 || l.busy && (err != nil || milliseconds == 0)
	if err != nil && !errors.Is(err, unix.EINTR) {
		return os.NewSyscallError("epoll_wait", err)
	}
	return nil
}

// Dispatch calls the handlers of the events that Wait collected.
func (l *Loop) Dispatch() {
	for l.next < l.ready {
		event := &l.events[l.next]
		l.next++
		if s := &l.slots[event.Fd]; s.generation == event.Pad {
			s.handler.Ready(Events(event.Events))
		}
	}
	l.ready, l.next = 0, 0
}

// Undispatched returns how many of those events have yet to reach their handlers.
func (l *Loop) Undispatched() int { return l.ready - l.next }

// Wake makes the loop call onWake. Calls merge, so the pipe never fills.
func (l *Loop) Wake() {
	if l.wakePending.CompareAndSwap(false, true) {
		_, _ = unix.Write(l.pipe[1], []byte{0}) // One byte into an empty pipe cannot fail.
	}
}

// wakeup is the handler of the pipe's reading end.
type wakeup Loop

func (w *wakeup) Ready(Events) {
	var signal [1]byte
	_, _ = unix.Read(w.pipe[0], signal[:])
	// Clearing before onWake means that work queued from here on signals again.
	w.wakePending.Store(false)
	w.onWake()
}

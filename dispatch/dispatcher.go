// Package dispatch is the listener thread. It accepts connections, up to a
// limit, and hands them round robin to the workers' queues.
//
//	accept4 ──► queue[i] ── one byte on pipe[i] ──► worker i
//
// The package is exported for wiring a server together, not as a general library.
package dispatch

import (
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sys/unix"

	"github.com/quiver-cache/quiver/reactor"
)

const (
	// acceptsPerTurn keeps one busy endpoint from starving the others.
	acceptsPerTurn = 64
	// pause is how long accepting rests when it cannot go on. The socket stays
	// readable meanwhile, so waiting on it would spin.
	pause = 20 * time.Millisecond
	// maxRefusing bounds the clients beyond the limit that get a handshake, so as
	// to be told why they are refused. Any more are just closed.
	maxRefusing = 8
	// maxScreened takes its place after ExpectPeers. Every worker of a node may connect at once.
	maxScreened = 64
)

// Config is what a Dispatcher is built from.
type Config struct {
	Endpoints []*Endpoint
	Queues    []*Queue

	MaxConnections int
	// Refusal is sent to a client beyond the limit before it is closed. If it is
	// empty, such clients wait in the backlog instead.
	Refusal string

	Log zerolog.Logger
}

// Stats are a dispatcher's counters and gauges.
type Stats struct {
	Open, Limit, Accepted, Refused int64
	// Pauses counts the times that accepting had to stop, and Paused says that it has.
	Pauses int64
	Paused bool
}

// Dispatcher accepts connections for the workers.
type Dispatcher struct {
	config  Config
	loop    *reactor.Loop
	watches []reactor.Watch
	next    int
	done    chan struct{}
	// resting says that the endpoints are unwatched until the next turn.
	resting bool
	// screening says that a connection beyond the limit may be another node's.
	screening bool

	open, limit, accepted, refused, refusing, pauses atomic.Int64
	// paused lasts from a failure to accept until accepting works again.
	paused atomic.Bool

	stopping sync.Once
	stopped  atomic.Bool
}

// New returns a dispatcher that is ready to Run.
func New(config Config) (*Dispatcher, error) {
	d := &Dispatcher{config: config, done: make(chan struct{})}
	d.limit.Store(int64(config.MaxConnections))
	var err error
	if d.loop, err = reactor.New(func() {}); err != nil {
		return nil, err
	}
	for _, endpoint := range config.Endpoints {
		watch, err := d.loop.Add(reactor.Socket(endpoint.listener.Fd()), reactor.Readable, listening{d, endpoint})
		if err != nil {
			return nil, errors.Join(err, d.loop.Close())
		}
		d.watches = append(d.watches, watch)
	}
	return d, nil
}

// ExpectPeers leaves it to the workers to refuse a connection beyond the limit, once they
// know that it is not from another node. Call it before Run.
func (d *Dispatcher) ExpectPeers() { d.screening = true }

// Run is the listener thread. It returns after StopListening or Stop.
func (d *Dispatcher) Run() error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer close(d.done)
	for !d.stopped.Load() {
		interest, timeout := reactor.Readable, time.Duration(-1)
		if d.resting {
			interest, timeout = 0, pause
		} else if d.paused.Load() {
			timeout = pause
		}
		for _, watch := range d.watches {
			if err := d.loop.Want(watch, interest); err != nil {
				return err
			}
		}
		if err := d.loop.Wait(timeout); err != nil {
			return err
		}
		rested := d.resting
		d.resting = false
		d.loop.Dispatch()
		if !rested && !d.resting {
			d.paused.Store(false)
		}
	}
	return nil
}

// StopListening closes the endpoints for good, and does not wait. Open connections stay.
func (d *Dispatcher) StopListening() {
	d.stopping.Do(func() {
		d.stopped.Store(true)
		for _, endpoint := range d.config.Endpoints {
			endpoint.Close()
		}
		d.loop.Wake()
	})
}

// Stop closes the endpoints and waits for Run, which must have been started.
func (d *Dispatcher) Stop() error {
	d.StopListening()
	<-d.done
	return d.Close()
}

// Close frees a dispatcher whose Run has returned, or will not be called.
func (d *Dispatcher) Close() error {
	d.StopListening()
	return d.loop.Close()
}

// Release gives back a connection's place. A worker calls it as it closes one.
func (job Job) Release() {
	if job.Refusal == "" {
		job.dispatcher.open.Add(-1)
	} else {
		job.dispatcher.refusing.Add(-1)
	}
}

// Drop closes the socket of a job that did not become a connection, and gives back its place.
func (job Job) Drop() {
	job.Release()
	hangUp(job.Socket)
}

// hangUp sends the end of the stream first: closing over an unread request only resets.
func hangUp(socket reactor.Socket) {
	_ = socket.CloseWrite()
	_ = socket.Close()
}

// SetLimit changes the connection limit. Open connections stay.
func (d *Dispatcher) SetLimit(limit int) { d.limit.Store(int64(limit)) }

// Stats returns the current figures.
func (d *Dispatcher) Stats() Stats {
	return Stats{
		Open: d.open.Load(), Limit: d.limit.Load(), Accepted: d.accepted.Load(), Refused: d.refused.Load(),
		Pauses: d.pauses.Load(), Paused: d.paused.Load() || d.stopped.Load(),
	}
}

// listening is the state of an endpoint, and the only one it has.
type listening struct {
	*Dispatcher
	endpoint *Endpoint
}

var errFull = errors.New("the connection limit (-c) is reached")

func (l listening) Ready(reactor.Events) {
	for range acceptsPerTurn {
		if l.config.Refusal == "" && l.full() {
			l.rest(errFull)
			return
		}
		job, err := l.endpoint.accept()
		switch {
		case err == nil:
			l.admit(job)
		case errors.Is(err, unix.EAGAIN):
			return
		case !concernsOneClient(err):
			l.rest(err)
			return
		}
	}
}

// concernsOneClient picks the errors after which accept(2) says to try again.
func concernsOneClient(err error) bool {
	var errno unix.Errno
	errors.As(err, &errno)
	switch errno {
	case unix.EINTR, unix.EPERM, unix.ECONNABORTED, unix.ENETDOWN, unix.EPROTO, unix.ENOPROTOOPT, unix.EHOSTDOWN,
		unix.ENONET, unix.EHOSTUNREACH, unix.EOPNOTSUPP, unix.ENETUNREACH, unix.ETIMEDOUT:
		return true
	default:
		return false
	}
}

func (d *Dispatcher) full() bool { return d.open.Load() >= d.limit.Load() }

func (d *Dispatcher) rest(cause error) {
	d.resting = true
	// A closed endpoint fails to accept, which is no news.
	if !d.stopped.Load() && !d.paused.Swap(true) {
		d.pauses.Add(1)
		d.config.Log.Warn().Err(cause).Msg("not accepting connections for now")
	}
}

func (d *Dispatcher) admit(job Job) {
	job.dispatcher = d
	if d.config.Refusal != "" && d.full() {
		d.refuse(job)
		return
	}
	d.open.Add(1)
	d.accepted.Add(1)
	d.handOver(job)
}

func (d *Dispatcher) refuse(job Job) {
	if d.refused.Add(1) == 1 {
		d.config.Log.Warn().Err(errFull).Msg("refusing connections; rejected_connections counts them")
	}
	switch refusing := d.refusing.Load(); {
	case d.screening && refusing < maxScreened, job.Endpoint.Encrypted && refusing < maxRefusing:
		d.refusing.Add(1)
		job.Refusal = d.config.Refusal
		d.handOver(job)
	case !job.Endpoint.Encrypted:
		_, _ = job.Socket.Write([][]byte{[]byte(d.config.Refusal)})
		hangUp(job.Socket)
	default:
		hangUp(job.Socket)
	}
}

func (d *Dispatcher) handOver(job Job) {
	queue := d.config.Queues[d.next]
	d.next = (d.next + 1) % len(d.config.Queues)
	if !queue.Push(job) {
		job.Drop()
	}
}

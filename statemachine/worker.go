package statemachine

import (
	"iter"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quiver-cache/quiver/dispatch"
	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/observe/stats"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/protocol/binary"
	"github.com/quiver-cache/quiver/internal/protocol/text"
	"github.com/quiver-cache/quiver/internal/security/auth"
	"github.com/quiver-cache/quiver/reactor"
)

// maxFreeConns bounds the closed connections that a worker keeps for reuse.
const maxFreeConns = 1024

// Worker is one event loop and its connections.
type Worker struct {
	shared *protocol.Worker
	// index is the worker's place among the server's, and its part of the engine's upkeep.
	index int

	loop  *reactor.Loop
	queue *dispatch.Queue

	open, free []*conn
	// yielded connections have work left, and resume after the next poll.
	yielded, resuming []*conn

	// holders hold memory or wait for some. Visiting is a copy, to go through while they change.
	holders, visiting []*conn
	arbiter           *arbiter
	// report is the latest that the arbiter has, and is guarded by its lock.
	report report
	// surveying keeps surveys going through an alarm, with holders or without.
	surveying   bool
	nextSurvey  time.Time
	pokePending atomic.Bool

	// memory is the engine's as last seen, which is at most uncheckedBytes of writes ago.
	memory         engine.Memory
	uncheckedBytes int
	alarmedAt      time.Time
	// holdingStores makes stores wait. It began at heldStoresAt, which is zero once it may begin again.
	holdingStores bool
	heldStoresAt  time.Time

	handshakes  map[*handshake]struct{}
	handshaking sync.WaitGroup
	// permit is full while one of the handshakes computes.
	permit chan struct{}

	maintaining bool
	stopping    bool
	// busy is time that has been worked but not yet counted.
	busy time.Duration

	textScratch   text.Scratch
	binaryScratch binary.Scratch
}

// NewWorker adds a worker to a server.
func NewWorker(server *protocol.Server) (*Worker, error) {
	w := &Worker{index: len(server.Workers), shared: server.NewWorker()}
	w.handshakes, w.permit = map[*handshake]struct{}{}, make(chan struct{}, 1)
	w.shared.Loop = w
	var err error
	if w.loop, err = reactor.New(w.drainQueue); err != nil {
		return nil, err
	}
	w.loop.OwnsProcessor = runtime.GOMAXPROCS(0) > server.Config.Workers+1
	w.queue = dispatch.NewQueue(w.loop.Wake)
	if w.index == 0 {
		w.arbiter = new(arbiter)
	} else {
		w.arbiter = server.Workers[0].Loop.(*Worker).arbiter
	}
	w.arbiter.addWorker(w)
	return w, nil
}

// Queue returns where the worker takes new connections from.
func (w *Worker) Queue() *dispatch.Queue { return w.queue }

// Post runs job on the worker, or reports false if that has stopped.
func (w *Worker) Post(job func()) bool { return w.queue.Push(dispatch.Job{Run: job}) }

// Stop makes Run close every connection and return.
func (w *Worker) Stop() { w.Post(func() { w.stopping = true }) }

// Sessions lists the open connections with their states. Only the worker may call it.
func (w *Worker) Sessions() iter.Seq2[*protocol.Session, string] {
	return func(yield func(*protocol.Session, string) bool) {
		for _, c := range w.open {
			if !yield(&c.Session, c.state.String()) {
				return
			}
		}
	}
}

// Run serves connections until Stop.
func (w *Worker) Run() error {
	// Close is not deferred. After a panic it would wait for ever for a lock of
	// the engine that this goroutine holds, and the process would never end.
	err := w.loopUntilStopped()
	w.Close()
	return err
}

func (w *Worker) loopUntilStopped() error {
	clock := w.shared.Server.Clock
	for now := clock(); !w.stopping; {
		// An idle worker wakes once a second, for expiry and timeouts.
		timeout := time.Second - time.Duration(now.Nanosecond())
		if w.maintaining || len(w.yielded) > 0 {
			timeout = 0
		} else if w.wantsSurvey() {
			timeout = max(min(timeout, w.nextSurvey.Sub(now)), 0)
		}
		if err := w.loop.Wait(timeout); err != nil {
			return err
		}
		woke := clock()
		w.round(engine.Time(woke.Unix()))
		now = clock()
		w.busy += now.Sub(woke)
		w.shared.Counters.Add(stats.BusyMicros, int(w.busy/time.Microsecond))
		w.busy %= time.Microsecond
	}
	return nil
}

// round gives a turn to each connection that can use one, and to the engine.
func (w *Worker) round(now engine.Time) {
	if now > w.shared.Now {
		w.tick(now)
	}
	w.yielded, w.resuming = w.resuming[:0], w.yielded
	w.loop.Dispatch()
	for _, c := range w.resuming {
		if c.yielded {
			c.yielded = false
			c.drive()
		}
	}
	if w.wantsSurvey() {
		if now := w.shared.Server.Clock(); !now.Before(w.nextSurvey) {
			w.survey(now)
		}
	}
	if w.maintaining {
		w.maintaining = w.shared.Engine.Maintain(w.index, len(w.shared.Server.Workers))
	}
}

func (w *Worker) yield(c *conn) {
	c.yielded = true
	w.yielded = append(w.yielded, c)
}

// tick does what is due once a second.
func (w *Worker) tick(now engine.Time) {
	w.shared.Tick(now)
	w.maintaining = true
	w.expireHandshakes(now)
	idle := engine.Time(w.shared.Server.Config.IdleTimeout / time.Second)
	// Backwards, because closing one moves the last into its place.
	for i := len(w.open) - 1; i >= 0; i-- {
		switch c := w.open[i]; {
		case c.state == stateClosing:
			if c.lingerTicks--; c.lingerTicks <= 0 {
				c.closeNow()
			}
		case idle > 0 && now-c.LastActive > idle && !c.parked && !c.yielded && !c.need.suspends():
			c.Counters.Inc(stats.IdleKicks)
			c.End(protocol.EndedIdle)
			c.closeNow()
		}
	}
}

func (w *Worker) drainQueue() {
	w.queue.Drain(func(job dispatch.Job) {
		if job.Run != nil {
			job.Run()
		} else {
			w.adopt(job)
		}
	})
}

// takeConn returns a connection in its first state, from the free list if that has one.
func (w *Worker) takeConn() *conn {
	var c *conn
	if last := len(w.free) - 1; last >= 0 {
		c, w.free = w.free[last], w.free[:last]
	} else {
		c = newConn(w)
	}
	c.state, c.Skip, c.InputEnded, c.LastActive = stateListening, 0, false, c.Now
	c.Role = auth.Full
	if c.Server.Users != nil {
		c.Role = auth.None
	}
	return c
}

// enlist makes a connection one of the worker's open ones.
func (w *Worker) enlist(c *conn, sock socket, allowed config.Protocol) {
	c.sock, c.allowed = sock, allowed
	c.place, w.open = len(w.open), append(w.open, c)
}

// recycle closes the socket of a connection that holds nothing else any more.
func (w *Worker) recycle(c *conn) {
	_ = c.sock.Close()

	last := len(w.open) - 1
	w.open[c.place], w.open[last].place = w.open[last], c.place
	w.open[last], w.open = nil, w.open[:last]
	c.sock, c.place, c.yielded, c.lingerTicks = nil, -1, false, 0
	if len(w.free) < maxFreeConns {
		w.free = append(w.free, c)
	}
}

// Close frees a worker that will not Run, which does so itself.
func (w *Worker) Close() {
	w.queue.Close()
	w.drainQueue()
	w.abandonHandshakes()
	for len(w.open) > 0 {
		w.open[len(w.open)-1].closeNow()
	}
	_ = w.loop.Close()
}

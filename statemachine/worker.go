package statemachine

import (
	"crypto/tls"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quiver-cache/quiver/dispatch"
	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/cluster/forward"
	"github.com/quiver-cache/quiver/internal/observe"
	"github.com/quiver-cache/quiver/internal/observe/stats"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/wire"
	"github.com/quiver-cache/quiver/reactor"
)

const (
	// maxFreeConns bounds the closed connections that a worker keeps for reuse.
	maxFreeConns = 1024
	// turnsPerRound bounds the work of resuming connections that have yielded, so that a
	// new request does not wait for them all. If there are more, each gets a shorter
	// turn, and those that the round has no steps left for go first in the next.
	turnsPerRound = 16
	// placesPerPage bounds one call of Connections.
	placesPerPage = 64
)

// Config is what a server's workers are made from.
type Config struct {
	Cache *cache.Cache
	// Hub has a recorder for each worker that is to be made.
	Hub     *observe.Hub
	Buffers *wire.Budget
	// TLS returns the settings for an endpoint's tag, or nil if it is not encrypted.
	TLS func(tag int) *tls.Config

	StepsPerTurn int
	// IdleTimeout is 0 to keep idle connections for ever.
	IdleTimeout time.Duration
	// OwnProcessors says that the runtime has a processor to spare for each worker.
	OwnProcessors bool
}

// Worker is one event loop and its connections.
type Worker struct {
	config Config
	cache  *cache.Cache
	hub    *observe.Hub
	// index is the worker's place among the server's.
	index int

	handle    *cache.Handle
	recorder  *observe.Recorder
	counters  *stats.Counters
	buffers   *wire.Pool
	factory   protocol.Factory
	forwarder *forward.Forwarder
	hasPeers  bool

	loop  *reactor.Loop
	queue *dispatch.Queue

	// open has nil at the places in vacant. A connection keeps its place for life.
	open, free []*conn
	vacant     []int
	// turnSteps is the length of the turns that are being given.
	turnSteps int
	// roundSteps is what is left for the round's events, and then for its yielded connections.
	roundSteps int
	// yielded connections have work left, and resume after the next poll.
	yielded, resuming []*conn
	// early connections have been read, and wait for the rest of their turns.
	early []*conn
	// confirming connections have replies that wait for the replicas. Confirmed is a copy, to go through.
	confirming, confirmed []*conn
	// mostConfirming is the most that have waited at once in this second, and in the last.
	mostConfirming [2]int

	// holders hold memory or wait for some. Visiting is a copy, to go through while they change.
	holders, visiting []*conn
	arbiter           *arbiter
	// report is the latest that the arbiter has, and is guarded by its lock.
	report report
	// surveying keeps surveys going through an alarm, with holders or without.
	surveying   bool
	nextSurvey  time.Time
	pokePending atomic.Bool

	alarmedAt time.Time
	// holdingStores makes stores wait. It began at heldStoresAt, which is zero once it may begin again.
	holdingStores bool
	heldStoresAt  time.Time
	// awaitingFlash makes them wait too, until the flash tier has freed some memory.
	awaitingFlash bool

	handshakes  map[*handshake]struct{}
	handshaking sync.WaitGroup
	// permit is full while one of the handshakes computes.
	permit chan struct{}

	maintaining bool
	dismissing  bool
	stopping    bool
	// busy is time that has been worked but not yet counted.
	busy time.Duration
}

// NewWorkers returns a server's workers. Each must either Run or be closed.
func NewWorkers(config Config) (workers []*Worker, err error) {
	shared := new(arbiter)
	for index, recorder := range config.Hub.Recorders {
		w := &Worker{
			config: config, cache: config.Cache, hub: config.Hub, index: index, arbiter: shared, turnSteps: config.StepsPerTurn,
			recorder: recorder, counters: &recorder.Counters, buffers: wire.NewPool(config.Buffers),
			handshakes: map[*handshake]struct{}{}, permit: make(chan struct{}, 1),
		}
		if w.loop, err = reactor.New(w.drainQueue); err != nil {
			for _, made := range workers {
				made.Close()
			}
			return nil, err
		}
		w.loop.OwnsProcessor = config.OwnProcessors
		w.queue = dispatch.NewQueue(w.loop.Wake)
		w.handle = config.Cache.NewHandle(w.Post)
		w.forwarder = forward.New(forward.Config{Handle: w.handle, Hub: w.hub, Loop: w.loop, Buffers: w.buffers, Post: w.Post})
		shared.addWorker(w)
		workers = append(workers, w)
	}
	return workers, nil
}

// UsePeers is [forward.Forwarder.UsePeers]. Call it before Run.
func (w *Worker) UsePeers(peers forward.Peers, dialect string) {
	w.hasPeers = true
	w.forwarder.UsePeers(peers, dialect)
}

// Queue returns where the worker takes new connections from.
func (w *Worker) Queue() *dispatch.Queue { return w.queue }

// Post runs job on the worker, or reports false if that has stopped.
func (w *Worker) Post(job func()) bool { return w.queue.Push(dispatch.Job{Run: job}) }

// Stop makes Run close every connection and return.
func (w *Worker) Stop() { w.Post(func() { w.stopping = true }) }

// LentBuffers returns how many buffers the worker's connections have. Only the worker may call it.
func (w *Worker) LentBuffers() int { return w.buffers.Lent() }

// Connections implements [protocol.Loop].
func (w *Worker) Connections(cursor int) (page []protocol.Connection, next int) {
	next = min(cursor+placesPerPage, len(w.open))
	for _, c := range w.open[cursor:next] {
		if c != nil {
			s := c.session
			page = append(page, protocol.Connection{
				ID: s.Cache.ID, Peer: s.Cache.Peer, Listener: s.Listener, State: c.state.String(), User: s.User,
				IdleSeconds: int64(w.handle.Now - s.LastActive),
			})
		}
	}
	if next == len(w.open) {
		next = 0
	}
	return page, next
}

// Run serves connections until Stop, with the sessions and codecs that factory makes.
func (w *Worker) Run(factory protocol.Factory) error {
	w.factory = factory
	// Close is not deferred. After a panic it would wait for ever for a lock of
	// the engine that this goroutine holds, and the process would never end.
	err := w.loopUntilStopped()
	w.Close()
	return err
}

func (w *Worker) loopUntilStopped() error {
	clock := w.hub.Clock
	for now := clock(); !w.stopping; {
		// An idle worker wakes once a second, for expiry and timeouts.
		timeout := time.Second - time.Duration(now.Nanosecond())
		if w.maintaining || len(w.yielded) > 0 {
			timeout = 0
		} else if w.wantsSurvey() {
			timeout = max(min(timeout, w.nextSurvey.Sub(now)), 0)
		}
		if err := w.loop.Wait(w.forwarder.Timeout(timeout)); err != nil {
			return err
		}
		woke := clock()
		w.round(engine.Time(woke.Unix()))
		now = clock()
		w.busy += now.Sub(woke)
		w.counters.Add(stats.BusyMicros, int(w.busy/time.Microsecond))
		w.busy %= time.Microsecond
	}
	return nil
}

// round gives a turn to each connection that can use one, and to the engine.
func (w *Worker) round(now engine.Time) {
	if now > w.handle.Now {
		w.tick(now)
	}
	w.yielded, w.resuming = w.resuming[:0], w.yielded
	w.roundSteps = w.config.StepsPerTurn * turnsPerRound
	if len(w.confirming) > 0 {
		w.handle.AwaitCommit(false) // This round looks at them anyway.
	}
	w.loop.Dispatch()
	w.driveEarly(len(w.early))
	w.resumeYielded()
	w.recorder.EndRound()
	if w.wantsSurvey() {
		if now := w.hub.Clock(); !now.Before(w.nextSurvey) {
			w.survey(now)
		}
	}
	if len(w.confirming) > 0 {
		w.handle.EndRound() // The replicas work while the replies are sent.
	}
	w.forwarder.EndRound()
	if len(w.confirming) > 0 { // No turn may follow this, since it arranges to be woken for those that still wait.
		w.resumeConfirmed()
	}
	w.handle.EndRound()
	if w.maintaining {
		w.maintaining = w.handle.Maintain()
	}
}

func (w *Worker) resumeYielded() {
	if len(w.resuming) > turnsPerRound {
		w.turnSteps = max(w.config.StepsPerTurn*turnsPerRound/len(w.resuming), 1)
	}
	w.roundSteps = w.config.StepsPerTurn * turnsPerRound
	for i, c := range w.resuming {
		if w.roundSteps <= 0 {
			w.yielded = slices.Insert(w.yielded, 0, w.resuming[i:]...)
			break
		}
		if c.yielded {
			c.yielded = false
			c.drive()
		}
	}
	w.turnSteps = w.config.StepsPerTurn
}

func (w *Worker) yield(c *conn) {
	c.yielded = true
	w.yielded = append(w.yielded, c)
}

// tick does what is due once a second.
func (w *Worker) tick(now engine.Time) {
	w.handle.Tick(now)
	w.mostConfirming = [2]int{0, w.mostConfirming[0]}
	w.buffers.KeepReplies(w.mostConfirming[1])
	w.maintaining = true
	w.expireHandshakes(now)
	idle := engine.Time(w.config.IdleTimeout / time.Second)
	for _, c := range w.open {
		switch {
		case c == nil:
		case c.state == stateClosing:
			c.lingerTicks--
			if c.lingerTicks <= 0 {
				c.closeNow()
			}
		case c.session.Revoked():
			c.session.HangUp("the user has lost the role")
			c.closeNow()
		case c.beyondLimit() && now-c.session.LastActive > greetingSeconds:
			c.state = c.refuse()
			c.drive()
		case idle > 0 && now-c.session.LastActive > idle && !c.waitsForServer() && !c.session.Cache.Relayed && !c.need.suspends():
			c.worker.counters.Inc(stats.IdleKicks)
			c.session.End(protocol.EndedIdle)
			c.closeNow()
		}
	}
}

func (w *Worker) drainQueue() {
	w.driveEarly(len(w.early)) // A job finds no connection in the middle of its turn.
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
	c.state = stateListening
	return c
}

// enlist makes a connection one of the worker's open ones.
func (w *Worker) enlist(c *conn, sock socket, listener int) {
	c.sock, c.listener = sock, listener
	if last := len(w.vacant) - 1; last >= 0 {
		c.place, w.vacant = w.vacant[last], w.vacant[:last]
		w.open[c.place] = c
	} else {
		c.place, w.open = len(w.open), append(w.open, c)
	}
}

// recycle closes the socket of a connection that holds nothing else any more.
func (w *Worker) recycle(c *conn) {
	_ = c.sock.Close()
	w.open[c.place], w.vacant = nil, append(w.vacant, c.place)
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
	for _, c := range w.open {
		if c != nil {
			c.closeNow()
		}
	}
	w.forwarder.Close()
	_ = w.loop.Close()
}

//go:build !race

package statemachine

import (
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sys/unix"

	"github.com/quiver-cache/quiver/dispatch"
	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/engine/engines"
	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/observe"
	reportpkg "github.com/quiver-cache/quiver/internal/observe/report"
	"github.com/quiver-cache/quiver/internal/protocol/admin"
	"github.com/quiver-cache/quiver/internal/protocol/codecs"
	"github.com/quiver-cache/quiver/internal/wire"
	"github.com/quiver-cache/quiver/reactor"
)

// idleListener only gives "stats" something to read.
var idleListener = sync.OnceValues(func() (*dispatch.Dispatcher, error) { return dispatch.New(dispatch.Config{}) })

// world is a worker that the test runs by hand, under a clock that it moves.
type world struct {
	*Worker
	t      testing.TB
	faults *faultyHandle
	engine engine.Engine
	// now is the server's clock.
	now *time.Time
	// all are the server's workers.
	all []*world
}

// faultyEngine keeps the handles that it has made.
type faultyEngine struct {
	engine.Engine
	handles []*faultyHandle
}

func (e *faultyEngine) NewHandle() engine.Handle {
	e.handles = append(e.handles, &faultyHandle{Handle: e.Engine.NewHandle()})
	return e.handles[len(e.handles)-1]
}

// steadyLife is that of a server which never stops.
type steadyLife struct{ admin.Life }

func (steadyLife) Ready() bool { return true }

// newWorld returns the first worker of a server, which has one unless configure says otherwise.
func newWorld(t testing.TB, engineName string, configure func(*config.Config)) *world {
	cfg := config.Default()
	cfg.Workers, cfg.Limits.MemoryBytes, cfg.Limits.MaxItemBytes = 1, 16<<20, 200<<10
	cfg.NoCAS = engineName != "simple" // Only that engine repeats its CAS values from run to run.
	if configure != nil {
		configure(&cfg)
	}
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	now, store := time.Unix(1_800_000_000, 0), new(faultyEngine)
	hub := observe.NewHub(&cfg, zerolog.Nop(), func() time.Time { return now }, nil)
	items, err := cache.New(&cfg, cache.Rules{}, hub, func(settings engine.Config) (_ engine.Engine, err error) {
		settings.Workers = 1
		store.Engine, err = engines.ByName[engineName].New(settings)
		return store, err
	}, nil)
	check(err)
	reports := &reportpkg.Source{Config: &cfg, Hub: hub, Cache: items, Buffers: wire.NewBudget(cfg.BufferBytes)}
	reports.Listener, err = idleListener()
	check(err)
	workers, err := NewWorkers(Config{Cache: items, Hub: hub, Buffers: reports.Buffers, StepsPerTurn: cfg.RequestsPerTurn, IdleTimeout: cfg.IdleTimeout})
	check(err)
	verbs := (&admin.Admin{Config: &cfg, Hub: hub, Cache: items, Reports: reports, Life: steadyLife{}}).Verbs()
	all := make([]*world, len(workers))
	for i, worker := range workers {
		worker.factory = codecs.NewFactory(&cfg, nil, nil, hub, verbs, reports)
		reports.Loops = append(reports.Loops, worker)
		all[i] = &world{Worker: worker, t: t, faults: store.handles[i], engine: store.Engine, now: &now, all: all}
	}
	return all[0]
}

func (w *Worker) openCount() int { return len(w.open) - len(w.vacant) }

// end checks that the connections, which must all have closed, have left nothing behind.
func (w *world) end() {
	w.t.Helper()
	store := w.engine
	if open, lent, pins := w.openCount(), w.buffers.Lent(), store.Stats().Pins; open != 0 || lent != 0 || pins != 0 {
		w.t.Fatalf("left behind: %d connections, %d buffers, %d pins", open, lent, pins)
	}
	if extra := w.buffers.Budget().ExtraBytes(); extra != 0 {
		w.t.Fatalf("%d bytes of the buffer budget are still taken", extra)
	}
	if err := store.Check(); err != nil {
		w.t.Fatal(err)
	}
	w.Close()
	if err := store.Close(); err != nil {
		w.t.Fatal(err)
	}
}

// faultyHandle fails one of the calls that may need memory, counted from 1.
type faultyHandle struct {
	engine.Handle
	allocations, failAt int
	// expected are the keys that Expect has been told.
	expected []string
}

func (h *faultyHandle) Expect(key []byte) {
	h.expected = append(h.expected, string(key))
	h.Handle.Expect(key)
}

func (h *faultyHandle) fails() bool {
	h.allocations++
	return h.allocations == h.failAt
}

func (h *faultyHandle) Allocate(req *engine.Request, size int, draft *engine.Draft) engine.Status {
	if h.fails() {
		return engine.NoMemory
	}
	return h.Handle.Allocate(req, size, draft)
}

// Put stands for an Allocate and a Store. If one of those is to fail it refuses, so that they are called.
func (h *faultyHandle) Put(req *engine.Request, value []byte, item *engine.Item) engine.Status {
	if h.failAt > h.allocations && h.failAt <= h.allocations+2 {
		return engine.NoMemory
	}
	h.allocations += 2
	return h.Handle.Put(req, value, item)
}

func (h *faultyHandle) AllocateElement(key []byte, size int, draft *engine.Draft) engine.Status {
	if h.fails() {
		return engine.NoMemory
	}
	return h.Handle.AllocateElement(key, size, draft)
}

func (h *faultyHandle) Extend(draft *engine.Draft) engine.Status {
	if h.fails() {
		return engine.NoMemory
	}
	return h.Handle.Extend(draft)
}

func (h *faultyHandle) Get(req *engine.Request, item *engine.Item) engine.Status {
	if req.Has(engine.Vivify) && h.fails() {
		return engine.NoMemory
	}
	return h.Handle.Get(req, item)
}

func (h *faultyHandle) Store(req *engine.Request, draft *engine.Draft, item *engine.Item) engine.Status {
	if h.fails() {
		h.Discard(draft)
		return engine.NoMemory
	}
	return h.Handle.Store(req, draft, item)
}

func (h *faultyHandle) Increment(req *engine.Request, item *engine.Item) (uint64, engine.Status) {
	if h.fails() {
		return 0, engine.NoMemory
	}
	return h.Handle.Increment(req, item)
}

func (h *faultyHandle) Collection(req *engine.CollectionRequest, result *engine.CollectionResult) engine.Status {
	if req.Value != nil && h.fails() {
		h.Discard(req.Value)
		*result = engine.CollectionResult{}
		return engine.NoMemory
	}
	return h.Handle.Collection(req, result)
}

// weather is how a peer and its network behave. The zero value is perfect.
type weather struct {
	// arrival and departure return how many bytes come, or may leave, between two turns.
	arrival, departure func() int
	// writesFirst makes the peer read nothing until the server has read all it has to send.
	writesFirst bool
	// resetAt is the socket call that meets a reset, and killAt the turn after
	// which the server closes the connection from outside. Both count from 1.
	resetAt, killAt int
	// unwatchableAt is the wait that epoll refuses, counted from 1.
	unwatchableAt int
}

func stormy(random *rand.Rand) weather {
	amount := func() func() int {
		scale := 9 + random.IntN(10)
		return func() int { return random.IntN(1 << random.IntN(scale)) }
	}
	return weather{arrival: amount(), departure: amount(), writesFirst: random.IntN(4) == 0}
}

// fakeSocket is level-triggered, as the reactor is. Its peer sends input and then
// half-closes. It gives no EINTR, because the reactor lets none through.
type fakeSocket struct {
	weather
	t    testing.TB
	conn *conn

	input, output []byte
	// readable and writable are what the kernel would hold, and have room for.
	readable, writable int
	ended, undelivered bool
	interest           reactor.Events

	calls, reads, writes, waits, turns int
	closed                             bool
	// interruptedIn is the state that met the reset or the kill.
	interruptedIn state
}

func (s *fakeSocket) broken() bool {
	if s.closed {
		s.t.Fatal("a closed socket is in use")
	}
	if s.calls++; s.calls == s.resetAt {
		s.interruptedIn = s.conn.state
	}
	return s.resetAt > 0 && s.calls >= s.resetAt
}

func (s *fakeSocket) Read(first, second []byte) (int, error) {
	s.reads++
	switch {
	case len(first)+len(second) == 0:
		s.t.Fatal("a read has no space")
	case s.broken():
		return 0, unix.ECONNRESET
	case s.readable == 0 && s.ended:
		return 0, io.EOF
	case s.readable == 0:
		return 0, reactor.ErrWouldBlock
	}
	n := copy(first, s.input[:s.readable])
	n += copy(second, s.input[n:s.readable])
	s.input, s.readable = s.input[n:], s.readable-n
	return n, nil
}

func (s *fakeSocket) Write(pieces [][]byte) (n int, err error) {
	s.writes++
	if s.broken() {
		return 0, unix.EPIPE
	}
	if s.writable == 0 {
		return 0, reactor.ErrWouldBlock
	}
	for _, piece := range pieces {
		piece = piece[:min(len(piece), s.writable-n)]
		s.output, n = append(s.output, piece...), n+len(piece)
	}
	s.writable -= n
	return n, nil
}

func (s *fakeSocket) Want(events reactor.Events) error {
	if s.waits++; s.waits == s.unwatchableAt {
		return unix.ENOMEM
	}
	s.interest = events
	return nil
}

func (s *fakeSocket) Undelivered() bool { return s.undelivered }

func (s *fakeSocket) CloseWrite() error { return nil }

func (s *fakeSocket) Close() error {
	if s.closed {
		s.t.Fatal("a socket is closed twice")
	}
	s.closed = true
	return nil
}

// pass lets time pass on the network. It returns the events that hold now, and
// those that more time alone could bring.
func (s *fakeSocket) pass() (now, later reactor.Events) {
	amount := func(next func() int) int {
		if next == nil {
			return 1 << 30
		}
		return next()
	}
	s.ended = s.readable == len(s.input)
	s.readable = min(s.readable+amount(s.arrival), len(s.input))
	later = reactor.Readable
	if !s.writesFirst || len(s.input) == 0 {
		s.writable, later = amount(s.departure), later|reactor.Writable
	}
	if s.readable > 0 || s.ended {
		now |= reactor.Readable
	}
	if s.writable > 0 {
		now |= reactor.Writable
	}
	return now, later
}

// connect opens a connection whose peer will send input.
func (w *world) connect(input string, weather weather) *fakeSocket {
	c := w.takeConn()
	s := &fakeSocket{weather: weather, t: w.t, conn: c, input: []byte(input), interest: reactor.Readable}
	c.session.Begin(0, netip.AddrPort{}, &net.TCPAddr{})
	w.enlist(c, s, 0)
	c.drive()
	return s
}

// turn plays the part of the event loop, once.
func (w *world) turn(s *fakeSocket) {
	w.t.Helper()
	now, later := s.pass()
	if now&s.interest != 0 {
		s.conn.Ready(now & s.interest)
	} else if later&s.interest == 0 && !s.conn.yielded && !s.conn.parked {
		w.t.Fatalf("stuck in %v, waiting for %#x", s.conn.state, s.interest)
	}
	if s.turns++; s.turns == s.killAt && !s.closed {
		s.interruptedIn = s.conn.state
		s.conn.closeNow()
	}
	w.drainQueue()
	w.round(w.handle.Now)
}

// converse runs one connection to its end.
func (w *world) converse(input string, weather weather) *fakeSocket {
	w.t.Helper()
	s := w.connect(input, weather)
	for !s.closed {
		if w.turn(s); s.turns > 10_000_000 {
			w.t.Fatalf("no end in sight, in %v", s.conn.state)
		}
	}
	return s
}

// Package servertest runs a server inside a test, on loopback, with a clock that
// only the test moves.
package servertest

import (
	"net"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/engine/engines"
	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/cluster/peer"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/observe/stats"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/server"
	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/tests/transcript"
	"github.com/quiver-cache/quiver/internal/tests/wait"
	"github.com/quiver-cache/quiver/internal/textconn/texttest"
	"github.com/quiver-cache/quiver/statemachine"
)

// Server is a running server.
type Server struct {
	*server.Server
	// Engine is the one that the server's cache holds.
	Engine engine.Engine

	t testing.TB
	// others are the rest of its cluster.
	others []*Server
	now    atomic.Int64
	sent   atomic.Uint64
}

// Start starts a server with two workers on a free port, after configure, which
// may be nil, has changed its settings. When the test ends, it checks that the
// engine is sound and that closed connections have left no pin or buffer behind.
func Start(t testing.TB, configure func(*config.Config, *server.Options)) *Server {
	t.Helper()
	return start(t, configure, false)
}

func start(t testing.TB, configure func(*config.Config, *server.Options), withPeers bool) *Server {
	t.Helper()
	s := &Server{t: t}
	s.now.Store(time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC).UnixNano())
	cfg := config.Default()
	cfg.Listeners, cfg.Workers = []config.Listener{{Network: "tcp", Address: "127.0.0.1:0"}}, 2
	opts := server.Options{Log: zerolog.Nop(), Clock: func() time.Time { return time.Unix(0, s.now.Load()) }}
	if configure != nil {
		configure(&cfg, &opts)
	}
	newEngine := opts.NewEngine
	if newEngine == nil {
		newEngine = engines.ByName[cfg.Engine].New
	}
	opts.NewEngine = func(settings engine.Config) (_ engine.Engine, err error) {
		s.Engine, err = newEngine(settings)
		return s.Engine, err
	}
	var err error
	if s.Server, err = server.New(&cfg, opts); err != nil {
		t.Fatal(err)
	}
	if withPeers {
		s.Peers = peer.New(&cfg, s.Addr(), opts.Certs, opts.Users, opts.Account)
	}
	must.Succeed(t, s.Start())
	t.Cleanup(func() {
		defer func() {
			if err := s.Stop(); err != nil {
				t.Error(err)
			}
		}()
		if !t.Failed() {
			s.RequireNothingHeld()
		}
	})
	return s
}

// RequireNothingHeld waits for every connection to close, and fails if any has
// left something behind or the engine is damaged.
func (s *Server) RequireNothingHeld() {
	s.t.Helper()
	wait.Until(s.t, "every connection is closed", func() bool { return s.Listener.Stats().Open == 0 })
	s.RequireNoBufferLent()
	wait.Until(s.t, "no pin is left", func() bool { return s.Engine.Stats().Pins == 0 })
	if err := s.Engine.Check(); err != nil {
		s.t.Error(err)
	}
}

// RequireNoBufferLent fails if any connection has a buffer.
func (s *Server) RequireNoBufferLent() {
	s.OnWorkers(func(w *statemachine.Worker) {
		if lent := w.LentBuffers(); lent != 0 {
			s.t.Errorf("%d buffers are still lent", lent)
		}
	})
}

// OnWorkers runs job on each worker in turn, and waits for it.
func (s *Server) OnWorkers(job func(*statemachine.Worker)) {
	workers := s.Workers
	s.OnEachWorker(func() {
		job(workers[0])
		workers = workers[1:]
	})
}

// OnEachWorker is OnWorkers for a job that needs no worker.
func (s *Server) OnEachWorker(job func()) { s.Cache.OnWorkers(func(*cache.Handle) { job() }) }

// Connections describes those that are open.
func (s *Server) Connections() (all []protocol.Connection) {
	s.OnWorkers(func(w *statemachine.Worker) {
		for page, cursor := w.Connections(0); ; page, cursor = w.Connections(cursor) {
			all = append(all, page...)
			if cursor == 0 {
				return
			}
		}
	})
	return all
}

// Addr returns the first address that the server listens on.
func (s *Server) Addr() string { return s.Addrs()[0].String() }

// Advance moves the clock, and returns once the workers have seen it.
func (s *Server) Advance(d time.Duration) {
	for _, s := range append([]*Server{s}, s.others...) {
		s.now.Add(int64(d))
		for range 2 { // The first job may join a round that has already read the clock.
			s.OnEachWorker(func() {})
		}
	}
}

// Counter returns a counter's sum over the workers.
func (s *Server) Counter(counter stats.Counter) (sum uint64) {
	for _, w := range s.Hub.Recorders {
		sum += w.Counters.Load(counter)
	}
	return sum
}

// Settle returns once the server has read all that was sent through Dial.
func (s *Server) Settle() {
	s.t.Helper()
	wait.Until(s.t, "the server has read its input", func() bool { return s.Counter(stats.BytesRead) >= s.sent.Load() })
	s.OnEachWorker(func() {})
}

// Replay runs transcript cases in order, each on a new connection.
func (s *Server) Replay(cases []transcript.Case, split bool) {
	s.t.Helper()
	for _, c := range cases {
		s.sent.Store(s.Counter(stats.BytesRead)) // An earlier case may have been cut off.
		conn := s.Dial()
		err := transcript.Replay(conn.Socket(), c, transcript.Options{Split: split, Pause: runtime.Gosched, Settle: s.Settle, Advance: s.Advance})
		if err != nil {
			s.t.Errorf("%s: %v", c.Name, err)
		}
		conn.Close()
	}
}

// Script replays a transcript that is written in a test.
func (s *Server) Script(text string) {
	s.t.Helper()
	cases, err := transcript.Parse(text)
	must.Succeed(s.t, err)
	s.Replay(cases, false)
}

// Dial connects to Addr. The connection closes with the test.
func (s *Server) Dial() *texttest.Conn {
	s.t.Helper()
	conn, err := net.Dial("tcp", s.Addr())
	must.Succeed(s.t, err)
	_ = conn.SetDeadline(time.Now().Add(wait.Timeout)) // For tests that use the socket itself.
	return texttest.New(s.t, countedSocket{conn.(*net.TCPConn), &s.sent})
}

// countedSocket counts what it sends, for Settle.
type countedSocket struct {
	*net.TCPConn
	sent *atomic.Uint64
}

func (c countedSocket) Write(b []byte) (int, error) {
	n, err := c.TCPConn.Write(b)
	c.sent.Add(uint64(n))
	return n, err
}

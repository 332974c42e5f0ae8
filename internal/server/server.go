// Package server wires a listener, workers and an engine into a running cache.
package server

import (
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/quiver-cache/quiver/dispatch"
	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/security/auth"
	"github.com/quiver-cache/quiver/internal/security/certs"
	"github.com/quiver-cache/quiver/internal/wire"
	"github.com/quiver-cache/quiver/statemachine"
)

// Options are what a server needs besides its settings.
type Options struct {
	Log   zerolog.Logger
	Users *auth.Users
	Certs *certs.Store
	// Provision, if set, is told the connection limit at the start and after each change.
	Provision func(connections int)
	// Clock takes the place of the real one in tests.
	Clock func() time.Time
}

// Server is one cache node.
type Server struct {
	shared       *protocol.Server
	endpoints    []*dispatch.Endpoint
	udpEndpoints []*dispatch.UDPEndpoint
	workers      []*statemachine.Worker
	observers    observers

	started  bool
	threads  errgroup.Group
	shutdown chan struct{}
}

// New builds the engine and binds the listeners. Nothing is served until Start.
func New(cfg *config.Config, opts Options) (*Server, error) {
	if opts.Clock == nil {
		opts.Clock = steadyClock()
	}
	s := &Server{shutdown: make(chan struct{})}
	s.shared = &protocol.Server{
		Config: cfg, Log: opts.Log, Clock: opts.Clock, Started: opts.Clock(),
		Buffers: wire.NewBudget(cfg.BufferBytes), Users: opts.Users, Certs: opts.Certs,
		Shutdown: sync.OnceFunc(func() { close(s.shutdown) }), Provision: opts.Provision,
	}
	s.shared.Verbosity.Store(int32(cfg.Verbosity))

	newEngine, ok := engines[cfg.Engine]
	if !ok {
		return nil, fmt.Errorf("no engine is called %q", cfg.Engine)
	}
	engineConfig := engine.Config{
		Limits: cfg.Limits, Now: engine.Time(s.shared.Started.Unix()), Workers: cfg.Workers,
		NoEviction: cfg.NoEviction, StrictPrefixes: protocol.DialectOf(cfg.Dialect).StrictPrefixes,
	}
	if err := s.prepareObservers(&engineConfig); err != nil {
		return nil, err
	}
	var err error
	if s.shared.Engine, err = newEngine(engineConfig); err != nil {
		return nil, errors.Join(err, s.stopObservers())
	}
	if err := s.listen(); err != nil {
		return nil, errors.Join(err, s.Stop())
	}
	return s, nil
}

// steadyClock tells Unix time as of the start, then follows the monotonic clock,
// so that setting the system's time neither expires items nor revives them.
func steadyClock() func() time.Time {
	start := time.Now()
	return func() time.Time { return start.Add(time.Since(start)) }
}

// Start starts the workers and the listener thread.
func (s *Server) Start() error {
	cfg := s.shared.Config
	listener := dispatch.Config{Endpoints: s.endpoints, MaxConnections: cfg.MaxConnections, Log: s.shared.Log}
	if !cfg.WaitWhenFull {
		listener.Refusal = "ERROR Too many open connections\r\n"
	}
	cpus, err := s.workerCPUs()
	if err != nil {
		return err
	}
	for range cfg.Workers {
		if err := s.addWorker(); err != nil {
			return err
		}
		listener.Queues = append(listener.Queues, s.workers[len(s.workers)-1].Queue())
	}
	if s.shared.Listener, err = dispatch.New(listener); err != nil {
		return err
	}
	s.shared.SetMaxConnections(cfg.MaxConnections)
	s.started = true
	s.startObservers()
	for i, worker := range s.workers {
		if cpus == nil {
			s.run(worker.Run)
		} else {
			s.run(s.pinned(cpus[i%len(cpus)], worker.Run))
		}
	}
	s.run(s.shared.Listener.Run)
	return nil
}

func (s *Server) addWorker() error {
	worker, err := statemachine.NewWorker(s.shared)
	if err != nil {
		return err
	}
	s.workers = append(s.workers, worker)
	for _, endpoint := range s.udpEndpoints {
		if err := worker.ServeUDP(endpoint); err != nil {
			return err
		}
	}
	return nil
}

// run starts a thread that the server cannot do without.
func (s *Server) run(thread func() error) {
	s.threads.Go(func() error {
		err := thread()
		if err != nil {
			s.shared.Shutdown()
		}
		return err
	})
}

// Addrs returns the addresses that the server is bound to, those of UDP last.
func (s *Server) Addrs() []net.Addr {
	var addrs []net.Addr
	for _, endpoint := range s.endpoints {
		addrs = append(addrs, endpoint.Addr())
	}
	for _, endpoint := range s.udpEndpoints {
		addrs = append(addrs, endpoint.Addr)
	}
	return addrs
}

// Shared returns the state that the workers share.
func (s *Server) Shared() *protocol.Server { return s.shared }

// ShutdownRequested is closed when a client, or a failure, asks for the process to exit.
func (s *Server) ShutdownRequested() <-chan struct{} { return s.shutdown }

// Stop closes the listeners and every connection, and frees the cache. It
// returns the failure of a thread, if one has failed.
func (s *Server) Stop() error {
	return errors.Join(s.stopServing(), s.stopObservers(), s.shared.Engine.Close())
}

func (s *Server) stopServing() error {
	defer func() {
		for _, endpoint := range s.udpEndpoints {
			_ = endpoint.Socket.Close()
		}
		s.udpEndpoints, s.workers = nil, nil
	}()
	if !s.started {
		for _, worker := range s.workers {
			worker.Close()
		}
		for _, endpoint := range s.endpoints {
			endpoint.Close()
		}
		return nil
	}
	s.started = false
	err := s.shared.Listener.Stop()
	for _, worker := range s.workers {
		worker.Stop()
	}
	return errors.Join(err, s.threads.Wait())
}

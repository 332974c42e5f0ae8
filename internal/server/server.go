// Package server is the one place that wires a cache, its workers, its listener
// and its cluster together. It also has the whole life cycle: [Run] takes a process
// from its flags to its exit, and a [Server] is the part of that which tests start.
package server

import (
	"errors"
	"fmt"
	"net"
	"runtime"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/quiver-cache/quiver/dispatch"
	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/engine/engines"
	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/cache/flash"
	"github.com/quiver-cache/quiver/internal/cluster"
	"github.com/quiver-cache/quiver/internal/cluster/peer"
	"github.com/quiver-cache/quiver/internal/cluster/replication"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/observe"
	"github.com/quiver-cache/quiver/internal/observe/metrics"
	"github.com/quiver-cache/quiver/internal/observe/report"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/protocol/admin"
	"github.com/quiver-cache/quiver/internal/protocol/codecs"
	"github.com/quiver-cache/quiver/internal/security/auth"
	"github.com/quiver-cache/quiver/internal/security/certs"
	"github.com/quiver-cache/quiver/internal/wire"
	"github.com/quiver-cache/quiver/statemachine"
)

// Options are what a server needs besides its settings.
type Options struct {
	Log zerolog.Logger
	// Users is nil if no login is needed, Certs if there is no TLS, and Account
	// unless the members of a group log in to each other.
	Users   *auth.Users
	Certs   *certs.Store
	Account *auth.Account
	// Provision, if set, is told the connection limit at the start and after each change.
	Provision func(connections int)
	// Clock, NewEngine and OpenDisk take the place of the real ones in tests.
	Clock     func() time.Time
	NewEngine func(engine.Config) (engine.Engine, error)
	OpenDisk  cache.OpenDisk
}

// Server is one cache node. Its exported parts are set by New.
type Server struct {
	Hub      *observe.Hub
	Cache    *cache.Cache
	Buffers  *wire.Budget
	Workers  []*statemachine.Worker
	Listener *dispatch.Dispatcher
	// Cluster is nil without -z, and Group without --group.
	Cluster *cluster.Node
	Group   *replication.Group
	// Peers is nil when Cluster is.
	Peers *peer.Access

	config       *config.Config
	options      Options
	endpoints    []*dispatch.Endpoint
	udpEndpoints []*dispatch.UDPEndpoint
	reports      *report.Source
	// metrics is nil unless it has been given an address.
	metrics *metrics.Endpoint

	started, stopped bool
	threads          errgroup.Group

	changingLimit sync.Mutex
	departure     departure
	shutdown      chan struct{}
	shuttingDown  sync.Once
}

// New builds the parts and binds the listeners. Only probes are answered until Start.
func New(cfg *config.Config, opts Options) (_ *Server, err error) {
	if opts.Clock == nil {
		opts.Clock = steadyClock()
	}
	if opts.NewEngine == nil {
		opts.NewEngine = engines.ByName[cfg.Engine].New
	}
	if opts.OpenDisk == nil {
		opts.OpenDisk = flash.Open
	}
	s := &Server{config: cfg, options: opts, Buffers: wire.NewBudget(cfg.BufferBytes), shutdown: make(chan struct{})}
	for _, step := range []func() error{s.addObservers, s.addCache, s.listen, s.addWorkers, s.addCluster} {
		if err := step(); err != nil {
			return nil, errors.Join(err, s.Stop())
		}
	}
	s.reports = &report.Source{
		Config: cfg, Hub: s.Hub, Cache: s.Cache, Buffers: s.Buffers, Listener: s.Listener, Certs: opts.Certs, Cluster: s.Cluster, Group: s.Group,
	}
	for _, w := range s.Workers {
		s.reports.Loops = append(s.reports.Loops, w)
	}
	s.reports.MaxPrefixes.Store(report.DefaultMaxPrefixes)
	if s.metrics != nil {
		s.Hub.Log.Info().Stringer("address", s.MetricsAddr()).Msg("serving metrics")
	}
	return s, nil
}

// ProtocolVersion returns the version of memcached or Arcus that the server gives its clients.
func ProtocolVersion(dialect config.Dialect) string { return protocol.DialectOf(dialect).Version }

// steadyClock tells Unix time as of the start, then follows the monotonic clock,
// so that setting the system's time neither expires items nor revives them.
func steadyClock() func() time.Time {
	start := time.Now()
	return func() time.Time { return start.Add(time.Since(start)) }
}

func (s *Server) addObservers() (err error) {
	var timings observe.Timings
	if address := s.config.MetricsAddress; address != "" {
		if s.metrics, err = metrics.Listen(address, s.options.Log); err != nil {
			return fmt.Errorf("%w for metrics on %s: %w", ErrListen, address, rootCause(err))
		}
		timings = s.metrics.Timings()
		if store := s.options.Certs; store != nil {
			s.metrics.WatchExpiry(store.Expiry)
			s.metrics.WatchReloads("certificates", store.ReloadFailed)
		}
	}
	s.Hub = observe.NewHub(s.config, s.options.Log, s.options.Clock, timings)
	return nil
}

func (s *Server) addCache() (err error) {
	s.Cache, err = cache.New(s.config, protocol.DialectOf(s.config.Dialect).Rules, s.Hub, s.options.NewEngine, s.options.OpenDisk)
	return err
}

// addWorkers adds the listener too, which feeds them.
func (s *Server) addWorkers() (err error) {
	cfg := s.config
	s.Workers, err = statemachine.NewWorkers(statemachine.Config{
		Cache: s.Cache, Hub: s.Hub, Buffers: s.Buffers, TLS: s.tlsOf,
		StepsPerTurn: cfg.RequestsPerTurn, IdleTimeout: cfg.IdleTimeout, OwnProcessors: runtime.GOMAXPROCS(0) > cfg.Workers+1,
	})
	if err != nil {
		return err
	}
	listener := dispatch.Config{Endpoints: s.endpoints, MaxConnections: cfg.MaxConnections, Log: s.Hub.Log}
	if !cfg.WaitWhenFull {
		listener.Refusal = "ERROR Too many open connections\r\n"
	}
	for _, w := range s.Workers {
		listener.Queues = append(listener.Queues, w.Queue())
		for _, endpoint := range s.udpEndpoints {
			if err := w.ServeUDP(endpoint); err != nil {
				return err
			}
		}
	}
	s.Listener, err = dispatch.New(listener)
	return err
}

func (s *Server) addCluster() (err error) {
	var member cluster.Member = cluster.Plain{}
	if s.config.Cluster.Group != "" {
		s.Group = replication.New(s.config, s.Cache, s.Hub, s.options.Account)
		member = s.Group
	}
	if s.config.Cluster.Enabled() {
		s.Cluster, err = cluster.New(&s.config.Cluster, s.Cache, s.Hub, s.Addrs(), member)
	}
	if err != nil || s.Cluster == nil {
		return err
	}
	s.Peers = peer.New(s.config, s.Cluster.Addr(), s.options.Certs, s.options.Users, s.options.Account)
	s.Cache.Unplace()
	s.Cluster.UsePeers(s.config, s.Peers)
	if s.Group != nil {
		s.Group.UseTLS(s.Peers.TLS)
		s.Group.OnRole(s.Cluster.SetRole)
	}
	return s.Peers.CheckCertificate()
}

// Start starts the workers and the listener thread. It does not join the cluster.
func (s *Server) Start() error {
	cpus, err := s.workerCPUs()
	if err != nil {
		return err
	}
	if tier := s.Cache.Flash(); tier != nil {
		if err := tier.Start(); err != nil {
			return fmt.Errorf("%w: %w", cache.ErrFlash, err)
		}
	}
	s.setMaxConnections(s.config.MaxConnections)
	s.started = true
	if s.metrics != nil {
		s.metrics.Start(s.reports, s.Ready)
	}
	commands := &admin.Admin{
		Config: s.config, Hub: s.Hub, Cache: s.Cache, Reports: s.reports, Life: s, Certs: s.options.Certs, Cluster: s.Cluster, Group: s.Group,
	}
	verbs := commands.Verbs()
	var peers protocol.Peers
	if s.Peers != nil {
		peers = s.Peers
		s.Listener.ExpectPeers()
		for _, worker := range s.Workers {
			worker.UsePeers(s.Peers, protocol.DialectOf(s.config.Dialect).Name)
		}
	}
	for i, worker := range s.Workers {
		factory := codecs.NewFactory(s.config, s.options.Users, peers, s.Hub, verbs, s.reports)
		run := func() error { return worker.Run(factory) }
		if cpus != nil {
			run = s.onCPU(cpus[i%len(cpus)], run)
		}
		s.run(run)
	}
	s.run(s.Listener.Run)
	return nil
}

// run starts a thread that the server cannot do without.
func (s *Server) run(thread func() error) {
	s.threads.Go(func() error {
		err := thread()
		if err != nil {
			s.Shutdown()
		}
		return err
	})
}

// MetricsAddr returns where metrics are served, or nil.
func (s *Server) MetricsAddr() net.Addr {
	if s.metrics == nil {
		return nil
	}
	return s.metrics.Addr()
}

// Stop closes the listeners and every connection, and frees the cache. It
// returns the failure of a thread, if one has failed.
func (s *Server) Stop() error { return s.StopAfter(func() error { return nil }) }

// StopAfter is Stop with a last use of the cache, once nothing else can change it.
func (s *Server) StopAfter(last func() error) error {
	if s.stopped {
		return nil
	}
	s.stopped = true
	if s.Cache != nil && s.Cache.Flash() != nil {
		s.Cache.Flash().Stop()
	}
	if s.Cluster != nil {
		s.Cluster.Stop()
	}
	if s.Group != nil {
		s.Group.Stop()
	}
	err := s.stopServing()
	if s.metrics != nil {
		err = errors.Join(err, s.metrics.Stop())
	}
	if s.Cache == nil {
		return err
	}
	s.Cache.Jobs.Stop()
	return errors.Join(err, last(), s.Cache.Close())
}

func (s *Server) stopServing() (err error) {
	if s.started {
		err = s.Listener.Stop()
		for _, worker := range s.Workers {
			worker.Stop()
		}
		err = errors.Join(err, s.threads.Wait())
	} else {
		for _, worker := range s.Workers {
			worker.Close()
		}
		if s.Listener != nil {
			err = s.Listener.Close()
		} else {
			for _, endpoint := range s.endpoints {
				endpoint.Close()
			}
		}
	}
	for _, endpoint := range s.udpEndpoints {
		_ = endpoint.Socket.Close()
	}
	return err
}

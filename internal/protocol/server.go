package protocol

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/quiver-cache/quiver/dispatch"
	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/cache/jobs"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/observe/events"
	"github.com/quiver-cache/quiver/internal/observe/stats"
	"github.com/quiver-cache/quiver/internal/security/auth"
	"github.com/quiver-cache/quiver/internal/security/certs"
	"github.com/quiver-cache/quiver/internal/wire"
)

// Server is what all workers share. Its fields are set before any of them runs.
type Server struct {
	Config *config.Config
	Log    zerolog.Logger
	// Clock never runs backwards. Started is its first reading.
	Clock   func() time.Time
	Started time.Time

	Engine   engine.Engine
	Buffers  *wire.Budget
	Listener *dispatch.Dispatcher
	Workers  []*Worker

	// Users is nil if no login is needed, and Certs if there is no TLS.
	Users *auth.Users
	Certs *certs.Store

	// Cluster is nil without -z.
	Cluster Cluster

	// Shutdown asks the process to exit, and returns at once.
	Shutdown func()
	// Provision, if set, readies the process for so many connections.
	Provision func(connections int)

	// Verbosity is 1 to log errors of connections, 2 for their commands too, and
	// 3 for their states.
	Verbosity atomic.Int32

	// ScrubCount and MaxStatsPrefixes are among the [Tunables].
	ScrubCount, MaxStatsPrefixes atomic.Int64

	// Replication is nil outside a replication group.
	Replication Replication

	Jobs *jobs.Runner
	// Timings is nil unless metrics are served.
	Timings Timings

	// The feed says whether Detail and LongQueries are on.
	Feed        events.Feed
	Detail      stats.Detail
	LongQueries events.Detector

	flushes        delayedFlushes
	departure      departure
	baseline       atomic.Pointer[Snapshot]
	changingLimits sync.Mutex

	pastDate, silentTooLarge notice
}

// Prepare readies what administration needs, once Config, Log and Clock are set.
func (s *Server) Prepare() {
	s.ScrubCount.Store(defaultScrubCount)
	s.MaxStatsPrefixes.Store(defaultMaxStatsPrefixes)
	s.Jobs = jobs.New(s.Config.DumpDir, s.Log, s.Clock)
	s.Feed.Switch(events.PrefixUse, s.Config.DetailOn && !s.Config.ForbidDetail)
}

// NewWorker adds a worker, whose Loop the caller sets.
func (s *Server) NewWorker() *Worker {
	w := &Worker{
		Server:  s,
		Dialect: &dialects[s.Config.Dialect],
		Engine:  s.Engine.NewHandle(),
		Buffers: wire.NewPool(s.Buffers),
		HotKeys: new(stats.HotKeys),
		Now:     engine.Time(s.Clock().Unix()),
	}
	if s.Replication != nil {
		w.gate = ClosedGate
	}
	s.Workers = append(s.Workers, w)
	return w
}

// notice is a warning that is worth one line in the life of a server.
type notice struct{ given atomic.Bool }

func (n *notice) warn(log *zerolog.Logger, message string) {
	if !n.given.Load() && !n.given.Swap(true) {
		log.Warn().Msg(message)
	}
}

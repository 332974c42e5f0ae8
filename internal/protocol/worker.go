package protocol

import (
	"iter"
	"sync/atomic"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/observe/stats"
	"github.com/quiver-cache/quiver/internal/wire"
)

// Loop is a worker's event loop, as seen from a codec.
type Loop interface {
	// Post runs job on the worker, or reports false if that has stopped. It may
	// be called from any goroutine.
	Post(job func()) bool
	// Sessions lists the worker's connections with the names of their states.
	// Only the worker may call it.
	Sessions() iter.Seq2[*Session, string]
}

// Worker is what the connections of one event loop share. Other goroutines may
// use only Loop.Post and read Counters, Connections and HotKeys.
type Worker struct {
	Server  *Server
	Dialect *Dialect
	Loop    Loop

	Engine  engine.Handle
	Buffers *wire.Pool
	// Now is read once for each batch of events.
	Now engine.Time

	// gate is nil outside a replication group, and holding is its Hold.
	gate    *Gate
	holding bool

	sampler sampler

	Counters    stats.Counters
	Connections atomic.Int64
	HotKeys     *stats.HotKeys

	// metaDeleter is the latest session to send md, for the sake of watchers.
	metaDeleter *Session

	// Scratch for the operations in this package. They are fields because a local
	// would escape through the engine's interface and be allocated.
	req       engine.Request
	item      engine.Item
	storedKey []byte
}

// Tick moves the worker's clock, and the server's with it.
func (w *Worker) Tick(now engine.Time) {
	w.Now = now
	w.sampler.tick()
	w.Server.tick(now)
}

// maxRelativeExptime is the longest lifetime in seconds; more is a Unix time.
const maxRelativeExptime = 30 * 24 * 60 * 60

// Expiry turns a protocol's exptime into a time. A date beyond the engine's clock
// becomes the last that it has.
func (w *Worker) Expiry(exptime int64) engine.Time {
	switch {
	case exptime == 0:
		return engine.Never
	case exptime == -1 && w.Dialect.StickyItems:
		return engine.Sticky
	case exptime < 0:
		return engine.Expired
	case exptime <= maxRelativeExptime:
		return w.Now + engine.Time(exptime)
	case exptime <= int64(w.Now):
		w.Counters.Inc(stats.PastDates)
		w.Server.pastDate.warn(&w.Server.Log,
			"a client sent a lifetime above 30 days, which is read as a Unix time and has passed; exptime_past_date counts these")
		return engine.Expired
	default:
		return engine.Time(min(exptime, int64(engine.Sticky-1)))
	}
}

// SecondsLeft returns an item's remaining life, or -1 if it does not expire.
func (w *Worker) SecondsLeft(expiry engine.Time) int64 {
	if expiry == engine.Never || expiry == engine.Sticky {
		return -1
	}
	return max(int64(expiry)-int64(w.Now), 0)
}

func (w *Worker) countLogin(ok bool) {
	w.Counters.Inc(stats.AuthCmds)
	if !ok {
		w.Counters.Inc(stats.AuthErrors)
	}
}

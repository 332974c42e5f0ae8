package report

import (
	"cmp"
	"sync/atomic"

	"github.com/quiver-cache/quiver/dispatch"
	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/cache/flash"
	"github.com/quiver-cache/quiver/internal/cluster"
	"github.com/quiver-cache/quiver/internal/cluster/replication"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/observe"
	"github.com/quiver-cache/quiver/internal/observe/events"
	"github.com/quiver-cache/quiver/internal/observe/stats"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/security/certs"
	"github.com/quiver-cache/quiver/internal/wire"
)

// DefaultMaxPrefixes is the first value of [Source.MaxPrefixes].
const DefaultMaxPrefixes = 50

// Source is the parts of a server that its reports and metrics read.
type Source struct {
	Config   *config.Config
	Hub      *observe.Hub
	Cache    *cache.Cache
	Buffers  *wire.Budget
	Listener *dispatch.Dispatcher
	Loops    []protocol.Loop
	// Each of these is nil if the server does without it.
	Certs   *certs.Store
	Cluster *cluster.Node
	Group   *replication.Group

	// MaxPrefixes bounds a listing of prefixes.
	MaxPrefixes atomic.Int64
	// baseline is the totals at the last "stats reset".
	baseline atomic.Pointer[Totals]
}

// Totals are a server's figures at about one moment. Their counters run from the
// start of the process.
type Totals struct {
	// Counters and Classes are sums over the workers.
	Counters [stats.MaxCounters]uint64
	Classes  [engine.Classes][stats.ClassCounters]uint64

	Engine   engine.Stats
	Limits   engine.Limits
	Flash    flash.Stats
	Listener dispatch.Stats
	Watchers events.Stats

	BufferBytes, ExtraBufferBytes int64
	DetailDropped                 int64
}

// Totals reads the figures, from any goroutine.
func (s *Source) Totals() *Totals {
	now := &Totals{
		Engine: s.Cache.Stats(), Limits: s.Cache.Limits(), Listener: s.Listener.Stats(),
		BufferBytes: s.Buffers.Bytes(), ExtraBufferBytes: s.Buffers.ExtraBytes(),
		Watchers: s.Hub.Events.Stats(), DetailDropped: s.Hub.Detail.Dropped(),
	}
	if tier := s.Cache.Flash(); tier != nil {
		now.Flash = tier.Stats()
	}
	for _, w := range s.Hub.Recorders {
		for counter := range stats.Definitions() {
			now.Counters[counter] += w.Counters.Load(stats.Counter(counter))
		}
		for class := range uint8(engine.Classes) {
			for counter := range stats.ClassCounters {
				now.Classes[class][counter] += w.Counters.LoadClass(class, counter)
			}
		}
	}
	return now
}

// reset makes "stats" count from now. No counter is cleared, so workers
// need not be told, and metrics never run backwards.
func (s *Source) reset() {
	s.baseline.Store(s.Totals())
	s.Hub.Detail.Clear()
	s.Cache.ResetEstimate()
}

// sinceReset returns the figures at the last reset, which are all zero
// before the first, and the present ones.
func (r *Report) sinceReset() (base, now *Totals) {
	r.cache.ChargeWholeCache()
	return cmp.Or(r.source.baseline.Load(), new(Totals)), r.source.Totals()
}

package protocol

import (
	"github.com/quiver-cache/quiver/dispatch"
	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/observe/events"
	"github.com/quiver-cache/quiver/internal/observe/stats"
)

// Snapshot is a server's figures at about one moment. Its counters run from the
// start of the process.
type Snapshot struct {
	// Counters and Classes are sums over the workers.
	Counters [stats.MaxCounters]uint64
	Classes  [engine.Classes][stats.ClassCounters]uint64

	Engine   engine.Stats
	Limits   engine.Limits
	Listener dispatch.Stats
	Feed     events.Stats

	BufferBytes, ExtraBufferBytes int64
	DetailDropped                 int64
}

// Snapshot reads the figures, from any goroutine.
func (s *Server) Snapshot() *Snapshot {
	now := &Snapshot{
		Engine: s.Engine.Stats(), Limits: s.Engine.Limits(), Listener: s.Listener.Stats(),
		BufferBytes: s.Buffers.Bytes(), ExtraBufferBytes: s.Buffers.ExtraBytes(),
		Feed: s.Feed.Stats(), DetailDropped: s.Detail.Dropped(),
	}
	for _, w := range s.Workers {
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

// ResetStats makes "stats" count from now. No counter is cleared, so workers
// need not be told, and metrics never run backwards.
func (s *Server) ResetStats() {
	s.baseline.Store(s.Snapshot())
	s.Detail.Clear()
}

// SinceReset returns the figures at the last ResetStats, which are all zero
// before the first, and the present ones.
func (s *Server) SinceReset() (base, now *Snapshot) {
	if base = s.baseline.Load(); base == nil {
		base = new(Snapshot)
	}
	return base, s.Snapshot()
}

package protocol

import (
	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/record"
	"github.com/quiver-cache/quiver/internal/snapshot"
)

// Cache returns what a snapshot or a dump is taken of.
func (s *Server) Cache() snapshot.Cache {
	cache := snapshot.Cache{Engine: s.Engine, Flags: s.Config.Limits, Workers: s.Config.Workers, Now: func() engine.Time { return engine.Time(s.Clock().Unix()) }}
	f := &s.flushes
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.all != engine.Never {
		cache.DelayedFlushes = []record.Control{{Kind: record.DelayedFlush, Time: f.all}}
	}
	for prefix, at := range f.prefixes {
		cache.DelayedFlushes = append(cache.DelayedFlushes, record.Control{Kind: record.DelayedPrefixFlush, Time: at, Data: []byte(prefix)})
	}
	return cache
}

// Resume takes over the delayed flushes of a cache that has been loaded, before
// any worker runs, and catches up with the time that the load took.
func (s *Server) Resume(cache *snapshot.Cache) {
	f := &s.flushes
	f.mu.Lock()
	f.prefixes = map[string]engine.Time{}
	for _, flush := range cache.DelayedFlushes {
		if flush.Kind == record.DelayedFlush {
			f.all = flush.Time
		} else {
			f.prefixes[string(flush.Data)] = flush.Time
		}
	}
	f.mu.Unlock()
	s.tick(cache.Now())
}

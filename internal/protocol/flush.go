package protocol

import (
	"sync"
	"sync/atomic"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/observe/stats"
)

// MaxDelayedPrefixes bounds the prefixes that may wait for a flush at once.
const MaxDelayedPrefixes = 16384

// delayedFlushes are flushes whose time has not come. A later flush of the same
// keys takes the place of one that is waiting.
type delayedFlushes struct {
	mu       sync.Mutex
	now      engine.Time
	all      engine.Time
	prefixes map[string]engine.Time
	// suspended keeps them waiting past their time.
	suspended bool
	revision  atomic.Uint64
}

// tick runs the flushes that are due. Every worker passes through here before it
// serves a request in a new second, so none sees an item that should be gone.
func (s *Server) tick(now engine.Time) {
	f := &s.flushes
	f.mu.Lock()
	defer f.mu.Unlock()
	if now <= f.now {
		return
	}
	f.now = now
	s.Engine.Tick(now)
	s.runDueFlushes()
}

// runDueFlushes needs the flushes' lock.
func (s *Server) runDueFlushes() {
	f := &s.flushes
	if f.suspended {
		return
	}
	if f.all.Passed(f.now) {
		f.all = engine.Never
		f.revision.Add(1)
		s.Engine.Flush()
	}
	var due [][]byte
	for prefix, at := range f.prefixes {
		if at.Passed(f.now) {
			delete(f.prefixes, prefix)
			f.revision.Add(1)
			due = append(due, []byte(prefix))
		}
	}
	s.Engine.FlushPrefixes(due)
}

// flushTime returns when a flush with this delay is due, or Never for at once.
func (s *Session) flushTime(delay int64) engine.Time {
	if delay <= 0 || delay > maxRelativeExptime && delay <= int64(s.Now) {
		return engine.Never
	}
	return s.Expiry(delay)
}

func (s *Session) admitFlush() engine.Status {
	if status := s.AdmitWrite(); status != engine.OK {
		return status
	}
	if s.Server.Config.ForbidFlush {
		return Forbidden
	}
	return engine.OK
}

// Flush empties the cache now, or after a delay that is read as an exptime.
func (s *Session) Flush(delay int64) engine.Status {
	s.Counters.Inc(stats.CmdFlush)
	if status := s.admitFlush(); status != engine.OK {
		return status
	}
	f := &s.Server.flushes
	f.mu.Lock()
	defer f.mu.Unlock()
	f.revision.Add(1)
	if f.all = s.flushTime(delay); f.all == engine.Never {
		s.Server.Engine.Flush()
	}
	return engine.OK
}

// FlushPrefix is Flush for one prefix. It gives NotFound if that has no items,
// unless it is the empty one, and NoMemory if too many are waiting.
func (s *Session) FlushPrefix(prefix []byte, delay int64) engine.Status {
	s.Counters.Inc(stats.CmdFlushPrefix)
	if status := s.admitFlush(); status != engine.OK {
		return status
	}
	s.Server.Detail.Forget(prefix)
	f := &s.Server.flushes
	f.mu.Lock()
	defer f.mu.Unlock()
	if _, found := s.Server.Engine.Prefix(prefix); !found && len(prefix) > 0 {
		return engine.NotFound
	}
	if delay > 0 || f.prefixes[string(prefix)] != engine.Never {
		f.revision.Add(1)
	}
	delete(f.prefixes, string(prefix))
	at := s.flushTime(delay)
	switch {
	case at == engine.Never:
		s.Server.Engine.FlushPrefix(prefix)
	case len(f.prefixes) == MaxDelayedPrefixes:
		return engine.NoMemory
	case f.prefixes == nil:
		f.prefixes = map[string]engine.Time{string(prefix): at}
	default:
		f.prefixes[string(prefix)] = at
	}
	return engine.OK
}

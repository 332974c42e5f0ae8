package record

import (
	"maps"

	"github.com/quiver-cache/quiver/engine"
)

// MaxDelayedPrefixes bounds the prefixes that may wait for a flush at once.
const MaxDelayedPrefixes = 16384

// FlushSchedule is the flushes whose time has not come. A later flush of the same
// keys takes the place of one that is waiting. The zero value has none.
type FlushSchedule struct {
	// All is Never unless the whole cache is to be flushed.
	All      engine.Time
	Prefixes map[string]engine.Time
}

// Clone returns a schedule that shares nothing with this one.
func (s FlushSchedule) Clone() FlushSchedule { return FlushSchedule{s.All, maps.Clone(s.Prefixes)} }

// AddPrefix schedules a flush of a prefix, or reports that too many are waiting.
func (s *FlushSchedule) AddPrefix(prefix []byte, at engine.Time) bool {
	delete(s.Prefixes, string(prefix))
	if len(s.Prefixes) == MaxDelayedPrefixes {
		return false
	}
	if s.Prefixes == nil {
		s.Prefixes = map[string]engine.Time{}
	}
	s.Prefixes[string(prefix)] = at
	return true
}

// Pop moves one flush from the schedule to a control record, the whole cache's
// first. It reports false if none is left.
func (s *FlushSchedule) Pop(control *Control) bool {
	if s.All != engine.Never {
		*control, s.All = Control{Kind: DelayedFlush, Time: s.All}, engine.Never
		return true
	}
	for prefix, at := range s.Prefixes {
		delete(s.Prefixes, prefix)
		*control = Control{Kind: DelayedPrefixFlush, Time: at, Data: []byte(prefix)}
		return true
	}
	return false
}

package cache

import (
	"maps"

	"github.com/quiver-cache/quiver/engine"
)

const preemptedSeconds, maxPreempted = 5, 4096

// preempted has the prefixes that other nodes have lately flushed here. The Java client sends
// a flush_prefix to every node, and fails if any says NOT_FOUND. Each node passes it on, so
// all but the first would. The flushes' lock guards it.
type preempted struct {
	until map[string]engine.Time
	// allUntil stands for those that there was no room for.
	allUntil engine.Time
}

func (p *preempted) note(prefix []byte, now engine.Time) {
	if len(p.until) == maxPreempted && now >= p.allUntil {
		maps.DeleteFunc(p.until, func(_ string, until engine.Time) bool { return until <= now })
	}
	switch {
	case p.until == nil:
		p.until = map[string]engine.Time{}
	case len(p.until) == maxPreempted:
		p.allUntil = now + preemptedSeconds
		return
	}
	p.until[string(prefix)] = now + preemptedSeconds
}

func (p *preempted) has(prefix []byte, now engine.Time) bool {
	return now < max(p.until[string(prefix)], p.allUntil)
}

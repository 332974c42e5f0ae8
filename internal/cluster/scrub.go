package cluster

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/cluster/ring"
)

const (
	// sparedPrefix holds what belongs to the node itself, such as the heartbeat's item.
	sparedPrefix = "arcus"
	// busyPause is how long a scrub that is due waits for another to end.
	busyPause = time.Second
)

// scrubber drops the keys that the ring gives to other members. Left in place,
// they would come back stale if their new owner went away.
type scrubber struct {
	placement atomic.Pointer[placement] // Nil unless the node is on the ring.
	shardKey  bool
	start     func(stale func(key []byte) bool) error

	mu  sync.Mutex
	due *time.Timer // Nil unless a scrub is waiting.
}

type placement struct {
	*ring.Ring
	self string
}

// setRing puts off the scrub by delay if a member is new, which gives clients
// time to hear of it.
func (s *scrubber) setRing(self string, members []string, delay time.Duration) {
	if !slices.Contains(members, self) {
		s.suspend()
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.placement.Swap(&placement{ring.New(members, s.shardKey), self})
	if slices.ContainsFunc(members, func(member string) bool {
		return member != self && (before == nil || !slices.Contains(before.Members(), member))
	}) {
		s.schedule(delay)
	}
}

// schedule needs mu.
func (s *scrubber) schedule(delay time.Duration) {
	s.cancel()
	var timer *time.Timer
	timer = time.AfterFunc(delay, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.due != timer {
			return
		}
		s.due = nil
		if s.start(s.stale) != nil {
			s.schedule(busyPause)
		}
	})
	s.due = timer
}

// cancel needs mu.
func (s *scrubber) cancel() {
	if s.due != nil {
		s.due.Stop()
		s.due = nil
	}
}

// suspend also makes a scrub that is running spare every key.
func (s *scrubber) suspend() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.placement.Store(nil)
	s.cancel()
}

// stale asks the latest ring, so if a member leaves during a scrub, the keys that
// come back to this node are kept.
func (s *scrubber) stale(key []byte) bool {
	p := s.placement.Load()
	return p != nil && string(engine.PrefixOf(key)) != sparedPrefix && p.Owner(string(key)) != p.self
}

// ScrubStale starts a scrub now. It fails with jobs.ErrBusy, or off the ring.
func (n *Node) ScrubStale() error {
	if n.scrubber.placement.Load() == nil {
		return errors.New("the node is not on the ring")
	}
	return n.scrubber.start(n.scrubber.stale)
}

package protocol

import (
	"github.com/quiver-cache/quiver/engine"
)

// ChangeLimits lets change edit the engine's limits, and applies them unless it
// fails. Concurrent changes of different limits do not undo each other.
func (s *Server) ChangeLimits(change func(*engine.Limits) error) error {
	s.changingLimits.Lock()
	defer s.changingLimits.Unlock()
	limits := s.Engine.Limits()
	if err := change(&limits); err != nil {
		return err
	}
	return s.Engine.SetLimits(limits)
}

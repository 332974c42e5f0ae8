package server

import (
	"errors"
	"fmt"
	"net"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/observe/metrics"
)

// observers is what watches a server from beside the request path.
type observers struct {
	// metrics is nil unless it has been given an address.
	metrics *metrics.Endpoint
	// last is set by StopAfter.
	last func() error
}

// prepareObservers runs before the engine is built, and may add to its settings.
func (s *Server) prepareObservers(engineConfig *engine.Config) (err error) {
	cfg := s.shared.Config
	s.shared.Prepare()
	if !cfg.ForbidWatch {
		engineConfig.Evicted = s.shared.Evicted
	}
	if cfg.MetricsAddress != "" {
		if s.observers.metrics, err = metrics.Listen(s.shared); err != nil {
			return fmt.Errorf("%w for metrics on %s: %w", ErrListen, cfg.MetricsAddress, rootCause(err))
		}
	}
	return nil
}

// startObservers runs once the workers and the listener exist.
func (s *Server) startObservers() {
	if s.observers.metrics != nil {
		s.observers.metrics.Start()
		s.shared.Log.Info().Stringer("address", s.MetricsAddr()).Msg("serving metrics")
	}
}

// stopObservers runs after the workers have stopped, while the engine is still open.
func (s *Server) stopObservers() (err error) {
	s.shared.Jobs.Stop()
	if s.observers.metrics != nil {
		err = s.observers.metrics.Stop()
	}
	if s.observers.last != nil {
		err = errors.Join(err, s.observers.last())
	}
	return err
}

// StopAfter is Stop with a last use of the cache, once nothing else can change it.
func (s *Server) StopAfter(last func() error) error {
	s.observers.last = last
	return s.Stop()
}

// MetricsAddr returns where metrics are served, or nil.
func (s *Server) MetricsAddr() net.Addr {
	if s.observers.metrics == nil {
		return nil
	}
	return s.observers.metrics.Addr()
}

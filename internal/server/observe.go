package server

import "github.com/quiver-cache/quiver/engine"

// observers is what watches a server from beside the request path.
type observers struct{}

// prepareObservers runs before the engine is built, and may add to its settings.
func (s *Server) prepareObservers(*engine.Config) error { return nil }

// startObservers runs once the workers and the listener exist.
func (s *Server) startObservers() {}

// stopObservers runs after the workers have stopped, while the engine is still open.
func (s *Server) stopObservers() error { return nil }

package server

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/quiver-cache/quiver/internal/protocol/admin"
)

const (
	// A shutdown without a delay looks this often whether clients are still
	// leaving, and waits for them no longer than drainLimit.
	drainInterval = 200 * time.Millisecond
	drainLimit    = 2 * time.Second

	// pointOfNoReturn is how long before the exit its time can no longer be changed.
	pointOfNoReturn = time.Second
)

// departure is a shutdown that has been announced.
type departure struct {
	announced atomic.Bool

	mu    sync.Mutex
	due   time.Time
	timer *time.Timer
}

// Shutdown implements [admin.Life].
func (s *Server) Shutdown() { s.shuttingDown.Do(func() { close(s.shutdown) }) }

// ShutdownRequested is closed when a client, or a failure, asks for the process to exit.
func (s *Server) ShutdownRequested() <-chan struct{} { return s.shutdown }

// Ready implements [admin.Life].
func (s *Server) Ready() bool {
	switch {
	case s.departure.announced.Load():
		return false
	case s.Group != nil: // It needs no ZooKeeper session while its members hear each other.
		return s.Group.Status().Ready && s.Cluster.Placed()
	}
	return s.Cluster == nil || s.Cluster.Ready()
}

// ShutdownAfter implements [admin.Life].
func (s *Server) ShutdownAfter(delay time.Duration) bool {
	d := &s.departure
	d.mu.Lock()
	defer d.mu.Unlock()
	now := s.Hub.Clock()
	if d.announced.Swap(true) && (d.due.Sub(now) < pointOfNoReturn || !d.timer.Stop()) {
		return false
	}
	if s.Cluster == nil {
		s.Listener.StopListening()
	} else {
		s.Cluster.Depart()
		go s.stopListeningWhenDeparted()
	}
	if delay == admin.WhenDrained {
		open := s.Listener.Stats().Open
		d.due, d.timer = now.Add(drainLimit), time.AfterFunc(drainInterval, func() { s.drain(open) })
	} else {
		d.due, d.timer = now.Add(delay), time.AfterFunc(delay, s.Shutdown)
	}
	return true
}

// stopListeningWhenDeparted keeps the port open for the nodes that forward to this one.
func (s *Server) stopListeningWhenDeparted() {
	select {
	case <-s.Cluster.Departed():
	case <-s.shutdown:
		return
	}
	if !s.Cluster.Needed() {
		s.Listener.StopListening()
	}
}

func (s *Server) drain(before int64) {
	for waited := drainInterval; waited < drainLimit; waited += drainInterval {
		open := s.Listener.Stats().Open
		if open == 0 || open >= before {
			break
		}
		before = open
		time.Sleep(drainInterval)
	}
	s.Shutdown()
}

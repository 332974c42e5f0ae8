package protocol

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// A shutdown without a delay looks this often whether clients are still
	// leaving, and waits for them no longer than drainLimit.
	drainInterval = 200 * time.Millisecond
	drainLimit    = 2 * time.Second

	// pointOfNoReturn is how long before the exit its time can no longer be changed.
	pointOfNoReturn = time.Second
)

// WhenDrained is the delay of a shutdown that waits for clients to stop leaving.
const WhenDrained time.Duration = -1

// departure is a shutdown that has been announced.
type departure struct {
	announced atomic.Bool

	mu    sync.Mutex
	due   time.Time
	timer *time.Timer
}

// Ready reports whether the server wants traffic.
func (s *Server) Ready() bool {
	return !s.departure.announced.Load() && (s.Cluster == nil || s.Cluster.Ready()) &&
		(s.Replication == nil || s.Replication.Status().Listed)
}

// ShutdownAfter leaves the cluster, stops listening, and
// asks the process to exit after the delay. It replaces an earlier request, or
// reports false if that is about due.
func (s *Server) ShutdownAfter(delay time.Duration) bool {
	d := &s.departure
	d.mu.Lock()
	defer d.mu.Unlock()
	now := s.Clock()
	if d.announced.Swap(true) && (d.due.Sub(now) < pointOfNoReturn || !d.timer.Stop()) {
		return false
	}
	if s.Cluster != nil {
		s.Cluster.Depart()
	}
	s.Listener.StopListening()
	if delay == WhenDrained {
		open := s.Listener.Stats().Open
		d.due, d.timer = now.Add(drainLimit), time.AfterFunc(drainInterval, func() { s.drain(open) })
	} else {
		d.due, d.timer = now.Add(delay), time.AfterFunc(delay, s.Shutdown)
	}
	return true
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

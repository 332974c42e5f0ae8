package server

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/quiver-cache/quiver/internal/protocol/admin"
)

const (
	// A server that waits for its clients to leave counts them this often, for no longer than drainLimit.
	drainInterval = 200 * time.Millisecond
	drainLimit    = 2 * time.Second
	// A member that is about to exit looks this often whether it still owes replies, for no longer than dismissLimit.
	dismissInterval = 20 * time.Millisecond
	dismissLimit    = 10 * time.Second

	// pointOfNoReturn is how long before the exit its time can no longer be changed.
	pointOfNoReturn = time.Second
)

// departure is a shutdown that has been announced.
type departure struct {
	announced atomic.Bool

	mu    sync.Mutex
	due   time.Time
	timer *time.Timer

	// seeingOff starts the wait for a member's clients, and deserted is closed at its end.
	seeingOff sync.Once
	deserted  chan struct{}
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
		s.depart()
	}
	if delay == admin.WhenDrained {
		open := s.Listener.Stats().Open
		d.due, d.timer = now.Add(drainLimit), time.AfterFunc(drainInterval, func() { s.drain(open) })
	} else {
		d.due, d.timer = now.Add(delay), time.AfterFunc(delay, s.Shutdown)
	}
	return true
}

// depart begins to leave the cluster. The channel is closed when the clients have had their time to leave too.
func (s *Server) depart() <-chan struct{} {
	d := &s.departure
	d.seeingOff.Do(func() {
		d.deserted = make(chan struct{})
		s.Cluster.Depart()
		go func() {
			defer close(d.deserted)
			<-s.Cluster.Departed()
			s.seeClientsOff()
		}()
	})
	return d.deserted
}

// seeClientsOff leaves the closing to the clients. One that follows the cache list closes when it has
// heard of the change and has its last replies. If the server closed first, those would be in doubt.
func (s *Server) seeClientsOff() {
	s.departure.announced.Store(true)
	if !s.Cluster.Needed() { // Otherwise other nodes still forward to this one.
		s.Listener.StopListening()
	}
	for range drainLimit / drainInterval {
		time.Sleep(drainInterval)
		if s.Listener.Stats().Open == 0 {
			return
		}
	}
}

// dismissClients lets those who have stayed finish their requests, just before the exit.
func (s *Server) dismissClients() {
	for waited := time.Duration(0); s.dismiss() && waited < dismissLimit; waited += dismissInterval {
		time.Sleep(dismissInterval)
	}
}

// dismiss is [statemachine.Worker.Dismiss] for every worker.
func (s *Server) dismiss() (busy bool) {
	for _, worker := range s.Workers {
		answer := make(chan bool, 1)
		if worker.Post(func() { answer <- worker.Dismiss() }) && <-answer {
			busy = true
		}
	}
	return busy
}

// drain exits once the clients have stopped leaving, as Arcus does.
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

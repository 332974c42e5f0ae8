package protocol

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/quiver-cache/quiver/engine"
)

// Gate says what becomes of the writes to a member of a replication group. It is
// never changed, only replaced.
type Gate struct {
	// Verdict is OK, Moved or NoMaster.
	Verdict engine.Status
	// Lease goes with OK, which holds only while that does.
	Lease *Lease
	// Refusal goes with Moved. It is the text protocol's line, with its CRLF.
	Refusal string
	// Hold makes connections wait for the next gate. Those that cannot get Verdict.
	Hold bool
}

// ClosedGate is a member's gate until it has a role.
var ClosedGate = &Gate{Verdict: NoMaster}

func (g *Gate) admit() engine.Status {
	if g.Verdict == engine.OK && !g.Lease.Valid() {
		return NoMaster
	}
	return g.Verdict
}

// Lease is a permission that ends by itself. The zero value has ended.
type Lease struct{ end atomic.Int64 }

// leaseEpoch turns the monotonic clock into a number.
var leaseEpoch = time.Now()

// Valid reads the clock, since no timer runs first in a process that was suspended.
func (l *Lease) Valid() bool { return int64(time.Since(leaseEpoch)) < l.end.Load() }

// Extend makes the lease last until end, which must come from time.Now.
func (l *Lease) Extend(end time.Time) { l.end.Store(int64(end.Sub(leaseEpoch))) }

// Revoke ends the lease.
func (l *Lease) Revoke() { l.end.Store(0) }

// SetGate returns once every worker obeys gate, so no write that an earlier one
// admitted is still running. Calls must not overlap, nor come from a worker.
func (s *Server) SetGate(gate *Gate) {
	// Only a master runs delayed flushes. Its replicas hear of them when it does.
	if gate.Verdict == engine.OK {
		s.suspendFlushes(false)
	} else {
		defer s.suspendFlushes(true)
	}
	var obeyed sync.WaitGroup
	for _, w := range s.Workers {
		obeyed.Add(1)
		if !w.Loop.Post(func() { w.obey(gate); obeyed.Done() }) {
			obeyed.Done()
		}
	}
	obeyed.Wait()
}

func (w *Worker) obey(gate *Gate) {
	released := w.holding && !gate.Hold
	if w.gate, w.holding = gate, gate.Hold; !released {
		return
	}
	for s := range w.Loop.Sessions() {
		if s.held {
			s.held = false
			s.Wake()
		}
	}
}

// Held reports whether the session must execute nothing until it is woken.
func (s *Session) Held() bool { return s.holding && s.hold() }

func (s *Session) hold() bool {
	s.held = !s.Replicating && s.Listener.Network() != "udp"
	return s.held
}

// Refusal returns the text protocol's reply to a write that was Moved.
func (w *Worker) Refusal() string { return w.gate.Refusal }

// takesWrites is AdmitWrite without the role, and without the clock.
func (w *Worker) takesWrites() bool { return w.gate == nil || w.gate.Verdict == engine.OK }

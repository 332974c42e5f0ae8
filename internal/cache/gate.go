package cache

import (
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
func (c *Cache) SetGate(gate *Gate) {
	// Only a master runs delayed flushes. Its replicas hear of them when it does.
	if gate.Verdict == engine.OK {
		c.suspendFlushes(false)
	} else {
		defer c.suspendFlushes(true)
	}
	c.OnWorkers(func(h *Handle) { h.obey(gate) })
}

func (h *Handle) obey(gate *Gate) {
	h.gate, h.holding = gate, gate.Hold
	if h.holding {
		return
	}
	for _, c := range h.held {
		c.held = false
		c.waker.Wake()
	}
	h.held = nil
}

// Held reports whether the client must execute nothing until it is woken.
func (c *Client) Held() bool { return c.handle.holding && c.hold() }

func (c *Client) hold() bool {
	if !c.NeverHeld && !c.held {
		c.held, c.handle.held = true, append(c.handle.held, c)
	}
	return !c.NeverHeld
}

// Refusal returns the text protocol's reply to a write that was Moved.
func (c *Client) Refusal() string { return c.handle.gate.Refusal }

// takesWrites is AdmitWrite without the role, and without the clock.
func (c *Client) takesWrites() bool {
	return c.handle.gate == nil || c.handle.gate.Verdict == engine.OK
}

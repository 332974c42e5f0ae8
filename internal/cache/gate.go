package cache

import (
	"sync/atomic"
	"time"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/security/auth"
)

// Gate says what becomes of the commands to a member of a replication group. It is
// never changed, only replaced.
type Gate struct {
	// Verdict is for writes: OK, Moved or NoMaster. With OK the cache logs its changes
	// and runs its clock. Otherwise it follows its master in both.
	Verdict engine.Status
	// Refusal goes with Moved. It is the text protocol's line, with its CRLF.
	Refusal string
	// Master goes with Moved too.
	Master Route
	// Hold makes connections wait for the next gate. Those that cannot get Verdict.
	Hold bool
	// Lease lets the member answer at all. Nil is one that has ended.
	Lease *Lease
	// Commit, unless nil, makes replies wait for the replicas.
	Commit *Commit
}

// ClosedGate is a member's gate until it has a role.
var ClosedGate = &Gate{Verdict: NoMaster}

// Lease is a permission that ends by itself. The zero value has ended.
type Lease struct{ end atomic.Int64 }

var leaseEpoch = time.Now().Add(-time.Millisecond)

// LeaseClock is the monotonic time, above 0, in which leases are counted.
func LeaseClock() time.Duration { return time.Since(leaseEpoch) }

// Valid reads the clock, since no timer runs first in a process that was suspended.
func (l *Lease) Valid() bool { return l != nil && int64(LeaseClock()) < l.end.Load() }

// Set makes the lease last until a time of [LeaseClock].
func (l *Lease) Set(end time.Duration) { l.end.Store(int64(end)) }

// SetGate returns once every worker obeys gate, so no write that an earlier one
// admitted is still running. Calls must not overlap, nor come from a worker.
func (c *Cache) SetGate(gate *Gate) {
	if gate.Verdict == engine.OK {
		c.lead()
	} else {
		defer c.follow()
	}
	c.OnWorkers(func(h *Handle) { h.obey(gate) })
}

func (h *Handle) obey(gate *Gate) {
	h.gate = gate
	h.epoch++
	if gate.Hold {
		return
	}
	for _, c := range h.held {
		c.held = false
		c.waker.Wake()
	}
	h.held = nil
}

// InGroup reports whether the client's commands pass a gate. Nothing else in this
// file, or about confirmations, concerns one that does not.
func (c *Client) InGroup() bool { return c.inGroup }

// Holding reports whether the gate makes clients wait.
func (c *Client) Holding() bool { return c.inGroup && c.handle.gate.Hold }

// WakeAfterHold has the client woken when the gate no longer does.
func (c *Client) WakeAfterHold() {
	if !c.held {
		c.held, c.handle.held = true, append(c.handle.held, c)
	}
}

// Refusal returns the text protocol's reply to a write that was Moved.
func (c *Client) Refusal() string { return c.handle.gate.Refusal }

// Received says that more requests have arrived. A lease that was valid before
// they came says nothing about them.
func (c *Client) Received() { c.leased, c.placed = false, false }

// MayRead reports whether the cache has every write that was acknowledged before the
// client's requests arrived. It reads the clock once for all of them.
func (c *Client) MayRead() bool { return !c.inGroup || c.leased || c.checkLease() }

func (c *Client) checkLease() bool {
	c.leased = c.handle.gate.Lease.Valid()
	return c.leased
}

// AdmitWrite returns OK if the client may change the cache. Every operation
// that could change it asks first, whatever the protocol.
func (c *Client) AdmitWrite() engine.Status {
	switch {
	case c.Role != auth.Full:
		return Denied
	case !c.inGroup:
		return engine.OK
	}
	return c.admitGroupWrite()
}

func (c *Client) admitGroupWrite() engine.Status {
	gate := c.handle.gate
	switch {
	case gate.Verdict != engine.OK:
		return gate.Verdict
	case !c.MayRead():
		return NoMaster
	}
	// Even a write that changes nothing waits: NOT_FOUND may rest on another's delete.
	c.wrote, c.handle.wrote = true, true
	c.dependOnLog()
	return engine.OK
}

// takesWrites is AdmitWrite without the role, and without the clock.
func (h *Handle) takesWrites() bool { return h.gate == nil || h.gate.Verdict == engine.OK }

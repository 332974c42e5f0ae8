package cluster

import "time"

// FailStop reports whether the node ends with its session, rather than pause.
func (n *Node) FailStop() bool { return n.failStop.Load() }

// SetFailStop chooses whether the node ends with its session.
func (n *Node) SetFailStop(on bool) { n.failStop.Store(on) }

// Heartbeat returns how long a beat may take, and what failures in a row may
// add up to before the node ends. A failStop of 0 means never.
func (n *Node) Heartbeat() (timeout, failStop time.Duration) { return n.heartbeat.limits() }

// SetBeatTimeout reports false for a value out of bounds.
func (n *Node) SetBeatTimeout(d time.Duration) bool {
	return n.heartbeat.change(func(timeout, _ *time.Duration) { *timeout = d })
}

// SetBeatFailStop reports false for a value out of bounds.
func (n *Node) SetBeatFailStop(d time.Duration) bool {
	return n.heartbeat.change(func(_, failStop *time.Duration) { *failStop = d })
}

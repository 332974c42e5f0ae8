package client

import (
	"errors"
	"slices"
	"sync/atomic"
	"time"
)

const (
	// outageGap is how long an outage is remembered while no call meets it.
	outageGap = 2 * time.Second
	// passOverTime is how long reads prefer other members to one that has failed a read.
	passOverTime = 500 * time.Millisecond
)

// An outage is a run of failures by a node that can still be dialled. All calls
// share it, so that they stop waiting for a failover that is overdue.
type outage struct {
	run atomic.Pointer[failureRun]
}

type failureRun struct{ first, last time.Time }

// note records a failure, and returns when the outage began.
func (o *outage) note() time.Time {
	now := time.Now()
	first := now
	if run := o.run.Load(); run != nil && now.Sub(run.last) < outageGap {
		first = run.first
	}
	o.run.Store(&failureRun{first, now})
	return first
}

func (o *outage) recent() bool {
	run := o.run.Load()
	return run != nil && time.Since(run.last) < passOverTime
}

// served ends n's outage, since it has answered a command of this kind.
func (r *retry) served(n *node) {
	o := &n.writes
	if r.readOnly {
		o = &n.reads
	}
	if o.run.Load() != nil { // Spares the usual call a write to shared memory.
		o.run.Store(nil)
	}
}

// awaitFailover reports whether a call may wait for the end of an outage that
// began at since. If so, the current attempt does not count against its limit.
// The call has a clock of its own, since it may meet one outage after another.
func (r *retry) awaitFailover(since time.Time) bool {
	if r.waitingSince.IsZero() {
		r.waitingSince = time.Now()
	}
	limit := r.router.cfg.FailoverTimeout
	if !r.view.replicated || time.Since(since) >= limit || time.Since(r.waitingSince) >= limit {
		return false
	}
	r.waiting = true
	return true
}

// judgeUnreachable waits only if some other member could take n's place. A listed
// owner's keys are never rehashed.
func (r *retry) judgeUnreachable(n *node, key, named string, e *unreachable) error {
	g := r.router.view.Load().groupOf(key, named)
	if g == nil {
		return notExecuted(e.cause)
	}
	if g.writer.Load() == n && g.members[0] != n {
		r.router.unreachable(n)
	}
	hasSuccessor := !errors.Is(e.cause, ErrAuth) &&
		slices.ContainsFunc(g.members, func(m *node) bool { return m != n && m.mayBeUp() })
	if hasSuccessor && r.awaitFailover(e.since) || g.choose(r.preference) != n {
		r.lastCause = e.cause
		return nil
	}
	return notExecuted(e.cause)
}

// judgeServerError tells a complaint about the command from a member's report
// that it cannot serve just now.
func (r *retry) judgeServerError(n *node, key, named string, e *ServerError) error {
	cause := unavailable(n.blame(e))
	switch {
	case !e.mayBeOutage():
		return e
	case r.readOnly && !r.view.replicated:
		return e
	case r.readOnly:
		if r.rereads(n, key, named) {
			r.lastCause = cause
			return nil
		}
	case !e.noMaster():
		return outcomeUnknown(n.blame(e))
	case r.awaitFailover(n.writes.note()):
		r.lastCause = cause
		return nil
	}
	return notExecuted(cause)
}

// rereads reports whether to repeat a read that n, a member of a group, has failed.
func (r *retry) rereads(n *node, key, named string) bool {
	if !r.view.replicated {
		return false
	}
	if r.awaitFailover(n.reads.note()) {
		return true
	}
	g := r.router.view.Load().groupOf(key, named)
	return g != nil && g.choose(r.preference) != n
}

// leaving returns a channel that is closed when a call should stop waiting for n.
// A paused master never answers, and its successor can serve a read at once. A
// write must hear from n, or its outcome is unknown.
func (r *retry) leaving(n *node) <-chan struct{} {
	if r.readOnly && r.view.replicated {
		return n.left
	}
	return nil
}

package insync

import (
	"slices"
	"time"
)

const (
	// linkTimeout is how long a link may be silent before the replica opens another.
	// It is forgetTime during a full copy, which would have to begin again.
	linkTimeout = time.Second
	// The pause between two links doubles while they fail. It reaches maxCopyDelay only
	// after full copies, so that a replica which cannot keep up does not wear out its master.
	minDialDelay, maxDialDelay, maxCopyDelay = 10 * time.Millisecond, 250 * time.Millisecond, 5 * time.Second
	// unlistedTimeout is how long clients may be unable to find the master before a replica that they
	// can find replaces it. The replica must have heard so from the store within listedTime.
	unlistedTimeout, listedTime = 5 * time.Second, 1500 * time.Millisecond
	// resignTimeout is how long a replica that is leaving waits to be removed from the in-sync set.
	resignTimeout = time.Second
)

// replica is what a member knows while it does not lead.
type replica struct {
	// link is the present one or 0, and links counts them all.
	link, links uint64
	// accepted says that the master has answered on the link, and copying that a full copy is under way.
	accepted, copying bool
	// termStart is where the master's term began.
	termStart uint64
	applied   uint64

	heardAt, dialAt, dialDelay time.Duration
	// echo is the heartbeat of the latest promise on the link.
	echo          time.Duration
	promisedUntil time.Duration
	lease         time.Duration
	resigned      bool
	masterCAS     uint64
	// unlistedAt is since when the store has listed this member and not its master, or 0.
	unlistedAt time.Duration
}

func (m *Machine) stepReplica(msg *Message) {
	r := &m.replica
	if r.link == 0 || msg.Link != r.link {
		return
	}
	r.heardAt = m.Now
	switch {
	case msg.Kind == Reject || msg.Kind == Closed:
		if msg.Resign && !r.resigned {
			r.resigned, r.lease, r.dialDelay = true, 0, 0
		}
		m.redial()
	case msg.Kind == Resume && !r.accepted:
		r.accepted, r.termStart, r.resigned = true, msg.Position.Offset, m.quitAt != 0
		m.enterTerm()
	case msg.Kind == Copy && !r.accepted:
		r.accepted, r.copying, r.resigned, r.lease = true, true, m.quitAt != 0, 0
		m.discard()
	case !r.accepted:
		m.redial()
	case msg.Kind == Damaged:
		m.logTerm, r.lease = 0, 0
		m.redial()
	case msg.Kind == Append:
		r.applied++
		m.enterTerm()
		m.ack()
	case msg.Kind == Copied && r.copying:
		r.copying, m.logTerm = false, m.state.Term
		m.ack()
	case msg.Kind == Heartbeat:
		m.answerHeartbeat(msg)
	}
}

// enterTerm notes that the log has reached the master's own part.
func (m *Machine) enterTerm() {
	if r := &m.replica; !r.copying && m.Head >= r.termStart {
		m.logTerm = m.state.Term
	}
}

func (m *Machine) answerHeartbeat(msg *Message) {
	r := &m.replica
	r.masterCAS = max(r.masterCAS, msg.CAS)
	// A master that no longer hears this replica, or another, cannot use a promise.
	if m.Now-msg.Echo < replicaTimeout && !msg.Stalled && !m.masterIsUnlisted() {
		r.echo, r.promisedUntil = msg.Stamp, m.Now+promiseTime
	}
	if msg.Lease > 0 && !r.resigned {
		r.lease, r.dialDelay = max(r.lease, min(msg.Echo, m.Now)+discount(min(msg.Lease, replicaTimeout))), 0
	}
	if msg.Transfer && msg.State != nil && msg.State.Version == m.state.Version && m.electable() && m.store.proposal == nil {
		m.claim(true)
		return
	}
	m.ack()
}

// noteListing follows each answer of the store.
func (m *Machine) noteListing() {
	r, listed := &m.replica, m.store.listed
	if m.master != nil || slices.Contains(listed, m.state.Master().Addr) || !slices.Contains(listed, m.cfg.Self.Addr) {
		r.unlistedAt = 0
	} else if r.unlistedAt == 0 {
		r.unlistedAt = m.Now
	}
}

func (m *Machine) masterIsUnlisted() bool {
	since := m.replica.unlistedAt
	return since != 0 && m.store.answeredAt-max(since, m.termSeenAt) > unlistedTimeout && m.Now-m.store.answeredAt < listedTime && m.electable()
}

func (m *Machine) ack() {
	r := &m.replica
	m.send(Message{
		Kind: Ack, To: m.state.Master(), Link: r.link,
		Stamp: m.Now, Echo: r.echo, Position: m.position(), Applied: r.applied, Resign: r.resigned,
	})
}

// resign gives up the replica's lease, so that the master need not wait for its end.
func (m *Machine) resign() {
	r := &m.replica
	r.resigned, r.lease = true, 0
	if r.accepted {
		m.ack()
	}
}

func (m *Machine) redial() {
	r := &m.replica
	limit := maxDialDelay
	if r.copying {
		limit, r.dialDelay = maxCopyDelay, max(r.dialDelay, maxDialDelay/2)
	}
	delay := min(r.dialDelay, limit)
	r.dialDelay = min(max(2*r.dialDelay, minDialDelay), maxCopyDelay)
	m.closeLink(delay)
}

// closeLink lets the next one be opened after the delay.
func (m *Machine) closeLink(delay time.Duration) {
	r := &m.replica
	r.link, r.accepted, r.copying, r.echo, r.dialAt = 0, false, false, 0, m.Now+delay
}

func (m *Machine) advanceReplica() {
	r, master := &m.replica, m.state.Master()
	inSync := m.state.Has(m.cfg.Self.ID)
	// A claim that is under way may make this member the master, which then has its own way to stop.
	if m.quitAt != 0 && (!inSync && m.store.proposal == nil || m.Now-m.quitAt > resignTimeout) {
		m.closeLink(0)
		m.done = true
		return
	}
	if r.unlistedAt != 0 && m.Now-m.store.answeredAt > listedTime/3 {
		m.store.changed = true
	}
	timeout := linkTimeout
	if r.copying {
		timeout = forgetTime
	}
	if r.link != 0 && m.Now-r.heardAt > timeout {
		m.redial()
	}
	// A member whose claim may land must confirm nothing more to the master that it replaces.
	claiming := m.store.proposal != nil
	if r.link != 0 || claiming || m.Now < r.dialAt || m.ready.Again || master.ID == 0 || master.Addr == m.cfg.Self.Addr {
		return
	}
	r.links++
	r.link, r.heardAt = r.links, m.Now
	m.send(Message{
		Kind: Follow, To: master, Link: r.link, State: m.state,
		Holds: m.holds(), Position: m.position(), Stamp: m.Now, Resign: r.resigned,
	})
}

package insync

import (
	"math"
	"slices"
	"time"
)

const (
	// joinLag is how closely a replica must follow to be added to the in-sync set.
	joinLag = replicaTimeout / 3
	// forgetTime is how long a silent replica outside the in-sync set keeps its place.
	forgetTime = 10 * time.Second

	// termCASMargin is more CAS values than a master can pick under one promise. A
	// successor skips so many beyond the last that it has heard of.
	termCASMargin = 1 << 28
	// historyCASMargin is the same for a successor that knows only the state. A master
	// rewrites the state when it has used half of it.
	historyCASMargin = 1 << 33
)

// master is what a member knows while it leads.
type master struct {
	// start is where the log stood when the term began. Its Term is 0 if no replica may resume from there.
	start    Position
	beganAt  time.Duration
	replicas []*progress
	// wroteAt is when the present state was proposed.
	wroteAt     time.Duration
	heartbeatAt time.Duration
	// patientUntil puts off removals after this process was paused.
	patientUntil time.Duration

	transfer *transfer
	// stoppingAt is when a master that is leaving gave up on a successor, or 0.
	stoppingAt time.Duration
}

// sealed reports whether the log must not grow.
func (l *master) sealed() bool {
	return l.stoppingAt != 0 || l.transfer != nil && l.transfer.phase != choosing
}

// progress is what a master knows of one replica.
type progress struct {
	Member
	// link is the latest that it has opened, and linked says that this is still open.
	link   uint64
	linked bool
	// told is the revision of the last state that was sent on the link.
	told uint64

	// match is how much of the log it has. It counts only if complete.
	match    uint64
	complete bool
	resigned bool

	// stamp is its latest, which came at heardAt.
	stamp, heardAt time.Duration
	// promisedAt is the latest heartbeat that it has answered with a promise.
	promisedAt time.Duration
	// caughtUpAt is the latest time as of which it has the whole log. It will be
	// targetAt once match has reached target.
	caughtUpAt, targetAt time.Duration
	target               uint64
	// applied last grew at advancedAt, while it was outside the in-sync set.
	applied    uint64
	advancedAt time.Duration

	// A replica joins in two steps. First writes begin to wait for it. Once it has
	// the log up to barrier, and so all that did not wait, it is proposed.
	joining, hasBarrier bool
	barrier             uint64
}

// Progress describes one of a master's replicas.
type Progress struct {
	Member
	InSync, Linked, Resigned bool
	// Lag is how many bytes of the log it has yet to confirm.
	Lag uint64
}

// Replicas lists a master's replicas.
func (m *Machine) Replicas() (all []Progress) {
	if m.master == nil {
		return nil
	}
	for _, p := range m.master.replicas {
		one := Progress{Member: p.Member, InSync: m.state.Has(p.ID), Linked: p.linked, Resigned: p.resigned}
		if p.complete {
			one.Lag = m.Head - min(p.match, m.Head)
		}
		all = append(all, one)
	}
	return all
}

func (m *Machine) becomeMaster(claim *proposal, before *State) {
	l := &master{start: m.position(), beganAt: m.Now, wroteAt: claim.madeAt}
	if m.state.History != before.History && (!m.seed || before.History != 0) {
		m.discard()
	}
	m.ready.CASFloor = m.state.CAS
	if m.Lossy { // A replica may hold an item that this master will never be asked to remove.
		l.start.Term = 0
	}
	for _, other := range m.state.InSync[1:] {
		// The last master may have just given it a lease.
		l.replicas = append(l.replicas, &progress{Member: other, heardAt: m.Now, caughtUpAt: m.Now, advancedAt: m.Now})
	}
	m.master, m.logTerm, m.restored, m.seed = l, m.state.Term, 0, false
	m.holdUntil, m.replica.lease, m.quitAt = m.Now+maxHold, 0, 0
	m.election.probeAt = 0
}

func (m *Machine) stepDown() {
	for _, p := range m.master.replicas {
		m.unlink(p)
	}
	m.endTransfer()
	m.master, m.holdUntil = nil, 0
	m.replica.masterCAS = m.CAS
	// The log may grow until the caller has obeyed, so no link may name its head yet.
	m.replica.dialAt, m.ready.Again = m.Now, true
}

// confirmState follows a write of the master's own.
func (m *Machine) confirmState(written *proposal) {
	l := m.master
	l.wroteAt, l.heartbeatAt = written.madeAt, 0
	for _, p := range l.replicas {
		p.joining = p.joining && !m.state.Has(p.ID)
	}
	if l.transfer != nil && l.transfer.phase == offered {
		m.abortTransfer(errNotTaken)
	}
}

func (l *master) find(id ID) *progress {
	for _, p := range l.replicas {
		if p.ID == id {
			return p
		}
	}
	return nil
}

// mayBeInSync reports whether the store may name a member, now or later.
func (m *Machine) mayBeInSync(id ID) bool {
	return m.state.Has(id) || m.store.proposal != nil && m.store.proposal.Next.Has(id)
}

// commit returns how much of the log every replica that could be elected has.
func (m *Machine) commit() uint64 {
	commit := uint64(math.MaxUint64)
	for _, p := range m.master.replicas {
		if p.joining || m.mayBeInSync(p.ID) {
			commit = min(commit, p.match)
		}
	}
	return commit
}

// promised returns the time until which no replica will claim a term unasked.
func (m *Machine) promised() time.Duration {
	until := forever
	for _, p := range m.master.replicas {
		if !m.mayBeInSync(p.ID) {
			continue
		}
		if p.promisedAt == 0 {
			return 0
		}
		until = min(until, p.promisedAt+discount(promiseTime))
	}
	return until
}

// masterLease returns the time until which no other member can acknowledge a write without this one.
func (m *Machine) masterLease() time.Duration {
	l, lease := m.master, m.promised()
	if len(m.state.InSync) == 1 {
		lease = min(lease, l.wroteAt+discount(m.cfg.LoneTimeout))
	}
	switch p := m.store.proposal; {
	case p == nil:
	case len(p.Next.InSync) == 0 || p.Next.History != m.state.History: // It has offered to give its cache up.
		return 0
	case len(p.Next.InSync) == 1:
		lease = min(lease, p.madeAt+discount(m.cfg.LoneTimeout))
	}
	if l.transfer != nil && l.transfer.phase == offered {
		lease = min(lease, m.replica.lease)
	}
	return lease
}

// accept answers a Follow.
func (m *Machine) accept(msg *Message, related bool) {
	reject := Message{Kind: Reject, To: msg.From, Link: msg.Link}
	if related {
		reject.State = m.state
	}
	l := m.master
	if l == nil || !related || msg.State.Term != m.state.Term || msg.From.ID == m.cfg.Self.ID {
		m.send(reject)
		return
	}
	p := l.find(msg.From.ID)
	if p == nil {
		// An earlier run at that address, or the run whose snapshot it holds, is removed first.
		l.replicas = slices.DeleteFunc(l.replicas, func(p *progress) bool { return !p.linked && !p.joining && !m.mayBeInSync(p.ID) })
		if len(l.replicas) == MaxReplicas || m.state.HasAddr(msg.From.Addr) || m.mayBeInSync(msg.Holds) {
			m.send(reject)
			return
		}
		p = &progress{Member: msg.From}
		l.replicas = append(l.replicas, p)
	}
	if msg.Link <= p.link {
		m.send(reject)
		return
	}
	m.unlink(p)
	p.link, p.resigned, p.stamp, p.heardAt = msg.Link, msg.Resign, msg.Stamp, m.Now

	reply := Message{Kind: Resume, To: p.Member, Link: p.link, Position: Position{m.state.Term, l.start.Offset}}
	switch {
	case m.continues(msg.Position):
		p.match, p.complete = msg.Position.Offset, true
	case m.mayBeInSync(p.ID):
		reject.Resign = true
		m.send(reject)
		return
	default:
		reply.Kind = Copy
		*p = progress{Member: p.Member, link: p.link, stamp: p.stamp, heardAt: m.Now}
	}
	if !m.state.Has(p.ID) {
		p.advancedAt = m.Now
	}
	p.linked, p.told = true, 0
	m.send(reply)
	m.heartbeat(p)
}

// continues reports whether the log can take a cache on from that position.
func (m *Machine) continues(at Position) bool {
	start := m.master.start
	switch {
	case at.Term == 0 || at.Offset < m.Tail || at.Offset > m.Head:
		return false
	case at.Term == start.Term:
		return at.Offset <= start.Offset
	}
	return at.Term == m.state.Term
}

func (m *Machine) unlink(p *progress) {
	if p.linked {
		p.linked = false
		m.send(Message{Kind: Closed, To: p.Member, Link: p.link})
	}
}

// stepMaster takes an Ack, or the end of a replica's link.
func (m *Machine) stepMaster(msg *Message) {
	if m.master == nil {
		return
	}
	p := m.master.find(msg.From.ID)
	switch {
	case p == nil || !p.linked || p.link != msg.Link:
		return
	case msg.Kind == Closed:
		p.linked = false
		return
	case msg.Echo > m.Now || msg.Position.Term != 0 && msg.Position.Offset > m.Head:
		m.unlink(p) // It confirms what was never sent.
		return
	}
	first := p.promisedAt == 0
	p.stamp, p.heardAt, p.promisedAt, p.resigned = msg.Stamp, m.Now, max(p.promisedAt, msg.Echo), msg.Resign
	if first && p.promisedAt != 0 {
		m.master.heartbeatAt = 0 // This may complete the master's lease, which the replicas' own wait for.
	}
	if msg.Applied != p.applied && !m.state.Has(p.ID) {
		p.applied, p.advancedAt = msg.Applied, m.Now
	}
	if msg.Position.Term == 0 {
		return
	}
	p.match, p.complete = max(p.match, msg.Position.Offset), true
	if p.match == m.Head {
		p.targetAt = m.Now
	}
	if p.match >= p.target || p.match == m.Head {
		p.caughtUpAt = max(p.caughtUpAt, p.targetAt)
		p.target, p.targetAt = m.Head, m.Now
	}
}

func (m *Machine) advanceMaster() {
	l := m.master
	if m.Now >= m.masterLease() {
		m.probe() // The replicas may not know of this term, or may know of a later one.
	} else if !l.sealed() {
		m.holdUntil = 0
	}
	l.replicas = slices.DeleteFunc(l.replicas, func(p *progress) bool {
		gone := m.Now-p.heardAt > forgetTime && !m.mayBeInSync(p.ID)
		if gone {
			m.unlink(p)
		}
		return gone
	})
	for _, p := range l.replicas {
		m.advanceJoin(p)
	}
	m.advanceState()
	m.advanceTransfer()
	m.advanceStop()
	if m.Now >= l.heartbeatAt {
		l.heartbeatAt = m.Now + m.cfg.Heartbeat*9/10 // A tick that comes a little early still counts.
		for _, p := range l.replicas {
			m.heartbeat(p)
		}
	}
}

func (m *Machine) advanceJoin(p *progress) {
	lag := m.Now - p.caughtUpAt
	switch {
	case m.mayBeInSync(p.ID):
	case !p.linked || !p.complete || p.resigned || p.caughtUpAt == 0 || lag > replicaTimeout:
		p.joining = false
	case !p.joining && lag <= joinLag && m.Now-p.promisedAt <= joinLag:
		p.joining, p.hasBarrier, m.ready.Again = true, false, true
	case p.joining && !p.hasBarrier:
		p.barrier, p.hasBarrier = m.Head, true
	}
}

// belongs reports whether a replica should be in the next in-sync set.
func (m *Machine) belongs(p *progress) bool {
	if !m.state.Has(p.ID) {
		return p.joining && p.hasBarrier && p.match >= p.barrier && !m.master.sealed()
	}
	leaseEnded := m.Now >= p.caughtUpAt+replicaTimeout
	return !p.resigned && (!leaseEnded || m.Now < m.master.patientUntil)
}

// advanceState writes the state if the in-sync set should change, or the write itself is needed.
func (m *Machine) advanceState() {
	l := m.master
	if m.store.lost && m.Now >= m.promised() {
		// A replica may have taken a term which the store has forgotten, so this cache may be stale.
		if m.Now-m.adoptedAt > m.cfg.LoneTimeout && m.mayPropose() {
			m.propose(m.state.Term+1, []Member{m.cfg.Self}, true)
		}
		return
	}
	due := m.store.lost || m.CAS > m.state.CAS+historyCASMargin/2 || m.offerExpired() ||
		len(m.state.InSync) == 1 && m.Now-l.wroteAt > m.cfg.LoneTimeout/8
	for _, p := range l.replicas {
		due = due || m.belongs(p) != m.state.Has(p.ID)
	}
	if !due || !m.mayPropose() {
		return
	}
	inSync := []Member{m.cfg.Self}
	for _, p := range l.replicas {
		if m.belongs(p) {
			inSync = append(inSync, p.Member)
		}
	}
	m.propose(m.state.Term, inSync, false)
}

// mayGrant reports whether a replica may be given a lease.
func (m *Machine) mayGrant(p *progress) bool {
	l, proposal := m.master, m.store.proposal
	staying := m.state.Has(p.ID) && (proposal == nil || proposal.Next.Has(p.ID))
	handingOver := l.transfer != nil && l.transfer.phase == offered
	return staying && m.Now < m.masterLease() && !handingOver && !p.resigned
}

func (m *Machine) heartbeat(p *progress) {
	if !p.linked {
		return
	}
	l := m.master
	msg := Message{Kind: Heartbeat, To: p.Member, Link: p.link, Stamp: m.Now, Echo: p.stamp, Position: m.position(), CAS: m.CAS}
	if m.mayGrant(p) {
		msg.Lease = max(p.caughtUpAt+replicaTimeout-p.heardAt, 0)
	}
	msg.Stalled = m.Now >= l.patientUntil && slices.ContainsFunc(l.replicas, func(other *progress) bool {
		return m.state.Has(other.ID) && m.Now-other.heardAt > promiseTime
	})
	msg.Transfer = l.transfer != nil && l.transfer.phase == offered && l.transfer.successor.ID == p.ID
	if p.told != m.state.Revision || msg.Transfer {
		msg.State, p.told = m.state, m.state.Revision
	}
	m.send(msg)
}

package insync

import (
	"slices"
	"time"
)

const (
	probeInterval = 400 * time.Millisecond
	// deferTime is how long a replica lets one with a longer log go first. That one
	// could not resume from the shorter log, and would need a full copy.
	deferTime = time.Second
	// reportTime is how long a report shows that its sender is alive.
	reportTime = 3 * time.Second
	// leasesTime is how long after the death of an in-sync member any lease can last.
	leasesTime = promiseTime + replicaTimeout + 500*time.Millisecond
)

// election is what a member knows of the others while its master is silent.
type election struct {
	// reports has one at most for each member of the state.
	reports   []report
	probeAt   time.Duration
	notBefore time.Duration
}

// report is the latest answer from the address of an in-sync member.
type report struct {
	id       ID
	position Position
	at       time.Duration
	fate     fate
	// goneAt is when the member was first found not to be alive.
	goneAt time.Duration
}

type fate uint8

const (
	unknown fate = iota
	// alive means that its copy is there, in the same run or from its snapshot.
	alive
	// stopped means that nothing listens at its address. It may return with a snapshot.
	stopped
	// replaced means that a run without its copy has its address.
	replaced
)

// offers returns the member whose copy this one could lead with, or 0. A store that has
// lost the state may also have lost a replica's removal, so then only the master can.
func (m *Machine) offers() ID {
	if m.master == nil && (m.store.lost || m.state.Master().ID == m.cfg.Self.ID) {
		return 0
	}
	return m.holds()
}

// electable reports whether the member has every acknowledged write, if its state is the latest.
func (m *Machine) electable() bool {
	return m.offers() != 0 && m.state.Has(m.offers()) && m.leftAt == 0
}

func (m *Machine) answerProbe(msg *Message, related bool) {
	reply := Message{Kind: Report, To: msg.From, Link: msg.Link, Echo: msg.Stamp, Holds: m.offers(), Position: m.position()}
	if m.store.proposal != nil && msg.Holds == m.cfg.Self.ID { // The prober has seen this member's claim land.
		reply.Holds = msg.Holds
	}
	if related {
		reply.State = m.state
	}
	m.send(reply)
}

// noteReport takes an answer whose From is the member that was probed.
func (m *Machine) noteReport(msg *Message) {
	if msg.Echo < m.adoptedAt || !m.state.Has(msg.From.ID) {
		return // It may come from a run before the one that the state names.
	}
	e := &m.election
	i := slices.IndexFunc(e.reports, func(r report) bool { return r.id == msg.From.ID })
	if i < 0 {
		i, e.reports = len(e.reports), append(e.reports, report{id: msg.From.ID})
	}
	r := &e.reports[i]
	r.position, r.at = msg.Position, m.Now
	switch {
	case msg.Kind == Refused:
		r.fate = max(r.fate, stopped)
	case msg.Holds != r.id:
		r.fate = replaced
	case m.store.lost && msg.State == nil: // It has the snapshot, but no state is left to elect it by.
		r.fate = replaced
	default:
		r.fate, r.goneAt = alive, 0
	}
	if r.fate != alive && r.goneAt == 0 {
		r.goneAt = m.Now
	}
}

func (m *Machine) reportOn(member Member) report {
	if member.Addr == m.cfg.Self.Addr {
		return report{fate: replaced, goneAt: m.adoptedAt}
	}
	for _, r := range m.election.reports {
		if r.id == member.ID && (r.fate != alive || m.Now-r.at < reportTime) {
			return r
		}
	}
	return report{}
}

// probe asks the other in-sync members for news, unless it has just done so.
func (m *Machine) probe() {
	if m.Now < m.election.probeAt {
		return
	}
	m.election.probeAt = m.Now + probeInterval
	for _, other := range m.state.InSync {
		if other.Addr != m.cfg.Self.Addr {
			m.send(Message{Kind: Probe, To: other, State: m.state, Holds: other.ID, Stamp: m.Now})
		}
	}
}

func (m *Machine) advanceElection() {
	r, e := &m.replica, &m.election
	masterSpeaks := r.accepted && m.Now < r.promisedUntil-promiseTime/2
	if m.done || m.leftAt != 0 || masterSpeaks || m.store.proposal != nil || m.store.answeredAt == 0 {
		return
	}
	m.probe()
	switch {
	case m.Now < e.notBefore:
	case m.electable():
		if m.mayReplaceMaster() && m.mayPropose() {
			m.claim(false)
		}
	case m.abandoned() && m.mayPropose():
		m.closeLink(0)
		m.propose(m.state.Term+1, []Member{m.cfg.Self}, true)
	}
}

// mayReplaceMaster reports whether an electable member should claim the next term now.
func (m *Machine) mayReplaceMaster() bool {
	if m.state.Master().ID == m.restored {
		return true
	}
	due := max(m.replica.promisedUntil, m.termSeenAt+replicaTimeout) // A new master gets time to be heard.
	for _, other := range m.state.InSync[1:] {
		if r := m.reportOn(other); r.fate == alive && r.position.after(m.position()) {
			return m.Now >= due+deferTime
		}
	}
	return m.Now >= due
}

// claim proposes this member as the next master. The last master stays in the set only if it has handed over.
func (m *Machine) claim(handedOver bool) {
	inSync := []Member{m.cfg.Self}
	for i, other := range m.state.InSync {
		if other.ID != m.holds() && (i > 0 || handedOver) {
			inSync = append(inSync, other)
		}
	}
	if handedOver {
		m.holdUntil = m.Now + maxHold
	}
	m.closeLink(0)
	m.propose(m.state.Term+1, inSync, false)
}

// abandoned reports whether the group should start empty: no in-sync member is left
// to lead it, and none can still be answering clients.
func (m *Machine) abandoned() bool {
	waited := m.Now-m.adoptedAt >= m.cfg.LoneTimeout
	if m.state.History == 0 { // Members that are listed may be about to restore a state that the store has lost.
		return waited || !slices.ContainsFunc(m.store.listed, func(addr string) bool { return addr != m.cfg.Self.Addr })
	}
	// A master with replicas needs no store, so only the death of one of them shows that it has stopped.
	fenced := len(m.state.InSync) <= 1 || m.store.lost && waited
	for _, member := range m.state.InSync {
		r := m.reportOn(member)
		if r.fate == alive || r.fate != replaced && (!waited || slices.Contains(m.store.listed, member.Addr)) {
			return false
		}
		fenced = fenced || r.fate != unknown && m.Now-r.goneAt >= leasesTime
	}
	return fenced
}

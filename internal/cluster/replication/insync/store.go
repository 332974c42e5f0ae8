package insync

import "time"

const (
	// freshTime is how long an answer shows that the store can be reached.
	freshTime = 100 * time.Millisecond
	// retryTime is the pause after a request that got no answer.
	retryTime = 100 * time.Millisecond
)

// Request asks the store to replace the state Prev by Next, unless Next is nil, and
// then to read. A machine has one request under way at most.
type Request struct {
	Prev Version
	Next *State
}

// Answer is what the store has read. It is never older than an earlier answer,
// unless the store has lost data.
type Answer struct {
	// State is nil if the store has none.
	State *State
	// Listed has the addresses of the group's members that clients can see.
	Listed []string
}

// proposal is a write that may have landed, or may yet. It ends only when a later state is known.
type proposal struct {
	Request
	madeAt time.Duration
}

// store is what a member knows of the store.
type store struct {
	proposal *proposal
	// busy says that a request has been under way since askedAt.
	busy bool
	// changed asks for a read.
	changed bool

	askedAt, answeredAt, retryAt time.Duration
	// latency is how long the last answer took.
	latency time.Duration
	listed  []string

	// present is the version in the last answer, and highest the newest in any.
	present, highest Version
	// lost says that the store has forgotten a state that it once had.
	lost bool
}

// Changed says that the store may hold something new.
func (m *Machine) Changed(local Local) {
	m.begin(local)
	m.store.changed = true
	m.advance()
}

// Unanswered ends a request that failed. A write may land all the same.
func (m *Machine) Unanswered(local Local) {
	m.begin(local)
	s := &m.store
	s.busy, s.changed, s.retryAt = false, true, m.Now+retryTime
	m.advance()
}

// Stored ends a request with its answer.
func (m *Machine) Stored(local Local, answer Answer) {
	m.begin(local)
	s := &m.store
	s.busy, s.answeredAt, s.latency, s.listed, s.present = false, m.Now, m.Now-s.askedAt, answer.Listed, Version{}
	if answer.State != nil {
		s.present = answer.State.Version
	}
	wasLost := s.lost
	s.lost = s.highest.History != 0 && (answer.State == nil || s.present.History == s.highest.History && s.present.Revision < s.highest.Revision)
	switch {
	case m.done:
	case s.lost && !wasLost:
		m.noteLoss()
	case !s.lost && answer.State != nil:
		s.highest = s.present
		if s.present.History != m.state.History || s.present.Revision > m.state.Revision {
			m.adopt(answer.State)
		}
	}
	m.noteListing()
	m.advance()
}

// noteLoss starts the timeouts afresh, since every member needs time to find the store again.
func (m *Machine) noteLoss() {
	m.adoptedAt, m.election.reports = m.Now, m.election.reports[:0]
	if p := m.store.proposal; p != nil && m.master == nil {
		m.store.proposal = nil
	} else if p != nil {
		p.Prev = m.store.present
	}
}

// mayPropose reports whether the store has just answered, and otherwise asks it. A
// proposal binds its author until the store answers, so none is made during an outage.
func (m *Machine) mayPropose() bool {
	s := &m.store
	if s.proposal != nil || s.busy {
		return false
	}
	if s.answeredAt == 0 || m.Now-s.answeredAt > freshTime {
		s.changed = true
		return false
	}
	return true
}

// propose asks for a state with these members. Empty starts a new history.
func (m *Machine) propose(term uint64, inSync []Member, empty bool) {
	next := &State{Version: Version{m.state.History, m.state.Revision + 1}, Term: term, InSync: inSync, CAS: max(m.CAS, m.state.CAS)}
	if empty {
		next.History = uint64(m.cfg.Self.ID) + term
	}
	switch {
	case term == m.state.Term || m.state.History == 0:
	case !empty && (m.logTerm != 0 || m.state.Master().ID == m.restored):
		next.CAS = max(next.CAS, m.replica.masterCAS) + termCASMargin
	default:
		next.CAS = max(next.CAS, m.replica.masterCAS) + historyCASMargin
	}
	prev := m.state.Version
	if m.store.lost {
		prev = m.store.present
	}
	m.store.proposal = &proposal{Request{prev, next}, m.Now}
}

// advanceStore repeats a proposal until its fate is known.
func (m *Machine) advanceStore() {
	s := &m.store
	if s.busy || m.Now < s.retryAt || s.proposal == nil && !s.changed {
		return
	}
	s.busy, s.changed, s.askedAt = true, false, m.Now
	m.ready.Request = &Request{}
	if s.proposal != nil {
		*m.ready.Request = s.proposal.Request
	}
}

package layout

import (
	"cmp"
	"maps"
	"time"
)

const (
	// freshTime is how long an answer shows that the store can be reached.
	freshTime = 100 * time.Millisecond
	// retryTime is the pause after a request that got no answer.
	retryTime = 100 * time.Millisecond
)

// Request asks the store to replace the layout Prev by Next, unless Next is nil, and
// then to read. A machine has one request under way at most.
type Request struct {
	Prev Version
	Next *Layout
}

// Answer is what the store held at one moment after the request was made.
type Answer struct {
	// Layout is nil if the store has none.
	Layout *Layout
	// Listed has the members in the cache list, each with one of its nodes.
	Listed map[string]Node
}

// store is what a node knows of the store.
type store struct {
	// proposal is a write that may have landed, or may yet. It ends only when another version is known.
	proposal *Request
	// busy says that a request has been under way since askedAt, when the node had the layout known.
	busy  bool
	known Version
	// changed asks for a read.
	changed bool

	askedAt, retryAt time.Duration
	// The last answer came at answeredAt, for a request made at readAt, and had the version present.
	readAt, answeredAt time.Duration
	present            Version
	listed             map[string]Node
	listedAt           time.Duration
	// lostAt is when the store was found to have forgotten the node's layout, or 0.
	lostAt time.Duration
}

// Changed says that the store may hold something new.
func (m *Machine) Changed(now time.Duration) {
	m.begin(now)
	m.store.changed = true
	m.advance()
}

// Unanswered ends a request that failed. A write may land all the same.
func (m *Machine) Unanswered(now time.Duration) {
	m.begin(now)
	s := &m.store
	s.busy, s.changed, s.retryAt = false, true, now+retryTime
	m.advance()
}

// Stored ends a request with its answer.
func (m *Machine) Stored(now time.Duration, answer Answer) {
	m.begin(now)
	s, present, own := &m.store, answer.Layout.version(), m.layout.version()
	s.busy, s.readAt, s.answeredAt, s.present = false, s.askedAt, now, present
	listChanged := s.listedAt == 0 || !maps.Equal(s.listed, answer.Listed)
	if listChanged {
		s.listed, s.listedAt = answer.Listed, now
	}
	switch {
	case present == own:
	case present.History == own.History && present.Revision > own.Revision:
		m.adopt(answer.Layout)
	case own != s.known: // A peer has brought a layout that may be newer than the answer.
		s.changed = true
	case present.History != own.History && answer.Layout != nil:
		m.adopt(answer.Layout)
	default:
		m.noteLoss()
	}
	if m.layout != nil && present == m.layout.Version {
		m.renewFromStore()
		if s.readAt > m.fencedAt {
			m.fence = 0 // If it is higher than this revision, it belongs to a history that was lost.
		}
	}
	if listChanged {
		m.retarget()
	}
	m.advance()
}

// noteLoss is for a store that has no layout, or an older one than it had.
func (m *Machine) noteLoss() {
	s := &m.store
	s.lostAt = cmp.Or(s.lostAt, m.now)
	if s.proposal != nil && s.proposal.Next.History == m.layout.History {
		// The write may have landed before the loss, so it binds until the next history.
		m.giving.pledged = where(s.proposal.Next.Owners, m.cfg.Name)
		s.proposal = nil
	} else if s.proposal != nil {
		s.proposal.Prev = s.present
	}
	m.abandon()
}

// fresh reports whether the store has just answered, and otherwise asks it. A proposal
// binds its author until the store answers, so none is made during an outage.
func (m *Machine) fresh() bool {
	s := &m.store
	if s.busy {
		return false
	}
	if s.readAt < m.ledAt || m.now-s.answeredAt > freshTime || s.lostAt == 0 && s.present != m.layout.version() {
		s.changed = true
		return false
	}
	return s.answeredAt != 0
}

// advanceStore makes the next proposal, and repeats it until its fate is known.
func (m *Machine) advanceStore() {
	s := &m.store
	if s.proposal == nil {
		m.propose()
	}
	if s.busy || m.now < s.retryAt || s.proposal == nil && !s.changed && m.now < s.readAt+m.leaseTime()/4 {
		return
	}
	s.busy, s.changed, s.askedAt, s.known = true, false, m.now, m.layout.version()
	m.ready.Request = &Request{}
	if s.proposal != nil {
		*m.ready.Request = *s.proposal
	}
}

func (m *Machine) propose() {
	s := &m.store
	if m.layout == nil || s.lostAt != 0 {
		if m.mayFound() && m.fresh() {
			s.proposal = &Request{s.present, m.found()}
		}
		return
	}
	// The arcs of a cut-over are frozen already, so it does not wait for a read.
	next := m.cutOver()
	if next == nil {
		if next = m.nextChange(); next == nil || !m.fresh() {
			return
		}
	}
	next.reconcile(m.layout)
	s.proposal = &Request{m.layout.Version, next}
	if next.isOpen(m.cfg.Name, next.Revision) {
		m.giving.opened = next.Members[m.cfg.Name]
	}
}

// nextChange returns the layout that this node would write now, or nil.
func (m *Machine) nextChange() *Layout {
	switch {
	case m.quit:
		return m.signOff()
	case !m.role.Leads:
		return nil
	case m.drained():
		return m.signOff()
	case !m.entryIsCurrent():
		return m.enter()
	}
	if next := m.takeOver(); next != nil {
		return next
	}
	return m.openOrClose()
}

package layout

import (
	"slices"
	"time"
)

// dropPause follows a drop that has failed.
const dropPause = 200 * time.Millisecond

// Admission lets the keys of some arcs in.
type Admission struct {
	Attempt uint64
	Arcs    Arcs
}

// session is the node's side of another's hand-over. It is remembered while its attempt is open, so that there is no second.
type session struct {
	from    string
	attempt uint64
	askedAt time.Duration
	// arcs is nil until the attempt has been seen open, and admitted says that their keys may come.
	arcs     Arcs
	admitted bool
	// ended says that the caller was told to end it, and done that nothing more of it can reach the cache.
	ended, done bool
}

// Receive asks whether a giver may send the keys of an attempt. Unless it reports false, the
// answer comes in Admitted or Ended, and the caller must call Received when the session is over.
func (m *Machine) Receive(now time.Duration, from string, attempt uint64) bool {
	m.begin(now)
	isNew := m.layout != nil && !slices.ContainsFunc(m.sessions, func(s *session) bool { return s.attempt == attempt })
	if isNew {
		m.sessions = append(m.sessions, &session{from: from, attempt: attempt, askedAt: now})
		m.store.changed = m.store.changed || attempt > m.layout.Revision
	}
	m.advance()
	return isNew
}

// Received says that nothing more of a session can reach the cache.
func (m *Machine) Received(now time.Duration, attempt uint64) {
	m.begin(now)
	for _, s := range m.sessions {
		s.done = s.done || s.attempt == attempt
	}
	m.advance()
}

func (m *Machine) advanceSessions() {
	m.sessions = slices.DeleteFunc(m.sessions, func(s *session) bool {
		open := m.layout.isOpen(s.from, s.attempt)
		if open && s.arcs == nil {
			s.arcs = where(m.layout.moves(s.from), m.cfg.Name)
		}
		switch {
		case s.done || s.ended:
		case s.attempt > m.layout.Revision && m.store.readAt < s.askedAt: // The layout is on its way.
		case !open || isEmpty(s.arcs) || !m.entered() || m.quit:
			s.ended, m.ready.Ended = true, append(m.ready.Ended, s.attempt)
		case !s.admitted && isEmpty(both(m.holds, s.arcs)):
			s.admitted, m.holds = true, either(m.holds, s.arcs)
			m.ready.Admitted = append(m.ready.Admitted, Admission{s.attempt, s.arcs})
		}
		return s.done && (!open || !s.admitted)
	})
}

// Wanted returns the arcs whose keys a node that has entered must keep: those that it owns or is receiving.
func (m *Machine) Wanted() Arcs {
	wanted := m.owned
	for _, s := range m.sessions {
		if s.admitted {
			wanted = either(wanted, s.arcs)
		}
	}
	return wanted
}

// advanceDrop deletes the keys that may have missed a write. Only then can their arcs be gained.
func (m *Machine) advanceDrop() {
	if m.dropping != nil || m.now < m.dropAt {
		return
	}
	var stale Arcs
	switch {
	case m.entered():
		stale = without(m.holds, m.Wanted())
	case !m.role.Leads || m.store.readAt < m.ledAt || m.store.present != m.layout.Version:
		return // A new master's layout may lack arcs that the last one has gained.
	case m.established():
		return
	default:
		stale = without(m.holds, m.trusted())
	}
	for _, s := range m.sessions {
		if s.admitted && !s.done {
			stale = without(stale, s.arcs)
		}
	}
	if !isEmpty(stale) {
		m.dropping, m.ready.Drop = stale, stale
	}
}

// Dropped ends a drop.
func (m *Machine) Dropped(now time.Duration, succeeded bool) {
	m.begin(now)
	if succeeded {
		m.holds = without(m.holds, m.dropping)
	} else {
		m.dropAt = now + dropPause
	}
	m.dropping = nil
	m.advance()
}

// forgetContents is for a group's node whose cache another master may write to.
func (m *Machine) forgetContents() {
	m.holds = everywhere
	if m.dropping != nil {
		m.dropping = nowhere
	}
}

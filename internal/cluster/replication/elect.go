package replication

import (
	"cmp"
	"time"

	"github.com/quiver-cache/quiver/internal/cache"
)

const (
	// claimPatience is how long a member with a copy waits for the claim of another,
	// which may have died with the master. A better claim gets twice as long.
	claimPatience = 400 * time.Millisecond
	// parkedPatience is the head start of a last master that may bring its snapshot back.
	parkedPatience = 2 * time.Second
)

// vacancy is a time without a master.
type vacancy struct {
	term  uint64
	since time.Time
}

// elect is the step of a member whose group has no master. Each member says in
// its seat what it holds, and the best claims the next term. If two try, the
// state's version lets one through.
func (m *member) elect() error {
	m.stopFollowing()
	m.setGate(*cache.ClosedGate)
	b := m.board
	if m.vacancy == nil || m.vacancy.term != b.state.Term {
		m.vacancy = &vacancy{term: b.state.Term, since: time.Now()}
	}
	if held, _ := m.mirror.holding(); held.Copy != 0 && !m.inSync() {
		m.dropCopy("the last master had gone on without this replica")
	}
	if !m.leaveBy.IsZero() {
		return nil
	}
	m.hurry, b.stale = true, true // The seats' data has no watch, so it is polled.
	if own := m.ownClaim(); m.self.Claim == nil || *m.self.Claim != own {
		posted := m.self
		posted.Claim = &own
		return b.writeSeat(posted)
	}
	if !wins(&b.state, m.self, b.seats, time.Since(m.vacancy.since)) {
		m.hurry = time.Since(m.vacancy.since) < parkedPatience // After that it waits for a session to end, which fires a watch.
		return nil
	}
	return m.claimTerm(false)
}

// ownClaim ranks a master that has lost its session above any replica, and a
// snapshot below, by its size.
func (m *member) ownClaim() claim {
	held, _ := m.mirror.holding()
	switch {
	case m.legacy.term != 0:
		held = holding{Copy: 1, Term: m.legacy.term, Position: endOfTerm}
	case m.legacy.loaded > 0:
		held = holding{Copy: 1, Position: m.legacy.loaded}
	}
	return claim{Vacancy: m.board.state.Term, holding: held}
}

// wins reports whether self, whose claim is posted, should take the next term
// after waiting this long. A member with nothing never passes one that may have a copy.
func wins(s *state, self seat, seats []seat, waited time.Duration) bool {
	empty := self.Claim.Copy == 0
	if empty && s.Parked != "" && waited < parkedPatience {
		return false
	}
	for _, other := range seats {
		switch {
		case other.member == self.member:
		case other.Claim == nil || other.Claim.Vacancy != s.Term:
			mayHold := s.InSync[other.member] != 0 || other.Addr == s.Parked
			if mayHold && empty || (mayHold || empty || s.Term == 0) && waited < claimPatience {
				return false
			}
		case compareClaims(other, self) > 0:
			if empty && other.Claim.Copy != 0 || waited < 2*claimPatience {
				return false
			}
		}
	}
	return true
}

func compareClaims(a, b seat) int {
	return cmp.Or(
		cmp.Compare(min(a.Claim.Copy, 1), min(b.Claim.Copy, 1)),
		cmp.Compare(a.Claim.Term, b.Claim.Term),
		cmp.Compare(a.Claim.Position, b.Claim.Position),
		cmp.Compare(b.member, a.member))
}

package replication

import (
	"time"

	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/cluster/zookeeper"
)

// inSync reports whether the member holds a copy that the state vouches for.
func (m *member) inSync() bool {
	held, _ := m.mirror.holding()
	return held.Copy != 0 && m.board.state.InSync[m.id] == held.Copy
}

// follow is the step of a member whose group has another master.
func (m *member) follow(master seat) {
	m.vacancy = nil
	// A refusal always names the master. Without a name the Java client picks any replica, and stays with it.
	word := "REPL_SLAVE "
	if _, role := m.board.entryOf(m.self.Addr); role == zookeeper.Master {
		word = "SWITCHOVER "
	}
	m.setGate(cache.Gate{Verdict: cache.Moved, Refusal: word + master.Addr + "\r\n"})

	term := m.board.state.Term
	if m.follower != nil && m.follower.term != term {
		m.stopFollowing()
	}
	switch held, _ := m.mirror.holding(); {
	case m.inSync():
		m.vouched = held.Copy
	case held.Copy == 0:
	case held.Copy == m.vouched || m.follower == nil || m.follower.failed.Load():
		m.dropCopy("the master has gone on without this replica")
	}
	if m.follower == nil && m.leaveBy.IsZero() {
		m.follower = &follower{
			mirror: m.mirror, dialer: m.dialer, master: master, term: term, member: m.id,
			patience: max(m.leaseTime(), time.Second), notify: m.notify,
		}
		m.follower.start()
	}
}

func (m *member) stopFollowing() {
	if m.follower != nil {
		m.follower.stop()
		m.follower = nil
	}
}

func (m *member) dropCopy(reason string) {
	m.stopFollowing()
	m.mirror.clear()
	m.log.Warn().Str("reason", reason).Msg("dropped the copy")
}

// vetLegacy drops a cache from before the session, unless the group has taken
// no write since: it is new, or this node was its last master.
func (m *member) vetLegacy() {
	state := &m.board.state
	switch {
	case m.legacy == (legacy{}) || state.Master == m.id:
	case m.legacy.term != 0 && m.legacy.term == state.Term:
	case m.legacy.loaded > 0 && (state.Term == 0 || state.Parked == m.self.Addr):
	default:
		m.log.Info().Msg("dropped what the node held, since the group has gone on without it")
		m.legacy = legacy{}
		m.mirror.clear()
	}
}

package layout

import (
	"cmp"
	"slices"
	"time"

	"github.com/quiver-cache/quiver/internal/cluster/ring"
)

const (
	// settleTime is how long the target must stay the same before keys move. Nodes often start, or stop, together.
	settleTime = 300 * time.Millisecond
	// freezeTime is how long a transfer may take to finish before it is abandoned.
	freezeTime = time.Second
	// pauseTime follows an attempt that has failed, and shunTime is how long the next ones leave out its receiver.
	pauseTime = 200 * time.Millisecond
	shunTime  = 2 * time.Second
)

// Plan is the work of an attempt.
type Plan struct {
	Attempt uint64
	// Moves has the receiver of each arc, or "" for one that stays.
	Moves ring.Table[string]
	To    map[string]Node
}

type phase uint8

const (
	idle phase = iota
	copying
	// copied waits for a sign that the store would take the cut-over.
	copied
	frozen
	finished
)

// giving is the node's side of its own hand-over.
type giving struct {
	// opened is the entry with which this node last proposed an attempt. Nobody else cuts that one over.
	opened Member
	// started is the last attempt whose transfer has begun. It is in phase, since frozenAt if that is frozen.
	started  uint64
	phase    phase
	frozenAt time.Duration
	// pledged, unless nil, has the arcs left by a write that the store may have taken before it lost its data.
	pledged Arcs

	notBefore time.Duration
	failedAt  map[string]time.Duration
	// stranded says that the member drains, and that no receiver is running.
	stranded bool
}

// Copied says that a transfer has nearly caught up.
func (m *Machine) Copied(now time.Duration, attempt uint64) { m.step(now, attempt, copying, copied) }

// Finished says that the receivers have everything.
func (m *Machine) Finished(now time.Duration, attempt uint64) { m.step(now, attempt, frozen, finished) }

func (m *Machine) step(now time.Duration, attempt uint64, from, to phase) {
	m.begin(now)
	if g := &m.giving; g.started == attempt && g.phase == from {
		g.phase = to
	}
	m.advance()
}

// Failed ends a transfer. The receiver is the one at fault, or "".
func (m *Machine) Failed(now time.Duration, attempt uint64, receiver string) {
	m.begin(now)
	if g := &m.giving; g.started == attempt && g.phase != idle {
		m.abandon()
		g.notBefore = now + pauseTime
		if receiver != "" {
			m.shun(receiver)
		}
	}
	m.advance()
}

// shun leaves a receiver out of the next attempts, with those that the open one has left out.
// A silent receiver takes longer than shunTime to fail, so two could otherwise take turns for ever.
func (m *Machine) shun(receiver string) {
	failedAt := m.giving.failedAt
	for name := range failedAt {
		if !slices.Contains(m.entry.Attempt.Target, name) {
			failedAt[name] = m.now
		}
	}
	failedAt[receiver] = m.now
}

// receiversStopped reports whether every member that could take this one's arcs has failed to, and
// has nothing listening now. After a crash those stay listed for longer than a leaver should wait.
func (m *Machine) receiversStopped() bool {
	stopped := len(m.giving.failedAt) > 0
	for _, name := range m.target.names {
		member := m.layout.Members[name]
		if _, failed := m.giving.failedAt[name]; !failed {
			stopped = stopped && member.Foreign
			continue
		}
		for _, node := range member.Nodes {
			p := m.probe(node)
			stopped = stopped && p.report.Outcome == Refused && m.now-p.askedAt <= 2*probeInterval
		}
	}
	return stopped
}

// abandon thaws the arcs, but for those of a write that is under way.
func (m *Machine) abandon() {
	if m.giving.phase != idle {
		m.giving.phase, m.ready.Abandon = idle, true
	}
}

// ownsAttempt reports whether the member's open attempt is one that this node has opened.
func (m *Machine) ownsAttempt() bool {
	opened := m.giving.opened
	return opened.Attempt != nil && opened.Run == m.entry.Run && m.layout.isOpen(m.cfg.Name, opened.Attempt.Number)
}

func (m *Machine) advanceGiving() {
	g := &m.giving
	if m.store.lostAt == 0 {
		g.pledged = nil
	}
	if !m.layout.isOpen(m.cfg.Name, g.started) {
		m.abandon()
	}
	g.stranded = m.draining && !isEmpty(m.owned) && m.receiversStopped()
	switch {
	case g.phase == idle && m.ownsAttempt() && m.entry.Attempt.Number != g.started && m.entered() && !m.quit && m.store.lostAt == 0:
		g.started, g.phase = m.entry.Attempt.Number, copying
		plan := &Plan{Attempt: g.started, Moves: m.layout.moves(m.cfg.Name), To: map[string]Node{}}
		for _, arc := range plan.Moves {
			if arc.Value != "" {
				plan.To[arc.Value] = m.layout.Members[arc.Value].Nodes[0]
			}
		}
		m.ready.Copy = plan
	case g.phase == copied && m.store.proposal == nil && m.fresh():
		g.phase, g.frozenAt, m.ready.Finish = frozen, m.now, true
	case g.phase == frozen && m.now-g.frozenAt >= freezeTime:
		m.abandon()
		g.notBefore = m.now + pauseTime
	}
}

// cutOver returns the layout in which the receivers own the arcs, if it is time for that.
func (m *Machine) cutOver() *Layout {
	if m.giving.phase != finished {
		return nil
	}
	next := m.layout.successor()
	next.Owners = ring.Combine(m.layout.moves(m.cfg.Name), next.Owners, func(receiver, owner string) string { return cmp.Or(receiver, owner) })
	next.edit(m.cfg.Name, func(e *Member) { e.Attempt = nil })
	return next
}

// openOrClose closes an attempt that has no transfer, or opens one if the member has a surplus.
func (m *Machine) openOrClose() *Layout {
	g, t, self := &m.giving, &m.target, m.cfg.Name
	var attempt *Attempt
	switch {
	case g.phase != idle:
		return nil
	case m.entry.Attempt != nil:
	case isEmpty(t.surplus) || m.now < max(g.notBefore, t.changedAt+settleTime):
		return nil
	case !m.draining && !slices.Contains(t.names, self): // It is about to be listed again.
		return nil
	case !m.fresh():
		return nil
	default:
		names := slices.DeleteFunc(slices.Clone(t.names), func(name string) bool {
			failedAt, failed := g.failedAt[name]
			return !m.layout.Members[name].receives() || failed && m.now-failedAt < shunTime
		})
		if isEmpty(m.layout.surplus(self, ringOf(names))) {
			g.notBefore = m.now + pauseTime
			return nil
		}
		attempt = &Attempt{Number: m.layout.Revision + 1, Target: names}
	}
	next := m.layout.successor()
	next.edit(self, func(e *Member) { e.Attempt = attempt })
	return next
}

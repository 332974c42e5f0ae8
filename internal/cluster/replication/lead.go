package replication

import (
	"maps"
	"time"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/cache"
)

const (
	// casMargin is how far the state's ceiling is set above the CAS values in use.
	// It is raised when half is left, which no lease is long enough to use up.
	casMargin = 1 << 40
	// maxCASCeiling keeps CAS values below 2^63, since the Java client reads them as signed.
	maxCASCeiling = 1<<62 + 1<<61
)

// reign is one term as master.
type reign struct {
	source *source
	// listedAt is when the member first saw itself listed as master.
	listedAt, began time.Time
	// holding says that writes are stopped for a switchover.
	holding bool
	// fenced is what the log was last told of the lease.
	fenced bool
}

// claimTerm names the member as master. Connections wait meanwhile, so that none
// which hears of it first is turned away.
func (m *member) claimTerm(handedOver bool) error {
	m.stopFollowing()
	before := m.board.state
	next := state{Format: stateFormat, Term: before.Term + 1, Master: m.id, InSync: maps.Clone(before.InSync)}
	delete(next.InSync, m.id)
	if handedOver {
		next.InSync[before.Master] = before.Offer.Copy
	}
	if !m.inSync() && m.legacy == (legacy{}) {
		m.mirror.clear()
		next.InSync = nil
	}
	m.cache.ReserveCAS(before.CAS)
	next.CAS = m.casCeiling()
	m.claimed = m.mirror.lineage(handedOver)
	m.setGate(*holdingGate)
	if err := m.board.write(next); err != nil {
		return err
	}
	return m.lead()
}

func (m *member) casCeiling() uint64 {
	return min(m.cache.ReserveCAS(0)+casMargin, maxCASCeiling)
}

// lead is the step of a member whom the state names as master.
func (m *member) lead() error {
	if m.reign == nil {
		m.beginReign()
	}
	r, state := m.reign, m.board.state
	r.source.setMembers(m.others())
	if fenced := !m.lease.Valid(); fenced != r.fenced {
		r.fenced = fenced
		m.log.Warn().Bool("writable", !fenced).Msg("the master's lease from ZooKeeper has changed")
	}
	if r.holding {
		return m.awaitSuccessor()
	}
	inSync, ceiling := r.source.inSync(), m.casCeiling()
	if !maps.Equal(inSync, state.InSync) || ceiling > state.CAS+casMargin/2 {
		state.InSync, state.CAS = inSync, max(state.CAS, ceiling)
		if err := m.board.write(state); err != nil {
			return err
		}
	}
	return m.handOver()
}

func (m *member) others() map[uint64]string {
	others := map[uint64]string{}
	for _, s := range m.board.seats {
		if s.member != m.id {
			others[s.member] = s.Addr
		}
	}
	return others
}

func (m *member) beginReign() {
	m.stopFollowing()
	state := &m.board.state
	s := &source{config: m.config, cache: m.cache, log: m.log, term: state.Term, lineage: m.claimed, lease: m.lease, notify: m.notify, copies: &m.copies}
	s.setMembers(m.others())
	for heir, held := range state.InSync {
		s.expect(heir, held)
	}
	m.reign, m.vacancy, m.legacy = &reign{source: s, began: time.Now()}, nil, legacy{}
	m.mirror.hold(holding{}, mark{})
	m.source.Store(s)
	m.openGate()
}

func (m *member) openGate() {
	m.reign.holding = false
	m.setGate(cache.Gate{Verdict: engine.OK, Lease: m.lease})
}

func (m *member) endReign() {
	m.source.Store(nil)
	m.reign.source.setMembers(nil)
	m.reign = nil
}

// abdicate steps down once a successor has taken the offer. The successor has no
// address if it has gone since.
func (m *member) abdicate(successor seat) {
	if !m.reign.holding { // This happens only if someone else has rewritten the znodes.
		m.setGate(*cache.ClosedGate)
		m.mirror.clear()
	}
	m.endReign()
	m.abdicatedAt = time.Now()
	m.log.Info().Str("master", successor.Addr).Msg("handed over")
}

package layout

import (
	"maps"
	"slices"
	"time"
)

const (
	minLease = 2 * time.Second
	// probeInterval is the least time between two probes of a node.
	probeInterval = 250 * time.Millisecond
)

// Outcome is how a probe has ended.
type Outcome uint8

const (
	// Silent means no answer, or none that made sense.
	Silent Outcome = iota
	// Refused means that nothing listens at the address.
	Refused
	// Starting means that the node there has not read a layout yet.
	Starting
	// Answered means that it has reported.
	Answered
)

// Report is the result of a probe.
type Report struct {
	Outcome Outcome
	Version Version
	// Serving says that the node acts for its member, and serves its arcs.
	Serving bool
}

// peer is what the node knows of another.
type peer struct {
	// busy says that a probe has been under way since probedAt. The next is not due before nextAt.
	busy             bool
	probedAt, nextAt time.Duration
	// report is from the last probe that has ended, which was sent at askedAt.
	report  Report
	askedAt time.Duration
	// failures counts the reports in a row that did not say serving.
	failures int
}

// blank reports whether the peer had no layout at some time after askedAt. It will read the store before it acts.
func (p *peer) blank() bool { return p.report.Outcome == Refused || p.report.Outcome == Starting }

type lease struct {
	end time.Duration
	// storeAt and agreedAt are the starts of the last renewals by the store and by the other members.
	storeAt, agreedAt time.Duration
	// wokeAt is when the process last ran again after a pause that had outlasted its lease.
	wokeAt time.Duration
}

func (m *Machine) leaseTime() time.Duration { return min(max(m.cfg.Timeout/3, minLease), maxLease) }

// Report answers another node's probe.
func (m *Machine) Report() Report {
	return Report{Outcome: Answered, Version: m.layout.version(), Serving: m.role.Leads && m.serving()}
}

// Learn takes the layout of another node. Nodes exchange them when a probe shows that one is behind.
func (m *Machine) Learn(now time.Duration, l *Layout) {
	m.begin(now)
	if m.layout != nil && l.Revision > m.layout.Revision {
		m.adopt(l)
	}
	m.advance()
}

// Probed ends a probe.
func (m *Machine) Probed(now time.Duration, addr string, report Report) {
	m.begin(now)
	p := m.peers[addr]
	p.busy, p.report, p.askedAt = false, report, p.probedAt
	p.failures++
	if report.Serving {
		p.failures = 0
	}
	m.advance()
}

// probe asks a node for news, unless it has just done so, and returns what is known of it.
func (m *Machine) probe(node Node) *peer {
	p := m.peers[node.Addr]
	if p == nil {
		p = new(peer)
		m.peers[node.Addr] = p
	}
	if !p.busy && m.now >= p.nextAt {
		p.busy, p.probedAt, p.nextAt = true, m.now, m.now+probeInterval
		m.ready.Probes = append(m.ready.Probes, node)
	}
	return p
}

// forgetStrangers keeps what is known of others from growing without bound.
func (m *Machine) forgetStrangers() {
	known := map[string]bool{}
	for _, member := range m.layout.Members {
		for _, node := range member.Nodes {
			known[node.Addr] = true
		}
	}
	maps.DeleteFunc(m.peers, func(addr string, p *peer) bool { return !known[addr] && !p.busy })
	maps.DeleteFunc(m.absent, func(name string, _ *absence) bool { return len(m.layout.Members[name].Nodes) == 0 })
	maps.DeleteFunc(m.giving.failedAt, func(name string, _ time.Duration) bool { return !m.layout.Members[name].up() })
}

// renew extends the lease from a time at which the member had not been marked down. It
// is shortened by a sixteenth, so that it ends in time although this node's clock is slow.
func (m *Machine) renew(from time.Duration) {
	if length := min(m.leaseTime(), m.entry.Lease); m.entry.Down == 0 && !m.entry.Foreign {
		m.lease.end = max(m.lease.end, from+length-length/16)
	}
}

func (m *Machine) renewFromStore() {
	m.lease.storeAt = m.store.readAt
	m.renew(m.store.readAt)
}

// advanceLease turns to the other members when the store is late. Their answers bring newer layouts too.
func (m *Machine) advanceLease() {
	if m.behind() && len(m.entry.Nodes) > 0 && m.entry.Nodes[0].Addr != m.cfg.Self.Addr {
		m.probe(m.entry.Nodes[0])
	}
	if m.store.lostAt == 0 && m.now-m.lease.storeAt < m.leaseTime()/2 {
		return
	}
	agreedAt, answers, blanks := m.now, 0, 0
	for _, name := range m.layout.names() {
		member := m.layout.Members[name]
		if name == m.cfg.Name || !member.up() {
			continue
		}
		for _, node := range slices.DeleteFunc(slices.Clone(member.Nodes), func(n Node) bool { return n.Addr == m.cfg.Self.Addr }) {
			switch p := m.probe(node); {
			case p.blank():
				agreedAt, blanks = min(agreedAt, p.askedAt), blanks+1
			case p.report.Outcome == Answered && p.report.Version == m.layout.Version:
				agreedAt, answers = min(agreedAt, p.askedAt), answers+1
			default:
				agreedAt = 0
			}
		}
	}
	switch {
	case agreedAt == 0:
	case blanks > 0 && agreedAt >= m.lease.end: // A node that has stopped may have replaced this one first.
	case answers == 0 && m.lease.wokeAt > m.lease.storeAt && m.now-m.lease.wokeAt < m.leaseTime():
		// After a pause the store's silence is this node's own fault.
	default:
		m.lease.agreedAt = agreedAt
		m.renew(agreedAt)
	}
}

// behind reports whether the group may have given arcs away by a layout that this node does not know.
func (m *Machine) behind() bool { return m.fence > m.layout.Revision || m.lease.storeAt < m.syncedAt }

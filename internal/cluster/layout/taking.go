package layout

import (
	"slices"
	"time"

	"github.com/quiver-cache/quiver/internal/cluster/ring"
)

// maxFailures is how many probes in a row an unlisted member may fail.
const maxFailures = 3

// absence is what a node knows of a member that is unlisted, parked or down.
type absence struct {
	// The member's entry had these when the absence began, at since.
	run, down uint64
	parked    bool
	since     time.Duration
	// dead says that it should be marked down.
	dead bool
	// knownAt is when every member that is up was first found to know of the mark, or 0.
	knownAt time.Duration
	// fenced says that it is down, and cannot be serving.
	fenced bool
}

// watchAbsent finds out which members have gone.
func (m *Machine) watchAbsent() {
	if !m.entered() || m.quit {
		clear(m.absent)
		return
	}
	for _, name := range m.layout.names() {
		member := m.layout.Members[name]
		if _, listed := m.store.listed[name]; name == m.cfg.Name || member.Foreign || listed && member.Down == 0 {
			delete(m.absent, name)
			continue
		}
		a := m.absent[name]
		if a == nil || a.run != member.Run || a.down != member.Down || a.parked != member.Parked {
			a = &absence{run: member.Run, down: member.Down, parked: member.Parked, since: m.now}
			m.absent[name] = a
			if p := m.peers[member.Nodes[0].Addr]; p != nil {
				p.failures, p.nextAt = 0, 0
			}
		}
		p := m.probe(member.Nodes[0])
		// A group's other nodes may be serving, whatever has become of this one.
		stopped := !m.cfg.Group && p.report.Outcome == Refused && p.askedAt >= a.since
		if member.Down == 0 {
			a.dead = (stopped || p.failures >= maxFailures) && (!member.Parked || m.now-a.since >= m.cfg.Timeout)
			continue
		}
		if a.knownAt == 0 && m.allKnow(a) {
			a.knownAt = m.now
		}
		a.fenced = a.fenced || stopped || a.knownAt != 0 && m.now-a.knownAt >= member.Lease
	}
}

// allKnow reports whether no member that is up would still renew the lease of one that is down.
// This node's own refusal is not enough, since that member's layout may be older than its entry.
func (m *Machine) allKnow(a *absence) bool {
	all := true
	for _, name := range m.layout.names() {
		if member := m.layout.Members[name]; name != m.cfg.Name && member.up() {
			p := m.probe(member.Nodes[0])
			all = all && p.askedAt >= a.since && (p.blank() || p.report.Version.Revision >= a.down)
		}
	}
	return all
}

// takeOver returns the changes that need no copy, or nil: marks, the arcs of members that
// serve nothing through the layout, the arcs of foreign members, and removals.
func (m *Machine) takeOver() *Layout {
	t, self := &m.target, m.cfg.Name
	unknown := func(name string) bool { return len(m.layout.Members[name].Nodes) == 0 }
	needed := t.ownerless || len(m.absent) > 0 || slices.ContainsFunc(t.names, unknown)
	for _, member := range m.layout.Members {
		needed = needed || member.Foreign
	}
	if !needed {
		return nil
	}
	next, changed := m.layout.successor(), false
	for _, name := range t.names {
		if unknown(name) && len(next.Members) < maxMembers {
			next.Members[name], changed = Member{Nodes: []Node{m.store.listed[name]}, Foreign: true}, true
		}
	}
	vacant := map[string]bool{"": true}
	for name, member := range next.Members {
		a := m.absent[name]
		vacant[name] = member.Foreign || a != nil && a.fenced
		if a != nil && a.dead {
			next.edit(name, func(e *Member) { e.Down, e.Parked = next.Revision, false })
			changed = true
		}
	}
	// Keys that are left where this member would gain must be dropped first.
	claims := ring.Combine(t.owners, m.holds, func(name string, holds bool) string {
		if name == self && !holds || next.Members[name].Foreign {
			return name
		}
		return ""
	})
	next.Owners = ring.Combine(m.layout.Owners, claims, func(owner, claimant string) string {
		if claimant != "" && (vacant[owner] || owner == self) {
			return claimant
		}
		return owner
	})
	shares := next.Owners.Shares()
	for name, member := range next.Members {
		if _, listed := m.store.listed[name]; !listed && shares[name] == 0 && (member.Foreign || member.Down != 0) {
			delete(next.Members, name)
			changed = true
		}
	}
	if !changed && slices.Equal(next.Owners, m.layout.Owners) {
		return nil
	}
	return next
}

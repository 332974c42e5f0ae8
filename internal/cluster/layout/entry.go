package layout

import (
	"maps"
	"slices"
	"time"
)

// foundTime is how long the cache list must stay the same before a node with items
// founds the layout. The other nodes that have items need time to arrive.
const foundTime = 3 * time.Second

func (m *Machine) hasUnlabelledItems() bool { return m.cfg.Loaded && m.cfg.Label == 0 }

func (m *Machine) mayFound() bool {
	s := &m.store
	switch {
	case !m.role.Leads || m.quit:
		return false
	case m.layout == nil:
		return !m.draining && (!m.hasUnlabelledItems() || m.now-s.listedAt >= foundTime)
	}
	// Another member may know a later layout, and serve by it until its lease ends.
	longest := time.Duration(0)
	for _, member := range m.layout.Members {
		longest = max(longest, member.Lease)
	}
	return m.lease.agreedAt >= s.lostAt && !m.mayLackMembers() || m.now-s.lostAt >= longest+foundTime
}

// mayLackMembers reports a sign that the node's layout is not the last. The word of the members that it names is then not enough.
func (m *Machine) mayLackMembers() bool {
	for name := range m.store.listed {
		if len(m.layout.Members[name].Nodes) == 0 {
			return true
		}
	}
	return m.fence > m.layout.Revision
}

// found begins a history: with the owners that the store has lost, or else with the ring of the cache list.
func (m *Machine) found() *Layout {
	next := &Layout{Secret: m.cfg.Secret, ShardKey: m.cfg.ShardKey, Members: map[string]Member{}}
	if m.layout != nil {
		next = m.layout.successor()
		for name, member := range next.Members {
			member.Run, member.Attempt, member.Founder = 0, nil, !member.Foreign
			next.Members[name] = member
		}
	} else {
		for name, node := range m.store.listed {
			next.Members[name] = Member{Nodes: []Node{node}, Lease: m.leaseTime(), Founder: true, Foreign: !m.cfg.Group}
		}
		next.Members[m.cfg.Name] = Member{Nodes: []Node{m.cfg.Self}, Lease: m.leaseTime(), Founder: true}
		next.Owners = ringOf(slices.Collect(maps.Keys(next.Members)))
	}
	next.Revision = max(next.Revision, m.fence+1, uint64((m.cfg.Epoch + m.now).Microseconds()))
	next.History = (m.run + next.Revision) | 1
	return next
}

// carries reports whether the node goes on serving what it served in the last history, although it has yet to enter this one.
func (m *Machine) carries() bool { return m.carried != nil && m.entry.Founder && !m.entry.Foreign }

// trusted returns the arcs in which the cache of a member that is not established has missed no write.
func (m *Machine) trusted() Arcs {
	switch {
	case m.carried != nil && m.entry.Founder:
		return m.carried
	case m.carried != nil:
	case m.cfg.Label == 0 && m.entry.Founder, m.cfg.Label != 0 && m.cfg.Label == m.entry.Run:
		return everywhere
	case m.formerName() != "":
		return without(everywhere, m.owned)
	}
	return nowhere
}

// formerName returns the member whose snapshot a plain node has loaded at another address, as a pod does, or "".
func (m *Machine) formerName() string {
	for name, member := range m.layout.Members {
		if m.carried == nil && m.cfg.Label != 0 && member.Run == m.cfg.Label && name != m.cfg.Name {
			return name
		}
	}
	return ""
}

func (m *Machine) nodes() []Node { return append([]Node{m.cfg.Self}, m.role.Replicas...) }

func (m *Machine) entryIsCurrent() bool {
	return m.entered() && m.entry.up() && m.entry.Draining == m.draining && slices.Equal(m.entry.Nodes, m.nodes())
}

// enter writes the member's entry. That also fences off any write of an earlier run that is still on its way.
func (m *Machine) enter() *Layout {
	if !m.established() && !isEmpty(without(m.holds, m.trusted())) {
		return nil // The drop comes first.
	}
	entry := Member{Nodes: m.nodes(), Run: m.run, Lease: m.leaseTime(), Draining: m.draining, Attempt: m.entry.Attempt}
	if m.cfg.Group { // A replica may be serving on the longer lease.
		entry.Lease = max(entry.Lease, m.entry.Lease)
	}
	next := m.layout.successor()
	next.ShardKey, next.Members[m.cfg.Name] = m.cfg.ShardKey, entry
	if former := m.formerName(); former != "" { // Its run had ended before it saved.
		next.reassign(former, m.cfg.Name)
		next.edit(former, func(e *Member) { *e = Member{Nodes: e.Nodes, Down: next.Revision} })
	}
	return next
}

// drained reports whether the member needs no entry. A plain node that is listed without one would be taken for foreign.
func (m *Machine) drained() bool {
	_, listed := m.store.listed[m.cfg.Name]
	return m.draining && isEmpty(m.owned) && (m.cfg.Group || !listed)
}

func (m *Machine) mustSignOff() bool {
	return m.entry.Run == m.run && m.store.lostAt == 0 && (m.last && m.entry.up() || m.drained())
}

// signOff tells the others that the member has stopped, or that it has nothing left.
func (m *Machine) signOff() *Layout {
	if !m.mustSignOff() {
		return nil
	}
	next, name := m.layout.successor(), m.cfg.Name
	_, listed := m.store.listed[name]
	switch owns := !isEmpty(m.owned); {
	case owns && m.cfg.Durable:
		next.edit(name, func(e *Member) { e.Parked = true })
	case owns && m.cfg.Group, listed && !m.cfg.Group: // A group's replicas may still be serving.
		next.edit(name, func(e *Member) { e.Down = next.Revision })
	default:
		delete(next.Members, name)
		next.reassign(name, "")
	}
	return next
}

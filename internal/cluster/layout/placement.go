package layout

import (
	"cmp"
	"slices"
	"time"

	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/cluster/ring"
)

// waitTime is how long commands are told to wait for an arc. Workers would give up on them by then.
const waitTime = 2 * time.Second

// handling is what a node does with an arc.
type handling uint8

const (
	// elsewhere is for an arc of another member.
	elsewhere handling = iota
	served
	// doubtful is for an arc that may have left the member, or whose keys may be old.
	doubtful
	refused
)

// placed is the node's placement, and what that was made of.
type placed struct {
	placement *cache.Placement
	layout    *Layout
	own       ring.Table[handling]
	// doubt is the route of the doubtful arcs, of which there have been some since doubtAt.
	doubt   cache.Route
	doubtAt time.Duration
	// vacancy says that commands wait for the arcs that have no owner, as they do for a while after layoutAt.
	vacancy  bool
	layoutAt time.Duration
}

// Placement returns what the node's workers must do, but for the lease. It is the same pointer until that changes.
func (m *Machine) Placement() *cache.Placement { return m.placed.placement }

// certain returns the arcs that are the member's whatever is under way, and in which the cache is right.
func (m *Machine) certain() Arcs {
	arcs, g := m.owned, &m.giving
	switch {
	case m.behind():
		return nowhere
	case m.established():
	case m.carries():
		arcs = both(arcs, m.carried)
	default:
		return nowhere
	}
	if m.entry.Attempt != nil && (g.phase >= frozen || !m.ownsAttempt()) {
		arcs = without(arcs, m.moving)
	}
	if p := m.store.proposal; p != nil {
		arcs = both(arcs, where(p.Next.Owners, m.cfg.Name))
	}
	if g.pledged != nil {
		arcs = both(arcs, g.pledged)
	}
	return arcs
}

func (m *Machine) place() {
	if m.layout == nil {
		return
	}
	p := &m.placed
	own := ring.Combine(m.owned, m.certain(), func(owned, certain bool) handling {
		switch {
		case !owned:
			return elsewhere
		case m.entry.Down != 0 || m.last:
			return refused
		case !certain:
			return doubtful
		}
		return served
	})
	doubt := m.doubtRoute(own)
	clean := isEmpty(without(m.holds, where(own, served)))
	if p.layout != m.layout {
		p.layoutAt = m.now
	}
	// Arcs without an owner are likely to get one with the next write of the layout.
	vacancy := m.target.ownerless && !m.quit && m.now-p.layoutAt <= waitTime
	if p.layout == m.layout && p.doubt == doubt && p.vacancy == vacancy && p.placement.Clean == clean && slices.Equal(p.own, own) {
		return
	}
	next := &cache.Placement{Version: m.layout.Revision, Clean: clean, Self: m.routeTo(m.cfg.Self)}
	indexes := map[cache.Route]int32{}
	next.Table = ring.Combine(m.layout.Owners, own, func(owner string, h handling) int32 {
		var route cache.Route
		switch member := m.layout.Members[owner]; {
		case h == served:
			route.Action = cache.Serve
		case h == doubtful:
			route = doubt
			route.Own = true
		case h == refused:
			route.Own = true
		case owner == "" && vacancy:
			route.Action = cache.Wait
		case member.up():
			route = m.routeTo(member.Nodes[0])
		default:
			route.Foreign = member.Foreign
		}
		index, known := indexes[route]
		if !known {
			index = int32(len(next.Routes))
			indexes[route], next.Routes = index, append(next.Routes, route)
		}
		return index
	})
	p.placement, p.layout, p.own, p.doubt, p.vacancy = next, m.layout, own, doubt, vacancy
}

// doubtRoute sends a replica's commands to its master. Others wait, but not for long.
func (m *Machine) doubtRoute(own ring.Table[handling]) cache.Route {
	p := &m.placed
	switch {
	case isEmpty(where(own, doubtful)):
		p.doubtAt = 0
		return cache.Route{}
	case m.cfg.Group && !m.role.Leads && m.entry.Nodes[0].Addr != m.cfg.Self.Addr:
		p.doubtAt = 0
		return m.routeTo(m.entry.Nodes[0])
	}
	p.doubtAt = cmp.Or(p.doubtAt, m.now)
	if m.now-p.doubtAt > waitTime {
		return cache.Route{}
	}
	return cache.Route{Action: cache.Wait}
}

func (m *Machine) routeTo(node Node) cache.Route {
	return cache.Route{Action: cache.Forward, Addr: node.Addr, Hostname: node.Hostname, Replicated: m.cfg.Group}
}

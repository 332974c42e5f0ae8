package client

import (
	"slices"
	"sync/atomic"

	"github.com/quiver-cache/quiver/internal/cluster/ring"
	"github.com/quiver-cache/quiver/internal/cluster/zookeeper"
)

const maxSlaves = 2

// A view is the cluster as known at one moment. It is replaced, never changed.
type view struct {
	ring       *ring.Ring
	groups     map[string]*group // By ring name. Includes those still joining.
	nodes      map[string]*node  // By address.
	replicated bool

	fullRing  *ring.Ring // Every point of every group.
	migration *migration // Nil if there is none.
	moved     ring.Span  // How far the migration is known to have come.
}

// A migration keeps its identity, as a pointer, from start to end.
type migration struct {
	id       int64
	joining  bool
	altering []string // Ring names.
}

// groupOf returns the owner that a redirect named, if it is known, or else the
// ring's. It returns nil if the ring is empty.
func (v *view) groupOf(key, named string) *group {
	if named != "" && v.groups[named] != nil {
		return v.groups[named]
	}
	return v.groups[v.ring.Owner(key)]
}

// placeRing derives the ring in force: a joiner has only its points within the
// span that has moved, and a leaver only those outside it.
func (v *view) placeRing() {
	v.ring = v.fullRing
	if m := v.migration; m != nil {
		v.ring = v.fullRing.Without(func(name string, position uint32) bool {
			g := v.groups[name]
			return g.altering && v.moved.Contains(position) != m.joining
		})
	}
}

// A group is one member of the ring: a replication group, or a node on its own.
type group struct {
	members  []*node // The listed master first.
	altering bool    // It is joining or leaving.

	// writer is the master as best known: the listed one, unless a refusal has
	// since pointed at another member. It changes only under the router's lock.
	writer atomic.Pointer[node]
	turn   atomic.Uint32
}

func (g *group) choose(p ReadPreference) *node {
	writer := g.writer.Load()
	if p == ReadMaster || len(g.members) == 1 {
		return writer
	}
	choices := make([]*node, 0, 1+maxSlaves)
	for _, n := range g.members {
		if (n != writer || p == ReadRoundRobin) && n.servesReads() {
			choices = append(choices, n)
		}
	}
	if len(choices) == 0 {
		return writer
	}
	return choices[g.turn.Add(1)%uint32(len(choices))]
}

func (g *group) indexOf(addr string) int {
	return slices.IndexFunc(g.members, func(n *node) bool { return n.addr == addr })
}

// shapesOf returns each group's addresses, master first. A group that lacks
// exactly one master, or has too many slaves or an address twice, maps to nil.
func shapesOf(members []zookeeper.Member) map[string][]string {
	masters, slaves := map[string][]string{}, map[string][]string{}
	shapes := map[string][]string{}
	for _, m := range members {
		name := m.RingName()
		shapes[name] = nil
		if m.Role == zookeeper.Slave {
			slaves[name] = append(slaves[name], m.Addr)
		} else if !slices.Contains(masters[name], m.Addr) {
			masters[name] = append(masters[name], m.Addr)
		}
	}
	for name := range shapes {
		slices.Sort(slaves[name])
		addrs := slices.Concat(masters[name], slaves[name])
		distinct := len(slices.Compact(slices.Sorted(slices.Values(addrs))))
		if len(masters[name]) == 1 && len(slaves[name]) <= maxSlaves && distinct == len(addrs) {
			shapes[name] = addrs
		}
	}
	return shapes
}

package layout

import (
	"maps"
	"slices"
	"time"

	"github.com/quiver-cache/quiver/internal/cluster/ring"
)

// Version names one [Layout]. The zero value stands for a store that has none.
type Version struct {
	// History changes whenever a layout is founded, as after a loss of the store's data.
	History uint64 `json:"history,string"`
	// Revision grows with every write. A history begins at the time in microseconds, so it grows across them too.
	Revision uint64 `json:"revision"`
}

// Layout says which member of a service owns each arc of the ring. It is never changed, only replaced.
type Layout struct {
	Version
	// Secret is how the nodes know each other from clients.
	Secret   string
	ShardKey bool
	// Members is keyed by the name on the ring: a plain node's address, or a group's name.
	Members map[string]Member
	// Owners has "" for an arc that anybody may take.
	Owners ring.Table[string]
}

// Node is where to reach a server.
type Node struct {
	Addr     string `json:"address"`
	Hostname string `json:"hostname,omitempty"`
}

// Member is a plain node, or a replication group.
type Member struct {
	// Nodes has the one to forward to, and then a group's in-sync replicas.
	Nodes []Node `json:"nodes"`
	// Run names the run of a plain node, or the term of a group's master, that last entered. It is 0
	// if none has. A plain node labels its snapshot with it.
	Run uint64 `json:"run,string,omitempty"`
	// Lease is the longest that its nodes serve on one renewal.
	Lease time.Duration `json:"lease_ns,omitempty"`
	// Down is the revision that marked it down, or 0.
	Down uint64 `json:"down,omitempty"`
	// Draining says that it gives its arcs away, and Parked that it has stopped with a snapshot of them.
	Draining bool `json:"draining,omitempty"`
	Parked   bool `json:"parked,omitempty"`
	// Foreign says that it was found in the cache list, and may know nothing of the layout.
	Foreign bool `json:"foreign,omitempty"`
	// Founder says that it has not entered yet, and has had all its arcs since the history began.
	Founder bool `json:"founder,omitempty"`
	// Attempt is its open hand-over, or nil.
	Attempt *Attempt `json:"attempt,omitempty"`
}

// Attempt is one try at a hand-over. Its arcs and its receivers stay the same while it is open.
type Attempt struct {
	// Number is the revision that opened it.
	Number uint64 `json:"number"`
	// Target names the members on whose ring the arcs find their receivers.
	Target []string `json:"target"`
}

// Arcs is a set of positions on the ring.
type Arcs = ring.Table[bool]

var everywhere, nowhere = ring.Uniform(true), ring.Uniform(false)

func both(a, b Arcs) Arcs    { return ring.Combine(a, b, func(a, b bool) bool { return a && b }) }
func either(a, b Arcs) Arcs  { return ring.Combine(a, b, func(a, b bool) bool { return a || b }) }
func without(a, b Arcs) Arcs { return ring.Combine(a, b, func(a, b bool) bool { return a && !b }) }

// isEmpty reports whether a table has the zero value everywhere.
func isEmpty[T comparable](t ring.Table[T]) bool {
	var zero T
	return len(t) == 1 && t[0].Value == zero
}

func where[T comparable](t ring.Table[T], value T) Arcs {
	return ring.Combine(t, everywhere, func(v T, _ bool) bool { return v == value })
}

// ringOf returns the ketama ring of some members. The simulation puts a coarser one in its place.
var ringOf = func(names []string) ring.Table[string] { return ring.New(names, false).Table() }

// up reports whether the member takes part: it may serve, and mark others down.
func (m Member) up() bool { return len(m.Nodes) > 0 && m.Down == 0 && !m.Parked && !m.Foreign }

func (m Member) receives() bool { return m.up() && m.Run != 0 && !m.Draining }

func (l *Layout) version() Version {
	if l == nil {
		return Version{}
	}
	return l.Version
}

// names returns the members in order, so that a seed replays a simulation.
func (l *Layout) names() []string { return slices.Sorted(maps.Keys(l.Members)) }

// surplus returns the member on a target ring for each arc of a giver that belongs elsewhere, and "" for all others.
func (l *Layout) surplus(giver string, target ring.Table[string]) ring.Table[string] {
	return ring.Combine(l.Owners, target, func(owner, receiver string) string {
		if owner != giver || receiver == giver {
			return ""
		}
		return receiver
	})
}

// moves returns the surplus of a member's open attempt.
func (l *Layout) moves(giver string) ring.Table[string] {
	if attempt := l.Members[giver].Attempt; attempt != nil {
		return l.surplus(giver, ringOf(attempt.Target))
	}
	return ring.Uniform("")
}

// isOpen reports whether a member's open attempt has that number.
func (l *Layout) isOpen(giver string, number uint64) bool {
	attempt := l.Members[giver].Attempt
	return attempt != nil && attempt.Number == number
}

// successor returns a copy to edit, with the next revision.
func (l *Layout) successor() *Layout {
	next := *l
	next.Revision++
	next.Members = maps.Clone(l.Members)
	return &next
}

func (l *Layout) edit(name string, change func(*Member)) {
	member := l.Members[name]
	change(&member)
	l.Members[name] = member
}

func (l *Layout) reassign(from, to string) {
	l.Owners = ring.Combine(l.Owners, everywhere, func(owner string, _ bool) string {
		if owner == from {
			return to
		}
		return owner
	})
}

// reconcile ends what an edit has made untrue. Every successor passes through it before it is written.
func (l *Layout) reconcile(before *Layout) {
	// Attempts that are open at once mostly have one target, and a large ring is slow to build.
	var names []string
	var target ring.Table[string]
	for name, member := range l.Members {
		if member.Founder && !isEmpty(without(where(l.Owners, name), where(before.Owners, name))) {
			member.Founder = false
		}
		if a := member.Attempt; a != nil && a.Number != l.Revision {
			if !slices.Equal(a.Target, names) {
				names, target = a.Target, ringOf(a.Target)
			}
			if !l.keepsAttempt(name, target, before) {
				member.Attempt = nil
			}
		}
		l.Members[name] = member
	}
}

// keepsAttempt reports whether the same runs can still move the same arcs.
func (l *Layout) keepsAttempt(giver string, target ring.Table[string], before *Layout) bool {
	sameRun := func(name string) bool { return l.Members[name].Run == before.Members[name].Run }
	moves := l.surplus(giver, target)
	return l.Members[giver].up() && sameRun(giver) && slices.Equal(moves, before.surplus(giver, target)) &&
		!slices.ContainsFunc(moves, func(arc ring.Arc[string]) bool {
			return arc.Value != "" && (!l.Members[arc.Value].receives() || !sameRun(arc.Value))
		})
}

package client

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/quiver-cache/quiver/internal/cluster/ring"
	"github.com/quiver-cache/quiver/internal/cluster/zookeeper"
	"github.com/quiver-cache/quiver/internal/textconn"
)

// A router keeps the view current, from ZooKeeper's lists and the servers'
// refusals and redirects, which may arrive in any order. Calls read the view
// without a lock.
type router struct {
	cfg      *Config
	watched  bool            // ZooKeeper may change the view.
	attempts int             // How often one command may be tried.
	life     context.Context // Ends on Close.
	end      context.CancelFunc
	watcher  sync.WaitGroup
	flights  *flights

	loginKeys textconn.KeyCache

	mu   sync.Mutex // Orders changes of the view. Taken before a node's lock, and that before a conn's.
	view atomic.Pointer[view]
}

// A listing is what ZooKeeper, or the fixed list, says.
type listing struct {
	members    []zookeeper.Member
	replicated bool

	altering    []zookeeper.Member // Empty outside a migration.
	joining     bool
	migrationID int64
}

func newRouter(cfg *Config) *router {
	r := &router{cfg: cfg, watched: len(cfg.ZooKeeper) > 0, attempts: maxAttempts, flights: newFlights()}
	r.life, r.end = context.WithCancel(context.Background())
	r.view.Store(&view{ring: ring.New(nil, false)})
	return r
}

func (r *router) close() {
	r.flights.close() // First, since giving up a lease needs a connection.
	r.end()
	r.watcher.Wait()
}

// update replaces the view. Nodes that stay keep their connections whatever
// their new role, and those that go still deliver the replies they owe.
func (r *router) update(list listing) {
	r.mu.Lock()
	defer r.mu.Unlock()
	old := r.view.Load()
	v := &view{groups: map[string]*group{}, nodes: map[string]*node{}, replicated: list.replicated}
	listed, altering := shapesOf(list.members), shapesOf(list.altering)
	for name, shape := range listed {
		_, leaving := altering[name]
		r.addGroup(v, old, name, shape, leaving && !list.joining)
	}
	for name, shape := range altering {
		// A joiner that has entered the cache list is a full member.
		if _, entered := listed[name]; list.joining && !entered {
			r.addGroup(v, old, name, shape, true)
		}
	}
	if len(altering) > 0 {
		v.migration = &migration{list.migrationID, list.joining, slices.Collect(maps.Keys(altering))}
		if v.migration.continues(old.migration) {
			v.migration, v.moved = old.migration, old.moved
		}
	}
	v.fullRing = ring.New(slices.Collect(maps.Keys(v.groups)), r.cfg.ShardKey)
	v.placeRing()
	r.view.Store(v)
	for addr, n := range old.nodes {
		if v.nodes[addr] == nil {
			n.retire()
		}
	}
}

func (m *migration) continues(old *migration) bool {
	return old != nil && m.id == old.id && m.joining == old.joining &&
		!slices.ContainsFunc(m.altering, func(name string) bool { return !slices.Contains(old.altering, name) })
}

// addGroup adds a group to v. With no valid shape, as between the two renames of
// a switchover, a known group stays as it was and a new one is left out.
func (r *router) addGroup(v, old *view, name string, shape []string, altering bool) {
	before := old.groups[name]
	if shape == nil {
		if before == nil {
			return
		}
		for _, n := range before.members {
			shape = append(shape, n.addr)
		}
	}
	g := &group{altering: altering}
	for _, addr := range shape {
		if v.nodes[addr] == nil {
			v.nodes[addr] = old.nodes[addr]
		}
		if v.nodes[addr] == nil {
			v.nodes[addr] = newNode(r, addr)
		}
		g.members = append(g.members, v.nodes[addr])
	}
	g.writer.Store(g.members[0])
	// A writer that a refusal named is kept until the list names another master.
	if before != nil && before.members[0] == g.members[0] && slices.Contains(g.members, before.writer.Load()) {
		g.writer.Store(before.writer.Load())
	}
	v.groups[name] = g
}

// refused sends writes to the successor that n named, or else to the next member.
// Only listed nodes are ever dialled. If the successor is not listed yet, the
// retry is refused again until it is.
func (r *router) refused(n *node, successor string) {
	r.moveWriter(n, func(g *group) int {
		if successor == "" {
			return (g.indexOf(n.addr) + 1) % len(g.members)
		}
		return g.indexOf(successor)
	})
}

// unreachable returns writes to the listed master, if a refusal had sent them to n.
func (r *router) unreachable(n *node) {
	r.moveWriter(n, func(*group) int { return 0 })
}

// moveWriter replaces n as its group's writer. It does nothing if another
// node is the writer by now.
func (r *router) moveWriter(n *node, next func(*group) int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, g := range r.view.Load().groups {
		if g.writer.Load() != n {
			continue
		}
		if i := next(g); i >= 0 {
			g.writer.Store(g.members[i])
		}
	}
}

// redirected notes that a span has moved, if that is news of the migration that
// was under way when the command was sent.
func (r *router) redirected(sentUnder *view, moved ring.Span) {
	r.mu.Lock()
	defer r.mu.Unlock()
	v := *r.view.Load()
	if v.migration != nil && v.migration == sentUnder.migration && moved.Len() > v.moved.Len() {
		v.moved = moved
		v.placeRing()
		r.view.Store(&v)
	}
}

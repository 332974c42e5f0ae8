package layout

import (
	"slices"
	"time"

	"github.com/quiver-cache/quiver/internal/cache"
)

// command is a client's get, set or delete. It enters at any node, as if the client's view were arbitrarily old.
type command struct {
	entry *process
	key   int
	write bool
	value int
	until time.Duration
	runs  int
}

func (w *world) keepCalling() {
	if running := w.processes(); len(running) > 0 {
		w.commands++
		c := &command{entry: running[w.IntN(len(running))], key: w.IntN(simKeys), write: !w.oneIn(3), until: w.now + 2*time.Second}
		if !w.oneIn(4) {
			c.value = w.commands
		}
		c.entry.after(0, c.enter)
	}
	w.after(w.upTo(40*ms), w.keepCalling)
}

func (p *process) route(key int) cache.Route {
	placement := p.machine.Placement()
	return placement.Routes[placement.Table.At(position(key))]
}

// serves reports whether the process would answer a get from its cache.
func (p *process) serves(key int) bool {
	return p.route(key).Action == cache.Serve && p.clock() < p.machine.lease.end && p.readable()
}

// enter tries the command again only after an owner has said that it did not run it.
func (c *command) enter() {
	p, w := c.entry, c.entry.w
	again := func() {
		if w.now < c.until {
			p.after(50*ms, c.enter)
		}
	}
	route := p.route(c.key)
	if route.Action == cache.Serve && p.group != nil && p.group.master != nil {
		route = cache.Route{Action: cache.Forward, Addr: p.group.master.addr}
	}
	switch {
	case c.runOn(p):
	case route.Action == cache.Forward:
		owner := w.at(route.Addr)
		w.send(p.addr, owner, func() {
			if !c.runOn(owner) {
				w.send(owner.addr, p, again)
			}
		})
	case route.Action != cache.Refuse:
		again()
	}
}

func (c *command) runOn(p *process) bool {
	w := p.w
	if !p.serves(c.key) || c.write && !p.writable() {
		return false
	}
	if c.runs++; c.runs > 1 {
		w.fail("a command has run twice")
	}
	w.counts["commands"]++
	w.inspect(p)
	if c.write {
		p.cache()[c.key], w.latest[c.key] = c.value, c.value
	}
	return true
}

// inspect judges what the process would answer now to a get of each key.
func (w *world) inspect(p *process) {
	for key, value := range p.cache() {
		switch {
		case !p.serves(key):
			if p.machine.Placement().Clean && p.readable() && value != 0 && p.route(key).Action != cache.Serve {
				w.fail("%s says that it is clean, but holds key %d", p.addr, key)
			}
		case value != 0 && value != w.latest[key]:
			w.findSplits()
			w.excused = w.excused || w.counts["splits"] > 0
			w.fail("%s gives a stale read of key %d", p.addr, key)
		case value != w.latest[key] && w.calm:
			w.fail("%s has lost key %d", p.addr, key)
		}
	}
}

func (w *world) watchSplits() {
	w.findSplits()
	w.after(simTick, w.watchSplits)
}

// findSplits counts the nodes that serve beyond the guarantee: cut off from ZooKeeper, and by
// the word of their peers alone, although each of those has been taken for dead as well.
func (w *world) findSplits() {
	for _, p := range w.processes() {
		m := p.machine
		if m.layout == nil || m.lease.agreedAt <= m.lease.storeAt || p.clock() >= m.lease.end || w.now > w.cutUntil[link(p.addr, zooKeeperAddr)]+requestTimeout {
			continue
		}
		for _, later := range w.zooKeeper.written {
			witness := func(name string) bool {
				member := later.Members[name]
				if name == p.name || !member.up() || !m.layout.Members[name].up() || !slices.Contains(m.layout.Members[name].Nodes, member.Nodes[0]) {
					return false
				}
				peer := m.peers[member.Nodes[0].Addr]
				return peer != nil && !peer.blank()
			}
			if later.Revision > m.layout.Revision && later.Members[p.name].Down != 0 && !slices.ContainsFunc(later.names(), witness) {
				w.counts["splits"]++
			}
		}
	}
}

package layout

import (
	"fmt"
	"slices"
	"time"
)

// process is one run of a server: a machine, and a model of all that its caller does.
type process struct {
	*host
	w       *world
	machine *Machine
	// own is a plain node's cache.
	own contents
	// rate is its clock's, in thousandths.
	rate time.Duration

	dead        bool
	pausedUntil time.Duration
	// heardAt is when ZooKeeper last heard of its session, and expired says that it has yet to learn of the end.
	heardAt time.Duration
	expired bool
	// unlisted says that a plain node should be off the list.
	unlisted bool
	// leftAt and quitAt are when it began the two stages of an orderly stop, or 0.
	leftAt, quitAt time.Duration

	transfer *transfer
	inflows  map[uint64]*inflow
}

// group stands for replication, which has a simulation of its own. Its in-sync nodes share one cache.
type group struct {
	master, replica *process
	cache           contents
	term, fence     uint64
	// saved says that the cache outlasts the last master.
	saved bool
}

func (w *world) start(h *host) {
	p := &process{host: h, w: w, rate: 980 + w.upTo(40), heardAt: w.now, inflows: map[uint64]*inflow{}}
	cfg := Config{
		Name: h.name, Group: h.group != nil, Self: Node{Addr: h.addr}, Run: 2 + w.Uint64N(1<<60), Secret: fmt.Sprint(w.Uint64()),
		Timeout: simTimeout, Durable: h.durable,
	}
	if other := w.hosts[w.IntN(len(w.hosts))]; !w.calm && other.process == nil && w.oneIn(2) { // The disks have changed places.
		h.snapshot, h.label, other.snapshot, other.label = other.snapshot, other.label, h.snapshot, h.label
	}
	if h.snapshot != nil {
		p.own, cfg.Loaded, cfg.Label = *h.snapshot, *h.snapshot != contents{}, h.label
		if w.calm || w.oneIn(2) { // Otherwise an operator puts the same file back later.
			h.snapshot = nil
		}
	}
	w.note("%s starts", h.addr)
	h.process, p.machine = p, New(cfg, p.clock())
	p.tick()
}

func (p *process) clock() time.Duration { return p.w.now * p.rate / 1000 }

func (p *process) cache() *contents {
	if p.group != nil {
		return &p.group.cache
	}
	return &p.own
}

// writable and readable are a group's gate.
func (p *process) writable() bool { return p.group == nil || p.group.master == p }
func (p *process) readable() bool { return p.writable() || p.group.replica == p }

// after runs an event of the process's, once it is not paused.
func (p *process) after(d time.Duration, run func()) {
	p.w.after(d, func() {
		if wait := p.pausedUntil - p.w.now; wait > 0 {
			p.after(wait+p.w.upTo(5*ms), run)
		} else if !p.dead {
			run()
		}
	})
}

func (p *process) tick() {
	p.call(p.machine.Tick)
	p.keepSession()
	p.keepLeaving()
	p.after(simTick, p.tick)
}

// call makes one call of the machine, and obeys that.
func (p *process) call(event func(now time.Duration)) {
	event(p.clock())
	ready := p.machine.Ready()
	p.w.inspect(p)
	if ready.Request != nil {
		p.ask(*ready.Request)
	}
	for _, node := range ready.Probes {
		p.probe(node.Addr)
	}
	if ready.Drop != nil {
		p.drop(ready.Drop)
	}
	p.obeyGiving(ready)
	p.obeyReceiving(ready)
}

func (p *process) hasSession() bool { return !p.expired && p.w.reaches(p.addr, zooKeeperAddr) }

func (p *process) ask(request Request) {
	w := p.w
	unanswered := func() { p.call(p.machine.Unanswered) }
	if request.Next != nil {
		w.strike(p)
	}
	switch {
	case !p.hasSession():
		p.after(w.upTo(requestTimeout), unanswered)
	case !w.healed && !w.calm && request.Next != nil && p.machine.giving.phase == finished && w.oneIn(4):
		// A cut-over lands unheard, and its author then stops or steps down. Chance alone seldom brings that about.
		w.after(w.latency(), func() { w.apply(p, request) })
		w.cut(p.addr, zooKeeperAddr, w.upTo(time.Second))
		p.after(w.upTo(200*ms), unanswered)
		p.after(w.upTo(200*ms), func() { w.operate(p) })
	case !w.healed && w.oneIn(25): // The request lands, perhaps after its author has given up.
		w.after(w.upTo(400*ms), func() { w.apply(p, request) })
		p.after(w.upTo(200*ms), unanswered)
	default:
		w.after(w.latency(), func() {
			answer := w.apply(p, request)
			if !w.reaches(p.addr, zooKeeperAddr) {
				p.after(w.upTo(requestTimeout), unanswered)
				return
			}
			p.after(w.latency(), func() { p.call(func(now time.Duration) { p.machine.Stored(now, answer) }) })
		})
	}
}

// keepSession keeps the process's place in the cache list.
func (p *process) keepSession() {
	w := p.w
	if !w.reaches(p.addr, zooKeeperAddr) {
		return
	}
	p.heardAt = w.now
	if p.expired {
		if p.expired = false; p.group == nil && w.oneIn(2) {
			p.crash()
			return
		}
		p.unlisted = p.group == nil
		p.call(p.machine.Changed)
	}
	switch m := p.machine; {
	case p.group != nil:
		w.list(p, p.readable())
	case p.unlisted:
		w.list(p, false)
		if !m.draining {
			p.call(func(now time.Duration) { m.SetDraining(now, true) })
		}
	case slices.ContainsFunc(w.zooKeeper.listed, func(other *process) bool { return other.host == p.host && other != p }):
	case !m.role.Leads:
		p.setRole(Role{Leads: true})
	case m.draining:
		p.call(func(now time.Duration) { m.SetDraining(now, false) })
	case m.Status().MayList:
		w.list(p, true)
	}
}

func (p *process) setRole(role Role) {
	p.call(func(now time.Duration) { p.machine.SetRole(now, role) })
}

// supervise does what goes on outside the processes: expiry and replication.
func (w *world) supervise() {
	for _, p := range slices.Clone(w.zooKeeper.listed) {
		if w.now-p.heardAt > simTimeout {
			p.expired = true
			w.list(p, false)
		}
	}
	for _, p := range w.processes() {
		g := p.group
		if g == nil || p.readable() || p.pausedUntil > w.now || p.leftAt != 0 || !p.hasSession() || !w.oneIn(4) {
			continue
		}
		if g.master == nil {
			if !g.saved {
				g.cache = contents{}
			}
			g.fence = 0
			p.setRole(Role{})
			w.lead(g, p, nil)
		} else if g.replica == nil && g.master.pausedUntil <= w.now && w.reaches(p.addr, g.master.addr) {
			p.setRole(Role{})
			p.setRole(Role{InSync: true})
			p.call(func(now time.Duration) { p.machine.Fence(now, g.fence) })
			g.replica = p
			g.announce()
		}
	}
	w.after(simTick, w.supervise)
}

// lead begins a term. The last master hears of it later, unless it stays in sync.
func (w *world) lead(g *group, master, replica *process) {
	before := g.master
	g.master, g.replica, g.term, g.saved = master, replica, g.term+1, false
	if before != nil && before == replica {
		before.setRole(Role{InSync: true})
	} else if before != nil {
		before.after(w.upTo(50*ms), func() {
			if !before.readable() {
				before.setRole(Role{})
			}
		})
	}
	if master != nil {
		w.note("%s leads", master.addr)
		g.announce()
	}
}

func (g *group) announce() {
	role, master := Role{Leads: true, Term: g.term, InSync: true}, g.master
	if g.replica != nil {
		role.Replicas = []Node{{Addr: g.replica.addr}}
	}
	if master.pausedUntil <= master.w.now {
		master.setRole(role)
	}
}

// fallOut takes a process out of its group's in-sync set, if the other node can go on without it.
func (p *process) fallOut() {
	switch g := p.group; {
	case g == nil:
	case g.replica == p:
		g.replica = nil
		g.announce()
	case g.master == p && (g.replica != nil || p.dead):
		p.w.lead(g, g.replica, nil)
	}
}

func (p *process) crash() {
	p.w.note("%s ends", p.addr)
	p.dead, p.process, p.endedAt = true, nil, p.w.now
	p.fallOut()
	for _, number := range p.inflowNumbers() {
		p.inflows[number].breakOff()
	}
}

func (p *process) pause(d time.Duration) {
	p.w.note("%s pauses for %v", p.addr, d)
	p.pausedUntil = max(p.pausedUntil, p.w.now+d)
	p.fallOut()
}

// leave is SIGTERM.
func (p *process) leave() {
	p.w.note("%s leaves", p.addr)
	p.leftAt, p.unlisted = p.w.now, p.group == nil
	if p.fallOut(); p.group != nil && p.writable() {
		p.call(func(now time.Duration) { p.machine.SetDraining(now, true) })
	}
}

func (p *process) keepLeaving() {
	w, status := p.w, p.machine.Status()
	switch {
	case p.leftAt == 0 || p.dead:
	case p.quitAt == 0:
		if !p.writable() || status.HandedOver || w.now-p.leftAt > 20*time.Second {
			p.quitAt = w.now
			last := p.writable() && (p.group == nil || p.group.replica == nil)
			p.call(func(now time.Duration) { p.machine.Quit(now, last) })
		}
	case status.Done || w.now-p.quitAt > 3*time.Second:
		if p.hasSession() {
			w.list(p, false)
		}
		last := p.writable()
		if p.durable && p.group == nil {
			p.snapshot, p.label = new(p.own), p.machine.Label()
		}
		if p.crash(); p.group != nil && last && p.group.master == nil {
			p.group.saved = p.durable
		}
		if w.calm && p.machine.entry.Parked { // Its keys are kept for one timeout only.
			w.after(simTimeout/2, func() { w.ensure(p.host) })
		}
	}
}

func (p *process) probe(addr string) {
	w, answered := p.w, false
	finish := func(report Report, newer *Layout) {
		if answered {
			return
		}
		answered = true
		if newer != nil {
			p.call(func(now time.Duration) { p.machine.Learn(now, newer) })
		}
		p.call(func(now time.Duration) { p.machine.Probed(now, addr, report) })
	}
	p.after(time.Second, func() { finish(Report{}, nil) })
	other, own := w.at(addr), p.machine.Layout()
	if other == nil {
		w.send(addr, p, func() { finish(Report{Outcome: Refused}, nil) })
		return
	}
	w.send(p.addr, other, func() {
		report, theirs := other.machine.Report(), other.machine.Layout()
		switch {
		case theirs == nil:
			w.send(addr, p, func() { finish(Report{Outcome: Starting}, nil) })
		case theirs.Secret == own.Secret:
			w.send(addr, p, func() { finish(report, theirs) })
			other.call(func(now time.Duration) { other.machine.Learn(now, own) })
		}
	})
}

// drop deletes one key at a time.
func (p *process) drop(arcs Arcs) {
	var step func(key int)
	step = func(key int) {
		if !p.writable() || key == simKeys {
			p.call(func(now time.Duration) { p.machine.Dropped(now, p.writable()) })
			return
		}
		if arcs.At(position(key)) {
			p.cache()[key] = 0
		}
		p.after(p.w.latency(), func() { step(key + 1) })
	}
	p.after(p.w.latency(), func() { step(0) })
}

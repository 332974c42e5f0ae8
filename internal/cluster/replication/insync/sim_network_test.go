package insync

import (
	"slices"
	"time"
)

// packet is a message, with the data that a server sends beside it.
type packet struct {
	Message
	entries []entry
	// cache and offset are the end of a full copy.
	cache  cache
	offset uint64
}

// link is a TCP connection from a replica. A partition holds its packets up, and loses none.
type link struct {
	number   uint64
	up, down pipe
	// streaming says that the master sends its log, of which it has sent this much.
	streaming bool
	sent      uint64
}

type pipe struct {
	world    *world
	from, to *process
	queue    []packet
	// arrived counts the packets whose time has come, the last of them at lastAt.
	arrived int
	lastAt  time.Duration
	arrive  func()
	closed  bool
}

func (w *world) dial(from *process, msg *Message) {
	to := w.hostAt(msg.To.Addr).process
	if to == nil {
		from.later(w.upTo(w.delay), func() { from.step(&Message{Kind: Closed, From: from.cfg.Self, Link: msg.Link}) })
		return
	}
	l := &link{number: msg.Link, up: pipe{world: w, from: from, to: to}, down: pipe{world: w, from: to, to: from}}
	l.up.arrive = func() { l.up.arrived++; l.up.deliver() }
	l.down.arrive = func() { l.down.arrived++; l.down.deliver() }
	w.links = slices.DeleteFunc(w.links, func(l *link) bool { return l.up.spent() && l.down.spent() })
	w.links, from.uplink = append(w.links, l), l
	l.up.send(packet{Message: *msg})
}

func (p *pipe) spent() bool { return p.to.dead || p.closed && len(p.queue) == 0 }

func (p *pipe) send(pkt packet) {
	if p.closed {
		return
	}
	w := p.world
	p.queue, p.lastAt = append(p.queue, pkt), max(p.lastAt, w.now+w.upTo(w.delay))
	w.after(p.lastAt-w.now, p.arrive)
}

func (p *pipe) deliver() {
	for p.arrived > 0 && !p.world.cut[p.from.host.index][p.to.host.index] && !p.to.paused && !p.to.dead {
		pkt := p.queue[0]
		p.queue, p.arrived = p.queue[:copy(p.queue, p.queue[1:])], p.arrived-1
		p.to.receive(&pkt)
	}
}

// close tells both ends, after what is on its way.
func (l *link) close() {
	for _, p := range []*pipe{&l.up, &l.down} {
		p.send(packet{Message: Message{Kind: Closed, From: l.up.from.cfg.Self, Link: l.number}})
		p.closed = true
	}
	l.streaming = false
}

// reset loses what is on its way.
func (l *link) reset() {
	for _, p := range []*pipe{&l.up, &l.down} {
		for i := range p.queue {
			p.queue[i] = packet{Message: Message{Kind: Closed, From: l.up.from.cfg.Self, Link: l.number}}
		}
	}
	l.close()
}

func (w *world) deliverAll() {
	for _, l := range slices.Clone(w.links) {
		l.up.deliver()
		l.down.deliver()
	}
}

// probe is a request and its answer on a connection of their own.
func (w *world) probe(from *process, msg Message) {
	a, b := from.host.index, w.hostAt(msg.To.Addr).index
	answer := func(reply Message) {
		reply.From = msg.To
		if !w.cut[b][a] {
			from.later(w.upTo(w.delay), func() { from.step(&reply) })
		}
	}
	w.after(w.upTo(w.delay), func() {
		switch to := w.hosts[b].process; {
		case w.cut[a][b]:
		case to == nil:
			answer(Message{Kind: Refused, Echo: msg.Stamp})
		default:
			to.later(0, func() { to.answer = answer; to.step(&msg) })
		}
	})
}

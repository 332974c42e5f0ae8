package insync

import (
	"slices"
	"time"
)

const (
	simKeys = 4
	// simLogEntries is how much of the log a member keeps.
	simLogEntries = 24
	// casStep is a tenth of a second's worth at the highest rate that the margins allow.
	casStep = termCASMargin / 64
)

// cache has the number of the write that stored each key, or 0 if the key is absent.
type cache [simKeys]int

// entry is one record of the log.
type entry struct {
	key, value int
	cas        uint64
}

// host outlasts the runs of a server.
type host struct {
	*world
	index    int
	addr     string
	perMille int64
	process  *process
	// snapshot is the latest, which stays on the disk however often it is loaded.
	snapshot *process
	durable  bool
	// stayDown keeps its supervisor from starting it.
	stayDown bool

	// Requests to ZooKeeper are lost, or their answers are, or writes land late.
	zkMute, zkDeaf, zkLate bool
	listed                 bool
	listedAt, pingedAt     time.Duration
}

// process is one run of a server. It does for its machine what the real one does.
type process struct {
	*Machine
	host   *host
	id     ID
	bornAt time.Duration
	status Status

	cache   cache
	entries []entry
	head    uint64
	cas     uint64
	// lost marks keys that only this member has evicted, and lossy says that it lost count of them.
	lost  [simKeys]bool
	lossy bool
	// epoch numbers its term among all terms, and waiting has the replies that wait for the commit.
	epoch   int
	waiting []reply

	uplink *link
	answer func(Message)
	// readAt is when ZooKeeper read its last answer, and judged the last empty start that was checked.
	readAt  time.Duration
	judged  *State
	outcome *Outcome

	dead, paused bool
	postponed    []func()
}

func (h *host) start() {
	if h.process != nil {
		return
	}
	p := &process{host: h, id: ID(h.rand.Uint64N(1<<24)<<8 | 1), bornAt: h.now}
	cfg := Config{Self: Member{ID: p.id, Addr: h.addr}, Durable: h.durable, Heartbeat: simHeartbeat, LoneTimeout: simLoneTimeout}
	if s := h.snapshot; s != nil {
		cfg.Restored, p.cache, p.cas = s.Holds(), s.cache, s.cas
	}
	h.log("%s starts as %d, restoring %d", h.addr, p.id, cfg.Restored)
	p.Machine, h.process = New(cfg, p.local()), p
	var tick func()
	tick = func() {
		if p.postpone(tick) {
			return
		}
		p.serveClients()
		if p.leftAt != 0 && h.oneIn(2) {
			p.Quit(p.local())
		} else {
			p.Tick(p.local())
		}
		p.obey()
		h.after(simHeartbeat-h.upTo(20*ms), tick)
	}
	h.after(0, tick)
}

// exit ends the run. Its supervisor starts another after a while.
func (p *process) exit() {
	h := p.host
	h.log("%s exits", h.addr)
	p.dead, h.process = true, nil
	for _, l := range h.links {
		if l.up.from == p || l.up.to == p {
			l.close()
		}
	}
	h.after(h.upTo(simLoneTimeout*3/2>>h.rand.IntN(6)), func() {
		if !h.stayDown {
			h.start()
		}
	})
}

func (p *process) pause(d time.Duration) {
	p.paused = true
	p.host.after(d, func() {
		p.paused = false
		for _, run := range p.postponed {
			p.host.after(p.host.upTo(ms), run)
		}
		p.postponed = nil
		p.host.after(p.host.upTo(ms), p.host.deliverAll)
	})
}

// postpone reports whether the process cannot run now.
func (p *process) postpone(run func()) bool {
	if p.paused && !p.dead {
		p.postponed = append(p.postponed, run)
	}
	return p.paused || p.dead
}

func (p *process) later(delay time.Duration, run func()) {
	var try func()
	try = func() {
		if !p.postpone(try) {
			run()
		}
	}
	p.host.after(delay, try)
}

func (p *process) clock() time.Duration {
	return 1 + (p.host.now-p.bornAt)*time.Duration(p.host.perMille)/1000
}

func (p *process) leased() bool { return p.clock() < p.status.Lease }

func (p *process) local() Local {
	return Local{Now: p.clock(), Tail: p.head - uint64(min(len(p.entries), simLogEntries)), Head: p.head, CAS: p.cas, Lossy: p.lossy}
}

func (p *process) step(msg *Message) {
	p.Step(p.local(), msg)
	p.obey()
}

func (p *process) apply(e entry) {
	p.cache[e.key], p.cas = e.value, max(p.cas, e.cas)
	p.entries, p.head = append(p.entries, e), p.head+1
}

func (p *process) receive(pkt *packet) {
	switch {
	case pkt.Kind != Append && pkt.Kind != Copied:
	case pkt.Link != p.status.Link:
		return
	case pkt.Kind == Copied:
		p.cache, p.entries, p.head = pkt.cache, nil, pkt.offset
	default:
		for _, e := range pkt.entries {
			p.apply(e)
		}
	}
	p.step(&pkt.Message)
}

// obey carries out what the machine has asked for.
func (p *process) obey() {
	w, ready, before := p.host.world, p.Ready(), p.status
	if before.Writable && ready.Again && p.leased() && w.oneIn(2) {
		p.write() // A worker may still be at work under the old status.
		p.release()
	}
	p.status = p.Status()
	if before.Role != p.status.Role {
		w.log("%s has role %d", p.host.addr, p.status.Role)
	}
	if p.status.Role != Master || ready.Discard {
		p.waiting = p.waiting[:0]
	}
	if ready.Discard {
		p.cache, p.lost, p.lossy = cache{}, [simKeys]bool{}, false
	}
	p.cas = max(p.cas, ready.CASFloor)
	if p.status.Role == Master && (before.Role != Master || ready.Discard) {
		p.epoch, p.lossy = w.epochs[[2]uint64{p.state.History, p.state.Term}], false
	}
	if p.uplink != nil && p.uplink.number != p.status.Link {
		p.uplink.close()
		p.uplink = nil
	}
	for i := range ready.Messages {
		p.transmit(&ready.Messages[i])
	}
	if ready.Request != nil {
		w.request(p, *ready.Request)
	}
	if ready.Transferred != nil {
		p.outcome = ready.Transferred
	}
	if p.status.Writable && !before.Writable {
		p.logLosses()
	}
	p.release()
	switch {
	case p.status.Done:
		if p.host.durable {
			p.host.snapshot = p
		}
		p.exit()
	case ready.Again:
		p.Tick(p.local())
		p.obey()
	}
}

func (p *process) transmit(msg *Message) {
	w := p.host.world
	switch msg.Kind {
	case Probe:
		w.probe(p, *msg)
	case Report:
		p.answer(*msg)
	case Follow:
		follow := *msg
		w.dial(p, &follow)
	case Ack:
		if p.uplink != nil {
			p.uplink.up.send(packet{Message: *msg})
		}
	default:
		i := slices.IndexFunc(w.links, func(l *link) bool { return l.up.to == p && l.up.from.id == msg.To.ID && l.number == msg.Link })
		if i >= 0 {
			p.sendDown(w.links[i], msg)
		}
	}
}

func (p *process) sendDown(l *link, msg *Message) {
	if msg.Kind != Closed {
		l.down.send(packet{Message: *msg})
	}
	switch msg.Kind {
	case Reject, Closed:
		l.close()
	case Resume:
		l.streaming, l.sent = !l.down.closed, p.master.find(msg.To.ID).match
		p.ship()
	case Copy:
		p.host.copies++
		l.down.send(packet{Message: Message{Kind: Append, Link: l.number}})
		p.later(p.host.upTo(600*ms), func() {
			l.down.send(packet{Message: Message{Kind: Copied, Link: l.number}, cache: p.cache, offset: p.head})
			l.streaming, l.sent = !l.down.closed, p.head
		})
	}
}

// ship sends the replicas what is new in the log.
func (p *process) ship() {
	for _, l := range p.host.links {
		switch {
		case l.up.to != p || !l.streaming || l.sent == p.head:
		case l.sent < p.local().Tail || l.sent > p.head:
			l.close()
		default:
			l.down.send(packet{Message: Message{Kind: Append, Link: l.number}, entries: p.entries[len(p.entries)-int(p.head-l.sent):]})
			l.sent = p.head
		}
	}
}

// logLosses has the replicas remove what this member evicted while it was one of them.
func (p *process) logLosses() {
	for key, lost := range p.lost {
		if lost && p.cache[key] == 0 {
			p.apply(entry{key: key})
		}
	}
	p.lost = [simKeys]bool{}
	p.ship()
}

// evict is what a full cache does.
func (p *process) evict() {
	key := p.host.rand.IntN(simKeys)
	p.host.mayLack[key] = p.host.writes
	switch {
	case p.status.Writable:
		p.apply(entry{key: key})
		p.ship()
	case p.status.Role == Master:
	case p.host.oneIn(2):
		p.cache[key], p.lossy = 0, true
	default:
		p.cache[key], p.lost[key] = 0, true
	}
}

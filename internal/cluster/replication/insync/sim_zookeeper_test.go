package insync

import "time"

const (
	simSessionTimeout = 4 * time.Second
	simRequestTimeout = time.Second
)

type zooKeeper struct {
	state *State
	down  bool
	delay time.Duration
	// life changes when the data is lost, which ends all sessions and their requests.
	life int
}

// request carries a request to ZooKeeper and its answer back. Either may be lost,
// and a write may land long after its sender has given up.
func (w *world) request(p *process, req Request) {
	h, life := p.host, w.zk.life
	giveUp := func() { p.later(simRequestTimeout, func() { p.Unanswered(p.local()); p.obey() }) }
	if req.Next != nil && req.Next.History != p.state.History && req.Next != p.judged {
		p.judged = req.Next
		w.checkEmptyStart(p)
	}
	if h.zkMute || w.zk.down {
		giveUp()
		return
	}
	delay, late := w.upTo(w.zk.delay), h.zkLate && req.Next != nil
	if late {
		delay = w.upTo(3 * time.Second)
		giveUp()
	}
	w.after(delay, func() {
		reached := !w.zk.down && life == w.zk.life
		if reached && req.Next != nil && req.Prev == w.zk.version() {
			w.store(req.Next)
		}
		switch {
		case late:
		case !reached || h.zkDeaf:
			giveUp()
		default:
			answer, readAt := Answer{State: w.zk.state}, w.now
			for _, h := range w.hosts {
				if h.listed {
					answer.Listed = append(answer.Listed, h.addr)
				}
			}
			p.later(w.upTo(w.zk.delay), func() { p.readAt = readAt; p.Stored(p.local(), answer); p.obey() })
		}
	})
}

func (z *zooKeeper) version() Version {
	if z.state == nil {
		return Version{}
	}
	return z.state.Version
}

func (w *world) store(next *State) {
	w.log("ZooKeeper has %+v", *next)
	before := w.zk.state
	w.zk.state = next
	w.checkState(before, next)
	w.fireWatches()
}

func (w *world) fireWatches() {
	for _, h := range w.hosts {
		if p := h.process; p != nil && !h.zkDeaf && !w.zk.down {
			p.later(w.upTo(w.zk.delay), func() { p.Changed(p.local()); p.obey() })
		}
	}
}

// keepSessions lists the members that are in sync, and ends the sessions that are silent.
func (w *world) keepSessions() {
	for _, h := range w.hosts {
		p, listed := h.process, h.listed
		switch {
		case w.zk.down:
			h.pingedAt = w.now
		case p != nil && !p.paused && !h.zkMute && !h.zkDeaf:
			h.pingedAt, listed = w.now, w.zk.state != nil && w.zk.state.Has(p.id)
		case w.now-h.pingedAt > simSessionTimeout:
			listed = false
		}
		if listed != h.listed {
			h.listed, h.listedAt = listed, w.now
			w.fireWatches()
		}
	}
	w.after(500*ms, w.keepSessions)
}

// wipe brings ZooKeeper back without its data.
func (w *world) wipe() {
	w.log("ZooKeeper returns empty")
	w.zk.state, w.zk.down, w.wiped, w.casOfEarlierTerms, w.highestCAS = nil, false, true, 0, 0
	w.zk.life++
	for _, h := range w.hosts {
		h.listed = false
	}
	w.fireWatches()
}

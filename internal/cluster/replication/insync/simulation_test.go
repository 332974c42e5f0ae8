package insync

import (
	"flag"
	"fmt"
	"testing"
	"time"
)

var (
	seeds  = flag.Uint64("seeds", 500, "how many seeds to simulate")
	replay = flag.Uint64("seed", 0, "replay this seed, and print what happens")
)

// TestSimulation runs a group through random faults, and then lets it recover. It fails
// on a lost acknowledged write, a stale read, or two masters that acknowledge.
func TestSimulation(t *testing.T) {
	first, last, trace := uint64(1), *seeds, (func(string, ...any))(nil)
	if *replay != 0 {
		first, last, trace = *replay, *replay, t.Logf
	}
	acks, terms := 0, 0
	for seed := first; seed <= last; seed++ {
		w := simulate(seed, trace)
		if w.failure != "" {
			t.Fatalf("the simulation fails with -seed %d, %s", seed, w.failure)
		}
		acks, terms = acks+w.acks, terms+len(w.epochs)
	}
	t.Logf("%d acknowledged writes in %d terms", acks, terms)
}

func TestASeedReplays(t *testing.T) {
	var traces [2]string
	for i := range traces {
		simulate(7, func(format string, args ...any) { traces[i] += fmt.Sprintf(format+"\n", args...) })
	}
	if traces[0] != traces[1] || traces[0] == "" {
		t.Errorf("two runs of one seed:\n%s\n%s", traces[0], traces[1])
	}
}

func simulate(seed uint64, trace func(string, ...any)) *world {
	w := newWorld(seed, trace)
	durable := w.oneIn(2)
	for _, h := range w.hosts {
		h.durable = durable
		w.after(w.upTo(time.Second), h.start)
	}
	w.run(time.Second + w.upTo(time.Second))
	for range 4 + w.rand.IntN(8) {
		w.injectFault()
		w.run(w.upTo(6 * time.Second >> w.rand.IntN(6)))
	}
	w.recover()
	if w.oneIn(4) {
		w.loseZooKeepersData()
		w.recover()
	}
	return w
}

// set makes a fault last for a while.
func (w *world) set(d time.Duration, faults ...*bool) {
	for _, fault := range faults {
		*fault = true
	}
	w.after(d, func() {
		for _, fault := range faults {
			*fault = false
		}
		w.deliverAll()
		w.fireWatches()
	})
}

func (w *world) isolate(h *host, d time.Duration) {
	a, b, c := h.index, (h.index+1)%3, (h.index+2)%3
	w.set(d, &w.cut[a][b], &w.cut[b][a], &w.cut[a][c], &w.cut[c][a], &h.zkMute, &h.zkDeaf)
}

func (w *world) injectFault() {
	h := w.hosts[w.rand.IntN(3)]
	if p := w.master(); p != nil && w.oneIn(3) {
		h = p.host
	}
	a, b, c := h.index, (h.index+1)%3, (h.index+2)%3
	if w.oneIn(2) {
		b, c = c, b
	}
	d := w.upTo(2 * simLoneTimeout >> w.rand.IntN(4))
	running := h.process != nil && !h.process.paused
	note := func(fault string) { w.log("FAULT %s: host%d (then %d) for %v", fault, a, b, d) }
	switch kind := w.rand.IntN(20); {
	case kind < 2 && h.process != nil:
		note("crash")
		h.process.exit()
	case kind < 4 && running:
		note("stop")
		h.process.leave()
	case kind < 5 && running:
		note("pause")
		h.process.pause(d)
	case kind < 7 && w.master() != nil && !w.master().paused:
		note("switchover")
		p := w.master()
		_ = p.Transfer(p.local(), [...]string{"", h.addr}[w.rand.IntN(2)])
		p.obey()
		if w.oneIn(2) { // Faults at random times would seldom fall into so short a step.
			h.zkLate = w.oneIn(2)
			w.after(w.upTo(3*w.zk.delay+w.delay), func() { w.isolate(p.host, d) })
		}
	case kind < 8:
		note("one-way partition")
		w.set(d, &w.cut[a][b])
	case kind < 9:
		note("partition from one")
		w.set(d, &w.cut[a][b], &w.cut[b][a])
	case kind < 10:
		note("partition from both")
		w.set(d, &w.cut[a][b], &w.cut[b][a], &w.cut[a][c], &w.cut[c][a])
	case kind < 11:
		note("partition from both and ZooKeeper")
		w.isolate(h, d)
	case kind < 12:
		note("partition from both, who lose ZooKeeper")
		w.set(d, &w.cut[a][b], &w.cut[b][a], &w.cut[a][c], &w.cut[c][a])
		w.after(w.upTo(3*time.Second), func() { w.set(d, &w.hosts[b].zkMute, &w.hosts[c].zkMute) })
		if d > simLoneTimeout { // Only a long one tempts the member that is left to start empty.
			w.run(d)
		}
	case kind < 14:
		note("trouble with ZooKeeper")
		w.set(d, [...]*bool{&h.zkMute, &h.zkDeaf, &h.zkLate, &h.zkLate, &w.zk.down}[w.rand.IntN(5)])
	case kind < 15:
		note("session expiry")
		h.listed = false
		w.fireWatches()
	case kind < 17:
		note("delay")
		w.delay, w.zk.delay = 2*ms<<w.rand.IntN(11), 2*ms<<w.rand.IntN(10)
	case kind < 18 && len(w.links) > 0:
		note("reset")
		w.links[w.rand.IntN(len(w.links))].reset()
	case kind < 19 && running:
		note("full cache")
		h.process.evict()
	default:
		note("all stop")
		w.stopAll()
	}
}

func (p *process) leave() {
	p.Leave(p.local())
	p.obey()
}

func (w *world) stopAll() {
	for _, h := range w.hosts {
		if p := h.process; p != nil {
			p.later(w.upTo(time.Second>>w.rand.IntN(10)), p.leave)
		}
	}
}

// recover heals every fault, and requires all three members to serve again.
func (w *world) recover() {
	w.log("HEAL")
	w.run(3 * time.Second) // Some faults begin late.
	w.cut, w.zk.down, w.delay, w.zk.delay = [3][3]bool{}, false, 2*ms, 4*ms
	for _, h := range w.hosts {
		h.zkMute, h.zkDeaf, h.zkLate, h.stayDown = false, false, false, false
		h.start()
	}
	w.deliverAll()
	w.fireWatches()
	acks := w.acks
	w.await("recovery", 5*simLoneTimeout, func() bool { return w.whole() && w.acks > acks })
}

// loseZooKeepersData takes ZooKeeper down, perhaps with members, and brings it back
// empty. A member that starts afresh in the very moment, while an unlisted master still
// serves, would found a second group. That is beyond the guarantee, and left out.
func (w *world) loseZooKeepersData() {
	w.run(time.Second)
	if !w.whole() {
		return
	}
	for _, h := range w.hosts {
		h.stayDown = true
	}
	switch h := w.hosts[w.rand.IntN(3)]; w.rand.IntN(4) {
	case 0:
		h.process.exit()
	case 1:
		// The group goes on without a replica, which does not hear of it.
		b, c := (h.index+1)%3, (h.index+2)%3
		w.set(2*simLoneTimeout, &w.cut[h.index][b], &w.cut[b][h.index], &w.cut[h.index][c], &w.cut[c][h.index])
		w.set(8*time.Second, &h.zkMute, &h.zkDeaf)
		w.run(4 * time.Second)
		w.zk.down = true
		w.run(4 * time.Second)
		w.wipe()
		w.run(simLoneTimeout / 2)
		return
	case 2:
		w.stopAll()
	}
	w.run(w.upTo(2 * time.Second))
	w.zk.down = true
	w.run(leasesTime + progressTimeout + stopTimeout)
	w.wipe()
	w.run(time.Second)
}

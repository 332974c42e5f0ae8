package insync

import (
	"fmt"
	"math/rand/v2"
	"time"
)

const (
	ms = time.Millisecond

	// The simulation beats more slowly and gives up sooner than a server, which makes a seed cheap.
	simHeartbeat   = 250 * ms
	simLoneTimeout = 8 * time.Second
)

// world is three hosts, their network and ZooKeeper, on one simulated clock.
type world struct {
	rand   *rand.Rand
	now    time.Duration
	events []event
	serial uint64

	hosts [3]*host
	links []*link
	// cut[a][b] holds up what host a sends to host b.
	cut [3][3]bool
	// delay is the longest that a packet takes.
	delay time.Duration
	zk    zooKeeper

	history
	// idle stops the clients' writes.
	idle bool
	// copies counts the full copies.
	copies int

	failure string
	// trace, if set, is told what happens.
	trace func(string, ...any)
}

type event struct {
	at     time.Duration
	serial uint64
	run    func()
}

func (e *event) before(f *event) bool { return e.at < f.at || e.at == f.at && e.serial < f.serial }

func newWorld(seed uint64, trace func(string, ...any)) *world {
	w := &world{rand: rand.New(rand.NewPCG(seed, 0)), delay: 2 * ms, trace: trace}
	w.zk.delay = 4 * ms
	for i := range w.hosts {
		// Two clocks differ in rate by up to 5%.
		w.hosts[i] = &host{world: w, index: i, addr: fmt.Sprint("host", i), perMille: 975 + 25*w.rand.Int64N(3)}
	}
	w.keepSessions()
	return w
}

func (w *world) after(delay time.Duration, run func()) {
	w.serial++
	w.events = append(w.events, event{w.now + delay, w.serial, run})
	for i := len(w.events) - 1; i > 0 && w.events[i].before(&w.events[(i-1)/2]); i = (i - 1) / 2 {
		w.events[i], w.events[(i-1)/2] = w.events[(i-1)/2], w.events[i]
	}
}

func (w *world) pop() event {
	first, last := w.events[0], len(w.events)-1
	w.events[0], w.events = w.events[last], w.events[:last]
	for i := 0; ; {
		child := 2*i + 1
		if child+1 < last && w.events[child+1].before(&w.events[child]) {
			child++
		}
		if child >= last || !w.events[child].before(&w.events[i]) {
			return first
		}
		w.events[i], w.events[child], i = w.events[child], w.events[i], child
	}
}

func (w *world) run(d time.Duration) {
	end := w.now + d
	for w.failure == "" && w.events[0].at <= end {
		e := w.pop()
		w.now = e.at
		e.run()
	}
	w.now = end
}

// await fails unless the condition comes to hold within the limit.
func (w *world) await(what string, limit time.Duration, holds func() bool) {
	began := w.now
	for w.failure == "" && !holds() {
		if w.now-began > limit {
			w.fail("no %s in %v", what, limit)
		}
		w.run(50 * ms)
	}
}

func (w *world) upTo(d time.Duration) time.Duration { return time.Duration(w.rand.Int64N(int64(d))) }
func (w *world) oneIn(n int) bool                   { return w.rand.IntN(n) == 0 }

func (w *world) log(format string, args ...any) {
	if w.trace != nil {
		w.trace("%8.3f "+format, append([]any{w.now.Seconds()}, args...)...)
	}
}

func (w *world) fail(format string, args ...any) {
	if w.failure == "" {
		w.failure = fmt.Sprintf("at %v: ", w.now) + fmt.Sprintf(format, args...)
	}
}

func (w *world) hostAt(addr string) *host { return w.hosts[addr[len(addr)-1]-'0'] }

// master returns the run that takes writes in the latest term, or nil.
func (w *world) master() *process {
	for _, h := range w.hosts {
		if p := h.process; p != nil && p.status.Writable && p.leased() && w.zk.state != nil && w.zk.state.Master().ID == p.id {
			return p
		}
	}
	return nil
}

// whole reports whether all three members answer clients.
func (w *world) whole() bool {
	for _, h := range w.hosts {
		if h.process == nil || !h.process.leased() || h.process.leftAt != 0 || !h.listed {
			return false
		}
	}
	return w.master() != nil
}

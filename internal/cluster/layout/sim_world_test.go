package layout

import (
	"container/heap"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"
)

const (
	simTimeout = 6 * time.Second
	simTick    = 100 * time.Millisecond
	// requestTimeout bounds the wait for a request that ZooKeeper does not answer.
	requestTimeout = 2 * time.Second
	simKeys        = 16
	ms             = time.Millisecond
)

// world is a service, its ZooKeeper and its clients, on one clock and one source of chance.
type world struct {
	*rand.Rand
	now    time.Duration
	events events
	logf   func(string, ...any)

	// calm says that nothing crashes or is cut off, so no key may be lost. healed says that the faults are over.
	calm, healed bool
	hosts        []*host
	zooKeeper    zooKeeper
	// cutUntil has the time at which the link between two addresses heals.
	cutUntil map[[2]string]time.Duration

	// latest has each key's value as of the last command that ran, or 0 if that deleted it.
	latest   [simKeys]int
	commands int
	// failure ends the run. So does excused, for one that is beyond the guarantee.
	failure string
	excused bool
	counts  map[string]int
}

// host is an address at which one process after another runs.
type host struct {
	addr string
	// name is its member's, and group is nil for a plain node.
	name    string
	group   *group
	process *process
	durable bool
	endedAt time.Duration
	// snapshot is nil unless one has been saved.
	snapshot *contents
	label    uint64
}

// contents has each key's value, or 0.
type contents [simKeys]int

func position(key int) uint32 { return uint32(key)<<28 + 12345 }

type event struct {
	at    time.Duration
	order int
	run   func()
}

type events struct {
	queue  []event
	pushed int
}

func (e *events) Len() int      { return len(e.queue) }
func (e *events) Swap(i, j int) { e.queue[i], e.queue[j] = e.queue[j], e.queue[i] }
func (e *events) Push(x any)    { e.queue = append(e.queue, x.(event)) }

func (e *events) Less(i, j int) bool {
	a, b := &e.queue[i], &e.queue[j]
	return a.at < b.at || a.at == b.at && a.order < b.order
}

func (e *events) Pop() any {
	last := e.queue[len(e.queue)-1]
	e.queue = e.queue[:len(e.queue)-1]
	return last
}

func (w *world) after(d time.Duration, run func()) {
	w.events.pushed++
	heap.Push(&w.events, event{w.now + d, w.events.pushed, run})
}

// runUntil reports whether the condition has come to hold in time. It is tested once a tick.
func (w *world) runUntil(limit time.Duration, holds func() bool) bool {
	for end, due := w.now+limit, w.now; w.now < end && w.failure == "" && !w.excused; {
		e := heap.Pop(&w.events).(event)
		w.now = e.at
		e.run()
		if w.now >= due {
			if due = w.now + simTick; holds() {
				return true
			}
		}
	}
	return false
}

func (w *world) upTo(d time.Duration) time.Duration { return time.Duration(w.Int64N(int64(d))) + 1 }
func (w *world) oneIn(n int) bool                   { return w.IntN(n) == 0 }

func (w *world) latency() time.Duration {
	if w.oneIn(30) {
		return w.upTo(150 * ms)
	}
	return w.upTo(5 * ms)
}

func (w *world) note(format string, args ...any) {
	if w.logf != nil {
		w.logf("%9.3f "+format, append([]any{w.now.Seconds()}, args...)...)
	}
}

func (w *world) fail(format string, args ...any) {
	if w.failure == "" && !w.excused {
		w.failure = fmt.Sprintf("at %v, ", w.now) + fmt.Sprintf(format, args...)
	}
}

func link(a, b string) [2]string { return [2]string{min(a, b), max(a, b)} }

func (w *world) reaches(a, b string) bool { return w.now >= w.cutUntil[link(a, b)] }

func (w *world) cut(a, b string, d time.Duration) {
	if a != b {
		w.cutUntil[link(a, b)] = max(w.cutUntil[link(a, b)], w.now+d)
	}
}

// send runs deliver on a process, unless the way there is cut.
func (w *world) send(from string, to *process, deliver func()) {
	if to != nil && w.reaches(from, to.addr) {
		to.after(w.latency(), deliver)
	}
}

// at returns the process that listens at an address, or nil.
func (w *world) at(addr string) *process {
	return w.hosts[slices.IndexFunc(w.hosts, func(h *host) bool { return h.addr == addr })].process
}

func (w *world) processes() (running []*process) {
	for _, h := range w.hosts {
		if h.process != nil {
			running = append(running, h.process)
		}
	}
	return running
}

const zooKeeperAddr = "zookeeper"

// zooKeeper has the layout and the cache list.
type zooKeeper struct {
	layout *Layout
	// written has every layout that it has taken.
	written []*Layout
	// listed has the processes with a znode, which may have died since.
	listed []*process
}

func (w *world) list(p *process, listed bool) {
	z := &w.zooKeeper
	if listed == slices.Contains(z.listed, p) {
		return
	}
	w.note("%s listed: %v", p.addr, listed)
	z.listed = slices.DeleteFunc(z.listed, func(other *process) bool { return other == p })
	if listed {
		z.listed = append(z.listed, p)
	}
	w.notify()
}

func (w *world) notify() {
	for _, p := range w.processes() {
		w.send(zooKeeperAddr, p, func() { p.call(p.machine.Changed) })
	}
}

// apply carries out a request.
func (w *world) apply(p *process, request Request) Answer {
	z := &w.zooKeeper
	if next := request.Next; next != nil && request.Prev == z.layout.version() {
		w.noteWrite(p, next)
		z.layout, z.written = next, append(z.written, next)
		w.notify()
	}
	answer := Answer{Layout: z.layout, Listed: map[string]Node{}}
	for _, listed := range slices.Backward(z.listed) {
		answer.Listed[listed.name] = Node{Addr: listed.addr}
	}
	return answer
}

func (w *world) noteWrite(p *process, next *Layout) {
	if w.logf != nil {
		var owners []string
		for key := range simKeys {
			owners = append(owners, next.Owners.At(position(key)))
		}
		w.note("%s writes %s\n%q", p.addr, next.Encode(), owners)
	}
	before := w.zooKeeper.layout
	if before == nil {
		w.counts["foundings"]++
		// A node that knows nothing of a lost history cannot wait for those that serve by it.
		if p.machine.layout == nil && slices.ContainsFunc(w.processes(), func(other *process) bool { return other.machine.layout != nil }) {
			w.counts["splits"]++
		}
		return
	}
	for _, name := range slices.Sorted(maps.Keys(before.Members)) {
		if lost := without(where(before.Owners, name), where(next.Owners, name)); !isEmpty(lost) && name == p.name {
			w.counts["cut-overs"]++
		} else if !isEmpty(lost) {
			w.counts["takings"]++
		}
	}
}

package layout

import (
	"flag"
	"fmt"
	"hash/crc32"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/quiver-cache/quiver/internal/cluster/ring"
)

var (
	seeds   = flag.Uint64("seeds", 300, "how many runs to simulate")
	oneSeed = flag.Uint64("seed", 0, "the one run to simulate, with its story under -v")
)

// useCoarseRing gives each member a few points, which makes a run ten times as fast. No other test may run meanwhile.
func useCoarseRing(t *testing.T) {
	ketama, known := ringOf, map[string]ring.Table[string]{}
	t.Cleanup(func() { ringOf = ketama })
	ringOf = func(names []string) ring.Table[string] {
		key := fmt.Sprint(slices.Sorted(slices.Values(names)))
		if known[key] == nil {
			known[key] = ring.New(names, false).Without(func(_ string, position uint32) bool { return position%37 != 0 }).Table()
		}
		return known[key]
	}
}

func TestSimulation(t *testing.T) {
	useCoarseRing(t)
	first, last := uint64(1), *seeds
	var logf func(string, ...any)
	if *oneSeed != 0 {
		first, last, logf = *oneSeed, *oneSeed, t.Logf
	}
	totals := map[string]int{}
	for seed := first; seed <= last; seed++ {
		w := simulate(seed, logf)
		if w.failure != "" {
			t.Fatalf("the simulation fails with -seed %d: %s", seed, w.failure)
		}
		for what, count := range w.counts {
			totals[what] += count
		}
		if w.excused {
			totals["runs beyond the guarantee"]++
		}
	}
	t.Log(totals)
	if runs := int(last - first + 1); runs >= 100 && (totals["cut-overs"] < runs || totals["takings"] < runs/4 || totals["runs beyond the guarantee"] > runs/10) {
		t.Errorf("the runs prove too little: %v", totals)
	}
}

func TestASeedReplays(t *testing.T) {
	useCoarseRing(t)
	for seed := range uint64(8) {
		var stories [2]uint32
		for i := range stories {
			simulate(seed, func(format string, args ...any) {
				stories[i] = crc32.Update(stories[i], crc32.IEEETable, fmt.Appendf(nil, format, args...))
			})
		}
		if stories[0] != stories[1] {
			t.Errorf("seed %d tells two stories", seed)
		}
	}
}

func simulate(seed uint64, logf func(string, ...any)) *world {
	w := &world{Rand: rand.New(rand.NewPCG(seed, 0)), now: time.Second, logf: logf, cutUntil: map[[2]string]time.Duration{}, counts: map[string]int{}}
	w.calm = w.oneIn(4)
	grouped := w.oneIn(2)
	for i := range 2 + w.IntN(3) {
		durable := w.calm || w.oneIn(2)
		if !grouped {
			addr := fmt.Sprintf("n%d:1", i)
			w.hosts = append(w.hosts, &host{addr: addr, name: addr, durable: durable})
			continue
		}
		g := new(group)
		for j := range 2 {
			w.hosts = append(w.hosts, &host{addr: fmt.Sprintf("g%d:%d", i, j), name: fmt.Sprint("g", i), group: g, durable: durable})
		}
	}
	for i, h := range w.hosts {
		if i == 0 || w.oneIn(2) {
			w.after(w.upTo(time.Second), func() { w.ensure(h) })
		}
	}
	w.supervise()
	w.watchSplits()
	w.keepCalling()
	w.after(2*time.Second, w.keepDisturbing)
	w.runUntil(40*time.Second, func() bool { return false })

	w.note("healing")
	w.healed = true
	clear(w.cutUntil)
	switch {
	case w.runUntil(time.Minute, w.converged):
	case w.zooKeeper.layout == nil:
		w.fail("the layout has not been founded again")
	default:
		w.fail("the layout has not converged: %s", w.zooKeeper.layout.Encode())
	}
	return w
}

func (w *world) ensure(h *host) {
	if h.process == nil {
		w.start(h)
	}
}

// converged reports whether every arc is served where the ring of all members has it, and no key is left elsewhere.
func (w *world) converged() bool {
	l, names, all := w.zooKeeper.layout, map[string]bool{}, true
	for _, h := range w.hosts {
		w.ensure(h)
		p := h.process
		names[h.name] = true
		if p.leftAt == 0 && p.pausedUntil <= w.now {
			p.rejoin()
		}
		all = all && p.leftAt == 0 && p.machine.Layout() == l && p.machine.Status().Usable && p.machine.Status().Settled && p.readable() &&
			(p.machine.Placement().Clean || !p.writable())
		for key := 0; all && key < simKeys; key++ {
			all = p.serves(key) == (l.Owners.At(position(key)) == p.name)
		}
	}
	return all && len(l.Members) == len(names) && slices.Equal(l.Owners, ringOf(slices.Collect(maps.Keys(names))))
}

func (p *process) rejoin() {
	if p.unlisted = false; p.group != nil && p.machine.draining {
		p.call(func(now time.Duration) { p.machine.SetDraining(now, false) })
	}
}

func (w *world) keepDisturbing() {
	if w.healed {
		return
	}
	next := w.upTo(2500 * ms)
	switch h := w.hosts[w.IntN(len(w.hosts))]; {
	case h.process == nil:
		if w.calm || w.now-h.endedAt > 12*time.Second || w.oneIn(2) {
			w.start(h)
		}
	case w.oneIn(25):
		w.restartAll()
		if w.calm {
			next += 10 * time.Second
		}
	case w.calm || w.oneIn(3):
		w.operate(h.process)
	default:
		w.harm(h.process)
	}
	w.after(next, w.keepDisturbing)
}

// operate does what an operator would.
func (w *world) operate(p *process) {
	stays := func(other *process) bool {
		return other.name != p.name && other.leftAt == 0 && !other.unlisted && other.machine.Status().Entered && !other.machine.draining
	}
	switch g := p.group; {
	case p.leftAt != 0 || p.pausedUntil > w.now:
	case p.unlisted || p.machine.draining:
		p.rejoin()
	case g != nil && g.master == p && g.replica != nil && w.oneIn(2):
		w.lead(g, g.replica, p)
	case w.calm && !slices.ContainsFunc(w.processes(), stays):
	case !w.oneIn(3):
		p.leave()
	case g == nil:
		p.unlisted = true
	case g.master == p:
		p.call(func(now time.Duration) { p.machine.SetDraining(now, true) })
	}
}

// restartAll stops every node together, and starts each again soon after its end.
func (w *world) restartAll() {
	for _, p := range w.processes() {
		p.after(w.upTo(200*ms), func() {
			if p.leftAt == 0 {
				p.leave()
			}
		})
		var restart func()
		restart = func() {
			if p.dead {
				w.after(w.upTo(3*time.Second), func() { w.ensure(p.host) })
			} else {
				w.after(simTick, restart)
			}
		}
		restart()
	}
}

func (w *world) harm(p *process) {
	if p.dead || w.healed {
		return
	}
	length := w.upTo([]time.Duration{300 * ms, 3 * time.Second, 20 * time.Second}[w.IntN(3)])
	switch w.IntN(15) / 2 {
	case 0:
		p.crash()
		if w.oneIn(3) {
			w.after(length, func() { w.ensure(p.host) })
		}
	case 1:
		p.pause(length)
	case 2:
		w.note("%s loses ZooKeeper for %v", p.addr, length)
		w.cut(p.addr, zooKeeperAddr, length)
	case 3:
		other := w.hosts[w.IntN(len(w.hosts))]
		w.note("%s loses %s for %v", p.addr, other.addr, length)
		w.cut(p.addr, other.addr, length)
	case 4, 5: // One side of a partition, without ZooKeeper.
		side := []string{p.addr, w.hosts[w.IntN(len(w.hosts))].addr}[:1+w.IntN(2)]
		w.note("%q are cut off for %v", side, length)
		for _, addr := range side {
			w.cut(addr, zooKeeperAddr, length)
			for _, other := range w.hosts {
				if !slices.Contains(side, other.addr) {
					w.cut(addr, other.addr, length)
				}
			}
		}
		if g := p.group; g != nil && g.master != nil && g.replica != nil && !w.reaches(g.master.addr, g.replica.addr) {
			p.fallOut()
		}
	case 6:
		w.note("ZooKeeper is away for %v", length)
		for _, h := range w.hosts {
			w.cut(h.addr, zooKeeperAddr, length)
		}
	default:
		if w.oneIn(4) {
			w.note("ZooKeeper loses its data")
			w.zooKeeper.layout, w.zooKeeper.listed = nil, nil
			for _, h := range w.hosts {
				w.cut(h.addr, zooKeeperAddr, w.upTo(2*time.Second))
			}
		}
	}
}

// strike is called at each step of a hand-over, and sometimes makes a fault or an operator come just then.
func (w *world) strike(p *process) {
	if w.healed || !w.oneIn(16) {
		return
	}
	w.after(w.latency(), func() {
		if !w.calm && !w.oneIn(4) {
			w.harm(p)
		} else if !p.dead && !w.healed {
			w.operate(p)
		}
	})
}

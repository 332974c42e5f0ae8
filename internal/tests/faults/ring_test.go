//go:build integration

package faults

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
)

// A change begins to move keys. It returns the node that gives or takes them, or nil
// if it does not apply. At least two members stay, and awaitSettled completes it.
var changes = []struct {
	name  string
	begin func(c *cluster) *node
}{
	{"a join", (*cluster).join},
	{"a leave", (*cluster).leave},
	{"a drain", (*cluster).drain},
	{"a restart", func(c *cluster) *node {
		n := c.leader(c.pick(true)[0])
		c.terminate(n)
		return n
	}},
	{"two joins", func(c *cluster) *node {
		first := c.join()
		return cmp.Or(c.join(), first)
	}},
	{"two leaves", func(c *cluster) *node {
		first := c.leave()
		return cmp.Or(c.leave(), first)
	}},
	{"a leave and a join", func(c *cluster) *node {
		absent := c.pick(false)
		if len(absent) == 0 {
			return nil
		}
		leaver := c.leave()
		c.sleep(c.upTo(500 * time.Millisecond))
		c.want(absent[0])
		return leaver
	}},
}

// A fault of the ring may lose keys. It returns how to undo it, unless healing the network does.
var ringFaults = []struct {
	name   string
	inject func(c *cluster, n *node) (undo func())
}{
	{"is killed", (*cluster).kill},
	{"is killed and starts again at once", func(c *cluster, n *node) func() { c.kill(n)(); return nil }},
	{"is killed with another", func(c *cluster, n *node) func() { return both(c.kill(n), c.kill(c.neighbour(n))) }},
	{"is paused", (*cluster).pause},
	{"is paused with another", func(c *cluster, n *node) func() { return both(c.pause(n), c.pause(c.neighbour(n))) }},
	{"is stopped", func(c *cluster, n *node) func() { return c.stop(n) }},
	{"is stopped with all the others", func(c *cluster, _ *node) func() { return c.stop(c.nodes...) }},
	{"is cut off", func(c *cluster, n *node) func() { c.isolate(n); c.network.separate(n.host, zooKeeper); return nil }},
	{"is cut off and stopped", func(c *cluster, n *node) func() { c.isolate(n); return c.stop(n) }},
	{"is cut off from the other nodes", func(c *cluster, n *node) func() { c.isolate(n); return nil }},
	{"is cut off from ZooKeeper", func(c *cluster, n *node) func() { c.network.separate(n.host, zooKeeper); return nil }},
	{"is cut off from ZooKeeper and stopped", func(c *cluster, n *node) func() { c.network.separate(n.host, zooKeeper); return c.stop(n) }},
	{"and another are cut off from the rest", func(c *cluster, n *node) func() {
		other := c.neighbour(n)
		for host := range zooKeeper + 1 {
			if host != n.host && host != other.host {
				c.network.separate(host, n.host, other.host)
			}
		}
		return nil
	}},
	{"gets no replies", func(c *cluster, n *node) func() {
		for host := range zooKeeper + 1 {
			c.network.cut[host][n.host].Store(host != n.host)
		}
		return c.network.reset
	}},
	{"sees some directions cut", func(c *cluster, _ *node) func() {
		forSomeDirections(c.random, func(from, to int) { c.network.cut[from][to].Store(true) })
		return nil
	}},
	{"sees some directions slow", func(c *cluster, _ *node) func() { c.slow(time.Second); return nil }},
	{"sees every connection reset", func(c *cluster, _ *node) func() { c.network.reset(); return nil }},
	{"is paused while ZooKeeper is frozen", func(c *cluster, n *node) func() {
		c.zooKeeper.Signal(syscall.SIGSTOP)
		return both(func() { c.zooKeeper.Signal(syscall.SIGCONT) }, c.pause(n))
	}},
	{"is killed while ZooKeeper is down", func(c *cluster, n *node) func() {
		c.zooKeeper.Stop()
		return both(c.zooKeeper.Restart, c.kill(n))
	}},
	{"sees ZooKeeper lose its data", func(c *cluster, _ *node) func() { c.zooKeeper.RestartEmpty(); return nil }},
}

func TestGracefulRing(t *testing.T) {
	soakRings(t, *duration/8, true, func(c *cluster, _ int) {
		n := c.beginChange()
		if c.stat(n, "cluster_draining") == "1" && !n.stopping && c.random.IntN(3) > 0 {
			c.until("the drain has ended", func() bool { return c.stat(n, "cluster_settled") == "1" && c.stat(n, "cluster_share") == "0.000000" })
		}
		c.awaitSettled()
		if count := c.countBallast(1); count != ballastKeys {
			c.Errorf("%d of %d keys are left", count, ballastKeys)
		}
	})
}

func TestRing(t *testing.T) {
	var order []int
	soakRings(t, *duration*3/8, false, func(c *cluster, round int) {
		if round%len(ringFaults) == 0 {
			order = c.random.Perm(len(ringFaults))
		}
		fault, lasts := ringFaults[order[round%len(order)]], 500*time.Millisecond+c.upTo(7*time.Second)
		n := c.leader(c.pick(true)[0])
		if c.random.IntN(4) > 0 {
			if mover := c.beginChange(); c.random.IntN(2) == 0 {
				n = mover
			}
			c.slow(50 * time.Millisecond) // It draws out the steps after the copy.
			if c.awaitHandOver() {
				c.sleep(c.upTo(200 * time.Millisecond))
			}
		}
		during := ""
		if c.handsOver() {
			during = " during a hand-over"
		}
		c.notef("node %d %s%s, for %v", n.host, fault.name, during, lasts)
		undo := fault.inject(c, n)
		c.sleep(lasts)
		if undo != nil {
			undo()
		}
		c.network.heal()
		healed := time.Now()
		c.awaitSettled()
		c.notef("\tsettled after %.1f s", time.Since(healed).Seconds())
		c.sleep(500 * time.Millisecond) // For the clients to find what has come back.
		if c.countBallast(100) < ballastKeys*3/4 {
			c.storeBallast()
		}
	})
}

// soakRings repeats a step under load, on plain nodes and then on groups, each for a time.
func soakRings(t *testing.T, each time.Duration, lossless bool, step func(c *cluster, round int)) {
	if each == 0 {
		t.Skip("make soak runs this")
	}
	t.Run("plain", func(t *testing.T) { startCluster(t, 4, 1, lossless).soak(each, step) })
	t.Run("groups", func(t *testing.T) { startCluster(t, 3, 2, lossless).soak(each, step) })
}

func (c *cluster) soak(length time.Duration, step func(c *cluster, round int)) {
	defer c.crash()
	ctx, stop := context.WithCancel(c.Context())
	clients, ctx := errgroup.WithContext(ctx)
	for id := range ringWriters + len(c.nodes) {
		client := &ringClient{ringLoad: c.ringLoad, random: rand.New(rand.NewPCG(*seed, uint64(1+id))), writer: id}
		if id >= ringWriters {
			client.writer, client.entry = noKeys, id-ringWriters
		}
		clients.Go(func() error { return client.run(ctx) })
	}
	round := 0
	defer func() {
		stop()
		if err := clients.Wait(); err != nil {
			c.Error(err)
		}
		c.Logf("%d rounds; %d writes acknowledged and %d failed; %d hits and %d misses checked, and %d reads failed",
			round, c.writes.Load(), c.failedWrites.Load(), c.hits.Load(), c.misses.Load(), c.failedReads.Load())
	}()
	for end := time.Now().Add(length); time.Now().Before(end) && ctx.Err() == nil && !c.Failed(); round++ {
		step(c, round)
		writes := c.writes.Load()
		c.until("writes are acknowledged", func() bool { return c.writes.Load() > writes+100 || ctx.Err() != nil })
	}
}

func (c *cluster) beginChange() *node {
	for {
		change := changes[c.random.IntN(len(changes))]
		if n := change.begin(c); n != nil {
			c.notef("%s, with node %d", change.name, n.host)
			return n
		}
	}
}

func (c *cluster) want(m member) {
	for _, n := range m {
		n.wanted = true
	}
	c.supervise()
}

func (c *cluster) join() *node {
	absent := c.pick(false)
	if len(absent) == 0 {
		return nil
	}
	c.want(absent[0])
	return absent[0][0]
}

// leave stops a group's nodes one after another. The last hands the keys over.
func (c *cluster) leave() (last *node) {
	present := slices.DeleteFunc(c.pick(true), func(m member) bool { return !m[0].open.Load() })
	if len(present) <= 2 {
		return nil
	}
	for _, n := range present[0] {
		if last != nil {
			c.until("a node has stopped", func() bool { return !last.stopping })
		}
		n.wanted, last = false, n
		c.terminate(n)
	}
	return last
}

func (c *cluster) drain() *node {
	n := c.leader(c.pick(true)[0])
	if reply := c.ask(n, "drain"); reply != "OK" && c.lossless {
		c.Fatalf("node %d answers a drain with %q", n.host, reply)
	}
	return n
}

func (c *cluster) handsOver() bool {
	return slices.ContainsFunc(c.nodes, func(n *node) bool { return n.process != nil && c.stat(n, "handover_sending") == "1" })
}

// awaitHandOver gives up soon, since a group's restart moves no keys.
func (c *cluster) awaitHandOver() (begun bool) {
	end := time.Now().Add(3 * time.Second)
	c.until("a hand-over has begun", func() bool {
		begun = c.handsOver()
		return begun || time.Now().After(end)
	})
	return begun
}

// neighbour returns the other node of a group, or another plain node.
func (c *cluster) neighbour(n *node) *node { return c.nodes[n.host^1] }

func (c *cluster) kill(n *node) (undo func()) {
	if n.process != nil {
		n.process.Kill()
		c.forget(n)
	}
	n.held = true
	return func() { n.held = false }
}

// stop sends SIGTERM to the nodes at once. They start again in any order.
func (c *cluster) stop(nodes ...*node) (undo func()) {
	for _, n := range nodes {
		n.held = true
		c.terminate(n)
	}
	return func() {
		for _, i := range c.random.Perm(len(nodes)) {
			nodes[i].held = false
			c.sleep(c.upTo(time.Second))
		}
	}
}

func (c *cluster) pause(n *node) (undo func()) {
	c.signal(n, syscall.SIGSTOP)
	return func() { c.signal(n, syscall.SIGCONT) }
}

func (c *cluster) isolate(n *node) {
	for _, other := range c.nodes {
		if other != n {
			c.network.separate(n.host, other.host)
		}
	}
}

func (c *cluster) slow(limit time.Duration) {
	forSomeDirections(c.random, func(from, to int) { c.network.delay[from][to].Store(int64(c.upTo(limit))) })
}

//go:build integration

package cluster_test

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/quiver-cache/quiver/internal/cluster/layout"
	"github.com/quiver-cache/quiver/internal/cluster/ring"
	"github.com/quiver-cache/quiver/internal/cluster/zookeeper"
	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/tests/quivertest"
	"github.com/quiver-cache/quiver/internal/tests/wait"
	"github.com/quiver-cache/quiver/internal/tests/zktest"
	"github.com/quiver-cache/quiver/internal/textconn"
)

const keyCount = 600

func TestLayout(t *testing.T) {
	t.Parallel()
	quivertest.Binary(t, "quiver")
	zooKeeper := zktest.Start(t)
	admin := zooKeeper.Connect()
	var running sync.WaitGroup
	slots := make(chan struct{}, 3)
	for name, rule := range map[string]func(*service){
		"resize": resizesUnderLoad, "rolling": rollsUnderLoad, "together": stopsTogether, "stale": discardsAStaleSnapshot,
		"single": growsFromOneNode, "drain": drains, "crash": takesOverFromTheDead, "foreign": makesRoomForAForeigner,
		"outage": servesThroughAnOutage, "shardkey": agreesOnTheShardKey, "refound": foundsAgain, "flash": handsOverFlash,
		"groups": resizesGroupsUnderLoad, "groupstogether": stopsGroupsTogether, "groupoutage": groupsServeThroughAnOutage,
	} {
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			t.Run(name, func(t *testing.T) { rule(&service{t, name, zooKeeper, admin}) })
		})
	}
	running.Wait()
}

// member is a node that keeps its address and its flags from one run to the next.
type member struct {
	*quivertest.Server
	service *service
	flags   []string
}

func (s *service) member(flags ...string) *member {
	return &member{service: s, flags: append([]string{"-l", zktest.FreeAddr(s)}, flags...)}
}

func (s *service) durable(flags ...string) *member {
	return s.member(append(flags, "--snapshot", filepath.Join(s.TempDir(), "snapshot"))...)
}

// run returns once the node is ready.
func (m *member) run() *member {
	m.service.Helper()
	m.Server = m.service.start(m.flags...)
	m.awaitReady()
	return m
}

func (m *member) awaitReady() {
	m.service.Helper()
	c := m.console()
	defer c.conn.Close()
	wait.Until(m.service, m.Addr+" is ready", func() bool { return c.ask("ready") == "READY" })
}

func (m *member) console() *console { return m.service.dial(m.Addr) }

func (s *service) layout(root zookeeper.Root) *layout.Layout {
	s.Helper()
	data, _, err := s.admin.Get(root.Layout(s.code))
	must.Succeed(s, err)
	l, err := layout.Parse(data)
	must.Succeed(s, err)
	return l
}

func (s *service) awaitOwners(root zookeeper.Root, names ...string) {
	s.Helper()
	want := ring.New(names, false).Table()
	wait.Until(s, fmt.Sprint("the owners are the ring of ", names), func() bool { return slices.Equal(s.layout(root).Owners, want) })
}

func (s *service) awaitRing(members ...*member) {
	s.Helper()
	var names []string
	for _, m := range members {
		names = append(names, m.Addr)
	}
	s.awaitOwners(zookeeper.Plain, names...)
	for _, m := range members {
		m.awaitLayout(zookeeper.Plain)
	}
}

// awaitLayout returns once the node obeys the layout that ZooKeeper has now.
func (m *member) awaitLayout(root zookeeper.Root) {
	m.service.Helper()
	c, revision := m.console(), m.service.layout(root).Revision
	defer c.conn.Close()
	wait.Until(m.service, m.Addr+" has the layout", func() bool {
		known, _ := strconv.ParseUint(c.conn.Stats().Get("cluster_layout"), 10, 64)
		return known >= revision
	})
}

func (m *member) fill(value string) {
	m.service.Helper()
	c := m.console()
	for i := range keyCount {
		c.expect(fmt.Sprintf("set k%d 0 0 %d\r\n%s", i, len(value), value), "STORED")
	}
}

// Each node has room for the values only on flash.
func handsOverFlash(s *service) {
	withFlash := func() *member { return s.member("-m", "8", "--flash", filepath.Join(s.TempDir(), "flash:64m")).run() }
	a, value := withFlash(), strings.Repeat("v", 40_000)
	a.fill(value)
	b := withFlash()
	s.awaitRing(a, b)
	b.requireAll(value)
	a.Stop()
	b.requireAll(value)
}

// values counts the keys of fill by their value, which is "" for a miss.
func (m *member) values() map[string]int {
	m.service.Helper()
	c, counts := m.console(), map[string]int{}
	defer c.conn.Close()
	for i := range keyCount {
		lines := strings.Split(c.ask(fmt.Sprint("get k", i)), "|")
		if len(lines) == 3 {
			counts[lines[1]]++
		} else {
			counts[strings.TrimPrefix(lines[0], "END")]++
		}
	}
	return counts
}

func (m *member) requireAll(value string) {
	m.service.Helper()
	if got := m.values(); got[value] != keyCount {
		m.service.Fatalf("%s has the values %v, want only %q", m.Addr, got, value)
	}
}

// counters increments keys through one node, as a client that knows no ring. Every reply must be the next number.
type counters struct {
	service *service
	entry   atomic.Pointer[string]
	// using is the node of the last call.
	using  atomic.Pointer[string]
	rounds atomic.Int64
	stop   func()
}

func (s *service) count(entry *member) *counters {
	c := &counters{service: s}
	c.entry.Store(&entry.Addr)
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := c.run(ctx); err != nil && ctx.Err() == nil {
			s.Errorf("under load: %v", err)
		}
	})
	c.stop = func() { stop(); running.Wait() }
	s.Cleanup(c.stop)
	c.enterAt(entry)
	return c
}

func (c *counters) run(ctx context.Context) (err error) {
	const keys = 50
	var conn *textconn.Conn
	for round := 0; ; round++ {
		entry := c.entry.Load()
		if conn == nil || conn.Addr != *entry {
			if conn, err = (textconn.Dialer{Timeout: hungAfter}).Dial(ctx, *entry); err != nil {
				return err
			}
		}
		for key := range keys {
			request, want := fmt.Sprintf("incr n%d 1", key), strconv.Itoa(round)
			if round == 0 {
				request, want = fmt.Sprintf("set n%d 0 0 1\r\n0", key), "STORED"
			}
			if got, err := conn.Exchange(request); err != nil {
				return err
			} else if got != want {
				return fmt.Errorf("%s answered %q with %q, want %q", conn.Addr, request, got, want)
			}
		}
		c.using.Store(entry)
		c.rounds.Add(1)
		time.Sleep(time.Millisecond) // Leaves the machine to ZooKeeper and the nodes.
	}
}

// enterAt returns once whole rounds have gone through a node.
func (c *counters) enterAt(m *member) {
	c.service.Helper()
	entry, rounds := new(m.Addr), c.rounds.Load()
	c.entry.Store(entry)
	wait.Until(c.service, "the load has moved", func() bool { return c.using.Load() == entry && c.rounds.Load() > rounds+2 || c.service.Failed() })
}

// finish ends the load after some last rounds through a node.
func (c *counters) finish(m *member) {
	c.enterAt(m)
	c.stop()
}

func resizesUnderLoad(s *service) {
	a := s.member().run()
	a.fill("v")
	load := s.count(a)
	b, c := s.member().run(), s.member().run()
	s.awaitRing(a, b, c)
	load.enterAt(b)
	wait.Until(s, "the first node has dropped what it gave away", func() bool {
		items, _ := strconv.Atoi(a.console().conn.Stats().Get("curr_items"))
		return items < keyCount*2/3
	})
	a.Stop()
	s.awaitRing(b, c)
	load.finish(c)
	c.requireAll("v")
}

func rollsUnderLoad(s *service) {
	nodes := []*member{s.member().run(), s.durable().run(), s.member().run()}
	nodes[0].fill("v")
	load := s.count(nodes[0])
	for i, node := range nodes {
		load.enterAt(nodes[(i+1)%len(nodes)])
		node.Stop()
		node.run()
	}
	s.awaitRing(nodes...)
	load.finish(nodes[0])
	nodes[2].requireAll("v")
}

func stopTogether(s *service, nodes ...*member) {
	for _, node := range nodes {
		must.Succeed(s, node.Process.Signal(syscall.SIGTERM))
	}
	for _, node := range nodes {
		s.requireExit(node.Server, 0, "stopping")
	}
}

func stopsTogether(s *service) {
	a, b, c := s.durable().run(), s.durable().run(), s.durable().run()
	s.awaitRing(a, b, c)
	a.fill("v")
	stopTogether(s, a, b, c)
	c.run()
	a.run()
	b.run()
	s.awaitRing(a, b, c)
	a.requireAll("v")

	s.Log("at other addresses, as pods")
	stopTogether(s, a, b, c)
	for _, node := range []*member{b, a, c} {
		node.flags[1] = zktest.FreeAddr(s)
		node.run()
	}
	s.awaitRing(a, b, c)
	a.requireAll("v")

	s.Log("one after another, so that the last has every key")
	a.Stop()
	b.Stop()
	c.Stop()
	a.run()
	c.run()
	s.awaitRing(a, c)
	a.requireAll("v")
}

func discardsAStaleSnapshot(s *service) {
	a, b := s.durable(brief).run(), s.member(brief)
	a.fill("old")
	a.Stop()
	b.run()
	s.awaitRing(b) // It waits for the parked node for one timeout.
	b.fill("new")
	b.Stop()
	a.run().AwaitLog("discarded the snapshot")
	s.awaitRing(a)
	a.requireAll("")
}

func growsFromOneNode(s *service) {
	a := s.durable()
	a.Server = quivertest.Start(s, a.flags...)
	a.fill("v")
	a.Stop()
	a.run()
	b := s.member().run()
	s.awaitRing(a, b)
	b.requireAll("v")

	s.Log("a snapshot from outside the cluster is of no use once there is a layout")
	c := s.durable()
	c.Server = quivertest.Start(s, c.flags...)
	c.fill("other")
	c.Stop()
	c.run().AwaitLog("discarded the snapshot")
	s.awaitRing(a, b, c)
	c.requireAll("v")
}

func drains(s *service) {
	a := s.member().run()
	a.console().expect("drain", "SERVER_ERROR there is no other member to take the keys")
	b := s.member().run()
	s.awaitRing(a, b)
	a.fill("v")
	load := s.count(a)
	c := a.console()
	c.expect("drain", "OK")
	s.awaitRing(b)
	s.requireListed(b.Server)
	c.expect("ready", "NOT_READY")
	a.requireAll("v")
	c.expect("zkensemble rejoin", "Successfully rejoined", "ready", "READY")
	s.awaitRing(a, b)

	s.Log("a deleted znode does the same")
	for _, name := range s.children(s.cacheList()) {
		if strings.HasPrefix(name, b.Addr+"-") {
			must.Succeed(s, s.admin.Delete(s.cacheList()+"/"+name, -1))
		}
	}
	s.awaitRing(a)
	load.finish(b)
	c.expect("scrub stale", "OK")
	c.await("stats scrub", "status stopped|STAT scrubber:run_mode scrub stale")
	b.requireAll("v")
}

func takesOverFromTheDead(s *service) {
	a, b, c := s.member(brief).run(), s.member(brief).run(), s.member(brief).run()
	s.awaitRing(a, b, c)
	a.fill("old")
	b.Kill()
	must.Succeed(s, c.Process.Signal(syscall.SIGSTOP))
	s.awaitRing(a)
	if got := a.values(); got["old"] == 0 || got["old"]+got[""] != keyCount {
		s.Errorf("the survivor has the values %v", got)
	}
	a.fill("new")

	// The request is there before the node wakes, and so before it hears from ZooKeeper.
	late := c.console()
	var keys []string
	for i := range keyCount {
		keys = append(keys, fmt.Sprint("k", i))
	}
	late.conn.Send("get " + strings.Join(keys, " ") + "\r\n")
	must.Succeed(s, c.Process.Signal(syscall.SIGCONT))
	for line, err := "", error(nil); err == nil && line != "END" && !strings.Contains(line, "ERROR"); line, err = late.conn.Conn.Line() {
		if line == "old" {
			s.Fatal("a node that was replaced has served an old value")
		}
	}
	s.requireExit(c.Server, 75, "session has expired")
}

func makesRoomForAForeigner(s *service) {
	a := s.member().run()
	a.fill("old")
	arcus, addr := s.zooKeeper.Connect(), zktest.FreeAddr(s)
	_, err := arcus.Create(s.cacheList()+"/"+addr+"-arcus", nil, zk.FlagEphemeral, zookeeper.OpenACL)
	must.Succeed(s, err)
	s.awaitOwners(zookeeper.Plain, a.Addr, addr)
	a.awaitLayout(zookeeper.Plain)
	placement, own, c := ring.New([]string{a.Addr, addr}, false), 0, a.console()
	for i := range keyCount {
		key := fmt.Sprint("k", i)
		if placement.Owner(key) == a.Addr {
			own++
		} else if got := c.ask("touch " + key + " 0"); !strings.HasPrefix(got, "SERVER_ERROR") {
			s.Fatalf("a write to the other server's %s got %q", key, got)
		}
	}
	arcus.Close()
	s.awaitRing(a)
	if got := a.values(); got["old"] != own || got[""] != keyCount-own {
		s.Errorf("the values are %v, want only the node's own %d", got, own)
	}
	a.fill("new")
}

// outlastLease lets the load go on for longer than the shortest lease.
func (c *counters) outlastLease(entry *member) {
	for began := time.Now(); time.Since(began) < 3*time.Second && !c.service.Failed(); {
		c.enterAt(entry)
	}
}

func servesThroughAnOutage(s *service) {
	proxy := zktest.NewProxy(s, s.zooKeeper.Addr)
	flags := []string{"-z", proxy.Addr, "--zookeeper-timeout=6s"}
	a, b := s.member(flags...).run(), s.member(flags...).run()
	s.awaitRing(a, b)
	a.fill("v")
	for _, node := range []*member{a, b} {
		node.console().expect("config zkfailstop off", "END")
	}
	load := s.count(a)
	proxy.Cut()
	load.outlastLease(b)
	load.finish(a)
	b.requireAll("v")
	b.console().expect("ready", "READY")

	s.Log("a node that hears neither ZooKeeper nor its peer stops serving, until it hears one")
	must.Succeed(s, b.Process.Signal(syscall.SIGSTOP))
	a.console().await("ready", "NOT_READY")
	must.Succeed(s, b.Process.Signal(syscall.SIGCONT))
	wait.Until(s, "the nodes serve again", func() bool { return a.values()["v"] == keyCount })
}

func agreesOnTheShardKey(s *service) {
	a := s.member("--shard-key").run()
	s.requireExit(s.launch(zktest.FreeAddr(s), "--service", s.code), 76, "--shard-key")
	c := a.console()
	for i := range 100 {
		c.expect(fmt.Sprintf("set user:{7}:%d 0 0 1\r\nv", i), "STORED")
	}
	b := s.member("--shard-key").run()
	s.awaitRing(a, b)
	owner := a
	if ring.New([]string{a.Addr, b.Addr}, false).Owner("7") == b.Addr {
		owner = b
	}
	if items, _ := strconv.Atoi(owner.console().conn.Stats().Get("curr_items")); items < 100 {
		s.Errorf("the tag's owner has %d items", items)
	}
	a.Stop()
	b.Stop()
	s.member().run() // With no member left, the setting may change.
}

func foundsAgain(s *service) {
	a, b := s.member().run(), s.member().run()
	s.awaitRing(a, b)
	a.fill("v")
	load, before := s.count(a), s.layout(zookeeper.Plain)
	must.Succeed(s, s.admin.Delete(zookeeper.Plain.Layout(s.code), -1))
	b.AwaitLog("founded again")
	if after := s.layout(zookeeper.Plain); after.History == before.History || after.Revision <= before.Revision {
		s.Errorf("the version %v has followed %v", after.Version, before.Version)
	}
	c := s.member().run()
	s.awaitRing(a, b, c)
	load.finish(c)
	c.requireAll("v")
}

func resizesGroupsUnderLoad(s *service) {
	const root = zookeeper.Replicated
	g := []*member{s.member("--group", "g").run(), s.member("--group", "g").run()}
	g[0].fill("v")
	load := s.count(g[1])
	h := []*member{s.member("--group", "h").run(), s.member("--group", "h").run()}
	s.awaitOwners(root, "g", "h")
	for _, node := range slices.Concat(g, h) {
		node.requireAll("v")
	}

	s.Log("a rolling restart")
	for _, pair := range [][]*member{g, h} {
		for i, node := range pair {
			load.enterAt(pair[1-i])
			node.Stop()
			node.run()
		}
	}

	s.Log("a drain, and its end")
	g[1].console().expect("drain", "SERVER_ERROR only a group's master can drain it")
	g[0].console().expect("drain", "OK")
	s.awaitOwners(root, "h")
	load.enterAt(g[1])
	g[0].console().expect("zkensemble rejoin", "Successfully rejoined")
	s.awaitOwners(root, "g", "h")

	s.Log("a group's last node hands its keys over")
	load.enterAt(h[1])
	g[0].Stop()
	g[1].Stop()
	s.awaitOwners(root, "h")
	load.finish(h[0])
	h[1].requireAll("v")
}

func stopsGroupsTogether(s *service) {
	var nodes []*member
	for _, group := range []string{"g", "g", "h", "h"} {
		nodes = append(nodes, s.durable("--group", group).run())
	}
	s.awaitOwners(zookeeper.Replicated, "g", "h")
	nodes[0].fill("old")
	stopTogether(s, nodes...)
	for _, node := range slices.Backward(nodes) {
		node.Server = s.start(node.flags...)
	}
	for _, node := range nodes {
		node.awaitReady()
	}
	s.awaitOwners(zookeeper.Replicated, "g", "h")
	nodes[1].requireAll("old")

	s.Log("a group whose arcs were taken meanwhile does not bring its values back")
	nodes[1].Stop()
	nodes[3].Stop()
	stopTogether(s, nodes[0], nodes[2])
	nodes[0].flags = append(nodes[0].flags, brief)
	nodes[0].run()
	s.awaitOwners(zookeeper.Replicated, "g")
	nodes[0].awaitLayout(zookeeper.Replicated)
	c := nodes[0].console()
	for i := range keyCount {
		if got := c.ask(fmt.Sprint("delete k", i)); got != "DELETED" && got != "NOT_FOUND" {
			s.Fatalf("a delete got %q", got)
		}
	}
	nodes[2].run()
	s.awaitOwners(zookeeper.Replicated, "g", "h")
	nodes[2].requireAll("")
}

func groupsServeThroughAnOutage(s *service) {
	proxy := zktest.NewProxy(s, s.zooKeeper.Addr)
	var nodes []*member
	for _, group := range []string{"g", "g", "h", "h"} {
		nodes = append(nodes, s.member("--group", group, "-z", proxy.Addr, brief).run())
	}
	s.awaitOwners(zookeeper.Replicated, "g", "h")
	nodes[0].fill("v")
	load := s.count(nodes[1])
	proxy.Cut()
	load.outlastLease(nodes[3])
	proxy.Restore()
	load.outlastLease(nodes[2])
	load.finish(nodes[0])
	nodes[3].requireAll("v")
}

func TestGroupsServeThroughALossOfZooKeepersData(t *testing.T) {
	t.Parallel()
	quivertest.Binary(t, "quiver")
	zooKeeper := zktest.Start(t)
	s := &service{t, "lost", zooKeeper, zooKeeper.Connect()}
	var nodes []*member
	for _, group := range []string{"g", "g", "h", "h"} {
		nodes = append(nodes, s.member("--group", group).run())
	}
	s.awaitOwners(zookeeper.Replicated, "g", "h")
	nodes[0].fill("v")
	load := s.count(nodes[1])
	s.admin.Close()
	zooKeeper.RestartEmpty()
	s.admin = zooKeeper.Connect()
	for _, node := range nodes {
		node.AwaitLog("founded again")
	}
	wait.Until(s, "all are listed again", func() bool { return len(s.children(zookeeper.Replicated.CacheList(s.code))) == len(nodes) })
	load.finish(nodes[2])
	nodes[3].requireAll("v")
}

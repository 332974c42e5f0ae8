//go:build integration

package faults

import (
	"context"
	"flag"
	"math/rand/v2"
	"net"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/quiver-cache/quiver/internal/process"
	"github.com/quiver-cache/quiver/internal/tests/quivertest"
	"github.com/quiver-cache/quiver/internal/tests/wait"
	"github.com/quiver-cache/quiver/internal/tests/zktest"
	"github.com/quiver-cache/quiver/internal/textconn"
)

var (
	duration = flag.Duration("soak", 0, "how long faults are injected; without it there are none")
	seed     = flag.Uint64("seed", 1, "chooses the faults")
)

const (
	members  = 3
	cacheMiB = 32
	writers  = 4
	// sessionTimeout is shorter than the longer faults, so that sessions expire.
	sessionTimeout = "4s"
)

func TestMain(m *testing.M) { quivertest.Main(m) }

// group is three members, their ZooKeeper and the network between them.
type group struct {
	*testing.T
	random    *rand.Rand
	network   *network
	ensemble  []*zktest.Server
	addresses [members]string
	flags     [members][]string
	processes [members]*quivertest.Server
	// master is the member that led when the fault began, and replicas are the others.
	master   int
	replicas [members - 1]int
}

// A fault never takes the last in-sync member, which would be beyond the guarantee.
// It returns how to undo it, unless healing the network does.
var faults = []struct {
	name   string
	inject func(g *group) (undo func())
}{
	{"the master is killed", func(g *group) func() { return g.kill(g.master) }},
	{"a replica is killed", func(g *group) func() { return g.kill(g.replicas[0]) }},
	{"the master and a replica are killed", func(g *group) func() { return both(g.kill(g.master), g.kill(g.replicas[0])) }},
	{"the master is paused", func(g *group) func() { return g.pause(g.master) }},
	{"a replica is paused", func(g *group) func() { return g.pause(g.replicas[0]) }},
	{"the master is stopped", func(g *group) func() { return g.stop(g.master) }},
	{"all are stopped", func(g *group) func() { return g.stop(g.random.Perm(members)...) }},
	{"a switchover", func(g *group) func() { g.ask(g.master, "switchover"); return nil }},
	{"the master is cut off", func(g *group) func() {
		g.network.separate(g.master, g.replicas[0], g.replicas[1], zooKeeper)
		return nil
	}},
	{"the master is cut off from its replicas", func(g *group) func() { g.network.separate(g.master, g.replicas[:]...); return nil }},
	{"a replica is cut off from the master", func(g *group) func() { g.network.separate(g.master, g.replicas[0]); return nil }},
	{"a member is cut off from ZooKeeper", func(g *group) func() { g.network.separate(g.random.IntN(members), zooKeeper); return nil }},
	{"some directions are cut", func(g *group) func() {
		forSomeDirections(g.random, func(from, to int) { g.network.cut[from][to].Store(true) })
		return nil
	}},
	{"some directions are slow", func(g *group) func() {
		forSomeDirections(g.random, func(from, to int) { g.network.delay[from][to].Store(g.random.Int64N(int64(time.Second))) })
		return nil
	}},
	{"replies are lost", func(g *group) func() {
		for _, from := range [...]int{g.replicas[0], g.replicas[1], zooKeeper} {
			g.network.cut[from][g.master].Store(true)
		}
		return g.network.reset
	}},
	{"every connection is reset", func(g *group) func() { g.network.reset(); return nil }},
	{"a ZooKeeper is frozen", func(g *group) func() { return g.freezeZooKeeper() }},
	{"a ZooKeeper is frozen and the master paused", func(g *group) func() { return both(g.freezeZooKeeper(), g.pause(g.master)) }},
	{"ZooKeeper is down", func(g *group) func() { return g.stopZooKeeper() }},
	{"ZooKeeper is down and the master is killed", func(g *group) func() { return both(g.stopZooKeeper(), g.kill(g.master)) }},
}

func TestFaults(t *testing.T) {
	if *duration == 0 {
		t.Skip("make soak runs this")
	}
	g, h := startGroup(t), new(history)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	clients, ctx := errgroup.WithContext(ctx)
	newClient := func(id int) *client {
		return &client{history: h, random: rand.New(rand.NewPCG(*seed, uint64(id))), addresses: g.addresses, member: id % members}
	}
	for id := range writers {
		clients.Go(func() error { return newClient(id).write(ctx) })
	}
	for member := range members {
		clients.Go(func() error { return newClient(member).read(ctx) })
	}
	clients.Go(func() error { return newClient(0).fill(ctx) })

	var order []int
	for end := time.Now().Add(*duration); time.Now().Before(end) && ctx.Err() == nil; order = order[1:] {
		if len(order) == 0 {
			order = g.random.Perm(len(faults))
		}
		fault, lasts := faults[order[0]], time.Duration(500+g.random.IntN(8000))*time.Millisecond
		t.Logf("%s, for %v, with member %d leading", fault.name, lasts, g.master)
		undo := fault.inject(g)
		time.Sleep(lasts)
		if undo != nil {
			undo()
		}
		g.network.heal()
		healed := time.Now()
		g.awaitWhole()
		writes := h.writes.Load()
		wait.Until(t, "writes are acknowledged again", func() bool { return h.writes.Load() > writes+100 || ctx.Err() != nil })
		t.Logf("\twhole again after %.1f s; the longest time without an acknowledgement was %.1f s", time.Since(healed).Seconds(), h.takeLongestGap().Seconds())
		g.awaitWhole()
	}
	stop()
	if err := clients.Wait(); err != nil {
		t.Fatal(err)
	}
	for member := range members {
		reader := newClient(member)
		for _, k := range h.latest(1000) {
			if answered, err := reader.check(t.Context(), k); !answered || err != nil {
				t.Fatalf("at the end member %d refuses %s, or is wrong: %v", member, k.name, err)
			}
		}
		reader.hangUp()
	}
	t.Logf("%d writes acknowledged and %d in doubt; %d reads checked and %d refused; %d MiB of filler",
		h.writes.Load(), h.doubts.Load(), h.reads.Load(), h.refusedReads.Load(), h.filled.Load()>>20)
	if h.filled.Load() < cacheMiB<<20 {
		t.Error("the run was too short to fill the cache")
	}
}

func startGroup(t *testing.T) *group {
	g := &group{T: t, random: rand.New(rand.NewPCG(*seed, 0)), ensemble: zktest.StartEnsemble(t)}
	g.network = &network{t: t, conns: map[net.Conn]struct{}{}}
	var ensemble []string
	for _, server := range g.ensemble {
		ensemble = append(ensemble, g.network.proxy(zooKeeper, server.Addr))
	}
	for member := range members {
		g.addresses[member] = zktest.FreeAddr(t)
		g.flags[member] = []string{
			"-l", g.addresses[member], "--advertise", g.network.proxy(member, g.addresses[member]), "-t", "2", "-m", strconv.Itoa(cacheMiB),
			"-z", strings.Join(ensemble, ","), "--zookeeper-timeout", sessionTimeout, "--service", "soak", "--group", "g",
			"--snapshot", filepath.Join(t.TempDir(), "cache"),
		}
		g.launch(member)
	}
	g.awaitWhole()
	return g
}

func (g *group) launch(member int) {
	g.processes[member] = quivertest.Prepare(g, g.flags[member]...)
	g.processes[member].Launch()
	g.network.pids[member].Store(int64(g.processes[member].Process.Pid))
}

// supervise starts a member again that found no ZooKeeper at its start. No other exit is allowed.
func (g *group) supervise(member int) {
	p := g.processes[member]
	if !p.Exited() {
		return
	}
	if code := p.Wait(); code != process.ExitCannotJoin || strings.Contains(p.Log(), `"ready"`) {
		g.Fatalf("member %d has exited with %d", member, code)
	}
	g.launch(member)
}

func (g *group) ask(member int, request string) []string {
	return ask(g.Context(), g.addresses[member], request)
}

// ask returns nothing if the server does not answer.
func ask(ctx context.Context, address, request string) (lines []string) {
	conn, err := textconn.Dialer{Timeout: requestTimeout}.Dial(ctx, address)
	if err != nil {
		return nil
	}
	defer conn.Close()
	line, err := conn.Exchange(request)
	for lines = append(lines, line); err == nil && strings.HasPrefix(line, "STAT "); lines = append(lines, line) {
		line, err = conn.Line()
	}
	return lines
}

// awaitWhole returns once one member leads, and both others are in sync and ready.
func (g *group) awaitWhole() {
	wait.Until(g, "the group is whole", func() bool {
		time.Sleep(50 * time.Millisecond)
		for member := range members { // One that is not ready may be waiting for another that has exited.
			g.supervise(member)
		}
		masters := 0
		for member := range members {
			stats := strings.Join(append(g.ask(member, "stats"), g.ask(member, "ready")...), "|")
			if !strings.HasSuffix(stats, "|READY") {
				return false
			}
			if strings.Contains(stats, "repl_writable 1|") && strings.Contains(stats, "repl_replicas 2|") {
				g.master, masters = member, masters+1
			}
		}
		return masters == 1
	})
	first := 1 + g.random.IntN(2)
	g.replicas = [...]int{(g.master + first) % members, (g.master + members - first) % members}
}

func both(first, second func()) func() { return func() { first(); second() } }

func (g *group) kill(member int) (undo func()) {
	g.processes[member].Kill()
	return func() { g.launch(member) }
}

// stop ends members gracefully, one after another. They start again in any order.
func (g *group) stop(stopped ...int) (undo func()) {
	for _, member := range stopped {
		g.processes[member].Stop()
	}
	return func() {
		for _, i := range g.random.Perm(len(stopped)) {
			g.launch(stopped[i])
			time.Sleep(time.Duration(g.random.IntN(2000)) * time.Millisecond)
		}
	}
}

func (g *group) pause(member int) (undo func()) {
	signal := func(s syscall.Signal) {
		if err := g.processes[member].Process.Signal(s); err != nil {
			g.Errorf("member %d: %v", member, err)
		}
	}
	signal(syscall.SIGSTOP)
	return func() { signal(syscall.SIGCONT) }
}

func (g *group) freezeZooKeeper() (undo func()) {
	server := g.ensemble[g.random.IntN(len(g.ensemble))]
	server.Signal(syscall.SIGSTOP)
	return func() { server.Signal(syscall.SIGCONT) }
}

func (g *group) stopZooKeeper() (undo func()) {
	for _, server := range g.ensemble {
		server.Stop()
	}
	return func() {
		for _, server := range g.ensemble {
			server.Launch()
		}
		for _, server := range g.ensemble {
			server.AwaitServing()
		}
	}
}

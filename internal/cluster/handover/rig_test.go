package handover

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/engine/engines"
	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/cluster/peer"
	"github.com/quiver-cache/quiver/internal/cluster/ring"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/observe"
	"github.com/quiver-cache/quiver/internal/record"
	"github.com/quiver-cache/quiver/internal/record/recordtest"
	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/tests/wait"
)

// node is a cache and its mover behind a socket. It has no workers, so tests use its engine.
type node struct {
	*Mover
	t      testing.TB
	name   string
	addr   string
	engine engine.Engine
	handle engine.Handle
	worker *cache.Handle
	now    atomic.Int64

	// arcs are what it admits, unless refusal is set. EndAttempt ends its sessions.
	arcs       ring.Table[bool]
	refusal    error
	attempt    context.Context
	endAttempt context.CancelFunc
	sessions   atomic.Int32
	// wrap, if set, stands between the socket and the mover.
	wrap func(net.Conn) io.ReadWriteCloser
}

func newNode(t testing.TB, name string, configure ...func(*config.Config)) *node {
	t.Helper()
	n := &node{t: t, name: name}
	n.now.Store(int64(recordtest.Epoch))
	n.attempt, n.endAttempt = context.WithCancel(context.Background())
	cfg := config.Default()
	cfg.Workers, cfg.Limits = 2, engine.DefaultLimits(64<<20)
	cfg.Limits.StickyBytes = 16 << 20
	for _, change := range configure {
		change(&cfg)
	}
	hub := observe.NewHub(&cfg, zerolog.Nop(), func() time.Time { return time.Unix(n.now.Load(), 0) }, nil)
	c, err := cache.New(&cfg, cache.Rules{}, hub, func(settings engine.Config) (_ engine.Engine, err error) {
		n.engine, err = engines.ByName[cfg.Engine].New(settings)
		return n.engine, err
	}, nil)
	must.Succeed(t, err)
	n.handle = n.engine.NewHandle()
	n.worker = c.NewHandle(func(job func()) bool { job(); return true })

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must.Succeed(t, err)
	n.addr = listener.Addr().String()
	access := peer.New(&cfg, n.addr, nil, nil, nil)
	n.Mover = New(&cfg, c, hub, access, n.admit)
	var accepting sync.WaitGroup
	accepting.Go(func() { n.listen(listener) })
	t.Cleanup(func() {
		_ = listener.Close()
		accepting.Wait()
		n.Stop()
		if err := n.engine.Check(); err != nil || n.engine.Stats().Pins != 0 || n.sessions.Load() != 0 {
			t.Errorf("%s is left with %d pins, %d sessions and the fault %v", name, n.engine.Stats().Pins, n.sessions.Load(), err)
		}
		must.Succeed(t, c.Close())
	})
	return n
}

// listen takes any greeting. Package relay checks them.
func (n *node) listen(listener net.Listener) {
	for {
		socket, err := listener.Accept()
		if err != nil {
			return
		}
		_, _ = bufio.NewReader(socket).ReadString('\n')
		_, _ = io.WriteString(socket, "OK\r\n")
		conn := io.ReadWriteCloser(socket)
		if n.wrap != nil {
			conn = n.wrap(socket)
		}
		n.access.Acceptor(purpose)(conn)
	}
}

func (n *node) admit(_ context.Context, from string, attempt uint64) (ring.Table[bool], context.Context, func(), error) {
	if from != "source" || attempt != 7 {
		return nil, nil, nil, fmt.Errorf("%s has no attempt %d", from, attempt)
	}
	if n.refusal != nil {
		return nil, nil, nil, n.refusal
	}
	n.sessions.Add(1)
	return n.arcs, n.attempt, func() { n.sessions.Add(-1) }, nil
}

func (n *node) advance(seconds int64) { n.worker.Tick(engine.Time(n.now.Add(seconds))) }

func (n *node) set(key, value string) { recordtest.Set(n.handle, key, value, engine.Never) }

// fill stores the keys prefix0, prefix1 and so on.
func (n *node) fill(prefix string, count int, value string) {
	for i := range count {
		n.set(fmt.Sprint(prefix, i), value)
	}
}

func (n *node) contents() recordtest.Contents { return recordtest.Read(n.engine) }

// within returns the part of contents that is in the arcs, or outside them.
func within(contents recordtest.Contents, arcs ring.Table[bool], inside bool) recordtest.Contents {
	contents = maps.Clone(contents)
	maps.DeleteFunc(contents, func(key, _ string) bool {
		return (key != pingKey && arcs.At(ring.Position([]byte(key), false))) != inside
	})
	return contents
}

// planFor gives each receiver its ketama share of a ring on which the source stays.
func planFor(receivers ...*node) Plan {
	plan, names := Plan{From: "source", Attempt: 7, To: map[string]Receiver{}}, []string{"source"}
	for _, r := range receivers {
		names, plan.To[r.name] = append(names, r.name), Receiver{Addr: r.addr}
	}
	for _, arc := range ring.New(names, false).Table() {
		if arc.Value == "source" {
			arc.Value = ""
		}
		plan.Moves = plan.Moves.Append(arc.End, arc.Value)
	}
	for _, r := range receivers {
		r.arcs = ring.Combine(plan.Moves, ring.Uniform(r.name), func(to, name string) bool { return to == name })
	}
	return plan
}

// planAll moves the whole ring.
func planAll(r *node) Plan {
	r.arcs = ring.Uniform(true)
	return Plan{From: "source", Attempt: 7, Moves: ring.Uniform(r.name), To: map[string]Receiver{r.name: {Addr: r.addr}}}
}

func (n *node) copy(plan Plan) *Transfer {
	n.t.Helper()
	transfer, err := n.Copy(n.t.Context(), plan)
	must.Succeed(n.t, err)
	n.t.Cleanup(transfer.Close)
	return transfer
}

func (n *node) move(plan Plan) {
	n.t.Helper()
	must.Succeed(n.t, n.copy(plan).Finish(n.t.Context()))
}

func (n *node) requireMoved(receivers ...*node) {
	n.t.Helper()
	for _, r := range receivers {
		within(n.contents(), r.arcs, true).RequireEqual(n.t, within(r.contents(), r.arcs, true))
	}
}

func (n *node) awaitIdle() {
	n.t.Helper()
	wait.Until(n.t, n.name+" has no hand-over", func() bool {
		p := n.Progress()
		return !p.Sending && !p.Receiving && n.sessions.Load() == 0
	})
}

// repeat calls work until the returned function is called.
func repeat(t testing.TB, work func()) (stop func()) {
	var stopped atomic.Bool
	var working sync.WaitGroup
	working.Go(func() {
		for !stopped.Load() {
			work()
		}
	})
	stop = func() { stopped.Store(true); working.Wait() }
	t.Cleanup(stop)
	return stop
}

func inGroup(cfg *config.Config) { cfg.Cluster.Group, cfg.Cluster.BacklogBytes = "g", 1<<20 }

// largeBacklog holds any change. In the usual one, that of a large value becomes a removal.
func largeBacklog(cfg *config.Config) { cfg.Cluster.BacklogBytes = 64 << 20 }

// group is a master with one replica, whose log a goroutine carries unless it is paused.
type group struct {
	*node
	replica *node
	commit  *cache.Commit
	paused  atomic.Bool
}

func newGroup(t testing.TB, name string, configure ...func(*config.Config)) *group {
	configure = append([]func(*config.Config){inGroup}, configure...)
	g := &group{node: newNode(t, name, configure...), replica: newNode(t, name+"'s replica", configure...)}
	g.lead()
	mirror, log := g.replica.cache.NewMirror(), g.cache.Log()
	t.Cleanup(mirror.Close)
	var pending []byte
	var read uint64
	repeat(t, func() {
		if g.paused.Load() || read == log.Head() {
			time.Sleep(100 * time.Microsecond)
			return
		}
		records, err := log.Read(pending, read, log.Head())
		read += uint64(len(records) - len(pending))
		whole := record.WholeChanges(records)
		if err == nil {
			err = mirror.Apply(records[:whole])
		}
		if err != nil {
			t.Errorf("the replica cannot follow: %v", err)
			g.paused.Store(true)
		}
		pending = append(records[:0], records[whole:]...)
		g.commit.Set(read - uint64(len(pending)))
	})
	return g
}

func (g *group) lead() {
	if g.commit == nil {
		g.commit = g.cache.NewCommit()
	}
	g.cache.SetGate(&cache.Gate{Verdict: engine.OK, Commit: g.commit})
}

func (g *group) stepDown() { g.cache.SetGate(cache.ClosedGate) }

// faultyConn calls fault once, when so many bytes have been read.
type faultyConn struct {
	net.Conn
	left  int
	fault func()
}

func (c *faultyConn) Read(p []byte) (int, error) {
	if c.left == 0 && c.fault != nil {
		c.fault()
		c.fault = nil
	}
	if c.left > 0 {
		p = p[:min(len(p), c.left)]
	}
	n, err := c.Conn.Read(p)
	c.left = max(c.left-n, 0)
	return n, err
}

// after has the node's sessions call fault when they have read so many bytes.
func (n *node) after(bytes int, fault func(net.Conn)) {
	n.wrap = func(conn net.Conn) io.ReadWriteCloser {
		return &faultyConn{Conn: conn, left: bytes, fault: func() { fault(conn) }}
	}
}

package replication

import (
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/record/recordtest"
	"github.com/quiver-cache/quiver/internal/tests/wait"
)

// StartServer is set by the external tests.
var StartServer func(t *testing.T, configure func(*config.Config), clock func() time.Time) TestServer

type TestServer struct {
	Driver
	*Group
	Dial   func() TestConn
	Engine engine.Engine
	Cache  *cache.Cache
}

type Driver interface {
	Addr() string
	Advance(time.Duration)
	Settle()
	Script(string)
}

type TestConn interface {
	net.Conn
	CloseWrite() error
	SetLinger(int) error
	Send(string)
	Expect(string)
	Ask(string) string
}

// testNode is a server whose role the test gives it, in the place of ZooKeeper.
type testNode struct {
	TestServer
	t   *testing.T
	now atomic.Int64
}

var openGate = cache.Gate{Verdict: engine.OK, Lease: new(cache.Lease)}

func init() { openGate.Lease.Extend(time.Now().Add(time.Hour)) }

func startNode(t *testing.T, configure ...func(*config.Config)) *testNode {
	n := &testNode{t: t}
	n.now.Store(int64(recordtest.Epoch))
	n.TestServer = StartServer(t, func(cfg *config.Config) {
		cfg.Limits.StickyBytes, cfg.Cluster.BacklogBytes = 16<<20, 32<<20
		cfg.Cluster.Group = "g"
		for _, change := range configure {
			change(cfg)
		}
	}, func() time.Time { return time.Unix(n.now.Load(), 0) })
	n.Cache.SetGate(cache.ClosedGate)
	return n
}

func (n *testNode) advance(seconds int64) {
	n.now.Add(seconds)
	n.Advance(0)
}

// lead makes the node the master of a term in which the members 1 and 2 may follow.
func (n *testNode) lead(term uint64, from lineage, heirs map[uint64]uint64) *source {
	s := &source{config: n.config, cache: n.Cache, term: term, lineage: from, lease: openGate.Lease, notify: func() {}, copies: &n.copies}
	s.setMembers(map[uint64]string{1: "one", 2: "two"})
	for heir, held := range heirs {
		s.expect(heir, held)
	}
	n.source.Store(s)
	n.setGate(openGate)
	n.t.Cleanup(func() { s.setMembers(nil) })
	return s
}

func (n *testNode) follow(master *testNode, member uint64) *follower {
	f := &follower{
		mirror: n.mirror, dialer: new(dialer), master: seat{Addr: master.Addr()},
		term: master.source.Load().term, member: member, patience: time.Minute, notify: func() {},
	}
	f.start()
	n.t.Cleanup(f.stop)
	return f
}

// settle returns once so many replicas have every change.
func (n *testNode) settle(replicas int) {
	n.t.Helper()
	s := n.source.Load()
	wait.Until(n.t, "the replicas have caught up", func() bool { return len(s.inSync()) == replicas })
	s.ask()
	wait.Until(n.t, "the replicas have confirmed", func() bool {
		confirmed := 0
		for _, r := range s.standings() {
			if r.confirmed {
				confirmed++
			}
		}
		return confirmed == replicas
	})
}

func (n *testNode) contents() recordtest.Contents { return recordtest.Read(n.Engine) }

func (n *testNode) handle() engine.Handle { return n.Engine.NewHandle() }

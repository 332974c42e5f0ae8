//go:build integration

package client

import (
	"context"
	"fmt"
	"log/slog"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/quiver-cache/quiver/internal/cluster/zookeeper"
	"github.com/quiver-cache/quiver/internal/tests/zktest"
)

// A service is one test's own service code, and the operator's view of it.
type service struct {
	*testing.T
	server *zktest.Server
	conn   *zk.Conn
	root   zookeeper.Root
	code   string
}

func (s service) create(parent string, members ...zookeeper.Member) {
	s.Helper()
	zktest.Create(s, s.conn, parent)
	for _, m := range members {
		zktest.Create(s, s.conn, parent+"/"+m.Name())
	}
}

func (s service) remove(znode string) {
	s.Helper()
	matches(s, s.conn.Delete(znode, -1), nil)
}

func (s service) list(members ...zookeeper.Member) { s.create(s.root.CacheList(s.code), members...) }

func (s service) unlist(members ...zookeeper.Member) {
	for _, m := range members {
		s.remove(s.root.CacheList(s.code) + "/" + m.Name())
	}
}

func (s service) config() Config {
	return Config{ZooKeeper: []string{s.server.Addr}, Service: s.code}
}

func (s service) clients() []string {
	names, _, _ := s.conn.Children(s.root.ClientList(s.code))
	return names
}

func (s service) await(c *Client, servers ...*scripted) {
	s.Helper()
	var want []string
	for _, server := range servers {
		want = append(want, server.addr)
	}
	slices.Sort(want)
	eventually(s, fmt.Sprint("the nodes were ", want), func() bool { return slices.Equal(c.Nodes(), want) })
}

func (s service) announce(c *Client, kind string, altering *scripted) {
	s.Helper()
	s.create(s.root.AlterList(s.code), plain(altering)...)
	for _, name := range (zookeeper.Migration{Type: kind, State: zookeeper.Prepared}).Children() {
		s.create(s.root.CloudStat(s.code) + "/" + name)
	}
	eventually(s, "the migration was seen", func() bool { return c.router.view.Load().migration != nil })
}

func TestZooKeeper(t *testing.T) {
	server := zktest.Start(t)
	for _, tc := range []struct {
		code string
		root zookeeper.Root
		run  func(service)
	}{
		{"missing", zookeeper.Plain, testMissingService},
		{"lists", zookeeper.Plain, testListChanges},
		{"registration", zookeeper.Plain, testRegistration},
		{"replicated", zookeeper.Replicated, testReplicatedLayout},
		{"masterless", zookeeper.Replicated, testStartDuringSwitchover},
		{"join", zookeeper.Plain, testJoin},
		{"leave", zookeeper.Plain, testLeave},
		{"expiry", zookeeper.Plain, testSessionExpiry},
		{"restart", zookeeper.Plain, testRestart},
	} {
		conn := server.Connect()
		t.Run(tc.code, func(t *testing.T) { tc.run(service{t, server, conn, tc.root, tc.code}) })
		conn.Close()
	}
}

func testMissingService(s service) {
	matches(s, errorOf(New(s.Context(), s.config())), ErrUnavailable, zookeeper.ErrNoService)

	away := zktest.NewProxy(s, s.server.Addr)
	away.Cut()
	ctx, cancel := context.WithTimeout(s.Context(), zktest.Tick)
	defer cancel()
	matches(s, errorOf(New(ctx, Config{ZooKeeper: []string{away.Addr}, Service: s.code})), ErrUnavailable, context.DeadlineExceeded)
}

func testListChanges(s service) {
	a, b := always(s, "1"), always(s, "2")
	s.list()
	c := connect(s, s.config())
	matches(s, c.Ping(s.Context()), ErrUnavailable, ErrNotExecuted)

	s.create(s.root.CacheList(s.code) + "/junk")
	s.list(plain(a, b)...)
	s.await(c, a, b)
	key := keysOn(c, b, 1)[0]
	increments(s.T, incrLater(s.Context(), c, key), 2)
	s.unlist(plain(b)...)
	s.await(c, a)
	increments(s.T, incrLater(s.Context(), c, key), 1)

	// The list itself goes, and comes back.
	s.unlist(plain(a)...)
	s.remove(s.root.CacheList(s.code) + "/junk")
	s.remove(s.root.CacheList(s.code))
	s.list(plain(b)...)
	s.await(c, b)
}

func testRegistration(s service) {
	s.list()
	s.create(s.root.ClientList(s.code))
	c := connect(s, s.config())
	names := s.clients()
	if len(names) != 1 || !regexp.MustCompile(`_127\.0\.0\.1_2_go_1_\d{14}_\d+$`).MatchString(names[0]) {
		s.Errorf("the client list is %q", names)
	}
	c.Close()
	eventually(s, "the client left the list", func() bool { return len(s.clients()) == 0 })
}

func testReplicatedLayout(s service) {
	p, decoy := newPair(s.T), replying(s)
	a, b := p.servers[0], p.servers[1]
	s.create(zookeeper.Plain.CacheList(s.code), plain(decoy)...)
	s.create(s.root.ClientList(s.code))
	s.list(replicas("g", a, b)...)
	c := connect(s, s.config())
	same(s, len(s.clients()), 1)
	increments(s.T, incrLater(s.Context(), c, "k"), 1)

	rename := func(from, to []zookeeper.Member) {
		_, err := s.conn.Multi(
			&zk.DeleteRequest{Path: path.Join(s.root.CacheList(s.code), from[0].Name()), Version: -1},
			&zk.CreateRequest{Path: path.Join(s.root.CacheList(s.code), to[0].Name()), Acl: zk.WorldACL(zk.PermAll)})
		matches(s, err, nil)
	}
	p.master.Store(1) // The refusal comes first.
	increments(s.T, incrLater(s.Context(), c, "k"), 2)
	rename(replicas("g", a), replicas("g", nil, a))
	increments(s.T, incrLater(s.Context(), c, "k"), 3)
	rename(replicas("g", nil, b), replicas("g", b))
	eventually(s, "the new master was listed", func() bool { return c.router.view.Load().groups["g"].members[0].addr == b.addr })

	p.master.Store(0) // A failover: ZooKeeper alone speaks.
	s.unlist(replicas("g", b)...)
	rename(replicas("g", nil, a), replicas("g", a))
	s.await(c, a)
	increments(s.T, incrLater(s.Context(), c, "k"), 4)
}

// logFunc is a log's destination.
type logFunc func(line string)

func (f logFunc) Write(line []byte) (int, error) {
	f(string(line))
	return len(line), nil
}

// The malformed znode makes the client log while it holds a list with no master.
// Only then does the group get one, and New must have waited for that.
func testStartDuringSwitchover(s service) {
	a, b := replying(s), replying(s)
	s.list(replicas("g", nil, a)...)
	s.create(s.root.CacheList(s.code) + "/junk")
	sawNoMaster, masterListed := make(chan struct{}), make(chan struct{})
	holdFirstReading := sync.OnceFunc(func() {
		close(sawNoMaster)
		<-masterListed
	})
	cfg := s.config()
	cfg.Logger = slog.New(slog.NewTextHandler(logFunc(func(line string) {
		if strings.Contains(line, "junk") {
			holdFirstReading()
		}
	}), nil))
	// The result is taken at once, since a client that had not waited would soon catch up.
	wait := background(func() (*view, error) {
		c, err := New(s.Context(), cfg)
		if err != nil {
			return nil, err
		}
		defer c.Close()
		return c.router.view.Load(), nil
	})
	select {
	case <-sawNoMaster:
	case <-time.After(patience):
		s.Fatal("the client did not read the list")
	}
	s.list(replicas("g", b)...)
	close(masterListed)
	first, err := wait()
	if err != nil || first.groups["g"] == nil {
		s.Fatalf("New returned without the group; error %v", err)
	}
	same(s, first.groups["g"].writer.Load().addr, b.addr)
}

func testJoin(s service) {
	a, joiner := replying(s, "RESPONSE 2,"+wholeRing+",1,END"), replying(s, "0")
	s.list(plain(a)...)
	c, later := connect(s, s.config()), connectTo(s, a, joiner)
	s.announce(c, zookeeper.Join, joiner)
	same(s, share(c, joiner), 0)
	matches(s, executes(s.T, numbered(c, keysOn(later, joiner, 1)[0], keysOn(later, a, 1)[0]), "0,1"), nil)

	s.list(plain(joiner)...)
	s.remove(s.root.AlterList(s.code) + "/" + plain(joiner)[0].Name())
	eventually(s, "the migration ended", func() bool { return c.router.view.Load().migration == nil })
	same(s, share(c, joiner), share(later, joiner))
}

func testLeave(s service) {
	a, leaver := replying(s, "RESPONSE 2,0,1,END"), replying(s, "RESPONSE 2,"+wholeRing+","+wholeRing+",END")
	s.list(plain(a, leaver)...)
	s.create(s.root.CloudStat(s.code))
	c := connect(s, s.config())
	s.announce(c, zookeeper.Leave, leaver)
	matches(s, executes(s.T, numbered(c, keysOn(c, leaver, 2)...), "0,1"), nil)
	s.unlist(plain(leaver)...)
	s.await(c, a)
}

func testSessionExpiry(s service) {
	a, b := always(s, "1"), always(s, "1")
	s.list(plain(a)...)
	s.create(s.root.ClientList(s.code))
	proxy := zktest.NewProxy(s, s.server.Addr)
	c := connect(s, Config{ZooKeeper: []string{proxy.Addr}, Service: s.code, SessionTimeout: 2 * time.Second})
	proxy.Cut()
	eventually(s, "the session expired", func() bool { return len(s.clients()) == 0 })
	increments(s.T, incrLater(s.Context(), c, "k"), 1)
	s.list(plain(b)...)
	proxy.Restore()
	s.await(c, a, b)
	eventually(s, "the client registered again", func() bool { return len(s.clients()) == 1 })
	s.unlist(plain(a)...)
	s.await(c, b)
}

func testRestart(s service) {
	a, b := always(s, "1"), always(s, "1")
	s.list(plain(a)...)
	c := connect(s, s.config())
	s.server.Stop()
	increments(s.T, incrLater(s.Context(), c, "k"), 1)
	s.server.Restart()
	s.conn = s.server.Connect()
	s.list(plain(b)...)
	s.await(c, a, b)
	s.unlist(plain(a)...)
	s.await(c, b)
}

//go:build integration

package replication_test

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/quiver-cache/quiver/client"
	"github.com/quiver-cache/quiver/internal/cluster/zookeeper"
	"github.com/quiver-cache/quiver/internal/tests/quivertest"
	"github.com/quiver-cache/quiver/internal/tests/zktest"
)

const store = "set probe 0 0 1\r\nv"

func casOf(n node, key string) uint64 {
	cas, err := strconv.ParseUint(strings.TrimPrefix(n.ask("mg "+key+" c"), "HD c"), 10, 63)
	n.site.check(err)
	return cas
}

func (s *site) probe(address, route string) int {
	response, err := http.Get("http://" + address + route)
	s.check(err)
	defer response.Body.Close()
	return response.StatusCode
}

// The master comes back empty at once, as under a supervisor, long before its session ends.
func killedMaster(s *site) {
	master, replica := s.join(), s.join()
	c := s.client()
	master.fill(1000, "v")
	master.expect(store, "STORED")
	lastCAS := casOf(master, "probe")
	master.expect("delete probe", "DELETED")

	master.Kill()
	killed := time.Now()
	restarted := s.start(master.samePort()...)
	s.eventually("the client can write", func() bool { return c.Set(s.Context(), client.Item{Key: "after"}) == nil })
	s.Logf("healed in %v, with a session timeout of %v", time.Since(killed), s.timeout)
	s.awaitMaster(replica)
	replica.requireAll(1000, "v")
	replica.expect("mg probe", "EN")
	if cas := casOf(replica, "after"); cas <= lastCAS {
		s.Errorf("the new master picked the CAS value %d, and the old one had reached %d", cas, lastCAS)
	}
	restarted.awaitListed()
	restarted.requireAll(1000, "v")
}

func pausedMaster(s *site) {
	web := zktest.FreeAddr(s.T)
	master, replica := s.join("--metrics", web), s.join()
	master.fill(10, "old")
	if code := s.probe(web, "/masterz"); code != http.StatusOK {
		s.Errorf("/masterz gives %d on the master", code)
	}
	writer, reader := master.dial(), master.dial()
	writer.Expect(store, "STORED")
	reader.Expect("mg probe", "HD")

	master.pause()
	s.awaitMaster(replica)
	replica.fill(10, "new")
	writer.Send(store + "\r\n")
	reader.Send("mg k0 v\r\n")
	master.resume()
	if reply := writer.Line(); reply == "STORED" {
		s.Error("the old master has acknowledged a write")
	}
	if reply := reader.Line(); reply == "VA 3" && reader.Line() == "old" {
		s.Error("the old master has answered with an old value")
	}
	master.awaitListed()
	master.requireAll(10, "new")
	if ready, leads := s.probe(web, "/readyz"), s.probe(web, "/masterz"); ready != http.StatusOK || leads != http.StatusServiceUnavailable {
		s.Errorf("/readyz gives %d and /masterz %d on a replica", ready, leads)
	}
}

func zooKeeperOutage(s *site) {
	s.timeout = shortTimeout
	proxy := zktest.NewProxy(s.T, s.zk.Addr)
	master, replica := s.join("-z", proxy.Addr), s.join("-z", proxy.Addr)
	proxy.Cut()
	s.eventually("the sessions have expired", func() bool { return len(s.listed(zookeeper.Master))+len(s.listed(zookeeper.Slave)) == 0 })
	s.eventually("the master takes a write", func() bool { return master.ask(store) == "STORED" })
	s.eventually("the replica answers", func() bool { return replica.ask("mg probe") == "HD" })
	proxy.Restore()
	s.awaitMaster(master)
	s.eventually("the replica is listed", func() bool { return slices.Equal(s.listed(zookeeper.Slave), []string{replica.Addr}) })
	replica.expect("mg probe", "HD")
}

// The master goes on without the replica, and then dies and comes back empty.
func leftBehind(s *site) {
	master, replica := s.join(), s.join()
	master.fill(10, "old")
	replica.pause()
	master.fill(10, "new")
	s.eventually("the master has unlisted the replica", func() bool { return len(s.listed(zookeeper.Slave)) == 0 })
	master.Kill()
	replica.resume()
	// It refuses by itself, or fails to forward if it was paused before it had read the layout.
	if got := replica.ask("mg k0"); got+"\r\n" != noLease && got != "SERVER_ERROR the key's owner did not answer" {
		s.Errorf("the replica has answered %q", got)
	}
	replica.expect("ready", "NOT_READY")
	s.join(master.samePort()...)
	replica.awaitListed()
	if stale := replica.count(10, "old"); stale > 0 {
		s.Errorf("the replica has %d values that were replaced", stale)
	}
}

func TestNodesRegisterAgainWhenZooKeeperReturnsEmpty(t *testing.T) {
	t.Parallel()
	server := zktest.Start(t)
	s := newSite(t, server, nil)
	s.timeout = 6 * time.Second
	master, replica := s.join(), s.join()
	plain := node{quivertest.Start(t, "-z", server.Addr, "--service", "plain", "--zookeeper-timeout", "6s", "-l", "127.0.0.1"), s}
	master.fill(10, "v")
	server.RestartEmpty()
	s.conn = server.Connect()
	s.eventually("all three are listed", func() bool {
		members, _, _ := s.conn.Children(zookeeper.Replicated.CacheList(s.service))
		others, _, _ := s.conn.Children(zookeeper.Plain.CacheList("plain"))
		return len(members) == 2 && len(others) == 1
	})
	s.awaitMaster(master)
	replica.awaitAll(10, "v")
	plain.awaitListed()
}

// launch does not wait for the node to join.
func (s *site) launch(flags ...string) node {
	s.Helper()
	addr := zktest.FreeAddr(s.T)
	n := quivertest.Prepare(s.T, append([]string{"-t", "2", "-z", s.zk.Addr, "--service", s.service, "-l", addr}, flags...)...)
	n.Addr = addr
	n.Launch()
	return node{n, s}
}

// The newcomers get a head start. They are then paused, since a busy machine may hold the others up for longer than they wait.
func TestNewcomersThatReachAnEmptyZooKeeperFirstLoseNoKey(t *testing.T) {
	t.Parallel()
	server := zktest.Start(t)
	s, proxy := newSite(t, server, nil), zktest.NewProxy(t, server.Addr)
	master, replica := s.join("-z", proxy.Addr), s.join("-z", proxy.Addr)
	plain := s.launch("-z", proxy.Addr, "--service", "plain")
	plain.AwaitLog(`"ready"`)
	master.fill(100, "v")
	plain.fill(100, "v")
	proxy.Cut()
	server.RestartEmpty()
	s.conn = server.Connect()
	var newcomers []node
	for _, flags := range [][]string{{"--group", "g"}, {"--group", "other"}, {"--service", "plain"}} {
		n := s.launch(flags...)
		n.AwaitLog("connected to ZooKeeper")
		time.Sleep(500 * time.Millisecond)
		n.pause()
		newcomers = append(newcomers, n)
	}
	proxy.Restore()
	restored := time.Now()
	s.eventually("the running nodes are back", func() bool {
		grouped, _, _ := s.conn.Children(zookeeper.Replicated.CacheList(s.service))
		plain, _, _ := s.conn.Children(zookeeper.Plain.CacheList("plain"))
		return len(grouped) >= 2 && len(plain) >= 1
	})
	if took := time.Since(restored); took > longTimeout/3 {
		s.Errorf("they took %v, as if they had waited for their old sessions", took)
	}
	for _, n := range newcomers {
		n.resume()
	}
	for _, n := range append(newcomers, master, replica, plain) {
		n.awaitListed()
		n.awaitAll(100, "v")
	}
}

func TestANewcomerWaitsForAMasterWhoseReplicaHasReturned(t *testing.T) {
	t.Parallel()
	server := zktest.Start(t)
	s, proxy := newSite(t, server, nil), zktest.NewProxy(t, server.Addr)
	master, replica := s.join("-z", proxy.Addr), s.join()
	master.fill(100, "v")
	proxy.Cut()
	server.RestartEmpty()
	s.conn = server.Connect()
	s.eventually("the replica is back", func() bool {
		reservations, _, _ := s.conn.Children(zookeeper.Replicated.Reservations())
		return len(reservations) > 0
	})
	newcomer := s.launch("--group", "g")
	newcomer.AwaitLog("waiting for the running nodes")
	proxy.Restore()
	for _, n := range []node{newcomer, master, replica} {
		n.awaitListed()
		n.awaitAll(100, "v")
	}
}

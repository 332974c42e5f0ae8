//go:build integration

package cluster_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/quiver-cache/quiver/internal/cluster"
	"github.com/quiver-cache/quiver/internal/cluster/zookeeper"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/server"
	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/tests/quivertest"
	"github.com/quiver-cache/quiver/internal/tests/servertest"
	"github.com/quiver-cache/quiver/internal/tests/wait"
	"github.com/quiver-cache/quiver/internal/tests/zktest"
)

func TestLifeCycle(t *testing.T) {
	t.Parallel()
	quivertest.Binary(t, "quiver")
	zooKeeper := zktest.Start(t)
	admin := zooKeeper.Connect()
	(&service{t, "unlogged", zooKeeper, admin}).start().Stop()
	if exists, _, err := admin.Exists(zookeeper.Plain.ServerLog()); exists || err != nil {
		t.Fatalf("a node has begun a server log that nobody asked for (%v)", err)
	}
	zktest.Create(t, admin, zookeeper.Plain.ServerLog())
	// The rules mostly wait, so more run at once than t.Parallel would allow.
	var running sync.WaitGroup
	slots := make(chan struct{}, 4)
	for name, rule := range map[string]func(*service){
		"service": joinsAService, "mapping": joinsByMapping, "refusals": refusesToJoin, "advertise": advertises,
		"leave": leavesBeforeClosing, "away": servesWhileZooKeeperIsAway, "failstop": stopsOnExpiry, "pause": pausesOnExpiry,
		"deleted": pausesWhenDeleted, "crash": waitsForACrashedRun, "twin": yieldsToALiveTwin, "ensemble": changesTheEnsemble,
		"settings": changesSettings, "guarded": beatsBehindTLSAndALogin, "stuck": leavesWhenStuck,
	} {
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			t.Run(name, func(t *testing.T) { rule(&service{t, name, zooKeeper, admin}) })
		})
	}
	running.Wait()
}

func joinsAService(s *service) {
	node := s.start("-m", "32", "--zookeeper-timeout", "100")
	hostname, err := os.Hostname()
	must.Succeed(s, err)
	data, stat, err := s.admin.Get(s.cacheList() + "/" + node.Addr + "-" + hostname)
	must.Succeed(s, err)
	if string(data) != "32MB" || stat.EphemeralOwner == 0 {
		s.Errorf("the znode holds %q, and its owner is %d", data, stat.EphemeralOwner)
	}
	s.children(zookeeper.Plain.ClientList(s.code))
	s.requireLogged(node, "join")
	// The ensemble grants a minute at most.
	s.dial(node.Addr).expect("ready", "READY", "stats zookeeper", "STAT zk_libversion go-zookeeper|STAT zk_timeout 60000|"+
		"STAT zk_failstop on|STAT zk_connected true|STAT zk_ready true|STAT zk_service service|STAT zk_shard_key off|END")
}

func (s *service) requireLogged(node *quivertest.Server, want ...string) {
	s.Helper()
	var got []string
	for _, day := range slices.Sorted(slices.Values(s.children(zookeeper.Plain.ServerLog()))) {
		day = zookeeper.Plain.ServerLog() + "/" + day
		for _, entry := range slices.Sorted(slices.Values(s.children(day))) {
			if strings.HasPrefix(entry, node.Addr+"-") {
				data, _, err := s.admin.Get(day + "/" + entry)
				must.Succeed(s, err)
				got = append(got, string(data))
			}
		}
	}
	if !slices.Equal(got, want) {
		s.Errorf("the server log has %q, want %q", got, want)
	}
}

// Mappings are shared between tests, so this one has an address of its own.
func joinsByMapping(s *service) {
	_, port, _ := net.SplitHostPort(zktest.FreeAddr(s))
	for i, id := range []string{"127.0.0.9", "box:" + port, "127.0.0.9:" + port} { // Each outranks those before.
		s.code = fmt.Sprint("mapped", i)
		zktest.Create(s, s.admin, zookeeper.Plain.Mapping(id)+"/"+s.code+"^ignored", s.cacheList())
		node := quivertest.Prepare(s, "--dialect", "arcus", "-t", "1", "-z", s.zooKeeper.Addr, "-o", "10", "-p", port)
		node.Env = append(node.Env, "ARCUS_CACHE_PUBLIC_IP=127.0.0.9", "ARCUS_CACHE_HOSTNAME_OVERWRITE=box")
		node.Start()
		if got := s.children(s.cacheList()); !slices.Equal(got, []string{node.Addr + "-box"}) {
			s.Errorf("mapped as %s, the list has %q", id, got)
		}
		node.Stop()
	}
}

func refusesToJoin(s *service) {
	addr := zktest.FreeAddr(s)
	mapping := zookeeper.Plain.Mapping(addr)
	s.requireExit(s.launch(addr), 76, "no mapping names this node's service")
	zktest.Create(s, s.admin, mapping+"/"+s.code)
	s.requireExit(s.launch(addr), 76, "create it, or give --service")
	zktest.Create(s, s.admin, s.cacheList()+"/"+addr+"-by-hand")
	s.requireExit(s.launch(addr), 76, "will never lapse")
	zktest.Create(s, s.admin, mapping+"/another")
	s.requireExit(s.launch(addr), 76, "must have one child")

	proxy := zktest.NewProxy(s, s.zooKeeper.Addr)
	proxy.Cut()
	s.requireExit(s.launch(addr, "-z", proxy.Addr, brief), 76, "no session from ZooKeeper")
}

func advertises(s *service) {
	s.start("-l", "127.0.0.1", "--advertise", "127.0.0.8:4242")
	if got := s.listed(); !slices.Equal(got, []string{"127.0.0.8:4242"}) {
		s.Errorf("listed as %q", got)
	}
}

// The session would last for half a minute.
func leavesBeforeClosing(s *service) {
	node := s.start()
	c := s.dial(node.Addr)
	c.expect("ready", "READY")
	must.Succeed(s, node.Process.Signal(syscall.SIGTERM))
	_, _ = c.conn.Conn.Line() // Until the node closes.
	s.requireListed()
	s.requireExit(node, 0, "stopping")

	node = s.start("-A")
	c = s.dial(node.Addr)
	c.expect("shutdown 600", "OK")
	wait.Until(s, "the node has left", func() bool { return len(s.listed()) == 0 })
	c.expect("ready", "NOT_READY", "set k 0 0 1\r\nv", "STORED", "zkensemble rejoin", "ERROR failed to rejoin ensemble")
}

func servesWhileZooKeeperIsAway(s *service) {
	proxy := zktest.NewProxy(s, s.zooKeeper.Addr)
	node := s.start("-z", proxy.Addr)
	c := s.dial(node.Addr)
	proxy.Cut()
	c.await("stats zookeeper", "zk_connected false")
	c.expect("ready", "READY", "set k 0 0 1\r\nv", "STORED")
	s.requireListed(node)
	// The watch must report a change that it has missed.
	s.deleteMembers()
	proxy.Restore()
	c.await("ready", "NOT_READY")
	c.expect("zkensemble rejoin", "Successfully rejoined")

	proxy.Cut()
	c.await("stats zookeeper", "zk_connected false")
	node.Stop()
}

func (s *service) deleteMembers() {
	for _, name := range s.children(s.cacheList()) {
		must.Succeed(s, s.admin.Delete(s.cacheList()+"/"+name, -1))
	}
}

func stopsOnExpiry(s *service) {
	node := s.start(brief)
	must.Succeed(s, node.Process.Signal(syscall.SIGSTOP))
	wait.Until(s, "the session has expired", func() bool { return len(s.listed()) == 0 })
	must.Succeed(s, node.Process.Signal(syscall.SIGCONT))
	s.requireExit(node, 75, "session has expired")
	s.requireListed()
}

func pausesOnExpiry(s *service) {
	proxy := zktest.NewProxy(s, s.zooKeeper.Addr)
	node := s.start("-z", proxy.Addr, brief)
	c := s.dial(node.Addr)
	c.expect("config zkfailstop off", "END", "set arcus:k 0 0 1\r\nv", "STORED")
	proxy.Cut()
	wait.Until(s, "the session has expired", func() bool { return len(s.listed()) == 0 })
	proxy.Restore()
	node.AwaitLog("paused")
	s.requireListed()

	// A rejoin that fails leaves the node paused, and holds up no worker meanwhile. It lasts
	// longer than the paused node's session, whose expiry must not stop the node.
	c.await("stats zookeeper", "zk_connected true")
	proxy.Cut()
	c.conn.Send("zkensemble rejoin\r\n")
	for range 2 {
		s.dial(node.Addr).expect("ready", "NOT_READY")
	}
	c.expect("config zkfailstop on", "ERROR failed to rejoin ensemble")
	_, _ = c.conn.Conn.Line()
	proxy.Restore()
	c.await("zkensemble rejoin", "Successfully rejoined")
	c.expect("ready", "READY", "get arcus:k", "VALUE arcus:k 0 1|v|END")
	s.requireListed(node)
	s.requireLogged(node, "join", "rejoin")
}

func pausesWhenDeleted(s *service) {
	node := s.start("--metrics", "0")
	var metrics struct{ Address string }
	must.Succeed(s, json.Unmarshal([]byte(node.AwaitLog("serving metrics")), &metrics))
	requireStatus := func(route string, want int) {
		s.Helper()
		response, err := http.Get("http://" + metrics.Address + route)
		must.Succeed(s, err)
		must.Succeed(s, response.Body.Close())
		if response.StatusCode != want {
			s.Errorf("%s: status %d, want %d", route, response.StatusCode, want)
		}
	}
	c := s.dial(node.Addr)
	c.expect("zkensemble rejoin", "ERROR failed to rejoin ensemble")
	for range 2 {
		requireStatus("/readyz", http.StatusOK)
		s.deleteMembers()
		c.await("ready", "NOT_READY")
		requireStatus("/readyz", http.StatusServiceUnavailable)
		requireStatus("/healthz", http.StatusOK)
		c.expect("set k 0 0 1\r\nv", "STORED", "zkensemble rejoin", "Successfully rejoined")
		s.requireListed(node)
	}
}

func waitsForACrashedRun(s *service) {
	// The test holds the old run's znode, which bears another host name.
	addr, earlier := zktest.FreeAddr(s), s.zooKeeper.Connect()
	zktest.Create(s, s.admin, s.cacheList())
	_, err := earlier.Create(s.cacheList()+"/"+addr+"-old", nil, zk.FlagEphemeral, zookeeper.OpenACL)
	must.Succeed(s, err)

	impatient := s.launch(addr, "--service", s.code)
	impatient.AwaitLog("to lapse")
	impatient.Stop()

	node := s.launch(addr, "--service", s.code)
	node.AwaitLog("to lapse")
	c := s.dial(addr)
	c.expect("ready", "NOT_READY", "scrub stale", "SERVER_ERROR the node is not on the ring")
	earlier.Close()
	c.await("stats zookeeper", "zk_ready true")
	c.expect("set k 0 0 1\r\nv", "STORED")
	s.requireListed(node)
}

func yieldsToALiveTwin(s *service) {
	node := s.start()
	s.requireExit(s.launch(zktest.FreeAddr(s), "--service", s.code, "--advertise", node.Addr, brief), 76, "does another node publish")
	s.requireListed(node)
}

func changesTheEnsemble(s *service) {
	first, second := zktest.NewProxy(s, s.zooKeeper.Addr), zktest.NewProxy(s, s.zooKeeper.Addr)
	node := s.start("-z", first.Addr)
	const refusal = "ERROR failed to set the new ensemble address (check logs)"
	c := s.dial(node.Addr)
	c.expect("zkensemble set a:b", refusal, "zkensemble set "+zktest.FreeAddr(s), refusal, "zkensemble set", "CLIENT_ERROR bad command line format",
		"zkensemble get", first.Addr, "zkensemble set "+second.Addr, "OK", "zkensemble get", second.Addr)
	node.AwaitLog(`"server":"` + second.Addr + `","timeout_ms"`)
	first.Cut()
	c.expect("ready", "READY")
	s.requireLogged(node, "join") // It is the same session.
	node.Stop()
	s.requireListed()
}

func changesSettings(s *service) {
	const bad = "CLIENT_ERROR bad value"
	s.dial(s.start().Addr).expect(
		"config zkfailstop", "zkfailstop on|END", "config zkfailstop 0", bad, "config zkfailstop off", "END", "config zkfailstop", "zkfailstop off|END",
		"config hbtimeout", "hbtimeout 10000|END", "config hbfailstop", "hbfailstop 60000|END",
		"config hbtimeout 49", bad, "config hbtimeout 10001", bad, "config hbtimeout x", "CLIENT_ERROR bad command line format",
		"config hbfailstop 9999", bad, "config hbfailstop 300001", bad, "config hbtimeout 2000", "END",
		"config hbfailstop 2999", bad, "config hbfailstop 3000", "END", "config hbtimeout 3001", bad,
		"config hbfailstop 0", "END", "config hbtimeout 3001", "END", "config hbtimeout", "hbtimeout 3001|END")
	s.dial(quivertest.Start(s).Addr).expect("config hbtimeout", "CLIENT_ERROR bad command line format", "stats zookeeper", "ERROR")
}

func beatsBehindTLSAndALogin(s *service) {
	cert, key := quivertest.Certificate(s)
	node := quivertest.Prepare(s, s.flags("-p", "-1", "-B", "binary", "-S", "--metrics", "0",
		"-Z", "-o", "ssl_verify_mode=2,ssl_chain_cert="+cert+",ssl_key="+key+",ssl_ca_cert="+cert)...)
	node.Env = append(node.Env, "MEMCACHED_SASL_PWDB="+quivertest.File(s, "ann:secret\n"))
	var metrics struct{ Address string }
	must.Succeed(s, json.Unmarshal([]byte(node.Start().AwaitLog("serving metrics")), &metrics))
	wait.Until(s, "the metrics show the ping item and the link", func() bool {
		response, err := http.Get("http://" + metrics.Address + "/metrics")
		must.Succeed(s, err)
		var page strings.Builder
		must.Succeed(s, response.Write(&page))
		return strings.Contains(page.String(), "\nquiver_curr_items 1\n") && strings.Contains(page.String(), "\nquiver_zookeeper_connected 1\n")
	})
	s.requireListed(node)
}

// No request can make a worker stick, so this server runs inside the test.
func leavesWhenStuck(s *service) {
	inner := servertest.Start(s, func(cfg *config.Config, _ *server.Options) {
		cfg.Cluster = config.Cluster{Ensemble: []string{s.zooKeeper.Addr}, Timeout: 45 * time.Second, Service: s.code}
	})
	node := inner.Cluster
	node.Start()
	defer func() { _ = node.Leave() }() // Only a group has anything to hand over.
	c := s.dial(inner.Addr())
	c.await("get arcus:zk-ping", "VALUE arcus:zk-ping 1 1|1|END")
	c.await("stats zookeeper", "zk_ready true")
	c.expect("config hbtimeout 500", "END", "config hbfailstop 3000", "END")

	release := make(chan struct{})
	defer close(release)
	inner.Workers[1].Post(func() { <-release })
	wait.Until(s, "the node has left", func() bool { return len(s.listed()) == 0 })
	<-node.Failed()
	if !errors.Is(node.Err(), cluster.ErrStuck) {
		s.Errorf("it left because of %v", node.Err())
	}
}

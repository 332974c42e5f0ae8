//go:build integration

package replication_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/quiver-cache/quiver/client"
	"github.com/quiver-cache/quiver/internal/cluster/zookeeper"
	"github.com/quiver-cache/quiver/internal/tests/quivertest"
	"github.com/quiver-cache/quiver/internal/tests/zktest"
)

func TestGroups(t *testing.T) {
	server := zktest.Start(t)
	conn := server.Connect()
	for _, test := range []struct {
		name string
		run  func(*site)
	}{
		{"TwentySwitchoversLoseAndRepeatNothing", twentySwitchovers},
		{"ARollingRestartKeepsEveryItem", rollingRestart},
		{"AMasterThatStopsLetsItsClientsCloseFirst", lingeringClient},
		{"ASwitchoverToAStuckReplicaIsGivenUp", stuckSuccessor},
		{"ADelayedFlushOutlivesItsMaster", delayedFlush},
		{"ASuccessorThatLacksAKeyLeavesItNowhere", lossySuccessor},
		{"AFourthNodeWaitsAsASpare", fourthNode},
		{"TheNewestSnapshotIsKeptInAnyOrder", snapshots},
		{"TheLinkObeysTLSAndLogins", securedLink},
		{"TheLinkEndsWithItsUserAndRecovers", revokedLink},
		{"AKilledMasterLosesNoWrite", killedMaster},
		{"APausedMasterAnswersNothingOld", pausedMaster},
		{"AGroupOutlivesItsSessions", zooKeeperOutage},
		{"GroupsAndPlainNodesDoNotMix", mixedService},
		{"TheFirstReleasesZnodeAndSnapshotLoad", upgrade},
		{"AReplicaLeftBehindIsNeverElected", leftBehind},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel() // They mostly wait.
			test.run(newSite(t, server, conn))
		})
	}
}

// startLoad increments counters and appends to lists until the function that it
// returns is called. That checks that every call has had its effect once.
func startLoad(s *site) (finish func()) {
	const callers = 2
	c, calls := s.client(), context.Background()
	running, stop := context.WithCancel(s.Context())
	var load sync.WaitGroup
	s.Cleanup(load.Wait)
	for caller := range callers {
		load.Go(func() {
			for want := uint64(1); running.Err() == nil; want++ {
				if got, err := c.IncrOrCreate(calls, "counter"+strconv.Itoa(caller), 1, 1, 0); got != want || err != nil {
					s.Errorf("incr gave %d, %v; want %d", got, err, want)
					return
				}
				time.Sleep(time.Millisecond)
			}
		})
		load.Go(func() {
			for list := 0; running.Err() == nil; list++ {
				if err := fillList(calls, c, fmt.Sprintf("list%d-%d", caller, list)); err != nil {
					s.Error(err)
					return
				}
			}
		})
	}
	return func() {
		stop()
		load.Wait()
	}
}

func fillList(ctx context.Context, c *client.Client, key string) error {
	const pipes, each = 10, 100
	for pipe := range pipes {
		p := c.Pipeline()
		for i := range each {
			p.LopInsert(key, -1, []byte(strconv.Itoa(pipe*each+i)), &client.CreateOptions{})
		}
		if _, err := p.Execute(ctx); err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
		time.Sleep(2 * time.Millisecond)
	}
	list, err := c.LopTake(ctx, key, 0, -1, client.IfEmpty(true))
	for i, value := range list.Values {
		if string(value) != strconv.Itoa(i) {
			return fmt.Errorf("%s has %s at %d", key, value, i)
		}
	}
	if err != nil || len(list.Values) != pipes*each {
		return fmt.Errorf("%s has %d elements, error %w", key, len(list.Values), err)
	}
	return nil
}

func twentySwitchovers(s *site) {
	nodes := []node{s.join(), s.join(), s.join()}
	finish := startLoad(s)
	for i := 1; i <= 20 && !s.Failed(); i++ {
		next := nodes[i%len(nodes)]
		next.awaitListed()
		s.mustSwitchOver(next)
		if masters := s.listed(zookeeper.Master); !slices.Equal(masters, []string{next.Addr}) {
			s.Fatalf("switchover %d left the masters %v", i, masters)
		}
	}
	finish()
	if copies := nodes[0].stat("repl_full_copies"); copies != "2" {
		s.Errorf("the first master has sent or received %s full copies, want the first two", copies)
	}
	master := nodes[20%len(nodes)]
	nodes[0].expect("set k 0 0 1\r\nv", "STORED") // A replica forwards it.
	for _, n := range nodes {
		s.eventually("the counters are equal", func() bool { return n.ask("mg counter0 c") == master.ask("mg counter0 c") })
	}
}

func rollingRestart(s *site) {
	const keys = 5000
	nodes := []node{s.join(), s.join()}
	nodes[0].fill(keys, "v")
	finish := startLoad(s)
	for i, n := range nodes {
		s.awaitMaster(n)
		n.Stop()
		nodes[i] = s.join(n.samePort()...)
	}
	finish()
	for _, n := range nodes {
		n.requireAll(keys, "v")
	}
}

// A client may be slow to hear that the cache list has changed. This one never does, and is nearly always in a pipe.
func lingeringClient(s *site) {
	const grace, each = 2 * time.Second, 20
	pipe := strings.Repeat("bop incr n 0 1 pipe\r\n", each-1) + "bop incr n 0 1"
	master := s.join("-A")
	for how, stop := range map[string]func(node){
		"SIGTERM":    func(n node) { s.check(n.Process.Signal(syscall.SIGTERM)) },
		"shutdown 0": func(n node) { n.expect("shutdown 0", "OK") },
	} {
		successor, c, began := s.join("-A"), master.dial(), time.Now()
		c.Expect("bop upsert n 0 1 create 0 0 0 noreply\r\n0\r\nmn", "MN")
		stop(master)
		answered := 0
		for c.Each(pipe, func(string) error { return nil }) == nil {
			answered += each
		}
		if took := time.Since(began); took < grace {
			s.Errorf("the connection has ended %v after %s", took, how)
		}
		if code := master.Wait(); code != 0 {
			s.Errorf("after %s the exit code is %d", how, code)
		}
		master = successor
		s.awaitMaster(master)
		master.expect("bop incr n 0 1", strconv.Itoa(answered+1))
	}
}

func stuckSuccessor(s *site) {
	master := s.join()
	if output, err := s.switchover(); err == nil || !strings.Contains(output, "no replica has caught up") {
		s.Errorf("without a replica: %v, %s", err, output)
	}
	if output, err := s.switchover("--to", master.Addr); err != nil || !strings.Contains(output, "already") {
		s.Errorf("to the master itself: %v, %s", err, output)
	}
	replica := s.join()
	replica.pause()
	output, err := s.switchover()
	replica.resume()
	if err == nil {
		s.Errorf("with a paused replica: %v, %s", err, output)
	}
	s.eventually("the master goes on", func() bool { return master.ask(store) == "STORED" })
	replica.expect("switchover", "SERVER_ERROR this server is not the master, which is "+master.Addr)
}

func delayedFlush(s *site) {
	first := s.join()
	first.expect("set a:k 0 0 1\r\nv", "STORED")
	first.expect("set b:k 0 0 1\r\nv", "STORED")
	second := s.join()
	first.expect("flush_prefix a 3", "OK")
	s.mustSwitchOver(second)
	for _, n := range []node{second, first} {
		s.eventually("the flush has come", func() bool { return n.ask("mg a:k") == "EN" })
	}
	second.expect("set a:k 0 0 1\r\nw", "STORED")
	s.mustSwitchOver(first)
	first.expect("mg a:k", "HD")
	first.expect("mg b:k", "HD")
}

func lossySuccessor(s *site) {
	first, second := s.join(), s.join("-I", "1k")
	first.expect("set large 0 0 2000\r\n"+strings.Repeat("v", 2000), "STORED")
	first.expect("set small 0 0 1\r\nv", "STORED")
	s.mustSwitchOver(second)
	second.expect("delete large", "NOT_FOUND")
	s.eventually("the old master has lost it too", func() bool { return first.ask("mg large") == "EN" && first.ask("mg small") == "HD" })
}

func fourthNode(s *site) {
	master, leaver := s.join(), s.join()
	s.join()
	master.fill(10, "v")
	spare := s.start()
	spare.AwaitLog("waiting for a place")
	spare.expect("ready", "NOT_READY")
	spare.expect("delete k0", "SERVER_ERROR no master is taking writes")
	if got := master.stat("repl_role") + master.stat("repl_replicas") + leaver.stat("repl_role") + spare.stat("repl_role"); got != "master2replicawaiting" {
		s.Errorf("the stats say %s", got)
	}
	leaver.Stop()
	spare.awaitListed()
	spare.requireAll(10, "v")
}

func snapshots(s *site) {
	dir := s.TempDir()
	withFile := func(name string, flags ...string) []string {
		return append(flags, "--snapshot", filepath.Join(dir, name))
	}
	first, second := s.join(withFile("first")...), s.join(withFile("second")...)
	first.fill(100, "old")
	first.Stop()
	second.fill(50, "new")
	second.Stop()
	old, err := os.ReadFile(filepath.Join(dir, "first"))
	s.check(err)

	first = s.start(withFile("first", first.samePort()...)...)
	first.expect("mg k0", strings.TrimSpace(noLease))
	second = s.join(withFile("second", second.samePort()...)...)
	second.requireAll(50, "new")
	second.expect("delete k99", "DELETED")
	first.awaitListed()
	first.awaitAll(50, "new")
	first.expect("mg k99", "EN")

	first.Stop()
	second.Stop()
	s.check(os.WriteFile(filepath.Join(dir, "first"), old, 0o600))
	s.check(s.conn.Delete(zookeeper.Group(s.service, "g"), -1))
	first = s.join(withFile("first", first.samePort()...)...)
	if stale := first.count(100, "old"); stale > 0 {
		s.Errorf("a master serves %d items of an outdated snapshot", stale)
	}
}

// requireRefusal starts a node of the service that must exit at once.
func (s *site) requireRefusal(code int, message string, flags ...string) {
	s.Helper()
	n := quivertest.Prepare(s.T, append([]string{"-p", "-1", "-l", "127.0.0.1", "-z", s.zk.Addr, "--service", s.service}, flags...)...)
	n.Launch()
	if got := n.Wait(); got != code || !strings.Contains(n.Log(), message) {
		s.Errorf("exit code %d, want %d and %q:\n%s", got, code, message, n.Log())
	}
}

func mixedService(s *site) {
	plain := quivertest.Start(s.T, "-z", s.zk.Addr, "--service", s.service, "-l", "127.0.0.1")
	s.requireRefusal(76, "has nodes without a group", "--group", "g")
	if exists, _, err := s.conn.Exists(zookeeper.Replicated.CacheList(s.service)); exists || err != nil {
		s.Errorf("the node that was refused has left a list that hides the others: %v", err)
	}
	plain.Stop()
	s.join()
	s.requireRefusal(76, "is one of replication groups")
}

// The files are those that the last master of a group left behind under that release.
func upgrade(s *site) {
	addr, file := zktest.FreeAddr(s.T), filepath.Join(s.TempDir(), "snapshot")
	snapshot, err := os.ReadFile("testdata/parked-1.snapshot")
	s.check(err)
	s.check(os.WriteFile(file, snapshot, 0o600))
	state, err := os.ReadFile("testdata/parked-1.json")
	s.check(err)
	zktest.Create(s.T, s.conn, zookeeper.Group(s.service, "g"))
	_, err = s.conn.Set(zookeeper.Group(s.service, "g"), regexp.MustCompile(`127\.0\.0\.1:\d+`).ReplaceAll(state, []byte(addr)), -1)
	s.check(err)

	other := s.start()
	master := s.join("--snapshot", file, "-p", addr[strings.IndexByte(addr, ':')+1:])
	master.requireAll(10, "v")
	other.awaitListed()
	other.requireAll(10, "v")
}

func securedLink(s *site) {
	users := quivertest.File(s.T, "admin:secret\n[read-only]\nreader:open\n")
	secured := func(cert, key, login string) []string {
		return []string{"-Y", users, "--group-login", quivertest.File(s.T, login), "-Z",
			"--extended", "ssl_verify_mode=2,ssl_chain_cert=" + cert + ",ssl_key=" + key + ",ssl_ca_cert=" + cert}
	}
	cert, key := quivertest.Certificate(s.T)
	pair, err := tls.LoadX509KeyPair(cert, key)
	s.check(err)
	s.dialer.Token, s.dialer.TLS = "admin secret", &tls.Config{RootCAs: x509.NewCertPool(), Certificates: []tls.Certificate{pair}}
	s.dialer.TLS.RootCAs.AddCert(pair.Leaf)
	master := s.join(secured(cert, key, "admin:secret\r\n")...)
	master.fill(10, "v")
	replica := s.join(secured(cert, key, "admin:secret")...)
	replica.requireAll(10, "v")

	otherCert, otherKey := quivertest.Certificate(s.T)
	s.requireRefusal(64, "must allow clientAuth", append(secured(cert, key, "admin:secret"), "--group", "g", "--extended", "ssl_ca_cert="+otherCert)...)
	for complaint, flags := range map[string][]string{
		"authentication failure":    secured(cert, key, "admin:wrong"),
		"permission denied":         secured(cert, key, "reader:open"),
		"neither this server's own": secured(otherCert, otherKey, "admin:secret"),
	} {
		n := s.start(flags...)
		n.AwaitLog(complaint)
		n.Stop()
	}
	if copies := master.stat("repl_full_copies"); copies != "1" {
		s.Errorf("the master has sent %s copies", copies)
	}

	// To a new master all of a long log is unconfirmed, and its replicas must still be able to log in.
	master.fill(20, strings.Repeat("v", 1_000_000))
	s.eventually("a switchover succeeds", func() bool { master.ask("switchover"); return replica.stat("repl_role") == "master" })
	replica.expect("delete k0", "DELETED")
	if log := replica.Log(); strings.Contains(log, "removed from the in-sync set") {
		s.Errorf("the new master has given up on the old one: %s", log)
	}
}

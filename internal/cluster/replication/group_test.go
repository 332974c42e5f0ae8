//go:build integration

package replication_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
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
		{"ASwitchoverToAStuckReplicaIsGivenUp", stuckSuccessor},
		{"ADelayedFlushOutlivesItsMaster", delayedFlush},
		{"ASuccessorThatLacksAKeyLeavesItNowhere", lossySuccessor},
		{"AFourthNodeWaitsForASeat", fourthNode},
		{"OnlyTheLastMastersSnapshotIsKept", snapshots},
		{"TheLinkObeysTLSAndLogins", securedLink},
		{"AKilledMasterIsReplacedInTime", killedMaster},
		{"TheMostAdvancedReplicaWins", mostAdvanced},
		{"APausedMasterTakesNoWrite", pausedMaster},
		{"ACutOffMasterStopsFirst", cutOffMaster},
		{"AMasterThatRejoinsKeepsItsItems", rejoiningMaster},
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
	if resumed := strings.Count(nodes[0].Log(), `"full_copy":false`); resumed == 0 {
		s.Error("every switchover cost a full copy")
	}
	master := nodes[20%len(nodes)]
	nodes[0].expect("set k 0 0 1\r\nv", "REPL_SLAVE "+master.Addr)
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

func stuckSuccessor(s *site) {
	master := s.join()
	if output, err := s.switchover(); err == nil || !strings.Contains(output, "no replica has caught up") {
		s.Errorf("without a replica: %v, %s", err, output)
	}
	if output, err := s.switchover("--to", master.Addr); err != nil || !strings.Contains(output, "already") {
		s.Errorf("to the master itself: %v, %s", err, output)
	}
	replica := s.join()
	finish := startLoad(s)
	replica.pause()
	output, err := s.switchover()
	replica.resume()
	finish()
	if err == nil || !strings.Contains(output, "did not confirm") {
		s.Errorf("with a paused replica: %v, %s", err, output)
	}
	master.expect("set k 0 0 1\r\nv", "STORED")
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
	s.eventually("the old master has a new copy", func() bool { return first.ask("mg large") == "EN" && first.ask("mg small") == "HD" })
}

func fourthNode(s *site) {
	master, leaver := s.join(), s.join()
	s.join()
	master.fill(10, "v")
	spare := s.start()
	spare.AwaitLog("waiting for a seat")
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

	second = s.join(withFile("second", second.samePort()...)...)
	second.requireAll(50, "new")
	second.expect("delete k99", "DELETED")
	first = s.join(withFile("first", first.samePort()...)...)
	first.requireAll(50, "new")
	first.expect("mg k99", "EN")

	first.Stop()
	second.Stop()
	s.check(os.WriteFile(filepath.Join(dir, "first"), old, 0o600))
	first = s.join(withFile("first", first.samePort()...)...)
	if stale := first.count(100, "old"); stale > 0 {
		s.Errorf("a master serves %d items of an outdated snapshot", stale)
	}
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
	s.join(secured(cert, key, "admin:secret")...).requireAll(10, "v")

	otherCert, otherKey := quivertest.Certificate(s.T)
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
}

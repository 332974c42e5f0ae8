//go:build integration

package replication_test

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/quiver-cache/quiver/client"
	"github.com/quiver-cache/quiver/internal/cluster/zookeeper"
	"github.com/quiver-cache/quiver/internal/tests/zktest"
)

const (
	store    = "set probe 0 0 1\r\nv"
	noMaster = "SERVER_ERROR no master is taking writes"
)

func casOf(n node, key string) uint64 {
	cas, err := strconv.ParseUint(strings.TrimPrefix(n.ask("mg "+key+" c"), "HD c"), 10, 63)
	n.site.check(err)
	return cas
}

// The master comes back empty at once, as under a supervisor.
func killedMaster(s *site) {
	s.timeout = shortTimeout
	master, replica := s.join(), s.join()
	c := s.client()
	master.fill(1000, "v")
	replica.awaitAll(1000, "v")
	master.expect(store, "STORED")
	lastCAS := casOf(master, "probe")

	master.Kill()
	killed := time.Now()
	restarted := s.start(master.samePort()...)
	s.eventually("the client can write", func() bool { return c.Set(s.Context(), client.Item{Key: "after"}) == nil })
	if took := time.Since(killed); took > s.timeout+2*time.Second {
		s.Errorf("healing took %v", took)
	} else {
		s.Logf("healed in %v, with a timeout of %v", took, s.timeout)
	}
	s.awaitMaster(replica)
	replica.requireAll(1000, "v")
	if cas := casOf(replica, "after"); cas <= lastCAS {
		s.Errorf("the new master picked the CAS value %d, and the old one had reached %d", cas, lastCAS)
	}
	restarted.awaitListed()
	restarted.requireAll(1000, "v")
}

// The one behind joined first, which would win it a tie. It misses more than its socket holds.
func mostAdvanced(s *site) {
	const keys = 200
	value := strings.Repeat("v", 60_000)
	master := s.join("--zookeeper-timeout", shortTimeout.String())
	behind, ahead := s.join(), s.join()
	behind.pause()
	master.fill(keys, value)
	ahead.awaitAll(keys, value)
	master.Kill()
	behind.resume()
	s.awaitMaster(ahead)
	behind.awaitAll(keys, value)
}

func pausedMaster(s *site) {
	s.timeout = shortTimeout
	master, replica := s.join(), s.join()
	master.expect("config zkfailstop off", "END")
	master.fill(10, "old")
	replica.awaitAll(10, "old")
	waiting := master.dial()
	defer waiting.Close()
	waiting.Expect(store, "STORED")

	master.pause()
	waiting.Send(store + "\r\n")
	s.awaitMaster(replica)
	replica.fill(10, "new")
	master.resume()
	if reply, err := waiting.Conn.Line(); reply != noMaster {
		s.Fatalf("the write that waited for the old master got %q, %v", reply, err)
	}

	master.AwaitLog("paused")
	master.expect("zkensemble rejoin", "Successfully rejoined")
	master.awaitListed()
	master.requireAll(10, "new")
}

func cutOffMaster(s *site) {
	s.timeout = shortTimeout
	proxy := zktest.NewProxy(s.T, s.zk.Addr)
	master, replica := s.join("-z", proxy.Addr), s.join()
	master.expect("set n 0 0 1\r\n0", "STORED")
	proxy.Cut()
	// The replica is asked first, so a write that the master takes afterwards is one too many.
	var last string
	s.eventually("the replica takes writes", func() bool {
		promoted := replica.ask(store) == "STORED"
		switch reply := master.ask("incr n 1"); {
		case reply == noMaster:
		case promoted:
			s.Fatalf("both are masters: %s", reply)
		default:
			last = reply
		}
		return promoted
	})
	replica.expect("incr n 0", last)
	proxy.Restore()
	if code := master.Wait(); code != 75 {
		s.Errorf("the old master exited with %d", code)
	}
}

func rejoiningMaster(s *site) {
	s.timeout = shortTimeout
	proxy := zktest.NewProxy(s.T, s.zk.Addr)
	master := s.join("-z", proxy.Addr)
	master.expect("config zkfailstop off", "END")
	master.fill(10, "v")
	proxy.Cut()
	s.eventually("the session has expired", func() bool { return len(s.listed(zookeeper.Master)) == 0 })
	proxy.Restore()
	master.AwaitLog("paused")
	master.expect("zkensemble rejoin", "Successfully rejoined")
	master.awaitListed()
	master.requireAll(10, "v")
	master.expect(store, "STORED")
}

// The replica's session lives on while the master gives up on it, and then dies.
func leftBehind(s *site) {
	master, replica := s.join("--zookeeper-timeout", shortTimeout.String(), "--group-backlog", "1"), s.join()
	master.fill(10, "old")
	replica.awaitAll(10, "old")
	replica.pause()
	s.eventually("the master has cut the replica off", func() bool {
		master.expect("set filler 0 0 200000\r\n"+strings.Repeat("v", 200_000), "STORED")
		state, _, err := s.conn.Get(zookeeper.Group(s.service, "g"))
		s.check(err)
		return !strings.Contains(string(state), "in_sync")
	})
	master.fill(10, "new")
	master.Kill()
	replica.resume()
	s.eventually("the replica has unlisted itself", func() bool { return !slices.Contains(s.listed(zookeeper.Slave), replica.Addr) })
	s.awaitMaster(replica)
	if stale := replica.count(10, "old"); stale > 0 {
		s.Errorf("the new master has %d values that were replaced", stale)
	}
}

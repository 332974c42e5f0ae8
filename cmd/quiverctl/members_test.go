//go:build integration

package main

import (
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/quiver-cache/quiver/internal/ctl"
	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/tests/quivertest"
	"github.com/quiver-cache/quiver/internal/tests/wait"
	"github.com/quiver-cache/quiver/internal/tests/zktest"
	"github.com/quiver-cache/quiver/internal/textconn"
	"github.com/quiver-cache/quiver/internal/textconn/texttest"
)

func statsAt(t *testing.T, addr string) textconn.Stats {
	t.Helper()
	c := texttest.Dial(t, addr)
	defer c.Close()
	return c.Stats()
}

// total adds up a stat.
func total(t *testing.T, name string, nodes ...*quivertest.Server) (sum float64) {
	t.Helper()
	for _, n := range nodes {
		sum += statsAt(t, n.Addr).Number(name)
	}
	return sum
}

// keysOn counts the keys that the nodes hold, without those of their heartbeats.
func keysOn(t *testing.T, nodes ...*quivertest.Server) (sum float64) {
	t.Helper()
	for _, n := range nodes {
		keys := shellFor(t, n.Addr).output("keys")
		sum += float64(strings.Count(keys, "\n") - strings.Count(keys, "arcus:zk-ping"))
	}
	return sum
}

// awaitShares returns once the nodes, which must be of different members, have divided the ring.
func awaitShares(t *testing.T, nodes ...*quivertest.Server) {
	t.Helper()
	wait.Until(t, "each member has its share", func() bool {
		for _, n := range nodes {
			if stats := statsAt(t, n.Addr); stats.Number("cluster_share") == 0 || stats.Get("cluster_settled") != "1" {
				return false
			}
		}
		return total(t, "cluster_share", nodes...) < 1.001
	})
}

func TestCommandsOnAllMembers(t *testing.T) {
	zooKeeper := zktest.Start(t)
	start := func(t *testing.T, flags ...string) *quivertest.Server {
		service := t.Name()[strings.LastIndexByte(t.Name(), '/')+1:]
		n := quivertest.Start(t, append([]string{"-z", zooKeeper.Addr, "--service", service, "-l", "127.0.0.1"}, flags...)...)
		t.Cleanup(func() { // A stop would try to hand keys to a member that has been killed.
			if !n.Exited() {
				n.Kill()
			}
		})
		return n
	}
	three := func(t *testing.T, flags ...string) (a, b, c *quivertest.Server) {
		a, b, c = start(t, flags...), start(t), start(t)
		awaitShares(t, a, b, c)
		return a, b, c
	}

	t.Run("flush", func(t *testing.T) {
		a, b, c := three(t)
		s := shellFor(t, a.Addr)
		for command, spared := range map[string]float64{"flush": 0, "flush-prefix p": 1} {
			s.store(append(numbered("p:", 300), "other")...)
			elsewhere := keysOn(t, b, c)
			s.fails("give --cluster", "flush")
			s.output(strings.Fields(command + " --node")...)
			if own := keysOn(t, a); own > spared || elsewhere == 0 || keysOn(t, b, c) != elsewhere {
				t.Errorf("%s left %v items here, and %v of %v elsewhere", command, own, keysOn(t, b, c), elsewhere)
			}
			s.output(strings.Fields(command + " --cluster")...)
			if left := keysOn(t, a, b, c); left != spared {
				t.Errorf("%s --cluster left %v items", command, left)
			}
		}
		s.store(numbered("p:", 300)...)
		s.prints("flush-prefix p", "flushed p (on every member of the cluster)")
		if left := keysOn(t, a, b, c); left > 1 {
			t.Errorf("flush-prefix left %v items", left)
		}
	})

	t.Run("dump", func(t *testing.T) {
		a, b := start(t), start(t)
		awaitShares(t, a, b)
		s := shellFor(t, a.Addr)
		for _, args := range [][]string{{"dump", filepath.Join(t.TempDir(), "dump")}, {"dump", "--to", quivertest.Start(t).Addr}} {
			s.matches(s.output(args...), "warning the source is one node of a cluster.*")
			s.matches(s.output(append(args, "--json")...), `.*"one_node":true.*`)
		}
	})

	t.Run("restore", func(t *testing.T) {
		source, path := shellFor(t, quivertest.Start(t, "-I", "2m").Addr), filepath.Join(t.TempDir(), "dump")
		source.store(numbered("k", 500)...)
		source.send("set large 0 0 1500000 noreply\r\n" + strings.Repeat("v", 1500000) + "\r\n")
		source.output("dump", path)
		a, b, c := three(t)
		target := shellFor(t, b.Addr)
		for _, args := range [][]string{{"restore", path}, {"-s", source.env["QUIVERCTL_SERVER"], "dump", "--to", c.Addr}} {
			target.output("flush", "--cluster")
			var result ctl.Restored
			target.decodeIncomplete(&result, args...)
			if held := keysOn(t, a, b, c); result != (ctl.Restored{Items: 500, Refused: 1}) || held != 500 {
				t.Errorf("%q: %+v, and the nodes hold %v items", args, result, held)
			}
		}
		target.output("flush", "--cluster")
		for _, key := range numbered("k", 30) {
			target.output("set", key, "new")
		}
		var added ctl.Restored
		target.decodeIncomplete(&added, "restore", path, "--add-only")
		if added != (ctl.Restored{Items: 470, Refused: 1, Kept: 30}) {
			t.Errorf("--add-only: %+v", added)
		}
		for _, key := range numbered("k", 30) {
			target.prints("get "+key, "new")
		}
		target.output("flush", "--cluster")
		importUnderLiveWrites(t, target)
		target.output("flush", "--cluster")
		a.Kill()
		target.env["QUIVERCTL_TIMEOUT"] = "2s"
		target.fails("the member "+a.Addr, "restore", path)
		if held := keysOn(t, b, c); held != 0 {
			t.Errorf("a restore that could not reach a member stored %v items", held)
		}
	})

	t.Run("groups", func(t *testing.T) {
		source := shellFor(t, quivertest.Start(t).Addr)
		source.store(numbered("k", 500)...)
		g, h := start(t, "--group", "g"), start(t, "--group", "h")
		awaitShares(t, g, h)
		replica := start(t, "--group", "g")
		wait.Until(t, "the replica is in sync", func() bool { return total(t, "repl_replicas", g) == 1 })
		var result ctl.Restored
		source.decode(&result, "dump", "--to", replica.Addr)
		if result != (ctl.Restored{Items: 500}) || keysOn(t, replica, h) != 500 {
			t.Errorf("%+v, and the groups hold %v items", result, keysOn(t, replica, h))
		}
		shellFor(t, g.Addr).output("set", "k0", "new")
		shellFor(t, g.Addr).output("delete", "k1")
		source.decode(&result, "dump", "--to", replica.Addr, "--add-only")
		if result != (ctl.Restored{Items: 1, Kept: 499}) || shellFor(t, g.Addr).output("get", "k0") != "new" {
			t.Errorf("--add-only: %+v", result)
		}
		shellFor(t, replica.Addr).fails("only a group's master", "drain")
		shellFor(t, h.Addr).output("drain")
		if held := keysOn(t, replica); held != 500 {
			t.Errorf("the remaining group's replica holds %v items", held)
		}
		awaitShares(t, g)
		output, _ := shellFor(t, g.Addr).run("cluster")
		shellFor(t, g.Addr).matches(output, "g master "+g.Addr+` \S+ ready 100.0% - .*`, "h master "+h.Addr+` .* 0.0% drained .*`)
	})

	t.Run("top", func(t *testing.T) {
		a, b, c := three(t)
		s := shellFor(t, a.Addr)
		s.store(numbered("k", 300)...)
		c.Kill()
		output := s.output("top", "--cluster", "-n", "1", "-i", "10ms")
		s.matches(output, "top 3 nodes .*", "NODE SHARE OPS/S FWD/S FAIL/S HITS ITEMS MEMORY CLIENTS HAND-OVER", c.Addr+" unreachable: .*",
			fmt.Sprintf(`%s \d\d\.\d%% 0 0 0 - %v .*`, b.Addr, total(t, "curr_items", b)))
		s.matches(s.output("top", "--cluster", "-n", "1", "-i", "10ms", "--json"), `\{"service":"top",.*"forwarded_per_second":0,.*"ring":\{"share":0\.\d+,.*`)
	})

	t.Run("stuck-drain", func(t *testing.T) {
		a, b := start(t), start(t)
		awaitShares(t, a, b)
		b.Kill()
		texttest.Dial(t, a.Addr).Expect("drain", "OK")
		s := shellFor(t, a.Addr)
		wait.Until(t, "the draining node is shown as unlisted", func() bool {
			output, _ := s.run("cluster")
			return regexp.MustCompile(a.Addr + ` +\S+ +unlisted +\d\d\.\d% +.*, target 0.0%`).MatchString(output)
		})
		s.env["QUIVERCTL_TIMEOUT"] = "500ms"
		s.fails("keys are moving", "restore", "--from", a.Addr)
	})

	t.Run("drain", func(t *testing.T) {
		a, b, c := three(t, "--metrics", "127.0.0.1:0")
		s := shellFor(t, a.Addr)
		s.store(numbered("k", 600)...)
		own, version := keysOn(t, a), listingVersion(t, a, b, c)
		s.prints("drain --json", fmt.Sprintf(`{"drained":"%s","keys_out":%v}`, a.Addr, own))
		if held, received := keysOn(t, b, c), total(t, "handover_keys_in", b, c); held != 600 || received != own {
			t.Errorf("the others hold %v items, and received %v of %v", held, received, own)
		}
		awaitShares(t, b, c)
		s.matches(shellFor(t, b.Addr).output("cluster"), b.Addr+` \S+ ready \d\d\.\d% - .*`)
		s.matches(metricsOf(t, a), "quiver_cluster_share 0", "quiver_cluster_draining 1", fmt.Sprint("quiver_handover_keys_out_total ", own))
		if later := listingVersion(t, b, c); later <= version {
			t.Errorf("the list's version went from %d to %d", version, later)
		}
		shellFor(t, b.Addr).output("drain")
		awaitShares(t, c)
		shellFor(t, c.Addr).fails("no other member", "drain")
	})
}

// listingVersion requires that the nodes answer "config get cluster" alike, with just themselves.
func listingVersion(t *testing.T, nodes ...*quivertest.Server) (version int) {
	t.Helper()
	var first string
	for _, n := range nodes {
		var reply string
		c := texttest.Dial(t, n.Addr)
		must.Succeed(t, c.Each("config get cluster", func(line string) error { reply += line + "\n"; return nil }))
		if first == "" {
			first = reply
		}
		if reply != first || strings.Count(reply, "|") != 2*len(nodes) || !strings.Contains(reply, "|"+strings.Replace(n.Addr, ":", "|", 1)) {
			t.Fatalf("%s lists\n%sand the first node\n%s", n.Addr, reply, first)
		}
	}
	must.Get(fmt.Sscanf(first, "CONFIG cluster 0 %d\n%d\n", new(int), &version))
	return version
}

func metricsOf(t *testing.T, n *quivertest.Server) string {
	t.Helper()
	addr := regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(n.AwaitLog("serving metrics"))
	response, err := http.Get("http://" + addr + "/metrics")
	must.Succeed(t, err)
	defer response.Body.Close()
	return string(must.Get(io.ReadAll(response.Body)))
}

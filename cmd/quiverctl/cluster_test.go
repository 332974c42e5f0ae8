//go:build integration

package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/quiver-cache/quiver/internal/cluster/ring"
	"github.com/quiver-cache/quiver/internal/cluster/zookeeper"
	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/tests/quivertest"
	"github.com/quiver-cache/quiver/internal/tests/zktest"
)

// scriptedMember answers each request line that it knows.
func scriptedMember(t *testing.T, replies map[string]string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must.Succeed(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			for lines := bufio.NewScanner(conn); lines.Scan(); {
				_, _ = io.WriteString(conn, replies[lines.Text()])
			}
			_ = conn.Close()
		}
	}()
	return listener.Addr().String()
}

func TestCluster(t *testing.T) {
	zooKeeper := zktest.Start(t)
	admin := zooKeeper.Connect()

	t.Run("plain", func(t *testing.T) {
		flags := []string{"-z", zooKeeper.Addr, "--service", "plain", "--shard-key"}
		a, b := quivertest.Start(t, flags...), quivertest.Start(t, flags...)
		s := shellFor(t, a.Addr)
		s.matches(s.output("cluster"), "ADDRESS HOST HEALTH SHARE HAND-OVER ITEMS MEMORY CONNECTIONS UPTIME", a.Addr+` \S+ ready .* of 64.*`, b.Addr+` \S+ ready .*`)
		args, placement := []string{"cluster", "owner"}, ring.New([]string{a.Addr, b.Addr}, false)
		var want []string
		for i := range 30 {
			args, want = append(args, fmt.Sprintf("k{%d}", i)), append(want, fmt.Sprintf(`k\{%d\} %s`, i, placement.Owner(fmt.Sprint(i))))
		}
		s.matches(s.output(args...), want...)

		b.Kill()
		output, err := s.run("cluster", "-z", zooKeeper.Addr, "--service", "plain")
		s.matches(output, a.Addr+` \S+ ready .*`, b.Addr+` \S+ unreachable - - - - - -`)
		if err == nil || !strings.Contains(err.Error(), "1 of 2 members are not ready; "+b.Addr) {
			t.Errorf("got %v", err)
		}
		a.Kill() // A stop would try to hand keys to the other.
	})

	t.Run("replicated", func(t *testing.T) {
		master := scriptedMember(t, map[string]string{"stats": "STAT repl_role master\r\nEND\r\n", "ready": "READY\r\n"})
		slave := scriptedMember(t, map[string]string{"stats": "STAT repl_role \x1b[2J\r\nSTAT repl_lag_bytes 42\r\nEND\r\n", "ready": "NOT_READY\r\n"})
		list := zookeeper.Replicated.CacheList("both")
		zktest.Create(t, admin, zookeeper.Plain.CacheList("both"), list+"/g^M^"+master+"-m", list+"/g^S^"+slave+"-s")
		s, where := shellFor(t, master), []string{"-z", zooKeeper.Addr, "--service", "both"}
		output, _ := s.run(append([]string{"cluster"}, where...)...)
		s.matches(output, "GROUP ROLE ADDRESS .* REPL_ROLE REPL_LAG_BYTES", "g master "+master+" m ready .* master -", "g slave "+slave+` s not ready .* "\\x1b\[2J" 42`)
		output, _ = s.run(append([]string{"cluster", "--json"}, where...)...)
		s.matches(output, `.*"group":"g","role":"slave","health":"not ready",.*"repl_lag_bytes":42.*`)
		s.matches(s.output(append([]string{"cluster", "owner", "k"}, where...)...), "k "+master+" g")
	})

	t.Run("failures", func(t *testing.T) {
		s := shellFor(t, quivertest.Start(t).Addr)
		zktest.Create(t, admin, zookeeper.Plain.CacheList("empty"))
		s.fails("not using ZooKeeper", "cluster")
		s.fails("give --service", "cluster", "-z", zooKeeper.Addr)
		s.fails("must not contain", "cluster", "-z", zooKeeper.Addr, "--service", "a/b")
		s.fails("has no service", "cluster", "-z", zooKeeper.Addr, "--service", "none")
		s.fails("has no member", "cluster", "owner", "k", "-z", zooKeeper.Addr, "--service", "empty")
		s.fails("ZooKeeper at", "cluster", "-z", scriptedMember(t, nil), "--service", "plain", "--timeout", "100ms")
	})
}

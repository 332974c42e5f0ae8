//go:build integration

package cluster_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/go-zookeeper/zk"

	"github.com/quiver-cache/quiver/internal/cluster/zookeeper"
	"github.com/quiver-cache/quiver/internal/tests/quivertest"
	"github.com/quiver-cache/quiver/internal/tests/wait"
	"github.com/quiver-cache/quiver/internal/tests/zktest"
	"github.com/quiver-cache/quiver/internal/textconn/texttest"
)

func TestMain(m *testing.M) { quivertest.Main(m) }

// A test that waits for a session's timeout asks for brief; it still outlasts a busy machine's stalls.
const brief = "--zookeeper-timeout=2s"

// service is one test's cluster, on a ZooKeeper that it may share.
type service struct {
	*testing.T
	code      string
	zooKeeper *zktest.Server
	admin     *zk.Conn
}

func (s *service) flags(more ...string) []string {
	return append([]string{"-t", "2", "-z", s.zooKeeper.Addr, "--service", s.code}, more...)
}

// start returns once the node has joined.
func (s *service) start(flags ...string) *quivertest.Server {
	s.Helper()
	return quivertest.Start(s, s.flags(flags...)...)
}

// launch does not wait.
func (s *service) launch(addr string, flags ...string) *quivertest.Server {
	s.Helper()
	node := quivertest.Prepare(s, append([]string{"-t", "2", "-z", s.zooKeeper.Addr, "-l", addr}, flags...)...)
	node.Addr = addr
	node.Launch()
	return node
}

func (s *service) cacheList() string { return zookeeper.Plain.CacheList(s.code) }

func (s *service) children(znode string) (names []string) {
	s.Helper()
	wait.Until(s, "ZooKeeper lists "+znode, func() bool {
		var err error
		names, _, err = s.admin.Children(znode)
		return err == nil
	})
	return names
}

// listed returns the sorted addresses in the cache list.
func (s *service) listed() (addrs []string) {
	s.Helper()
	for _, name := range s.children(s.cacheList()) {
		addr, _, _ := strings.Cut(name, "-")
		addrs = append(addrs, addr)
	}
	return slices.Sorted(slices.Values(addrs))
}

func addrsOf(nodes ...*quivertest.Server) (addrs []string) {
	for _, node := range nodes {
		addrs = append(addrs, node.Addr)
	}
	return slices.Sorted(slices.Values(addrs))
}

func (s *service) requireListed(nodes ...*quivertest.Server) {
	s.Helper()
	if got, want := s.listed(), addrsOf(nodes...); !slices.Equal(got, want) {
		s.Fatalf("the cache list has %q, want %q", got, want)
	}
}

func (s *service) requireExit(node *quivertest.Server, code int, message string) {
	s.Helper()
	if got := node.Wait(); got != code || !strings.Contains(node.Log(), message) {
		s.Errorf("exit code %d, want %d with %q", got, code, message)
	}
}

// console is a text connection to a node.
type console struct {
	*service
	conn *texttest.Conn
}

func (s *service) dial(addr string) *console {
	s.Helper()
	return &console{s, texttest.Dial(s, addr)}
}

// ask returns the lines of the reply, joined by bars.
func (c *console) ask(request string) string {
	c.Helper()
	c.conn.Send(request + "\r\n")
	words := strings.Fields(request)
	long := words[0] == "get" || words[0] == "stats" || words[0] == "config" && len(words) == 2
	var lines []string
	for {
		line := c.conn.Line()
		lines = append(lines, strings.TrimSpace(line))
		if !long || line == "END" || strings.Contains(line, "ERROR") {
			return strings.Join(lines, "|")
		}
	}
}

// expect takes requests, each followed by its reply.
func (c *console) expect(script ...string) {
	c.Helper()
	for pair := range slices.Chunk(script, 2) {
		if got := c.ask(pair[0]); got != pair[1] {
			c.Errorf("%s: got %q, want %q", pair[0], got, pair[1])
		}
	}
}

func (c *console) await(request, part string) {
	c.Helper()
	wait.Until(c, request+" says "+part, func() bool { return strings.Contains(c.ask(request), part) })
}

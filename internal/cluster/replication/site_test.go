//go:build integration

package replication_test

import (
	"errors"
	"fmt"
	"net"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/quiver-cache/quiver/client"
	"github.com/quiver-cache/quiver/internal/cluster/zookeeper"
	"github.com/quiver-cache/quiver/internal/tests/quivertest"
	"github.com/quiver-cache/quiver/internal/tests/zktest"
	"github.com/quiver-cache/quiver/internal/textconn"
	"github.com/quiver-cache/quiver/internal/textconn/texttest"
)

func TestMain(m *testing.M) { quivertest.Main(m) }

const (
	// shortTimeout is for tests that wait for a session to expire, and longTimeout for the others.
	shortTimeout = 2 * time.Second
	longTimeout  = 30 * time.Second
	patience     = 30 * time.Second
)

// site is a service with the one group "g".
type site struct {
	*testing.T
	zk      *zktest.Server
	conn    *zk.Conn
	service string
	timeout time.Duration
	// dialer reaches the nodes.
	dialer textconn.Dialer
}

func newSite(t *testing.T, server *zktest.Server, conn *zk.Conn) *site {
	return &site{
		T: t, zk: server, conn: conn, service: t.Name()[strings.LastIndexByte(t.Name(), '/')+1:],
		timeout: longTimeout,
	}
}

type node struct {
	*quivertest.Server
	site *site
}

// start returns a node that has a session. Later flags replace earlier ones.
func (s *site) start(flags ...string) node {
	s.Helper()
	usual := []string{"-z", s.zk.Addr, "--service", s.service, "--group", "g", "--zookeeper-timeout", s.timeout.String(), "-l", "127.0.0.1"}
	return node{quivertest.Start(s.T, append(usual, flags...)...), s}
}

// join returns a node that is listed.
func (s *site) join(flags ...string) node {
	s.Helper()
	n := s.start(flags...)
	n.awaitListed()
	return n
}

func (n node) awaitListed() {
	n.site.Helper()
	n.site.eventually(n.Addr+" is listed", func() bool { return n.ask("ready") == "READY" })
}

func (n node) samePort() []string {
	_, port, _ := net.SplitHostPort(n.Addr)
	return []string{"-p", port}
}

func (s *site) eventually(what string, holds func() bool) {
	s.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (s *site) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// listed returns the addresses in the cache list that have a role.
func (s *site) listed(role zookeeper.Role) (addrs []string) {
	s.Helper()
	names, _, err := s.conn.Children(zookeeper.Replicated.CacheList(s.service))
	s.check(err)
	for _, name := range names {
		member, err := zookeeper.Replicated.ParseMember(name)
		s.check(err)
		if member.Role == role {
			addrs = append(addrs, member.Addr)
		}
	}
	return addrs
}

func (s *site) awaitMaster(n node) {
	s.Helper()
	s.eventually(n.Addr+" is the master", func() bool { return slices.Equal(s.listed(zookeeper.Master), []string{n.Addr}) })
}

func (s *site) client() *client.Client {
	s.Helper()
	c, err := client.New(s.Context(), client.Config{ZooKeeper: []string{s.zk.Addr}, Service: s.service})
	s.check(err)
	s.Cleanup(func() { _ = c.Close() })
	return c
}

func (s *site) switchover(flags ...string) (string, error) {
	args := append([]string{"switchover", "g", "-z", s.zk.Addr, "--service", s.service}, flags...)
	cmd := exec.Command(quivertest.Binary(s.T, "quiverctl"), args...)
	cmd.Env = []string{"GORACE=atexit_sleep_ms=0"}
	output, err := cmd.CombinedOutput()
	return string(output), err
}

// mustSwitchOver tries again if the master gave up or could not tell the outcome
// in time, as it may on a busy machine.
func (s *site) mustSwitchOver(to node) {
	s.Helper()
	inDoubt := false
	s.eventually("a switchover succeeds", func() bool {
		output, err := s.switchover("--to", to.Addr)
		inDoubt = inDoubt || strings.Contains(output, "not known yet")
		if err != nil && !inDoubt && !strings.Contains(output, "did not") {
			s.Fatal(output)
		}
		return err == nil
	})
}

func (n node) dial() *texttest.Conn {
	n.site.Helper()
	return texttest.DialWith(n.site, n.site.dialer, n.Addr)
}

// ask returns the first line of the reply, error or not, on a new connection.
func (n node) ask(request string) string {
	n.site.Helper()
	c := n.dial()
	defer c.Close()
	return c.Ask(request)
}

func (n node) expect(request, want string) {
	n.site.Helper()
	if got := n.ask(request); got != want {
		n.site.Fatalf("%s answered %q with %q, want %q", n.Addr, request, got, want)
	}
}

func (n node) stat(name string) string {
	n.site.Helper()
	c := n.dial()
	defer c.Close()
	return c.Stats().Get(name)
}

// fill stores the keys k0, k1 and so on.
func (n node) fill(count int, value string) {
	n.site.Helper()
	var commands strings.Builder
	for i := range count {
		fmt.Fprintf(&commands, "set k%d 0 0 %d noreply\r\n%s\r\n", i, len(value), value)
	}
	n.expect(commands.String()+"mn", "MN")
}

// count returns how many of the keys of fill have the value.
func (n node) count(keys int, value string) (found int) {
	n.site.Helper()
	request := "get"
	for i := range keys {
		request += " k" + strconv.Itoa(i)
	}
	c := n.dial()
	defer c.Close()
	err := c.Each(request, func(line string) error {
		if line == value {
			found++
		}
		return nil
	})
	if reply, ok := errors.AsType[*textconn.ReplyError](err); !ok || reply.Reply+"\r\n" != noLease { // It has none that it can vouch for.
		n.site.check(err)
	}
	return found
}

func (n node) requireAll(keys int, value string) {
	n.site.Helper()
	if found := n.count(keys, value); found != keys {
		n.site.Fatalf("%s has %d of %d items", n.Addr, found, keys)
	}
}

func (n node) awaitAll(keys int, value string) {
	n.site.Helper()
	n.site.eventually(n.Addr+" has every item", func() bool { return n.count(keys, value) == keys })
}

// pause returns once the process has stopped, which is later than the signal is sent.
func (n node) pause() {
	n.site.check(n.Process.Signal(syscall.SIGSTOP))
	_, err := syscall.Wait4(n.Process.Pid, nil, syscall.WUNTRACED, nil)
	n.site.check(err)
}

func (n node) resume() { n.site.check(n.Process.Signal(syscall.SIGCONT)) }

//go:build integration

package faults

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/quiver-cache/quiver/internal/process"
	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/tests/quivertest"
	"github.com/quiver-cache/quiver/internal/tests/wait"
	"github.com/quiver-cache/quiver/internal/tests/zktest"
	"github.com/quiver-cache/quiver/internal/textconn"
)

// ballastKeys make a hand-over long enough for a fault to fall within it.
const ballastKeys = 100_000

// node is a process and its restarts. Clients read only address and open.
type node struct {
	host int
	// Clients connect to address, and other nodes to published, which is a proxy.
	address, published string
	// open says that clients may come, as a load balancer would.
	open atomic.Bool

	flags    []string
	snapshot string
	// oldSnapshot is one that an earlier run has loaded.
	oldSnapshot []byte
	// process is nil between runs, and proxy if connections are refused.
	process *quivertest.Server
	proxy   net.Listener
	// wanted has the node started whenever it is not running, unless it is held.
	wanted, held bool
	// stopping says that this run has had SIGTERM.
	stopping bool
}

// A member is one plain node, or the nodes of a group.
type member []*node

// cluster is the members, their ZooKeeper and the network between them.
type cluster struct {
	*testing.T
	*ringLoad
	random    *rand.Rand
	network   *network
	zooKeeper *zktest.Server
	members   []member
}

// startCluster starts all its members but one. With one node each they are plain.
func startCluster(t *testing.T, size, nodesEach int, lossless bool) *cluster {
	c := &cluster{T: t, ringLoad: &ringLoad{lossless: lossless}, random: rand.New(rand.NewPCG(*seed, 0)), zooKeeper: zktest.Start(t)}
	c.network = &network{t: t, conns: map[net.Conn]struct{}{}}
	ensemble := c.network.proxy(zooKeeper, c.zooKeeper.Addr)
	// No outgoing connection takes a port on these addresses while its node is down.
	subnet := fmt.Sprintf("127.%d.%d.", 1+rand.IntN(250), rand.IntN(250))
	_, port, _ := net.SplitHostPort(zktest.FreeAddr(t))
	c.members = make([]member, size)
	for host := range size * nodesEach {
		n := &node{
			host: host, address: fmt.Sprint(subnet, 100+host, ":", port), published: fmt.Sprint(subnet, 200+host, ":", port),
			snapshot: filepath.Join(t.TempDir(), "cache"), wanted: host >= nodesEach,
		}
		n.flags = []string{
			"-l", n.address, "--advertise", n.published, "-t", "2", "-m", "256", "--dialect", "memcached", "--snapshot", n.snapshot,
			"-z", ensemble, "--zookeeper-timeout", sessionTimeout, "--service", "soak",
		}
		if nodesEach > 1 {
			n.flags = append(n.flags, "--group", fmt.Sprint("g", host/nodesEach))
		}
		c.nodes, c.members[host/nodesEach] = append(c.nodes, n), append(c.members[host/nodesEach], n)
	}
	for writer := range ringWriters {
		for slot := range keysPerWriter {
			c.renew(writer, slot)
		}
	}
	c.awaitSettled()
	c.storeBallast()
	return c
}

// crash ends every process, which is quicker than their handing over to each other.
func (c *cluster) crash() {
	for _, n := range c.nodes {
		if n.process != nil {
			n.process.Kill()
		}
	}
}

func (c *cluster) notef(format string, args ...any) {
	c.Helper()
	c.Logf("%s %s", time.Now().Format(clock), fmt.Sprintf(format, args...))
}

// supervise does the work of an init system.
func (c *cluster) supervise() {
	for _, n := range c.nodes {
		if n.process != nil && n.process.Exited() {
			code := n.process.Wait()
			// A signal can come before the process has begun to catch it.
			stopped := n.stopping && (code == 0 || code == -1 && n.process.Log() == "")
			if !stopped && (c.lossless || code != process.ExitCannotJoin && code != process.ExitFailStop) {
				c.Fatalf("node %d has exited with %d", n.host, code)
			}
			c.notef("\tnode %d has exited with %d", n.host, code)
			c.forget(n)
		}
		if n.process == nil && n.wanted && !n.held {
			c.launch(n)
		}
	}
}

// forget follows the end of a process. Its port then refuses connections, or hangs up on them as a NAT may.
func (c *cluster) forget(n *node) {
	n.process, n.stopping = nil, false
	n.open.Store(false)
	if c.lossless || c.random.IntN(3) > 0 {
		n.proxy.Close()
		n.proxy = nil
	}
}

// launch starts a node with the snapshot that it has saved, with none, or with one from before.
func (c *cluster) launch(n *node) {
	saved, _ := os.ReadFile(n.snapshot) // There may be none.
	with := "its snapshot"
	switch choice := c.random.IntN(4); {
	case choice == 0 && n.oldSnapshot != nil:
		with = "an old snapshot"
		must.Succeed(c, os.WriteFile(n.snapshot, n.oldSnapshot, 0o600))
	case choice == 1 || saved == nil:
		with = "no snapshot"
		must.Succeed(c, os.RemoveAll(n.snapshot))
	default:
		n.oldSnapshot = saved
	}
	if n.proxy == nil {
		n.proxy = c.network.proxyAt(n.published, n.host, n.address)
	}
	c.notef("\tnode %d starts with %s", n.host, with)
	n.process = quivertest.Prepare(c, n.flags...)
	n.process.Launch()
	c.network.pids[n.host].Store(int64(n.process.Process.Pid))
	n.open.Store(!c.lossless) // Even a node that is not ready must not be wrong.
}

func (c *cluster) signal(n *node, signal syscall.Signal) {
	if n.process != nil {
		_ = n.process.Process.Signal(signal) // It may have exited.
	}
}

func (c *cluster) terminate(n *node) {
	if n.process == nil || n.stopping {
		return
	}
	if c.lossless {
		n.open.Store(false)
		time.Sleep(100 * time.Millisecond) // For a client that is about to connect.
	}
	c.notef("\tnode %d gets SIGTERM", n.host)
	n.stopping = true
	c.signal(n, syscall.SIGTERM)
}

// until supervises the nodes while it waits.
func (c *cluster) until(what string, holds func() bool) {
	c.Helper()
	wait.Until(c, what, func() bool {
		c.supervise()
		if holds() {
			return true
		}
		time.Sleep(10 * time.Millisecond)
		return false
	})
}

func (c *cluster) sleep(d time.Duration) {
	end := time.Now().Add(d)
	c.until("the time is up", func() bool { return time.Now().After(end) })
}

// upTo returns a random time.
func (c *cluster) upTo(limit time.Duration) time.Duration {
	return time.Duration(c.random.Int64N(int64(limit))).Round(time.Millisecond)
}

func (c *cluster) ask(n *node, request string) string {
	return strings.Join(ask(c.Context(), n.address, request), "|")
}

// stat returns nothing if the node does not answer.
func (c *cluster) stat(n *node, name string) string {
	_, rest, _ := strings.Cut(c.ask(n, "stats"), "STAT "+name+" ")
	value, _, _ := strings.Cut(rest, "|")
	return value
}

// pick returns the members that are wanted, or those that are not, in random order.
func (c *cluster) pick(wanted bool) []member {
	picked := slices.DeleteFunc(slices.Clone(c.members), func(m member) bool { return m[0].wanted != wanted })
	c.random.Shuffle(len(picked), func(i, j int) { picked[i], picked[j] = picked[j], picked[i] })
	return picked
}

// leader returns a group's master, if it has one.
func (c *cluster) leader(m member) *node {
	for _, n := range m[1:] {
		if c.stat(n, "repl_writable") == "1" {
			return n
		}
	}
	return m[0]
}

// awaitSettled undoes any drain. It returns once only the wanted nodes run, each member
// has its share of the ring, and each node takes writes for all of them.
func (c *cluster) awaitSettled() {
	c.Helper()
	var last string
	defer func() {
		if c.Failed() && last != "" {
			c.notef("%s", last)
		}
	}()
	c.until("the cluster has settled", func() bool {
		time.Sleep(50 * time.Millisecond)
		last = ""
		for _, n := range c.nodes {
			if amiss := c.unsettled(n, len(c.members[0])); amiss != "" {
				last += fmt.Sprintf("\nnode %d %s", n.host, amiss)
			}
		}
		return last == ""
	})
}

// unsettled says what is amiss with a node, if anything.
func (c *cluster) unsettled(n *node, nodesEach int) string {
	switch {
	case n.stopping:
		return "has not stopped"
	case !n.wanted:
		return ""
	}
	stats := c.ask(n, "stats")
	stats = stats[max(strings.Index(stats, "cluster_"), 0):] // The others would drown them in a failure's message.
	switch {
	case strings.Contains(stats, "cluster_draining 1|"):
		return "is draining, and answers a rejoin with " + c.ask(n, "zkensemble rejoin")
	case c.ask(n, "ready") != "READY":
		return "is not ready: " + stats
	}
	n.open.Store(true)
	switch {
	case !strings.Contains(stats, "cluster_settled 1|"), strings.Contains(stats, "cluster_share 0.000000|"):
		return "sees keys that have yet to move: " + stats
	case strings.Contains(stats, "repl_writable 1|") && !strings.Contains(stats, fmt.Sprintf("repl_replicas %d|", nodesEach-1)):
		return "lacks a replica: " + stats
	}
	conn, err := textconn.Dialer{Timeout: requestTimeout}.Dial(c.Context(), n.address)
	if err != nil {
		return err.Error()
	}
	defer conn.Close()
	for i := 0; i < 30 && err == nil; i++ {
		err = conn.Expect(fmt.Sprintf("set probe:%d 0 0 1\r\nx", i), "STORED")
	}
	if err != nil {
		return "fails a write: " + err.Error()
	}
	return ""
}

func (c *cluster) dial() *textconn.Conn {
	conn, err := textconn.Dialer{Timeout: requestTimeout}.Dial(c.Context(), c.pick(true)[0][0].address)
	must.Succeed(c, err)
	return conn
}

func (c *cluster) storeBallast() {
	conn := c.dial()
	defer conn.Close()
	w := bufio.NewWriter(conn)
	for i := range ballastKeys {
		fmt.Fprintf(w, "set ballast:%d 0 0 100 noreply\r\n%0100d\r\n", i, i)
	}
	must.Succeed(c, w.Flush())
	must.Succeed(c, conn.Expect("mn", "MN"))
}

// countBallast returns how many of every so many keys are there, times that stride.
func (c *cluster) countBallast(stride int) (count int) {
	const batch = 500
	conn := c.dial()
	defer conn.Close()
	for first := 0; first < ballastKeys; first += batch * stride {
		request := "get"
		for i := range batch {
			request += fmt.Sprint(" ballast:", first+i*stride)
		}
		// A failure leaves the count short.
		_ = conn.Each(request, func(line string) error {
			if strings.HasPrefix(line, "VALUE ") {
				count += stride
			}
			return nil
		})
	}
	return count
}

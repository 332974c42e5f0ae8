//go:build integration

package faults

import (
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/procfs"
)

// A host is a member's number, or one of these.
const (
	members   = 3
	zooKeeper = members
	// outside is the test itself.
	outside = members + 1
	hosts   = members + 2
)

// network carries the traffic between hosts through proxies on loopback. Each
// direction between two hosts can be cut or delayed. A cut holds bytes back and
// closes nothing, as a partition does.
type network struct {
	t    *testing.T
	pids [members]atomic.Int64

	cut   [hosts][hosts]atomic.Bool
	delay [hosts][hosts]atomic.Int64

	mu    sync.Mutex
	conns map[net.Conn]struct{}
}

// proxy returns an address that leads to target, which belongs to a host.
func (n *network) proxy(host int, target string) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		n.t.Fatal(err)
	}
	n.t.Cleanup(func() {
		l.Close()
		n.heal()
		n.reset()
	})
	go func() {
		for {
			near, err := l.Accept()
			if err != nil {
				return
			}
			go n.connect(near, host, target)
		}
	}()
	return l.Addr().String()
}

func (n *network) connect(near net.Conn, to int, target string) {
	defer near.Close()
	from := n.owner(near.RemoteAddr().(*net.TCPAddr).Port)
	n.pass(from, to, time.Now())
	n.pass(to, from, time.Now())
	far, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer far.Close()
	n.mu.Lock()
	n.conns[near] = struct{}{}
	n.mu.Unlock()
	var both sync.WaitGroup
	both.Go(func() { n.carry(far, near, from, to) })
	n.carry(near, far, to, from)
	both.Wait()
	n.mu.Lock()
	delete(n.conns, near)
	n.mu.Unlock()
}

// owner returns the host whose socket has a local port.
func (n *network) owner(port int) int {
	fs, _ := procfs.NewDefaultFS()
	// Whoever cannot be found has closed its socket already.
	sockets, _ := fs.NetTCP() //nolint:staticcheck // Its successor is a netlink client to write by hand.
	for _, socket := range sockets {
		if socket.LocalPort != uint64(port) {
			continue
		}
		for member := range members {
			process, _ := fs.Proc(int(n.pids[member].Load()))
			targets, _ := process.FileDescriptorTargets()
			if slices.Contains(targets, fmt.Sprintf("socket:[%d]", socket.Inode)) {
				return member
			}
		}
	}
	return outside
}

// carry copies one direction of a connection, its end included.
func (n *network) carry(dst, src net.Conn, from, to int) {
	type packet struct {
		data []byte
		sent time.Time
	}
	packets := make(chan packet, 256)
	go func() {
		defer close(packets)
		buffer := make([]byte, 64<<10)
		for {
			size, err := src.Read(buffer)
			if err != nil {
				return
			}
			packets <- packet{slices.Clone(buffer[:size]), time.Now()}
		}
	}()
	for p := range packets {
		n.pass(from, to, p.sent)
		_, _ = dst.Write(p.data) // The other direction notices a broken connection.
	}
	n.pass(from, to, time.Now())
	dst.Close()
}

// pass returns when something that was sent at a time arrives.
func (n *network) pass(from, to int, sent time.Time) {
	time.Sleep(time.Until(sent.Add(time.Duration(n.delay[from][to].Load()))))
	for n.cut[from][to].Load() {
		time.Sleep(5 * time.Millisecond)
	}
}

// separate cuts both directions between a host and some others.
func (n *network) separate(host int, others ...int) {
	for _, other := range others {
		n.cut[host][other].Store(true)
		n.cut[other][host].Store(true)
	}
}

func (n *network) heal() {
	for from := range hosts {
		for to := range hosts {
			n.cut[from][to].Store(false)
			n.delay[from][to].Store(0)
		}
	}
}

// reset breaks every connection, and loses what is on its way.
func (n *network) reset() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for conn := range n.conns {
		conn.Close()
	}
}

//go:build integration

package faults

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/quiver-cache/quiver/internal/tests/must"
)

// A host is a process's number, or one of these.
const (
	maxProcesses = 6
	zooKeeper    = maxProcesses
	// outside is the test itself.
	outside = maxProcesses + 1
	hosts   = maxProcesses + 2
)

// network carries the traffic between hosts through proxies on loopback. Each
// direction between two hosts can be cut or delayed. A cut holds bytes back and
// closes nothing, as a partition does.
type network struct {
	t    *testing.T
	pids [maxProcesses]atomic.Int64

	cut   [hosts][hosts]atomic.Bool
	delay [hosts][hosts]atomic.Int64

	mu    sync.Mutex
	conns map[net.Conn]struct{}
}

// proxy returns an address that leads to target, which belongs to a host.
func (n *network) proxy(host int, target string) string {
	return n.proxyAt("127.0.0.1:0", host, target).Addr().String()
}

// proxyAt is proxy at a given address. Closing the listener spares the open connections.
func (n *network) proxyAt(address string, host int, target string) net.Listener {
	l, err := net.Listen("tcp", address)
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
	return l
}

func (n *network) connect(near net.Conn, to int, target string) {
	defer near.Close()
	from := n.owner(near)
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

// owner returns the host at the other end of a connection.
func (n *network) owner(conn net.Conn) int {
	socket := fmt.Sprintf("socket:[%d]", n.peerInode(conn))
	for host := range n.pids {
		process, err := procfs.NewProc(int(n.pids[host].Load()))
		if err != nil {
			continue
		}
		if targets, _ := process.FileDescriptorTargets(); slices.Contains(targets, socket) {
			return host
		}
	}
	return outside
}

// peerInode returns the inode of the socket at the other end, or 0 if that has been closed. It asks
// sock_diag(7), since reading /proc/net/tcp on a busy machine can outlast a node's wait for a connection.
func (n *network) peerInode(conn net.Conn) uint32 {
	const requestBytes, inodeOffset = unix.NLMSG_HDRLEN + 56, unix.NLMSG_HDRLEN + 68
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		n.t.Error(err)
		return 0
	}
	defer unix.Close(fd)
	request, reply := make([]byte, requestBytes), make([]byte, 1024)
	binary.NativeEndian.PutUint32(request, requestBytes)
	binary.NativeEndian.PutUint16(request[4:], unix.SOCK_DIAG_BY_FAMILY)
	binary.NativeEndian.PutUint16(request[6:], unix.NLM_F_REQUEST)
	body := request[unix.NLMSG_HDRLEN:] // An inet_diag_req_v2.
	body[0], body[1] = unix.AF_INET, unix.IPPROTO_TCP
	for i, addr := range []net.Addr{conn.RemoteAddr(), conn.LocalAddr()} {
		binary.BigEndian.PutUint16(body[8+2*i:], uint16(addr.(*net.TCPAddr).Port))
		copy(body[12+16*i:], addr.(*net.TCPAddr).IP.To4())
	}
	binary.NativeEndian.PutUint64(body[48:], math.MaxUint64) // No cookie.
	if _, err = unix.Write(fd, request); err == nil {
		_, err = unix.Read(fd, reply)
	}
	if err != nil {
		n.t.Error(err)
	}
	if binary.NativeEndian.Uint16(reply[4:]) != unix.SOCK_DIAG_BY_FAMILY {
		return 0
	}
	return binary.NativeEndian.Uint32(reply[inodeOffset:])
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

// forSomeDirections visits about a third of the directions between two hosts.
func forSomeDirections(random *rand.Rand, visit func(from, to int)) {
	for from := range zooKeeper + 1 {
		for to := range zooKeeper + 1 {
			if from != to && random.IntN(3) == 0 {
				visit(from, to)
			}
		}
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

// If the network took every process for an outsider, no partition would have an effect.
func TestTheNetworkKnowsWhoConnects(t *testing.T) {
	l := must.Get(net.Listen("tcp", "127.0.0.1:0"))
	defer l.Close()
	defer must.Get(net.Dial("tcp", l.Addr().String())).Close()
	conn := must.Get(l.Accept())
	defer conn.Close()
	n := &network{t: t}
	n.pids[2].Store(int64(os.Getpid()))
	if host := n.owner(conn); host != 2 {
		t.Errorf("the connection is from host %d", host)
	}
}

package client

import (
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"
)

// blackHole returns a listener whose queue is full, so that Linux drops attempts
// to connect until something accepts.
func blackHole(t *testing.T) net.Listener {
	l := listen(t, "127.0.0.1:0")
	t.Cleanup(func() { l.Close() })
	raw, err := l.(*net.TCPListener).SyscallConn()
	if err != nil {
		t.Fatal(err)
	}
	matches(t, raw.Control(func(fd uintptr) { matches(t, syscall.Listen(int(fd), 0), nil) }), nil)
	filler, err := net.Dial("tcp", l.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { filler.Close() })
	return l
}

// failsAtOnce checks that a call on any slot of n has failed by the time it is submitted.
func failsAtOnce(t *testing.T, n *node) {
	t.Helper()
	for i := range 32 {
		k := &call{}
		n.submit(k, fmt.Sprint(i))
		if !isClosed(k.done) || !errors.As(k.err, new(*unreachable)) {
			t.Fatal("a call was left waiting on a node that is down")
		}
	}
}

func TestNoCallWaitsForARedial(t *testing.T) {
	for name, open := range map[string]func(*testing.T) net.Listener{
		"black hole":  blackHole,
		"hung server": func(t *testing.T) net.Listener { return listen(t, "127.0.0.1:0") },
	} {
		t.Run(name, func(t *testing.T) {
			l, up := open(t), serve(t, echo)
			dead := &scripted{addr: l.Addr().String()}
			c := connect(t, Config{Servers: []string{dead.addr, up.addr}, Timeout: 300 * time.Millisecond})
			lost, kept := keysOn(c, dead, 1)[0], keysOn(c, up, 1)[0]
			_, err := c.Incr(t.Context(), lost, 1)
			matches(t, err, ErrUnavailable, ErrNotExecuted)
			for range 50 { // Spans a whole redial.
				failsAtOnce(t, c.router.view.Load().nodes[dead.addr])
				time.Sleep(10 * time.Millisecond)
			}
			items, err := c.GetMulti(t.Context(), []string{kept, lost})
			same(t, string(items[kept].Value), kept)
			same(t, failedIndices(err), []int{1})
			matches(t, executes(t, numbered(c, lost, lost), "not executed,not executed"), ErrUnavailable)

			back := serveOn(t, l, echo)
			eventually(t, "it came up unasked", func() bool { return c.router.view.Load().nodes[dead.addr].down.Load() == nil })
			_, err = c.Get(t.Context(), lost)
			matches(t, err, nil)
			same(t, back.received(), [][]string{{"gets " + lost}})
		})
	}
}

func TestSilenceOnOneConnectionClosesTheIdleOnes(t *testing.T) {
	a, _, _ := holding(t)
	c := connect(t, Config{Servers: []string{a.addr}, Connections: 4, Timeout: 300 * time.Millisecond})
	n := c.router.view.Load().nodes[a.addr]
	for i := range n.slots {
		conn, _ := n.connect(&n.slots[i])
		<-conn.greeted
	}
	a.listener.Close()
	_, err := c.Incr(t.Context(), "k", 1)
	matches(t, err, ErrOutcomeUnknown, os.ErrDeadlineExceeded)
	failsAtOnce(t, n)
}

func TestSilenceBesideABusyConnectionLeavesTheNodeUp(t *testing.T) {
	a := serve(t, func(commands []string) string {
		if strings.HasPrefix(commands[0], "incr") {
			return ""
		}
		return "END\r\n"
	})
	c := connect(t, Config{Servers: []string{a.addr}, Timeout: time.Second})
	n := c.router.view.Load().nodes[a.addr]
	stuck := incrLater(t.Context(), c, "k")
	eventually(t, "it was sent", func() bool { return len(a.received()) == 1 })
	slot := 0
	if n.slots[0].Load() == nil {
		slot = 1
	}
	silent := n.slots[slot].Load()
	busy, _ := n.connect(&n.slots[1-slot])
	for !isClosed(silent.stopped) {
		cmd := newCommand("version", replyVersion).end()
		k := &call{request: cmd.request, node: n, done: make(chan struct{})}
		k.parse = func(in *reader) error { return errorOf(cmd.parseStatus(in)) }
		if !busy.submit(k) {
			t.Fatal("the busy connection was closed")
		}
		<-k.done
		time.Sleep(time.Millisecond)
	}
	matches(t, errorOf(stuck()), os.ErrDeadlineExceeded)
	same(t, busy.takesCalls(), true)
}

func TestOneGoroutineRedialsUntilTheNodeLeavesOrTheClientCloses(t *testing.T) {
	redialling := func() int {
		stacks := make([]byte, 4<<20)
		return strings.Count(string(stacks[:runtime.Stack(stacks, true)]), "(*node).redial(")
	}
	eventually(t, "earlier tests' goroutines ended", func() bool { return redialling() == 0 })
	a, b := replying(t), replying(t)
	a.stop()
	b.stop()
	c := connectListed(t, listing{members: plain(a, b)})
	for range 100 {
		matches(t, c.Ping(t.Context()), ErrUnavailable)
	}
	eventually(t, "each node had one", func() bool { return redialling() == 2 })
	c.router.update(listing{members: plain(a)})
	eventually(t, "the departed node's ended", func() bool { return redialling() == 1 })
	c.Close()
	eventually(t, "the last one ended", func() bool { return redialling() == 0 })
}

func TestARefusedConnectionIsReportedAsRefused(t *testing.T) {
	// A port that is bound and does not listen refuses, and no other test can take it.
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	matches(t, err, nil)
	defer syscall.Close(fd)
	matches(t, syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}), nil)
	bound, err := syscall.Getsockname(fd)
	matches(t, err, nil)
	c := connect(t, Config{Servers: []string{fmt.Sprint("127.0.0.1:", bound.(*syscall.SockaddrInet4).Port)}})
	for range 2 { // The second call finds the node down already.
		matches(t, c.Ping(t.Context()), syscall.ECONNREFUSED, ErrUnavailable, ErrNotExecuted)
	}
}

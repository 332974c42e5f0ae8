package cluster

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// link chooses and dials the servers of one session. It stands in for the
// library's own, which resolves names only once and cannot change its list.
type link struct {
	ensemble *ensemble
	granted  atomic.Int64 // The session timeout, in nanoseconds.
	closed   atomic.Bool

	// The library's goroutine owns these.
	turn, tried int

	mu      sync.Mutex
	socket  net.Conn
	failure error
}

func newLink(e *ensemble, timeout time.Duration) *link {
	l := &link{ensemble: e, turn: rand.IntN(len(e.list()))}
	l.granted.Store(int64(timeout))
	return l
}

func (l *link) timeout() time.Duration { return time.Duration(l.granted.Load()) }

// Init, Len, Next and Connected make a zk.HostProvider.
func (l *link) Init([]string) error { return nil }
func (l *link) Len() int            { return len(l.ensemble.list()) }
func (l *link) Connected()          { l.tried = 0 }

// Next asks for the library's pause of a second after each round of failures.
func (l *link) Next() (server string, pause bool) {
	servers := l.ensemble.list()
	if pause = l.tried >= len(servers); pause {
		l.tried = 0
	}
	l.turn++
	l.tried++
	return servers[l.turn%len(servers)], pause
}

func (l *link) dial(network, address string, timeout time.Duration) (net.Conn, error) {
	if l.closed.Load() {
		return nil, net.ErrClosed
	}
	socket, err := net.DialTimeout(network, address, timeout)
	if err != nil {
		return nil, l.fail(err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed.Load() {
		return nil, errors.Join(net.ErrClosed, socket.Close())
	}
	l.socket = socket
	return &greeted{Conn: socket, link: l}, nil
}

func (l *link) fail(err error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.failure = err
	return err
}

func (l *link) lastFailure() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return cmp.Or(l.failure, errors.New("no answer"))
}

// drop makes the library reconnect.
func (l *link) drop() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.socket != nil {
		_ = l.socket.Close() // The library may have closed it.
	}
}

// close also refuses every later dial.
func (l *link) close() {
	l.closed.Store(true)
	l.drop()
}

// greeted is a socket that looks at the answer to the handshake before the
// library does. The library keeps the granted timeout to itself, waits nearly
// seven timeouts for a server that hangs, and believes any length.
type greeted struct {
	net.Conn
	link   *link
	reader *bufio.Reader
}

// The answer begins with three big-endian int32s: length, version, timeout in ms.
const (
	greetingHeadBytes = 12
	maxGreetingBytes  = 256
)

func (g *greeted) Read(p []byte) (int, error) {
	if g.reader == nil {
		g.reader = bufio.NewReader(g.Conn)
		if err := g.inspect(); err != nil {
			return 0, g.link.fail(fmt.Errorf("handshake with %s: %w", g.RemoteAddr(), err))
		}
	}
	return g.reader.Read(p)
}

func (g *greeted) inspect() error {
	// The library has noticed a dead server by two thirds of the timeout, which leaves one third.
	if err := g.SetReadDeadline(time.Now().Add(max(g.link.timeout()/6, time.Second))); err != nil {
		return err
	}
	head, err := g.reader.Peek(greetingHeadBytes)
	if err != nil {
		return err
	}
	length, millis := binary.BigEndian.Uint32(head), int32(binary.BigEndian.Uint32(head[8:]))
	if length > maxGreetingBytes {
		return errors.New("the answer is not ZooKeeper's")
	}
	if _, err = g.reader.Peek(4 + int(length)); err == nil && millis > 0 { // An expired session gets 0.
		g.link.granted.Store(int64(time.Duration(millis) * time.Millisecond))
	}
	return err
}

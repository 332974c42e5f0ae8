package forward

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"time"

	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/security/secure"
	"github.com/quiver-cache/quiver/internal/textconn"
	"github.com/quiver-cache/quiver/reactor"
)

// dialTimeout covers the connection, its handshake and the greeting.
const dialTimeout = time.Second

// Peers is how a node makes itself known to another.
type Peers interface {
	// TLS returns the settings for a connection, or nil for a plain one.
	TLS(addr, hostname string) *tls.Config
	Greet(conn *textconn.Conn, purpose string) error
}

// socket is a link's transport.
type socket struct {
	raw reactor.Socket
	// encrypted is nil without TLS.
	encrypted *secure.Socket
}

func (s *socket) read(space []byte, onlyBuffered bool) (int, error) {
	switch {
	case s.encrypted == nil:
		return s.raw.Read(nil, space)
	case onlyBuffered:
		return s.encrypted.ReadBuffered(space)
	}
	return s.encrypted.Read(nil, space)
}

func (s *socket) write(pieces [][]byte) (int, error) {
	if s.encrypted != nil {
		return s.encrypted.Write(pieces)
	}
	return s.raw.Write(pieces)
}

// buffered reports whether there may be more to read than epoll knows of.
func (s *socket) buffered() bool { return s.encrypted != nil && s.encrypted.Buffered() }

// dial returns a link that takes calls at once, and sends them when it is connected.
func (n *node) dial(lone bool) *link {
	f, route := n.forwarder, n.route
	l, began := &link{node: n, lone: lone, heard: f.time()}, f.time()
	f.dialing.Go(func() {
		s, err := f.connect(route.Addr, route.Hostname)
		if !f.config.Post(func() { l.connected(s, err, began) }) && err == nil {
			_ = s.raw.Close()
		}
	})
	return l
}

func (l *link) connected(s *socket, err error, began time.Duration) {
	n, f := l.node, l.node.forwarder
	if err == nil && !l.closed {
		l.watch, err = f.config.Loop.Add(s.raw, reactor.Readable, l)
	}
	if s != nil && (err != nil || l.closed) {
		_ = s.raw.Close()
	}
	switch {
	case l.closed:
	case err != nil:
		if !l.lone {
			n.silent, n.downUntil = f.time()-began >= quickFailure, f.time()+redialPause
		}
		n.noteFailure(err)
		l.close(err)
	default:
		n.silent, n.downUntil, n.reported = false, 0, ""
		l.socket, l.heard = s, f.time()
		l.write()
	}
}

// connect runs on a goroutine of its own.
func (f *Forwarder) connect(addr, hostname string) (*socket, error) {
	ctx, cancel := context.WithTimeout(f.life, dialTimeout)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	s := new(socket)
	if s.raw, err = duplicate(conn.(*net.TCPConn)); err != nil {
		return nil, err
	}
	// This ends the calls that wait, on either descriptor.
	stop := context.AfterFunc(ctx, func() { _, _ = conn.(*net.TCPConn).CloseRead(), conn.(*net.TCPConn).CloseWrite() })
	greet := func(conn net.Conn) error {
		return f.peers.Greet(textconn.New(conn, dialTimeout), protocol.Forwarding+"/"+f.dialect)
	}
	if settings := f.peers.TLS(addr, hostname); settings == nil {
		err = greet(conn)
	} else {
		s.encrypted = secure.Client(s.raw, settings, f.config.Buffers)
		err = s.encrypted.Converse(s.raw.Await, greet)
	}
	if !stop() {
		err = errSilent
	}
	if err != nil {
		_ = s.raw.Close()
		if op, ok := errors.AsType[*net.OpError](err); ok { // Its text would have the local port, which differs each time.
			err = op.Err
		}
		return nil, err
	}
	return s, nil
}

// duplicate returns a descriptor that Go's poller does not know.
func duplicate(conn *net.TCPConn) (raw reactor.Socket, err error) {
	control, failure := conn.SyscallConn()
	if failure == nil {
		failure = control.Control(func(fd uintptr) { raw, err = reactor.Socket(fd).Duplicate() })
	}
	return raw, errors.Join(failure, err)
}

package statemachine

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"

	"github.com/quiver-cache/quiver/reactor"
)

// detacher is a socket that can leave its connection.
type detacher interface {
	// detach returns a duplicate whose calls wait. The socket must then be closed.
	detach() (io.ReadWriteCloser, error)
}

// handOver gives a connection whose replies have been sent to the one who asked for it.
func (c *conn) handOver() {
	take := c.session.TakeOver
	c.session.TakeOver = nil
	sock, ok := c.sock.(detacher)
	if !ok || !c.session.Out.Empty() || c.lingerTicks > 0 {
		return
	}
	peer, err := sock.detach()
	if err != nil {
		c.worker.hub.Log.Warn().Err(err).Msg("cannot serve a peer")
		return
	}
	take(peer)
}

func (s *tlsSocket) detach() (io.ReadWriteCloser, error) {
	duplicate, err := s.raw.Duplicate()
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(duplicate), "peer")
	defer file.Close()
	raw, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	return s.Detach(raw), nil
}

func (s *acceptedSocket) detach() (io.ReadWriteCloser, error) {
	duplicate, err := s.Duplicate()
	return &peerSocket{socket: duplicate, worker: s.conn.worker, ended: make(chan error, 1)}, err
}

// peerSocket is a [protocol.DirectPeer]. It stays out of Go's poller, whose wakes would
// cost a replicated write more than all else.
type peerSocket struct {
	socket reactor.Socket
	worker *Worker
	// inUse is shared by the calls on the socket, so that none meets a descriptor that has been reused.
	inUse  sync.RWMutex
	closed bool

	// These serve Receive, and belong to the worker.
	take     func([]byte) error
	watch    reactor.Watch
	watching bool
	buffer   [1024]byte
	ended    chan error
}

// wait repeats a call until the socket is ready for it.
func (p *peerSocket) wait(events reactor.Events, call func() (int, error)) (int, error) {
	p.inUse.RLock()
	defer p.inUse.RUnlock()
	for !p.closed {
		if n, err := call(); !errors.Is(err, reactor.ErrWouldBlock) {
			return n, err
		}
		if err := p.socket.Await(events); err != nil {
			return 0, err
		}
	}
	return 0, net.ErrClosed
}

func (p *peerSocket) Read(space []byte) (int, error) {
	return p.wait(reactor.Readable, func() (int, error) { return p.socket.Read(nil, space) })
}

func (p *peerSocket) Write(data []byte) (sent int, err error) {
	for sent < len(data) && err == nil {
		var n int
		n, err = p.wait(reactor.Writable, func() (int, error) { return p.socket.Write([][]byte{data[sent:]}) })
		sent += n
	}
	return sent, err
}

func (p *peerSocket) TryWrite(data []byte) (sent int) {
	if !p.inUse.TryRLock() {
		return 0
	}
	defer p.inUse.RUnlock()
	if !p.closed {
		sent, _ = p.socket.Write([][]byte{data}) // Write will meet the same error.
	}
	return sent
}

func (p *peerSocket) Receive(take func([]byte) error) error {
	posted := p.worker.Post(func() {
		p.inUse.RLock()
		defer p.inUse.RUnlock()
		if p.closed {
			return
		}
		var err error
		p.watch, err = p.worker.loop.Add(p.socket, reactor.Readable, p)
		p.take, p.watching = take, err == nil
		if err != nil {
			p.end(err)
		}
	})
	if !posted {
		return net.ErrClosed
	}
	return <-p.ended
}

// Ready implements [reactor.Handler]. The descriptor stays open while it is watched.
func (p *peerSocket) Ready(reactor.Events) {
	n, err := p.socket.Read(nil, p.buffer[:])
	if err == nil {
		err = p.take(p.buffer[:n])
		p.worker.handle.ShipAfterRound()
	}
	if err != nil && !errors.Is(err, reactor.ErrWouldBlock) {
		p.stopWatching()
		p.end(err)
	}
}

func (p *peerSocket) stopWatching() {
	if p.watching {
		p.watching = false
		p.worker.loop.Remove(p.watch)
	}
}

func (p *peerSocket) end(cause error) {
	select {
	case p.ended <- cause:
	default: // The first cause stands.
	}
}

// Close may be called again, and from any goroutine but the worker.
func (p *peerSocket) Close() error {
	p.inUse.RLock()
	if !p.closed {
		_ = p.socket.Shutdown() // This ends the calls that wait.
	}
	p.inUse.RUnlock()

	p.inUse.Lock()
	again := p.closed
	p.closed = true
	p.inUse.Unlock()
	p.end(net.ErrClosed)
	if again || p.worker.Post(func() { p.stopWatching(); _ = p.socket.Close() }) {
		return nil
	}
	return p.socket.Close()
}

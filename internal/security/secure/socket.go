// Package secure puts crypto/tls on a non-blocking socket.
//
// crypto/tls can resume a read after a temporary error, but neither a handshake
// nor a write. So the handshake runs on a goroutine that may wait, and records
// are written to memory, from where they leave as the socket takes them.
package secure

import (
	"crypto/tls"
	"errors"
	"net"

	"github.com/quiver-cache/quiver/internal/wire"
	"github.com/quiver-cache/quiver/reactor"
)

const (
	// batchBytes is how much is encrypted at a time. With their framing, the
	// records fit bufferBytes, which a pool always grants.
	batchBytes  = 31 << 10
	bufferBytes = 32 << 10
)

// Socket is one end of a TLS connection. Once Handshake has returned it
// belongs to the worker that owns the pool, and none of its calls waits.
type Socket struct {
	conn      *tls.Conn
	transport transport

	// encrypted is how much of the caller's text is in records that have not all left.
	encrypted int
	// exhausted says that crypto/tls holds nothing that a Read would return.
	exhausted bool
	readError error
}

// Server returns a socket that is ready for Handshake.
func Server(raw reactor.Socket, config *tls.Config, pool *wire.Pool) *Socket {
	s := &Socket{transport: transport{raw: raw, pool: pool}}
	s.conn = tls.Server(&s.transport, config)
	return s
}

// Client returns a socket that is ready for Converse.
func Client(raw reactor.Socket, config *tls.Config, pool *wire.Pool) *Socket {
	s := &Socket{transport: transport{raw: raw, pool: pool}}
	s.conn = tls.Client(&s.transport, config)
	return s
}

// Converse is Handshake, followed by an exchange whose calls wait in the same way.
func (s *Socket) Converse(wait func(reactor.Events) error, exchange func(net.Conn) error) error {
	s.transport.wait = wait
	err := exchange(s.conn)
	s.transport.wait = nil
	return err
}

// Handshake calls wait whenever the socket is not ready, and fails if that does.
// It does not use the pool, so it may run on any goroutine.
func (s *Socket) Handshake(wait func(reactor.Events) error) error {
	s.transport.wait = wait
	err := s.conn.Handshake()
	s.transport.wait = nil
	return err
}

// Heard reports whether the peer has sent anything at all.
func (s *Socket) Heard() bool { return s.transport.heard }

// Buffered reports whether Read may have something to return although the
// socket has nothing, so that waiting for the socket could be for ever.
func (s *Socket) Buffered() bool { return !s.exhausted }

// Read is [reactor.Socket.Read] for plain text.
func (s *Socket) Read(first, second []byte) (int, error) {
	s.transport.drained, s.exhausted = false, false
	return s.read(first, second)
}

// ReadBuffered is a Read that takes nothing more from the socket.
func (s *Socket) ReadBuffered(space []byte) (int, error) {
	s.transport.drained = true
	return s.read(nil, space)
}

func (s *Socket) read(first, second []byte) (int, error) {
	n := s.fill(first)
	n += s.fill(second)
	if s.encrypted == 0 {
		// Reading may call for an answer, such as a key update. If it cannot leave
		// now it goes before the next reply, whose Write reports any failure.
		_ = s.transport.flush()
	}
	switch {
	case n > 0:
		return n, nil
	case s.readError != nil:
		return 0, s.readError
	default:
		return 0, reactor.ErrWouldBlock
	}
}

func (s *Socket) fill(space []byte) (filled int) {
	for filled < len(space) && !s.exhausted && s.readError == nil {
		n, err := s.conn.Read(space[filled:])
		filled += n
		s.exhausted = errors.Is(err, errNotReady)
		if !s.exhausted {
			s.readError = err
		}
	}
	return filled
}

// Write is [reactor.Socket.Write] for plain text, which counts as sent only when
// its records have left. After ErrWouldBlock the same pieces must be offered again.
func (s *Socket) Write(pieces [][]byte) (int, error) {
	if s.encrypted == 0 {
		if err := s.encrypt(pieces); err != nil {
			return 0, err
		}
	}
	if err := s.transport.flush(); err != nil {
		return 0, err
	}
	n := s.encrypted
	s.encrypted = 0
	return n, nil
}

// encrypt joins the first pieces, so that short ones share a record.
func (s *Socket) encrypt(pieces [][]byte) (err error) {
	batch := pieces[0]
	if len(pieces) > 1 && len(batch) < batchBytes {
		buffer := s.transport.pool.Get(bufferBytes)
		defer s.transport.pool.Put(buffer)
		batch = buffer[:0]
		for _, piece := range pieces {
			batch = append(batch, piece[:min(len(piece), batchBytes-len(batch))]...)
		}
	}
	s.encrypted, err = s.conn.Write(batch[:min(len(batch), batchBytes)])
	return err
}

// CloseWrite sends close_notify, if the socket has room for it, and ends the stream.
func (s *Socket) CloseWrite() error {
	s.notifyClose()
	return s.transport.raw.CloseWrite()
}

// Release sends close_notify, as CloseWrite does, and gives back what the socket
// has borrowed. The descriptor is the caller's to close.
func (s *Socket) Release() {
	if s.transport.detached != nil {
		return
	}
	s.notifyClose()
	s.transport.drop()
}

// Detach goes on over raw, a connection to the same peer whose calls wait. All that
// was written must have left. Only Release may be called on the socket afterwards.
func (s *Socket) Detach(raw net.Conn) net.Conn {
	s.transport.drop()
	s.transport.detached = raw
	return detached{raw, s.conn}
}

// detached has the deadlines and the Close of its raw connection.
type detached struct {
	net.Conn
	encrypted *tls.Conn
}

func (d detached) Read(p []byte) (int, error)  { return d.encrypted.Read(p) }
func (d detached) Write(p []byte) (int, error) { return d.encrypted.Write(p) }

// notifyClose says nothing in the middle of a reply, which must not look complete.
func (s *Socket) notifyClose() {
	if s.encrypted == 0 && s.conn.CloseWrite() == nil {
		_ = s.transport.flush() // The peer has all the replies, or is gone.
	}
}

package secure

import (
	"errors"
	"net"
	"time"

	"github.com/quiver-cache/quiver/internal/wire"
	"github.com/quiver-cache/quiver/reactor"
)

// errNotReady is the kind of error after which crypto/tls lets a read be tried again.
var errNotReady net.Error = notReady{}

type notReady struct{}

func (notReady) Error() string   { return reactor.ErrWouldBlock.Error() }
func (notReady) Timeout() bool   { return true }
func (notReady) Temporary() bool { return true }

// errBacklog stops a peer that keeps asking for key updates and reads none.
var errBacklog = errors.New("too many TLS records are waiting for the peer")

// transport is the socket as crypto/tls sees it.
type transport struct {
	raw  reactor.Socket
	pool *wire.Pool
	// wait is set during the handshake only.
	wait func(reactor.Events) error

	// detached, once set, takes the place of all the rest.
	detached net.Conn

	heard bool
	// drained saves the system call that would follow a short read only to fail.
	drained bool

	// records is borrowed while any are waiting; those before sent have left.
	records []byte
	sent    int
}

func (t *transport) Read(space []byte) (int, error) {
	if t.detached != nil {
		return t.detached.Read(space)
	}
	for t.wait != nil || !t.drained {
		n, err := t.raw.Read(nil, space)
		t.drained = n < len(space)
		t.heard = t.heard || n > 0
		if !errors.Is(err, reactor.ErrWouldBlock) {
			return n, err
		}
		if t.wait != nil {
			if err := t.wait(reactor.Readable); err != nil {
				return 0, err
			}
		}
	}
	return 0, errNotReady
}

func (t *transport) Write(records []byte) (int, error) {
	if t.detached != nil {
		return t.detached.Write(records)
	}
	if t.wait != nil {
		return t.writeAll(records)
	}
	if t.records == nil {
		t.records = t.pool.Get(bufferBytes)[:0]
	}
	if len(t.records)+len(records) > cap(t.records) {
		return 0, errBacklog
	}
	t.records = append(t.records, records...)
	return len(records), nil
}

func (t *transport) writeAll(records []byte) (sent int, err error) {
	for sent < len(records) && err == nil {
		var n int
		if n, err = t.raw.Write([][]byte{records[sent:]}); errors.Is(err, reactor.ErrWouldBlock) {
			err = t.wait(reactor.Writable)
		}
		sent += n
	}
	return sent, err
}

// flush sends the waiting records, or returns [reactor.ErrWouldBlock].
func (t *transport) flush() error {
	for t.sent < len(t.records) {
		n, err := t.raw.Write([][]byte{t.records[t.sent:]})
		if err != nil {
			return err
		}
		t.sent += n
	}
	t.drop()
	return nil
}

func (t *transport) drop() {
	t.pool.Put(t.records)
	t.records, t.sent = nil, 0
}

// The descriptor and all deadlines are the worker's, and crypto/tls only passes addresses on.

func (*transport) Close() error                     { return nil }
func (*transport) LocalAddr() net.Addr              { return nil }
func (*transport) RemoteAddr() net.Addr             { return nil }
func (*transport) SetDeadline(time.Time) error      { return nil }
func (*transport) SetReadDeadline(time.Time) error  { return nil }
func (*transport) SetWriteDeadline(time.Time) error { return nil }

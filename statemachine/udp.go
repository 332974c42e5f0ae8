package statemachine

import (
	"encoding/binary"
	"errors"
	"io"

	"github.com/quiver-cache/quiver/dispatch"
	"github.com/quiver-cache/quiver/reactor"
)

// A datagram starts with a frame of four big-endian numbers:
//
//	0            2          4                    6      8
//	│ request id │ sequence │ datagrams in total │ zero │
const (
	frameBytes    = 8
	datagramBytes = 1400
	payloadBytes  = datagramBytes - frameBytes

	// maxUDPReplyBytes bounds a reply, which is held whole because its first
	// datagram tells the number of them all.
	maxUDPReplyBytes = 128 << 10
	requestsPerTurn  = 32
)

// The reasons for which a request is answered with an error alone.
var (
	errManyDatagrams = errors.New("multi-packet request not supported")
	errReplyTooLarge = errors.New("reply too large for UDP")
	errCannotWait    = errors.New("command not available over UDP")
)

// datagramSocket has the contract of [reactor.Socket].
type datagramSocket interface {
	ReceiveFrom(space []byte, from *reactor.Address) (int, error)
	SendTo(datagram []byte, to *reactor.Address) error
}

// udpPort is one worker's part in a UDP socket. It serves each request as a short
// connection, and is that connection's socket: the input is the datagram, the
// output is collected, and closing sends it.
type udpPort struct {
	worker   *Worker
	endpoint *dispatch.UDPEndpoint
	socket   datagramSocket
	watch    reactor.Watch
	// deaf says that the watch has been removed until the request has ended.
	deaf bool

	// conn is nil between requests.
	conn            *conn
	peer            reactor.Address
	request, unread []byte
	reply           []byte
	failure         error

	received [1 << 16]byte
	sending  [datagramBytes]byte
}

// ServeUDP makes the worker one of those that read an endpoint. Call it before Run.
func (w *Worker) ServeUDP(endpoint *dispatch.UDPEndpoint) error {
	p := &udpPort{worker: w, endpoint: endpoint, socket: endpoint.Socket}
	return p.listen()
}

func (p *udpPort) listen() (err error) {
	p.watch, err = p.worker.loop.Add(p.endpoint.Socket, reactor.Readable|reactor.Exclusive, p)
	p.deaf = err != nil
	return err
}

// Ready implements [reactor.Handler]. While a request has yielded, the next ones wait.
func (p *udpPort) Ready(reactor.Events) {
	if c := p.conn; c != nil && c.waitsForOthers() {
		// The worker would spin until another server or the disk has answered. An exclusive watch cannot be changed.
		p.worker.loop.Remove(p.watch)
		p.deaf = true
	}
	for i := 0; i < requestsPerTurn && p.conn == nil; i++ {
		n, err := p.socket.ReceiveFrom(p.received[:], &p.peer)
		if err != nil {
			return
		}
		if n > frameBytes {
			p.serve(p.received[frameBytes:n])
		}
	}
}

func (p *udpPort) serve(request []byte) {
	p.request, p.unread, p.reply, p.failure = request, request, p.reply[:0], nil
	c := p.worker.takeConn()
	p.conn = c
	c.session.Begin(int(p.endpoint.Socket), p.peer.AddrPort(), p.endpoint.Addr)
	p.worker.enlist(c, p, p.endpoint.Tag)
	c.state = stateRead
	if binary.BigEndian.Uint16(p.received[4:]) != 1 {
		p.failure, c.state = errManyDatagrams, stateClosing
	}
	c.drive()
}

func (p *udpPort) Read(first, second []byte) (int, error) {
	if len(p.unread) == 0 {
		return 0, io.EOF
	}
	n := copy(first, p.unread)
	n += copy(second, p.unread[n:])
	p.unread = p.unread[n:]
	return n, nil
}

func (p *udpPort) Write(pieces [][]byte) (n int, err error) {
	for _, piece := range pieces {
		if len(p.reply)+len(piece) > maxUDPReplyBytes {
			p.failure = errReplyTooLarge
			return 0, p.failure
		}
		p.reply = append(p.reply, piece...)
		n += len(piece)
	}
	return n, nil
}

// Want ends a request that would wait: nothing more can come for it.
func (p *udpPort) Want(events reactor.Events) error {
	switch {
	case p.conn.parked:
		p.failure = errCannotWait
		return p.failure
	case len(p.unread) == 0 && events&reactor.Writable == 0:
		return io.EOF
	default:
		p.worker.yield(p.conn)
		return nil
	}
}

func (p *udpPort) Undelivered() bool { return false }

// CloseWrite fails, so that closing does not linger.
func (p *udpPort) CloseWrite() error { return errors.ErrUnsupported }

func (p *udpPort) Close() error {
	if p.failure != nil {
		p.reply = p.conn.codecs.AppendFailure(p.reply[:0], p.endpoint.Tag, p.request, p.failure.Error())
	}
	p.conn = nil
	p.send()
	if p.deaf {
		if err := p.listen(); err != nil {
			p.worker.hub.Log.Error().Err(err).Msg("a worker can no longer serve UDP")
		}
	}
	return nil
}

// send cuts the reply into datagrams. If the socket has no room the rest is
// lost, as it may be anywhere else on its way.
func (p *udpPort) send() {
	total := (len(p.reply) + payloadBytes - 1) / payloadBytes
	copy(p.sending[:], p.received[:2])
	binary.BigEndian.PutUint16(p.sending[4:], uint16(total))
	for sequence := range total {
		binary.BigEndian.PutUint16(p.sending[2:], uint16(sequence))
		n := copy(p.sending[frameBytes:], p.reply[sequence*payloadBytes:])
		if p.socket.SendTo(p.sending[:frameBytes+n], &p.peer) != nil {
			return
		}
	}
}

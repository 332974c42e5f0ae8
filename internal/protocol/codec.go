package protocol

import (
	"net"
	"net/netip"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/wire"
)

// Step is what a codec asks the state machine to do next.
type Step uint8

const (
	// Next ends a command, or a bounded part of a long one.
	Next Step = iota
	// Line queues Session.Line, then goes on as Next does.
	Line
	// NeedInput waits for more bytes before the next step.
	NeedInput
	// Receive fills the session's upload, waits for Session.Buffered more bytes, and calls Finish.
	Receive
	// Park sends what is queued, and takes the next step after a wake, on input, or
	// at the end of the input. It may also be taken for no reason.
	Park
	// Close sends what is queued and ends the connection.
	Close
	// NeedBuffers takes the next step once the buffer budget has room, or with
	// Session.WaitedInVain. See [Session.AwaitBuffers].
	NeedBuffers
	// NeedFlash repeats the call, of Parse, Step or Finish, once the flash tier has room and
	// has read what [cache.Client.Fetch] has asked for. It may also be repeated sooner.
	NeedFlash
	// Detach sends what is queued, and gives the connection to Session.TakeOver.
	Detach
	// Relay is Next for a connection that turns out to be another node's, and so no longer counts as a client.
	Relay
)

// Codec is one connection's protocol.
type Codec interface {
	// Parse takes one command from the session's input.
	Parse() Step
	// FirstKey guesses the key of the command that Parse would take, or returns nil.
	FirstKey() []byte
	// Finish ends a command that asked to Receive. If memory ran out instead,
	// received is false: the codec gives up the upload, and the rest of it will be swallowed.
	Finish(received bool) Step
	// InPipe reports whether the commands so far are the start of a pipe, which is one request.
	InPipe() bool
	// Reset releases whatever the codec holds, and readies it for a new connection.
	Reset()
}

// Stream is the one way to run a command whose request, work or reply has no small
// bound. While it is a session's Stream, the state machine calls it in place of
// Parse, and lets other connections run between two steps.
type Stream interface {
	// Step does a bounded amount of work, and charges it to the turn if that is
	// more than a get's. After the last it calls [Session.EndStream].
	Step() Step
	// Close releases what the stream holds. It is called once, at the end of the
	// stream or of the connection.
	Close()
}

// EndlessStream is a stream that only its client ends, so a server that stops does not wait for it.
type EndlessStream interface {
	Stream
	Endless()
}

// StreamFunc is a stream that holds nothing.
type StreamFunc func() Step

// Step implements [Stream].
func (f StreamFunc) Step() Step { return f() }

// Close implements [Stream].
func (StreamFunc) Close() {}

// EndStream closes the session's stream, if it has one.
func (s *Session) EndStream() {
	if stream := s.Stream; stream != nil {
		s.Stream = nil
		stream.Close()
	}
}

// Codecs are the protocols that one session can speak. A listener is named by its
// index among the configured ones.
type Codecs interface {
	// Choose returns the codec for a connection whose input begins with first.
	Choose(listener int, first byte) Codec
	// AppendFailure appends the reply to a UDP request that cannot be served.
	AppendFailure(dst []byte, listener int, request []byte, reason string) []byte
	// AppendRefusal appends the error that takes the place of a request's reply. The
	// request need not be whole.
	AppendRefusal(dst []byte, listener int, request []byte, status engine.Status) []byte
}

// Factory makes a session and its codecs for the worker that has this handle and these buffers.
type Factory func(handle *cache.Handle, buffers *wire.Pool, waker cache.Waker) (*Session, Codecs)

// Connection describes an open connection, for "stats conns".
type Connection struct {
	ID       int
	Peer     netip.AddrPort
	Listener net.Addr
	State    string
	// User is empty unless the connection has logged in.
	User string
	// IdleSeconds is how long ago bytes last came or went.
	IdleSeconds int64
}

// Loop is a worker's event loop, as seen from a command.
type Loop interface {
	// Post runs job on the worker, or reports false if that has stopped. It may
	// be called from any goroutine.
	Post(job func()) bool
	// Connections describes the worker's connections in a few places from a cursor
	// on, and returns the next cursor, from 0 back to 0. Only the worker may call it.
	Connections(cursor int) (page []Connection, next int)
}

package statemachine

import (
	"errors"
	"io"
	"math"
	"slices"

	"github.com/quiver-cache/quiver/reactor"
)

// lingerTicks is for how many seconds, at most, a connection that the server
// ends waits for its peer to end it too.
const lingerTicks = 3

var errNoBuffer = errors.New("out of memory for connection buffers")

// endInput closes after a failed read. A peer that has only stopped sending
// still gets the replies to its earlier commands.
func (c *conn) endInput(err error) state {
	if errors.Is(err, io.EOF) {
		return c.flushThen(stateClosing)
	}
	return c.abort(err)
}

// abort closes at once.
func (c *conn) abort(cause error) state {
	// A probe that connects and resets is not worth a line.
	if cause != nil && !errors.Is(cause, io.EOF) && c.codec != nil && c.worker.hub.Verbose(1) {
		c.worker.hub.Log.Info().Int("conn", c.session.Cache.ID).Stringer("peer", c.session.Cache.Peer).Err(cause).Msg("connection failed")
	}
	c.lingerTicks = 0
	return stateClosing
}

// closing releases every pin and buffer, and returns the connection to the free list.
func (c *conn) closing() {
	c.session.EndStream()
	if c.session.TakeOver != nil {
		c.handOver()
	}
	if c.confirming {
		c.confirming = false
		c.worker.confirming = slices.DeleteFunc(c.worker.confirming, func(other *conn) bool { return other == c })
	}
	c.session.Cache.ForgetReplies()
	c.endBatch()
	c.session.Cache.DropFetched()
	c.session.ReleaseRequest()
	if c.codec != nil {
		c.codec.Reset()
		c.codec = nil
		if c.lingerTicks > 0 && (c.session.InputEnded || c.sock.CloseWrite() != nil) {
			c.lingerTicks = 0
		}
	}
	c.session.Cache.Discard()
	c.session.Out.Reset()
	c.backlog.Reset()
	c.session.Buffered, c.need = 0, needNothing
	c.parked, c.fetching, c.heldBack, c.backlogEnded = false, false, false, false
	lingering := c.lingerTicks > 0 && c.linger()
	c.session.In.Reset()
	if !lingering {
		c.worker.recycle(c)
	}
}

// linger discards input, and reports whether more may come. Closing a socket
// that has unread input resets it, and the peer may lose replies still on their way.
func (c *conn) linger() bool {
	c.session.In.Reset()
	_, err := c.receive(nil, c.session.In.Space(math.MaxInt))
	return (err == nil || errors.Is(err, reactor.ErrWouldBlock)) && c.sock.Want(reactor.Readable) == nil
}

// closeNow ends a connection from outside its turn.
func (c *conn) closeNow() {
	c.state = c.abort(nil)
	c.drive()
}

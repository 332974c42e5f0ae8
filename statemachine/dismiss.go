package statemachine

import (
	"math"

	"github.com/quiver-cache/quiver/internal/protocol"
)

// A request can take long: its bytes or its reply may be slow on their way, or it may wait for
// other servers. If the server exited meanwhile, the client could not tell what had run.

// Dismiss closes each client's connection that is between two requests, and has the worker close
// the others when they are. It reports whether a request is under way. Only the worker may call it.
func (w *Worker) Dismiss() (busy bool) {
	w.dismissing = true
	for _, c := range w.open {
		if c == nil || c.session.Cache.Relayed {
			continue
		}
		if c.state == stateRead && !c.yielded && c.dismissed() {
			c.drive() // If it stayed open, a request could begin just before the exit.
		}
		busy = busy || c.owesReply()
	}
	return busy
}

// owesReply reports whether a connection that Dismiss has seen is worth waiting for.
func (c *conn) owesReply() bool {
	if c.state == stateClosing {
		return c.sock != nil && c.sock.Undelivered()
	}
	_, endless := c.session.Stream.(protocol.EndlessStream)
	return !endless
}

// seeOff ends a dismissed connection. It lingers if replies are still on their way,
// because the next request of a client that pipelines would reset it and lose them.
func (c *conn) seeOff() state {
	if !c.sock.Undelivered() {
		return c.abort(nil)
	}
	c.lingerTicks = math.MaxInt // The exit is the limit.
	return stateClosing
}

// dismissed reports whether a connection that wants input is to end unless the socket has some.
func (c *conn) dismissed() bool {
	s := c.session
	return c.worker.dismissing && !s.Cache.Relayed && s.In.Len() == 0 && s.Stream == nil && (c.codec == nil || !c.codec.InPipe())
}

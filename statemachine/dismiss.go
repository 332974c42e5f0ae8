package statemachine

import "github.com/quiver-cache/quiver/internal/protocol"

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
		if _, endless := c.session.Stream.(protocol.EndlessStream); !endless && c.state != stateClosing {
			busy = true
		}
	}
	return busy
}

// dismissed reports whether a connection that wants input is to end unless the socket has some.
func (c *conn) dismissed() bool {
	s := c.session
	return c.worker.dismissing && !s.Cache.Relayed && s.In.Len() == 0 && s.Stream == nil && (c.codec == nil || !c.codec.InPipe())
}

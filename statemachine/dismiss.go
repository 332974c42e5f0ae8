package statemachine

import "slices"

// A command that waits for other servers can take long, as a pipe with a round trip for each
// of its parts does. If the server exited meanwhile, the client could not tell what had run.

// Dismiss has the worker close each client's connection when it has next answered all that
// has arrived. It reports whether one is still being worked on. Only the worker may call it.
func (w *Worker) Dismiss() (busy bool) {
	w.dismissing = true
	return slices.ContainsFunc(w.open, func(c *conn) bool {
		return c != nil && !c.session.Cache.Relayed && (c.yielded || c.waitsForOthers())
	})
}

// dismissed reports whether a connection that wants input is to end unless the socket has some.
func (c *conn) dismissed() bool {
	s := c.session
	return c.worker.dismissing && !s.Cache.Relayed && s.In.Len() == 0 && s.Stream == nil
}

package statemachine

import "github.com/quiver-cache/quiver/reactor"

// A lone request waits for two cache misses, of the index and of the item. So when several
// connections are ready, each is read a little before its turn, and the engine is told its
// first key. The misses then pass during the system calls for its neighbours.

// earlyReads is how many connections have been read when the first of them gets its turn.
const earlyReads = 3

// readEarly runs the state read for a connection that is between two requests and holds no
// memory, and queues it for the rest of its turn. If it reports false, it has done nothing.
func (c *conn) readEarly(events reactor.Events) bool {
	w, s := c.worker, c.session
	idle := c.state == stateRead && c.codec != nil && s.Stream == nil && s.In.Len() == 0 && c.backlog.Len() == 0 && c.holder.place == 0
	alone := len(w.early) == 0 && w.loop.Undispatched() == 0
	if !idle || alone || events != reactor.Readable || w.hub.Verbose(3) { // Only drive logs the changes of state.
		return false
	}
	c.bytes = turnBytes
	if c.state = c.read(); c.state == stateParseCmd {
		if key := c.codec.FirstKey(); len(key) > 0 {
			s.Cache.Expect(key)
		}
	}
	c.early, w.early = true, append(w.early, c)
	if len(w.early) == earlyReads {
		w.driveEarly(1)
	}
	return true
}

// driveEarly gives their turns to so many of the connections that were read early.
func (w *Worker) driveEarly(count int) {
	for range count {
		c := w.early[0]
		w.early = w.early[:copy(w.early, w.early[1:])]
		if c.early { // It may have been closed meanwhile.
			c.drive()
		}
	}
}

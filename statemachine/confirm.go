package statemachine

import (
	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/reactor"
)

// In a replication group a reply may have to wait for the replicas. The connection
// executes what has arrived, and then waits in mwrite, so its replies keep their order.
// Its worker sends the replicas one batch at the end of the round, and serves others.

// unconfirmed is where the replies begin that may have to wait.
type unconfirmed struct {
	// replyBytes is the length of the replies before them.
	replyBytes int
	// first is the beginning of the first such command, and latest that of the one under
	// way. Each is enough for a binary header.
	first, latest [24]byte
}

// restart says that only the latest command, and those after it, can have to wait.
func (u *unconfirmed) restart(replyBytes int) { u.replyBytes, u.first = replyBytes, u.latest }

// markCommand runs before each step of a connection in a group. A quiet command stays
// the first, since a binary reply to a later one would say that it has succeeded.
func (c *conn) markCommand() {
	s := c.session
	if s.Stream == nil {
		copy(c.unconfirmed.latest[:], s.In.Bytes())
	}
	if !s.Cache.Unconfirmed() {
		c.unconfirmed.restart(s.Out.Len())
	}
}

// confirm reports whether mwrite must wait. If the replies cannot be confirmed it puts an
// error in their place, and ends the connection: their commands may or may not have effect.
func (c *conn) confirm() (wait bool) {
	s := c.session
	switch status := s.Cache.Confirmation(); status {
	case engine.OK:
	case cache.Pending:
		s.In.Shrink()
		c.confirming, c.worker.confirming = true, append(c.worker.confirming, c)
		return true
	default:
		s.Cache.ForgetReplies()
		if c.batch != nil { // Its replies lie among the others, so none is sent.
			c.endBatch()
			s.Out.Reset()
			c.unconfirmed.replyBytes = 0
		}
		s.Out.Truncate(c.unconfirmed.replyBytes)
		s.Out.SetText(c.codecs.AppendRefusal(s.Out.Text(), c.listener, c.unconfirmed.first[:], status))
		s.End(protocol.EndedInError)
		c.afterFlush, c.lingerTicks = stateClosing, lingerTicks
	}
	return false
}

// ignoreWhileWaiting takes an event of a connection that waits for other servers or the disk. Its watch is changed
// only now, since most clients send nothing until they have their reply.
func (c *conn) ignoreWhileWaiting(events reactor.Events) {
	if events&reactor.Broken != 0 || events != 0 && c.sock.Want(0) != nil {
		c.closeNow()
	}
}

// resumeConfirmed gives a turn to each connection whose wait has ended.
func (w *Worker) resumeConfirmed() {
	w.handle.AwaitCommit(true) // Before looking, so that no confirmation falls between.
	w.mostConfirming[0] = max(w.mostConfirming[0], len(w.confirming))
	w.buffers.KeepReplies(max(w.mostConfirming[0], w.mostConfirming[1]))
	w.confirming, w.confirmed = w.confirmed[:0], w.confirming
	for _, c := range w.confirmed {
		switch {
		case !c.confirming:
		case c.session.Cache.Confirmation() == cache.Pending:
			w.confirming = append(w.confirming, c)
		default:
			c.confirming = false
			c.drive()
		}
	}
	if len(w.confirming) == 0 {
		w.handle.AwaitCommit(false)
	}
}

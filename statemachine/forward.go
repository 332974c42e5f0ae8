package statemachine

import (
	"errors"

	"github.com/quiver-cache/quiver/internal/cluster/forward"
	"github.com/quiver-cache/quiver/reactor"
)

// In a cluster some of a connection's replies come from other nodes. It executes what has
// arrived, and then waits in mwrite for its batch, which puts all replies in their order.

var errBrokenReply = errors.New("another node's reply is missing or has broken off")

// relay is mwrite for a connection that has a batch.
func (c *conn) relay() (next state, wait bool) {
	for {
		pieces, state := c.batch.Pending()
		switch state {
		case forward.Waiting:
			c.chargeBatch()
			c.session.In.Shrink()
			c.forwarding = true
			return stateMwrite, true
		case forward.Starved:
			c.chargeBatch()
			if c.mustAwaitBudget() {
				c.need = needBuffers
				return c.await(0, stateMwrite)
			}
			c.batch.Indulge()
			continue
		case forward.Broken:
			if port, ok := c.sock.(*udpPort); ok { // Its client would not see the connection end.
				port.failure = errBrokenReply
			}
			return c.abort(errBrokenReply), false
		case forward.Complete:
			c.endBatch()
			c.session.Out.Reset()
			return c.afterFlush, false
		}
		n, err := c.send(pieces)
		if errors.Is(err, reactor.ErrWouldBlock) {
			c.chargeBatch()
			return c.awaitReader()
		}
		if err != nil {
			return c.abort(err), false
		}
		c.batch.Sent(n)
	}
}

// Resume implements [forward.Client].
func (c *conn) Resume() {
	if c.forwarding {
		c.forwarding = false
		c.drive()
	}
}

// chargeBatch counts what the batch holds against the buffer budget. That makes the
// connection a holder, which is closed if it stalls while others need buffers.
func (c *conn) chargeBatch() {
	held := c.batch.Held()
	if held != c.batchBytes {
		c.worker.buffers.Charge(held - c.batchBytes)
		c.batchBytes = held
	}
}

// mustAwaitBudget reports whether a long reply is to wait, since replies that
// exist already have overdrawn the buffer budget.
func (c *conn) mustAwaitBudget() bool {
	s := c.session
	return c.worker.buffers.Budget().Available() < 0 && s.CanWait() && s.AwaitBuffers(0)
}

// endBatch leaves the session's calls to end without it.
func (c *conn) endBatch() {
	if c.session.Outbox != nil {
		c.batch = c.worker.forwarder.Start(c.session, c)
	}
	if c.batch == nil {
		return
	}
	c.batch.Close()
	if c.batchBytes != 0 {
		c.worker.buffers.Charge(-c.batchBytes)
	}
	c.batch, c.batchBytes, c.forwarding = nil, 0, false
	c.session.Cache.CallsEnded()
}

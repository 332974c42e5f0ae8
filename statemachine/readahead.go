package statemachine

import (
	"bytes"
	"errors"
	"io"
	"time"

	"github.com/quiver-cache/quiver/internal/observe/stats"
	"github.com/quiver-cache/quiver/internal/wire"
	"github.com/quiver-cache/quiver/reactor"
)

// Some clients write a whole multi-get before they read, so input is still read
// while replies are blocked. It fills the connection's own buffer, then a backlog
// that counts against the server's budget.
const (
	ownReadAheadBytes = 32 << 10
	// strangerReadAheadBytes is all that is read from a peer that has not logged in.
	strangerReadAheadBytes = 16 << 10

	// A pipeline is read pipelineBytes ahead, so that a peer which merely reads slowly is
	// held back. TCP hides such reads for many seconds, and until then the peer looks like
	// one that is blocked in writing. So the limit rises with the time since it last read.
	pipelineBytes          = 4 << 20
	pipelineBytesPerSecond = 2 << 20
	// After blockedTime without a read, a pipeline may take all of the budget.
	blockedTime = 30 * time.Second

	// Once one part in commonBudgetParts of the budget is in use, backlogs grow in turn.
	commonBudgetParts = 8
)

// readAhead fills the input's buffer with what will not be parsed yet, and
// returns Readable if it would take more.
func (c *conn) readAhead() (reactor.Events, error) {
	limit := ownReadAheadBytes
	if !c.session.LoggedIn() {
		limit = strangerReadAheadBytes
	}
	for !c.session.InputEnded {
		if c.drained || c.bytes <= 0 {
			return reactor.Readable, nil
		}
		space := c.session.In.Space(limit)
		if len(space) == 0 {
			break
		}
		_, err := c.receive(nil, space)
		if err != nil && !errors.Is(err, reactor.ErrWouldBlock) && !errors.Is(err, io.EOF) {
			return 0, err
		}
	}
	return 0, nil
}

// readAheadOfReplies is readAhead that goes on into the backlog.
func (c *conn) readAheadOfReplies() (reactor.Events, error) {
	if c.backlog.Len() == 0 {
		interest, err := c.readAhead()
		if interest != 0 || err != nil || c.session.InputEnded || !c.session.LoggedIn() || !c.session.CanWait() {
			return interest, err
		}
	}
	for !c.backlogEnded {
		if c.drained || c.bytes <= 0 {
			return reactor.Readable, nil
		}
		if len(c.backlog.Space()) == 0 {
			c.need = c.growBacklog()
			if c.need != needNothing {
				break
			}
		}
		space := c.backlog.Space()
		n, err := c.sock.Read(nil, space)
		c.backlog.Commit(n)
		c.drained = n < len(space)
		switch {
		case err == nil:
			c.account(stats.BytesRead, n)
		case errors.Is(err, io.EOF):
			c.backlogEnded = true // The socket will say so again, once the backlog has been taken.
		case !errors.Is(err, reactor.ErrWouldBlock):
			return 0, err
		}
	}
	return 0, nil
}

// growBacklog makes room in the backlog, or returns what that must wait for.
func (c *conn) growBacklog() need {
	budget, queue := c.worker.buffers.Budget(), &c.worker.arbiter.pipelineTurns
	if c.inLongLine() {
		queue = &c.worker.arbiter.longLineTurns
	}
	switch {
	case c.mustAwaitReader(c.worker.hub.Clock()):
		return needReader
	case budget.ExtraBytes() >= budget.Limit()/commonBudgetParts && !c.takeTurn(&c.readAheadTicket, queue):
		return needReadAheadTurn
	case !c.backlog.Grow():
		return needReadAheadBuffers
	}
	return needNothing
}

// inLongLine tells a multi-get, whose peer reads only once it is written, from a pipeline.
func (c *conn) inLongLine() bool {
	if c.backlog.Len() > wire.BacklogChunkBytes {
		return c.backlog.InLongLine()
	}
	return bytes.IndexByte(c.session.In.Bytes(), '\n') < 0
}

// mustAwaitReader reports whether a pipeline has been read as far ahead as it may be for now.
func (c *conn) mustAwaitReader(now time.Time) bool {
	var unread time.Duration
	if c.holder.place > 0 {
		unread = now.Sub(c.holder.replied)
	}
	if c.inLongLine() || unread >= blockedTime {
		return false
	}
	budget := c.worker.buffers.Budget()
	limit := max(pipelineBytes, int(unread/time.Second)*pipelineBytesPerSecond)
	return c.backlog.Len() >= limit || budget.Available() < budget.Limit()/commonBudgetParts
}

// receiveBacklog is receive for input that has been read ahead.
func (c *conn) receiveBacklog(direct, space []byte) int {
	n := c.backlog.Read(direct)
	buffered := c.backlog.Read(space)
	c.session.In.Commit(buffered)
	c.bytes -= n + buffered
	c.drained = false
	return n
}

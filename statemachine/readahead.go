package statemachine

import (
	"errors"
	"io"
	"time"

	"github.com/quiver-cache/quiver/internal/observe/stats"
	"github.com/quiver-cache/quiver/reactor"
)

// Some clients write a whole multi-get before they read, so input is still read
// while replies are blocked. It fills the connection's own buffer, then a backlog
// that counts against the server's budget.
const (
	ownReadAheadBytes = 32 << 10
	// strangerReadAheadBytes is all that is read from a peer that has not logged in.
	strangerReadAheadBytes = 16 << 10

	// readAheadBytes is where reading pauses, so that a peer which merely reads
	// slowly is held back. It goes on within one long line, or when the peer has
	// read nothing for readAheadPatience.
	readAheadBytes    = 4 << 20
	readAheadPatience = 2 * time.Second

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
	budget := c.worker.buffers.Budget()
	switch {
	case c.backlog.Len() >= readAheadBytes && !c.backlog.InLongLine() && !c.outOfPatience(c.worker.hub.Clock()):
		return needPatience
	case budget.ExtraBytes() >= budget.Limit()/commonBudgetParts && !c.takeReadAheadTurn():
		return needReadAheadTurn
	case !c.backlog.Grow():
		return needReadAheadBuffers
	}
	return needNothing
}

// takeReadAheadTurn asks for the whole queue, since nobody knows how much more will come.
func (c *conn) takeReadAheadTurn() bool {
	c.queueFor(bufferBudget, 1, 1)
	return c.hasTurnAt(bufferBudget)
}

func (c *conn) outOfPatience(now time.Time) bool {
	return c.sent == 0 && now.Sub(c.holder.replied) >= readAheadPatience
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

package statemachine

import (
	"slices"
	"sync"
	"time"

	"github.com/quiver-cache/quiver/internal/cache"
)

// turnIdleTime is how long a connection keeps its turn without using it.
const turnIdleTime = 250 * time.Millisecond

// turnQueue lets connections take the last part of a resource one at a time. If
// all took it at once, none might get enough to finish. All workers share it.
type turnQueue struct {
	mu sync.Mutex
	// current has the turn.
	current *ticket
	waiting []*ticket
	// unused counts the turns that were given up because the peer had stopped.
	unused int
}

// ticket is a connection's place in a queue, or its turn. It belongs to the connection's worker.
type ticket struct {
	queue *turnQueue
	waker cache.Waker
	// began is when the worker learnt of the turn.
	began time.Time
	// idle says that it is given up because the peer has stopped.
	idle bool
}

func (q *turnQueue) join(waker cache.Waker) *ticket {
	q.mu.Lock()
	defer q.mu.Unlock()
	t := &ticket{queue: q, waker: waker}
	if q.current == nil {
		q.current = t
	} else {
		q.waiting = append(q.waiting, t)
	}
	return t
}

func (q *turnQueue) isCurrent(t *ticket) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.current == t
}

// leave passes the turn on in order of arrival. Every second unused turn goes to
// the newest instead, who must not wait behind a long line of dead peers.
func (q *turnQueue) leave(t *ticket) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.current != t {
		q.waiting = slices.DeleteFunc(q.waiting, func(other *ticket) bool { return other == t })
		return
	}
	q.current = nil
	if len(q.waiting) == 0 {
		return
	}
	next := 0
	if t.idle {
		q.unused++
		if q.unused%2 == 1 {
			next = len(q.waiting) - 1
		}
	}
	q.current = q.waiting[next]
	q.waiting = slices.Delete(q.waiting, next, next+1)
	q.current.waker.Wake()
}

// takeTurn joins the queue unless slot has a ticket, and reports whether the
// connection has the turn. If not, it is woken when that comes.
func (c *conn) takeTurn(slot **ticket, queue *turnQueue) bool {
	if *slot == nil {
		*slot = queue.join(c)
	}
	t := *slot
	if t.began.IsZero() && t.queue.isCurrent(t) {
		t.began = c.worker.hub.Clock()
	}
	return !t.began.IsZero()
}

// leaveQueue gives up the ticket in slot, if there is one.
func leaveQueue(slot **ticket) {
	if t := *slot; t != nil {
		*slot = nil
		t.queue.leave(t)
	}
}

// reviewTurns gives up the turns, and the places in queues, that the connection
// does not use. It queues again if its peer comes back to life.
func (c *conn) reviewTurns(now time.Time) {
	c.leaveIfIdle(&c.uploadTicket, now)
	c.leaveIfIdle(&c.readAheadTicket, now)
	t := c.readAheadTicket
	switch {
	case t == nil:
	case t.began.IsZero():
		if c.need != needReadAheadTurn {
			leaveQueue(&c.readAheadTicket)
		}
	case c.holder.replied.Sub(t.began) >= turnIdleTime: // The peer reads, so it is not blocked in writing.
		leaveQueue(&c.readAheadTicket)
		if c.need.readsAhead() {
			c.Wake()
		}
	case c.need.suspends(), c.need == needNothing && c.backlog.Len() == 0:
		leaveQueue(&c.readAheadTicket)
	}
}

func (c *conn) leaveIfIdle(slot **ticket, now time.Time) {
	t := *slot
	if t != nil && c.need == needNothing && now.Sub(c.holder.progressed) >= turnIdleTime && now.Sub(t.began) >= turnIdleTime {
		t.idle = true
		leaveQueue(slot)
	}
}

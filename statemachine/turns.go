package statemachine

import (
	"slices"
	"sync"
	"time"

	"github.com/quiver-cache/quiver/internal/cache"
)

// turnIdleTime is how long a connection keeps its turn without using it.
const turnIdleTime = 250 * time.Millisecond

// turnQueue lets connections take the last part of a resource in turn. If all took
// it at once, none might get enough to finish. All workers share it.
type turnQueue struct {
	mu sync.Mutex
	// capacity bounds granted, the sum of the sizes of those whose turn it is,
	// unless there is only one. Demand is the sum for all tickets.
	capacity, granted, demand int64
	waiting                   []*ticket
	// Turns go in order of arrival, but for every second one that was left unused.
	// That goes to the newest, who must not wait behind a long line of dead peers.
	unused     int
	newestNext bool
}

// ticket is a connection's place in a queue, or its turn.
type ticket struct {
	waker cache.Waker
	size  int64
	// granted is guarded by the queue's lock.
	granted bool

	// The rest belongs to the connection's worker. Began is when that learnt of the turn.
	began time.Time
	// idle says that it is given up because the peer has stopped.
	idle bool
}

func (q *turnQueue) join(t *ticket, capacity int64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.capacity, q.waiting = capacity, append(q.waiting, t)
	q.demand += t.size
	q.grant(t)
}

func (q *turnQueue) status(t *ticket) (granted bool, demand int64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return t.granted, q.demand
}

func (q *turnQueue) totalDemand() int64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.demand
}

func (q *turnQueue) leave(t *ticket) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.demand -= t.size
	if t.granted {
		q.granted -= t.size
		if t.idle {
			q.unused++
			q.newestNext = q.newestNext || q.unused%2 == 1 && len(q.waiting) > 0
		}
	} else {
		q.waiting = slices.DeleteFunc(q.waiting, func(other *ticket) bool { return other == t })
	}
	q.grant(nil)
}

// grant hands out the turns that fit, and wakes all their owners but the caller.
func (q *turnQueue) grant(caller *ticket) {
	for len(q.waiting) > 0 {
		next := 0
		if q.newestNext {
			next = len(q.waiting) - 1
		}
		t := q.waiting[next]
		if q.granted > 0 && q.granted+t.size > q.capacity {
			return
		}
		q.waiting = slices.Delete(q.waiting, next, next+1)
		q.granted += t.size
		q.newestNext = false
		t.granted = true
		if t != caller {
			t.waker.Wake()
		}
	}
}

// queueFor queues the connection for a resource, unless it is queued already, and
// returns the demand of all that are. It is woken when its turn comes.
func (c *conn) queueFor(r resource, size, capacity int64) (demand int64) {
	queue := &c.worker.arbiter.queues[r]
	if c.tickets[r] == nil {
		c.tickets[r] = &ticket{waker: c, size: size}
		queue.join(c.tickets[r], capacity)
	}
	t := c.tickets[r]
	granted, demand := queue.status(t)
	if granted && t.began.IsZero() {
		t.began = c.worker.hub.Clock()
	}
	return demand
}

func (c *conn) hasTurnAt(r resource) bool { return c.tickets[r] != nil && !c.tickets[r].began.IsZero() }

func (c *conn) endTurnAt(r resource) {
	if t := c.tickets[r]; t != nil {
		c.tickets[r] = nil
		c.worker.arbiter.queues[r].leave(t)
	}
}

// reviewTurns gives up the turns, and the places in queues, that the connection
// does not use. It queues again if its peer comes back to life.
func (c *conn) reviewTurns(now time.Time) {
	for r := range resources {
		if c.idleAt(r, now) {
			c.tickets[r].idle = true
			c.endTurnAt(r)
		}
	}
	t := c.tickets[bufferBudget]
	switch {
	case t == nil:
	case t.began.IsZero():
		if c.need != needReadAheadTurn {
			c.endTurnAt(bufferBudget)
		}
	case c.holder.replied.Sub(t.began) >= turnIdleTime: // The peer reads, so it is not blocked in writing.
		c.endTurnAt(bufferBudget)
		if c.need.readsAhead() {
			c.Wake()
		}
	case c.need.suspends(), c.need == needNothing && c.backlog.Len() == 0:
		c.endTurnAt(bufferBudget)
	}
}

func (c *conn) idleAt(r resource, now time.Time) bool {
	t := c.tickets[r]
	return t != nil && c.need == needNothing && now.Sub(c.holder.progressed) >= turnIdleTime && now.Sub(t.began) >= turnIdleTime
}

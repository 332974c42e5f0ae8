package client

import (
	"errors"
	"hash/maphash"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"
)

const (
	minRedialDelay = 20 * time.Millisecond
	maxRedialDelay = time.Second
)

var (
	errNodeLeft = errors.New("it left the cluster")
	slotSeed    = maphash.MakeSeed()
)

// A node is one server's connections. It outlives role changes.
//
// A node that is up dials on demand. It goes down when a dial fails or the server
// falls silent. Calls then get no new connection, and so fail at once, while one
// goroutine redials until the server answers.
type node struct {
	router  *router
	addr    string
	slots   []atomic.Pointer[conn]      // Replaced only under mu.
	down    atomic.Pointer[unreachable] // Nil while it is up. Replaced only under mu.
	heardAt atomic.Pointer[time.Time]   // When a connection's check last found new replies.
	left    chan struct{}               // Closed, under mu, when it leaves the list.

	reads, writes outage

	mu sync.Mutex
}

func newNode(r *router, addr string) *node {
	return &node{router: r, addr: addr, slots: make([]atomic.Pointer[conn], r.cfg.Connections), left: make(chan struct{})}
}

// submit hands k to a connection, or finishes it. One key always takes the same
// slot, so a call that follows a cancelled one does not overtake it.
func (n *node) submit(k *call, key string) {
	k.node, k.done = n, make(chan struct{})
	slot := &n.slots[maphash.String(slotSeed, key)%uint64(len(n.slots))]
	if c := slot.Load(); c != nil && c.submit(k) {
		return
	}
	if c, err := n.connect(slot); err != nil {
		k.finish(err)
	} else if !c.submit(k) {
		k.finish(n.unsent(errors.New("the connection ended at once")))
	}
}

// connect returns the slot's connection, and starts one if it has none.
func (n *node) connect(slot *atomic.Pointer[conn]) (*conn, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	c, down := slot.Load(), n.down.Load()
	switch {
	case isClosed(n.left):
		return nil, n.unsent(errNodeLeft)
	case c != nil && c.takesCalls():
		return c, nil
	case down != nil:
		return nil, down
	}
	c = newConn(n)
	slot.Store(c)
	return c, nil
}

// mayBeUp reports whether n is not known to be down. It dials if need be, without
// waiting, so that a later answer is better informed.
func (n *node) mayBeUp() bool {
	_, err := n.connect(&n.slots[0])
	return err == nil
}

// servesReads reports whether to choose n for a read that another node could serve.
func (n *node) servesReads() bool { return n.down.Load() == nil && !n.reads.recent() }

// markDown starts to redial, and returns the error for the calls that waited.
// If the server timed out, its other connections would trap calls too, so they
// take no more. Otherwise they stay in use, as when it has too many clients.
func (n *node) markDown(cause error, timedOut bool) error {
	down := &unreachable{cause: unavailable(n.blame(cause)), since: time.Now()}
	n.mu.Lock()
	before := n.down.Load()
	if before != nil {
		down.since = before.since
	}
	n.down.Store(down)
	if timedOut {
		n.drain(cause)
	}
	n.mu.Unlock()
	if before == nil {
		n.router.cfg.Logger.Warn("cannot reach a cache node", "addr", n.addr, "error", cause)
		go n.redial()
	}
	return down
}

// fellSilent takes n down, unless another connection shows that the server lives.
func (n *node) fellSilent(cause error) {
	if heardAt := n.heardAt.Load(); heardAt == nil || time.Since(*heardAt) > n.router.cfg.Timeout/2 {
		_ = n.markDown(cause, true) // No call waits for a dial.
	}
}

// redial is the only way back up. Its connection is in no slot until the server
// has answered the handshake, so no call waits on it.
func (n *node) redial() {
	for delay := minRedialDelay; ; delay = min(2*delay, maxRedialDelay) {
		select {
		case <-n.router.life.Done():
			return
		case <-n.left:
			return
		case <-time.After(delay/2 + rand.N(delay/2)):
		}
		c := newConn(n)
		select {
		case <-c.stopped:
		case <-c.greeted:
			n.markUp(c)
			n.router.cfg.Logger.Info("reached a cache node again", "addr", n.addr)
			return
		}
	}
}

// markUp puts c in a free slot, or closes it.
func (n *node) markUp(c *conn) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.down.Store(nil)
	for i := range n.slots {
		if old := n.slots[i].Load(); !isClosed(n.left) && (old == nil || !old.takesCalls()) {
			n.slots[i].Store(c)
			return
		}
	}
	c.stop(errors.New("the connection is not needed"))
}

// retire lets the replies that are due arrive, and then closes the connections.
func (n *node) retire() {
	n.mu.Lock()
	defer n.mu.Unlock()
	close(n.left)
	n.drain(errNodeLeft)
}

func (n *node) drain(cause error) {
	for i := range n.slots {
		if c := n.slots[i].Load(); c != nil {
			c.drain(cause)
		}
	}
}

func (n *node) blame(err error) error { return &NodeError{Addr: n.addr, Err: err} }

func (n *node) unsent(cause error) error { return &unsent{n.blame(cause)} }

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

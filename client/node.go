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

// A node is one server's connections. It dials on demand, and after a failure
// fails calls at once until it is time to dial again. It outlives role changes.
type node struct {
	router  *router
	addr    string
	slots   []atomic.Pointer[conn] // Replaced only under mu.
	failing atomic.Bool            // The last attempt to connect failed.

	mu          sync.Mutex
	retired     bool
	redialDelay time.Duration
	redialAt    time.Time
	dialErr     error
}

func newNode(r *router, addr string) *node {
	return &node{router: r, addr: addr, slots: make([]atomic.Pointer[conn], r.cfg.Connections)}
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
	c := slot.Load()
	switch {
	case n.retired:
		return nil, n.unsent(errNodeLeft)
	case c != nil && !c.ended():
		return c, nil
	case time.Now().Before(n.redialAt):
		return nil, n.dialErr
	}
	c = newConn(n)
	slot.Store(c)
	return c, nil
}

// reachable reports whether to choose n for a read that another node could
// serve. A failing node is redialled meanwhile, with no call waiting on it.
func (n *node) reachable() bool {
	if !n.failing.Load() {
		return true
	}
	_, _ = n.connect(&n.slots[0]) // An error only means that it is too soon.
	return false
}

func (n *node) connected() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.failing.Store(false)
	n.redialDelay, n.redialAt = 0, time.Time{}
}

// connectFailed backs off, and returns the error for the calls that waited.
func (n *node) connectFailed(cause error) error {
	n.router.cfg.Logger.Warn("cannot connect to a cache node", "addr", n.addr, "error", cause)
	n.mu.Lock()
	defer n.mu.Unlock()
	n.failing.Store(true)
	n.redialDelay = min(max(2*n.redialDelay, minRedialDelay), maxRedialDelay)
	n.redialAt = time.Now().Add(n.redialDelay/2 + rand.N(n.redialDelay/2))
	n.dialErr = notExecuted(unavailable(n.blame(cause)))
	return n.dialErr
}

// retire lets the replies that are due arrive, and then closes the connections.
func (n *node) retire() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.retired = true
	for i := range n.slots {
		if c := n.slots[i].Load(); c != nil {
			c.drain()
		}
	}
}

func (n *node) blame(err error) error { return &NodeError{Addr: n.addr, Err: err} }

func (n *node) unsent(cause error) error { return &unsent{n.blame(cause)} }

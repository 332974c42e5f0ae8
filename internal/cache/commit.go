package cache

import (
	"sync/atomic"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/security/auth"
)

// confirmSeconds is how many ticks of the clock a reply waits for the replicas. That
// is twice what it takes to go on without one that has gone silent.
const confirmSeconds = 4

// Commit is how much of the log the replicas have confirmed, during one term as master.
type Commit struct {
	cache  *Cache
	offset atomic.Uint64
	ended  atomic.Bool
}

// NewCommit returns the commit of a new term, at which nothing is confirmed.
func (c *Cache) NewCommit() *Commit {
	k := &Commit{cache: c}
	c.commit.Store(k)
	return k
}

// Set lets the replies go that depend on the log up to offset.
func (k *Commit) Set(offset uint64) {
	if k.offset.Swap(offset) < offset {
		k.wake()
	}
}

// End fails the replies that still wait.
func (k *Commit) End() {
	k.ended.Store(true)
	k.wake()
}

func (k *Commit) wake() {
	for _, h := range k.cache.handles {
		if h.awaiting.Load() && h.awaiting.Swap(false) {
			h.post(func() {})
		}
	}
}

// dependency is what a client's unsent replies wait for.
type dependency struct {
	// commit is nil if they wait for nothing.
	commit *Commit
	// offset is not known while open: it will be the head of the log when the turn ends.
	offset uint64
	open   bool
	since  engine.Time
	// spoiled says that one of the replies must not be sent at all.
	spoiled bool
}

// dependOnLog makes the client's replies wait until all that is in the log has been confirmed.
func (c *Client) dependOnLog() {
	d, commit := &c.dependency, c.handle.gate.Commit
	if commit == nil || d.commit != commit && d.commit != nil && c.Confirmation() != engine.OK {
		return // The replies of an earlier term fail, and these with them.
	}
	d.commit, d.open, d.since = commit, true, c.Now()
	c.handle.wrote = true // Even a read may have logged something: an expiry, or its use of a key.
}

// noteRead keeps a read from showing a write that a failover could still undo.
func (c *Client) noteRead(key []byte) {
	commit := c.handle.gate.Commit
	if commit != nil && !c.dependency.open && c.cache.log.ChangedAfter(key, commit.offset.Load()) {
		c.dependOnLog()
	}
}

// noteReadOfAll is noteRead for a read of any number of keys.
func (c *Client) noteReadOfAll() {
	if commit := c.handle.gate.Commit; commit != nil && commit.offset.Load() < c.cache.log.Head() {
		c.dependOnLog()
	}
}

// Unconfirmed reports whether the client's replies must pass [Client.Confirmation] before they are sent.
func (c *Client) Unconfirmed() bool { return c.dependency.commit != nil || c.dependency.spoiled }

// CloseDependency fixes what the replies so far wait for. The worker calls it when a turn ends.
func (c *Client) CloseDependency() {
	if d := &c.dependency; d.open {
		d.offset, d.open = c.cache.log.Head(), false
	}
}

// Confirmation returns OK once the replies may be sent, and Pending before that.
// Any other status is to be sent in their place.
func (c *Client) Confirmation() engine.Status {
	c.CloseDependency()
	d := &c.dependency
	switch {
	case d.spoiled:
		return NoLease
	case d.commit == nil:
	case d.commit.offset.Load() >= d.offset:
		d.commit = nil
	case d.commit.ended.Load() || c.Now()-d.since >= confirmSeconds:
		return Unconfirmed
	default:
		return Pending
	}
	return engine.OK
}

// ForgetReplies is for a client whose unsent replies have been dropped.
func (c *Client) ForgetReplies() { c.dependency = dependency{} }

// Congested reports whether the client must wait for a confirmation before it stores
// a value. Without that, clients that await no reply could outrun the replicas.
func (c *Client) Congested() bool {
	commit, log := c.handle.gate.Commit, c.cache.log
	if commit == nil || c.Role != auth.Full { // The value may be the login of the replica that is awaited.
		return false
	}
	if head := log.Head(); head-min(commit.offset.Load(), head) < log.Size()/4 {
		return false
	}
	c.dependOnLog()
	return true
}

// CongestedAfterWrite is Congested, once after each write. A short command can log
// a large value too, and so can a frame of a restore.
func (c *Client) CongestedAfterWrite() bool {
	wrote := c.wrote
	c.wrote = false
	return wrote && c.Congested()
}

// AwaitCommit has the worker woken when a commit next moves, or no longer.
func (h *Handle) AwaitCommit(awaiting bool) { h.awaiting.Store(awaiting) }

// ShipAfterRound has EndRound send the replicas what has waited for their acknowledgement.
func (h *Handle) ShipAfterRound() { h.acked = true }

// EndRound sends the replicas what the worker's clients have written, and the disk what they want to read, all at once.
func (h *Handle) EndRound() {
	if h.reader != nil {
		h.reader.EndRound()
	}
	if h.wrote || h.acked {
		h.cache.ship(h.wrote)
		h.wrote, h.acked = false, false
	}
}

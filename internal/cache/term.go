package cache

import (
	"context"
	"errors"
	"time"

	"github.com/quiver-cache/quiver/internal/record"
)

const (
	// commitPoll is how often a hand-over looks at the commit. To be woken would cost every replicated write.
	commitPoll = 200 * time.Microsecond
	// A hand-over lets one part in backlogParts of the log go unconfirmed. Clients wait
	// at a quarter, so it gives way first.
	backlogParts = 8
)

// ErrNotLeading says that a member of a group is not its master, or has not been throughout.
var ErrNotLeading = errors.New("this member does not lead its group")

var errUnconfirmed = errors.New("the replicas have not confirmed the changes in time")

// term is an unbroken time in which the cache is its own master. Outside a group it
// never ends. It lets a goroutine that is no worker, and so passes no gate, change the cache.
type term struct {
	cache   *Cache
	follows uint64
	// commit is nil outside a group.
	commit *Commit
}

func (c *Cache) currentTerm() (term, error) {
	c.leading.RLock()
	defer c.leading.RUnlock()
	t := term{cache: c, follows: c.follows.Load(), commit: c.commit.Load()}
	return t, t.check()
}

func (t term) check() error {
	c := t.cache
	if c.following.Load() || c.follows.Load() != t.follows || t.commit != nil && t.commit.ended.Load() {
		return ErrNotLeading
	}
	return nil
}

// write runs a short change within the term, once the replicas are near enough.
func (t term) write(ctx context.Context, change func() error) error {
	if t.commit != nil {
		head := t.cache.log.Head()
		if err := t.await(ctx, head-min(head, t.cache.log.Size()/backlogParts)); err != nil {
			return err
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return t.hold(change)
}

// hold runs change unless the term is over. The cache does not begin to follow meanwhile.
func (t term) hold(change func() error) error {
	c := t.cache
	c.leading.RLock()
	defer c.leading.RUnlock()
	if err := t.check(); err != nil {
		return err
	}
	if c.log != nil {
		defer c.ship(true)
	}
	return change()
}

// confirm logs a record, and waits until the replicas have it and all before it. With
// nothing new to confirm, a master that has been replaced could not tell.
func (t term) confirm(ctx context.Context, control *record.Control) error {
	log := t.cache.log
	if log == nil {
		return nil
	}
	err := t.hold(func() error {
		log.Control(control)
		return nil
	})
	if err != nil || t.commit == nil {
		return err
	}
	return t.await(ctx, log.Head())
}

func (t term) await(ctx context.Context, offset uint64) error {
	for deadline := LeaseClock() + confirmSeconds*time.Second; t.commit.offset.Load() < offset; time.Sleep(commitPoll) {
		if err := errors.Join(ctx.Err(), t.check()); err != nil {
			return err
		}
		if LeaseClock() > deadline {
			return errUnconfirmed
		}
		t.cache.ship(true)
	}
	return t.check()
}

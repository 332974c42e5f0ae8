package cache

import (
	"context"

	"github.com/quiver-cache/quiver/internal/record"
)

// A fence is a revision of the cluster's layout in a group's log. It tells the replicas
// that their master may give keys away, before it does.

// LogFence logs a fence, and waits until the replicas have it. Outside a group it does nothing.
func (c *Cache) LogFence(ctx context.Context, revision uint64) error {
	t, err := c.currentTerm()
	if err != nil {
		return err
	}
	c.fence.Store(revision) // A full copy that begins after the record must find it here.
	return t.confirm(ctx, fenceRecord(revision))
}

// OnFence has a replica call heard before it acknowledges a fence. The group's lock is
// held meanwhile, so heard may wait for the workers but not for the group.
func (c *Cache) OnFence(heard func(revision uint64)) { c.onFence.Store(&heard) }

// Fence returns the record of the latest fence, for a full copy, or nil if there has been none.
func (c *Cache) Fence() *record.Control {
	if revision := c.fence.Load(); revision != 0 {
		return fenceRecord(revision)
	}
	return nil
}

func fenceRecord(revision uint64) *record.Control {
	return &record.Control{Kind: record.Fence, Numbers: [4]uint64{revision}}
}

func (c *Cache) hearFence(revision uint64) {
	c.fence.Store(revision)
	if heard := c.onFence.Load(); heard != nil {
		(*heard)(revision)
	}
}

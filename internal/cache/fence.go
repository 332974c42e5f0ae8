package cache

import (
	"context"
	"errors"
)

// LogFence puts a revision into a master's log, and waits for the commit.
func (c *Cache) LogFence(context.Context, uint64) error { return errors.ErrUnsupported }

// OnFence has a replica call heard before it acknowledges a fence.
func (c *Cache) OnFence(heard func(revision uint64)) {}

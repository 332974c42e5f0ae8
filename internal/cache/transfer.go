package cache

import (
	"context"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/record"
	"github.com/quiver-cache/quiver/internal/snapshot"
)

// This file lends the engine to what moves the whole cache: snapshots, dumps and replicas.

func (c *Cache) contents() snapshot.Cache {
	return snapshot.Cache{Engine: c.engine, Flags: c.config.Limits, Workers: c.config.Workers, Now: c.hub.Now, Flushes: c.FlushSchedule()}
}

// Save writes the cache to a file. Nothing else may be using it.
func (c *Cache) Save(file *snapshot.File) error { return file.Save(c.contents()) }

// Load fills an empty cache from a file, before any worker runs.
func (c *Cache) Load(ctx context.Context, file *snapshot.File) error {
	contents := c.contents()
	if err := file.Load(ctx, &contents); err != nil {
		return err
	}
	c.SetFlushSchedule(contents.Flushes)
	c.tick(c.hub.Now()) // The load may have taken long.
	return nil
}

// NewDump returns the stream of the whole cache. The caller must Close it.
func (c *Client) NewDump() *snapshot.Dump {
	c.ChargeWholeCache()
	return snapshot.NewDump(c.cache.contents(), c.handle.engine)
}

// NewRestore applies a dump. The caller must admit each frame, and Close it.
func (c *Client) NewRestore() *snapshot.Restore {
	return snapshot.NewRestore(c.cache.engine, c.handle.engine, c.Now())
}

// NewExporter returns the records of every item, for a replica's copy. The caller must Close it.
func (c *Client) NewExporter() *record.Exporter { return record.NewExporter(c.handle.engine) }

// NewApplier applies a master's records, through a handle of its own that watch may wrap.
func (c *Cache) NewApplier(watch func(engine.Handle) engine.Handle) *record.Applier {
	return record.NewApplier(c.engine, watch(c.engine.NewHandle()))
}

// SetFeed starts telling feed of every change, or stops if it is nil.
func (c *Cache) SetFeed(feed engine.Feed) { c.engine.SetFeed(feed) }

// ReserveCAS is [engine.Engine.ReserveCAS].
func (c *Cache) ReserveCAS(floor uint64) uint64 { return c.engine.ReserveCAS(floor) }

// Clear removes every item, and forgets the flushes that were waiting.
func (c *Cache) Clear() {
	c.SetFlushSchedule(record.FlushSchedule{})
	c.engine.Flush()
}

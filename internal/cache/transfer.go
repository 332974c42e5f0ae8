package cache

import (
	"context"

	"github.com/quiver-cache/quiver/internal/record"
	"github.com/quiver-cache/quiver/internal/snapshot"
)

// This file lends the engine to what moves the whole cache: snapshots, dumps and replicas.

func (c *Cache) contents() snapshot.Cache {
	contents := snapshot.Cache{Engine: c.engine, Flags: c.config.Limits, Workers: c.config.Workers, Now: c.hub.Now, Flushes: c.FlushSchedule()}
	if c.flash != nil {
		contents.Flash = c.flash
	}
	return contents
}

// Save writes the cache to a file, with a label for the next Load. Nothing else may be using it.
func (c *Cache) Save(file *snapshot.File, label uint64) error {
	contents := c.contents()
	contents.Label = label
	return file.Save(contents)
}

// Load fills an empty cache from a file, before any worker runs.
func (c *Cache) Load(ctx context.Context, file *snapshot.File) (label uint64, err error) {
	contents := c.contents()
	if err := file.Load(ctx, &contents); err != nil {
		return 0, err
	}
	c.SetFlushSchedule(contents.Flushes)
	c.tick(c.hub.Now()) // The load may have taken long.
	return contents.Label, nil
}

// Dump is the stream of the whole cache, for one client.
type Dump struct {
	*snapshot.Dump
	client *Client
	clears uint64
}

// NewDump begins a Dump. The caller must Close it.
func (c *Client) NewDump() *Dump {
	c.ChargeWholeCache()
	d := &Dump{clears: c.cache.clears.Load(), Dump: snapshot.NewDump(c.cache.contents(), c.handle.engine, record.AnyOrder), client: c}
	if c.cache.flash != nil {
		d.ReadThrough((*dumpReads)(c))
	}
	return d
}

// Step is [snapshot.Dump.Step] as a read. It reports false if the member has discarded
// its copy since the dump began. The stream must then not end as if it were whole.
func (d *Dump) Step(dst []byte) (frame []byte, ok bool) {
	frame = d.Dump.Step(dst)
	if d.client.inGroup {
		d.client.noteReadOfAll()
	}
	return frame, d.client.cache.clears.Load() == d.clears
}

// NewRestore applies a dump, in a cluster only the node's own keys. The caller must admit each frame, and Close it.
func (c *Client) NewRestore() *snapshot.Restore {
	return snapshot.NewRestore(c.cache.engine, c.handle.engine, c.Now(), func(key []byte) bool { return c.serves(key, true) })
}

// NewExporter returns the records of every item, for a replica's copy, through a handle
// of its own. The caller must Close it.
func (c *Cache) NewExporter() *record.Exporter {
	return c.newBlockingExporter(record.ThenRenewals.For(c.engine))
}

// ReserveCAS is [engine.Engine.ReserveCAS].
func (c *Cache) ReserveCAS(floor uint64) uint64 { return c.engine.ReserveCAS(floor) }

// Clear removes every item, and forgets the flushes that were waiting.
func (c *Cache) Clear() {
	c.clears.Add(1)
	c.SetFlushSchedule(record.FlushSchedule{})
	c.removeAll()
	c.takeLosses()
}

package cache

import (
	"errors"
	"fmt"
	"time"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/cache/flash"
	"github.com/quiver-cache/quiver/internal/record"
)

// ErrFlash says that the flash tier's files cannot be used.
var ErrFlash = errors.New("cannot use flash")

// OpenDisk is [flash.Open], or a test's stand-in.
type OpenDisk func(path string, overwrite bool) (flash.Disk, error)

// openFlash sets the tier, which must then be attached to the engine.
func (c *Cache) openFlash(open OpenDisk) (err error) {
	cfg := &c.config.Flash
	options := flash.Options{
		// A value is read whole into memory, beside everything else.
		MinBytes: cfg.MinBytes, MaxBytes: min(c.config.Limits.MaxItemBytes, int(c.config.Limits.MemoryBytes/4)),
		IdleSeconds: cfg.IdleSeconds, RestoreRate: cfg.RestoreRate, CompactPercent: cfg.CompactPercent, DailyBytes: cfg.DailyBytes,
		Workers: c.config.Workers, NoEviction: c.config.NoEviction, Log: c.hub.Log, Clock: time.Now,
	}
	if c.config.Cluster.Group != "" {
		options.Evicted = func() { c.ship(true) }
	}
	for _, file := range cfg.Files {
		disk, err := open(file.Path, file.Overwrite)
		if err != nil {
			for _, opened := range options.Files {
				_ = opened.Close() // Nothing has been written.
			}
			return fmt.Errorf("%w: %w", ErrFlash, err)
		}
		options.Files = append(options.Files, flash.File{Name: file.Path, Bytes: file.Bytes, Disk: disk})
	}
	if c.flash, err = flash.New(options); err != nil {
		return fmt.Errorf("%w: %w", ErrFlash, err)
	}
	return nil
}

// Flash returns the flash tier, or nil. Its owner must Start it after any Load, and Stop it before a Save.
func (c *Cache) Flash() *flash.Tier { return c.flash }

// FlashBehind reports whether writers should wait for the flash tier to free memory.
func (c *Cache) FlashBehind() bool { return c.flash != nil && c.flash.Behind() }

// AwaitFlash waits a while if FlashBehind. No worker may call it.
func (c *Cache) AwaitFlash() {
	if c.flash != nil {
		c.flash.AwaitRoom()
	}
}

// newBlockingHandle is for a goroutine that may wait for the disk.
func (c *Cache) newBlockingHandle() engine.Handle {
	if c.flash != nil {
		return c.flash.NewHandle()
	}
	return c.engine.NewHandle()
}

// newBlockingExporter is the like for an exporter.
func (c *Cache) newBlockingExporter(order record.Order) *record.Exporter {
	x := record.NewExporter(c.engine.NewHandle(), order)
	if c.flash != nil {
		x.Flash = c.flash.NewHandle()
	}
	return x
}

// OnFetched has resume called on the client's worker whenever its reads from flash have ended.
func (c *Client) OnFetched(resume func()) {
	if c.handle.reader != nil {
		c.fetches = c.handle.reader.NewClient(resume)
	}
}

// Fetch asks for the values of those keys that are on flash, beginning with the one that has
// got [engine.OnFlash]. The command must be repeated once StartFetch has led to their being read.
func (c *Client) Fetch(keys [][]byte) {
	c.Charge(len(keys) / namesPerStep)
	c.fetches.Want(keys, true)
}

// StartFetch has the values read that have been asked for. It reports false if the client
// should wait for memory, and ask again. One that may not wait has items evicted instead.
func (c *Client) StartFetch(mayWait bool) bool {
	postponed := c.fetchPostponed
	c.fetchPostponed = false
	if postponed && mayWait { // Back in the queue at once, such clients would keep the worker going round it.
		c.fetches.Drop()
		return false
	}
	outcome := c.fetches.TryStart(mayWait)
	c.fetchRefused = outcome == flash.Refused
	return outcome != flash.Postponed
}

// Fetching reports whether those reads are under way.
func (c *Client) Fetching() bool { return c.fetches.Waiting() }

// FetchedBytes is the length of the values that have been read for commands which have yet to run.
func (c *Client) FetchedBytes() int { return c.fetches.HeldBytes() }

// DropFetched gives up all that has been asked for.
func (c *Client) DropFetched() { c.fetches.Drop() }

// FlashBehind is [Cache.FlashBehind].
func (c *Client) FlashBehind() bool { return c.cache.FlashBehind() }

// retry repeats an engine call that has returned OnFlash, if its value has been read.
func (c *Client) retry(req *engine.Request, item *engine.Item, operation func() engine.Status) engine.Status {
	hasValues := c.fetches.HeldBytes() > 0
	status := c.fetches.Retry(req, item, operation)
	if status == engine.NoMemory && !hasValues && !c.fetchRefused {
		c.fetchPostponed = true
		return engine.OnFlash
	}
	return status
}

// engineGet is the engine's Get, with the values that have been read from flash. So are the next two.
func (c *Client) engineGet(req *engine.Request, item *engine.Item) engine.Status {
	if status := c.handle.engine.Get(req, item); status != engine.OnFlash {
		return status
	}
	return c.retry(req, item, func() engine.Status { return c.handle.engine.Get(req, item) })
}

func (c *Client) engineDelete(req *engine.Request, item *engine.Item) engine.Status {
	if status := c.handle.engine.Delete(req, item); status != engine.OnFlash {
		return status
	}
	return c.retry(req, item, func() engine.Status { return c.handle.engine.Delete(req, item) })
}

func (c *Client) engineStore(req *engine.Request, item *engine.Item) engine.Status {
	if status := c.handle.engine.Store(req, &c.Upload.Draft, item); status != engine.OnFlash {
		return status
	}
	status := c.retry(req, item, func() engine.Status { return c.handle.engine.Store(req, &c.Upload.Draft, item) })
	if status == engine.NoMemory {
		c.handle.engine.Discard(&c.Upload.Draft)
	}
	return status
}

// dumpReads is a client as the [record.Flash] of its dump.
type dumpReads Client

func (d *dumpReads) Fetch(keys [][]byte) { d.fetches.Want(keys, false) }

func (d *dumpReads) Drop() { d.fetches.Drop() }

func (d *dumpReads) Try(req *engine.Request, item *engine.Item) engine.Status {
	return (*Client)(d).engineGet(req, item)
}

// Package cache is what a command means above the engine: who may run it, what it
// counts as, and which flushes are waiting. It knows no socket and no reply text.
//
// # Ownership
//
// A [Cache] is the only holder of its engine, and is safe for concurrent use. Each
// worker has a [Handle] on it, and each connection a [Client] of that handle. Both
// belong to their worker. Snapshots, replicas and background jobs borrow the engine
// through the methods here.
package cache

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/cache/changelog"
	"github.com/quiver-cache/quiver/internal/cache/flash"
	"github.com/quiver-cache/quiver/internal/cache/jobs"
	"github.com/quiver-cache/quiver/internal/cache/sizing"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/observe"
	"github.com/quiver-cache/quiver/internal/observe/events"
)

// Rules are the points on which the dialects disagree about what a command means.
type Rules struct {
	// StrictPrefixes refuses to create a key whose prefix has unusual characters.
	StrictPrefixes bool
	// StickyItems reads the exptime -1 as never expiring and never evicted.
	StickyItems bool
	// FullDetail gives "stats detail dump" every counter, and the null prefix.
	FullDetail bool
	// RefuseMoved has a replica refuse the writes to its group's keys, and not forward them.
	RefuseMoved bool
}

// Cache is one server's items.
type Cache struct {
	// Jobs runs the sweeps of the whole cache, and anything that touches the disk.
	Jobs *jobs.Runner

	engine engine.Engine
	// flash is nil without a flash tier.
	flash     *flash.Tier
	config    *config.Config
	rules     Rules
	hub       *observe.Hub
	estimator *sizing.Estimator
	// handles does not change once a worker runs.
	handles []*Handle

	flushes        delayedFlushes
	changingLimits sync.Mutex
	// stated has the limits without the margin, and is nil unless there is one.
	stated atomic.Pointer[engine.Limits]
	margin margin
	member

	// leading is shared by hand-overs while they change the cache. It is held alone to
	// start or stop leading, and to change the engine's feed or outflow.
	leading sync.RWMutex
	outflow *Outflow
	// oversizedBytes is the size of the last change that an outflow had no room for.
	oversizedBytes atomic.Int64

	pastDate, silentTooLarge notice
}

// New returns an empty cache on the engine that newEngine builds. The caller must Close it.
func New(cfg *config.Config, rules Rules, hub *observe.Hub, newEngine func(engine.Config) (engine.Engine, error), openDisk OpenDisk) (_ *Cache, err error) {
	settings := engine.Config{
		Limits: cfg.Limits, Now: hub.Now(), Workers: cfg.Workers, NoEviction: cfg.NoEviction, StrictPrefixes: rules.StrictPrefixes,
	}
	if !cfg.ForbidWatch {
		settings.Evicted, settings.Watched = hub.Evicted, func() bool { return hub.Events.Wants(events.Evictions) }
	}
	c := &Cache{config: cfg, rules: rules, hub: hub, estimator: sizing.New(cfg.Limits, hub.Now())}
	inGroup := cfg.Cluster.Group != ""
	if inGroup {
		settings.Evicted, settings.Watched, c.ship, c.flushes.stopped = c.noteEviction, nil, func(bool) {}, true
		c.following.Store(true)
	}
	if len(cfg.Flash.Files) > 0 {
		if err := c.openFlash(openDisk); err != nil {
			return nil, err
		}
		settings.Flash = c.flash.Link()
	}
	c.engine, err = newEngine(settings)
	if err == nil && c.flash != nil {
		err = c.flash.Attach(c.engine)
	}
	if err == nil && inGroup {
		c.log, err = changelog.New(cfg.Cluster.BacklogBytes)
	}
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	c.Jobs = jobs.New(c.engine, cfg.DumpDir, hub.Log, hub.Clock)
	return c, nil
}

// Close frees the cache. The workers and the jobs must have stopped.
func (c *Cache) Close() (err error) {
	if c.flash != nil {
		err = c.flash.Close()
	}
	if c.engine != nil {
		err = errors.Join(err, c.engine.Close())
	}
	if c.log != nil {
		err = errors.Join(err, c.log.Close())
	}
	return err
}

// Stats returns the engine's counters and gauges.
func (c *Cache) Stats() engine.Stats { return c.engine.Stats() }

// Memory says how full the cache is. It is cheap enough to call between requests.
func (c *Cache) Memory() engine.Memory { return c.engine.Memory() }

// Evicts is false if a full cache refuses writes instead.
func (c *Cache) Evicts() bool { return !c.config.NoEviction }

// Limits returns the limits in force.
func (c *Cache) Limits() engine.Limits {
	if stated := c.stated.Load(); stated != nil {
		return *stated
	}
	return c.engine.Limits()
}

// ChangeLimits lets change edit the limits, and applies them unless it fails.
// Concurrent changes of different limits do not undo each other.
func (c *Cache) ChangeLimits(change func(*engine.Limits) error) error {
	c.changingLimits.Lock()
	defer c.changingLimits.Unlock()
	limits := c.Limits()
	if err := change(&limits); err != nil {
		return err
	}
	return c.applyLimits(limits, c.margin)
}

// OnWorkers runs job on each worker in turn, and waits for it. It reports false if
// a worker has stopped. No worker may call it.
func (c *Cache) OnWorkers(job func(*Handle)) bool {
	all := true
	for _, h := range c.handles {
		done := make(chan struct{})
		if h.post(func() { job(h); close(done) }) {
			<-done
		} else {
			all = false
		}
	}
	return all
}

// notice is a warning that is worth one line in the life of a server.
type notice struct{ given atomic.Bool }

func (c *Cache) warnOnce(n *notice, message string) {
	if !n.given.Load() && !n.given.Swap(true) {
		c.hub.Log.Warn().Msg(message)
	}
}

package cache

import (
	"sync"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/observe/stats"
	"github.com/quiver-cache/quiver/internal/record"
	"github.com/quiver-cache/quiver/internal/security/auth"
)

// delayedFlushes runs the cache's clock, and a schedule of flushes.
type delayedFlushes struct {
	mu       sync.Mutex
	now      engine.Time
	schedule record.FlushSchedule
	// stopped leaves both to the master of the cache's group.
	stopped   bool
	preempted preempted
}

// tick runs the flushes that are due. Every worker passes through here before it
// serves a request in a new second, so none sees an item that should be gone.
func (c *Cache) tick(now engine.Time) {
	f := &c.flushes
	f.mu.Lock()
	defer f.mu.Unlock()
	if now > f.now {
		f.now = now
		c.runDueFlushes()
	}
}

// runDueFlushes needs the flushes' lock. A flush is logged before its removal from
// the schedule, so a failover between the two does not lose it.
func (c *Cache) runDueFlushes() {
	f := &c.flushes
	if f.stopped {
		return
	}
	c.engine.Tick(f.now)
	c.logControl(record.Position, f.now, nil)
	if f.schedule.All.Passed(f.now) {
		f.schedule.All = engine.Never
		c.removeAll()
		c.logControl(record.DelayedFlush, engine.Never, nil)
	}
	var due [][]byte
	for prefix, at := range f.schedule.Prefixes {
		if at.Passed(f.now) {
			delete(f.schedule.Prefixes, prefix)
			due = append(due, []byte(prefix))
		}
	}
	c.engine.FlushPrefixes(due)
	for _, prefix := range due {
		c.estimator.PrefixFlushed(prefix, f.now)
		c.logControl(record.DelayedPrefixFlush, engine.Never, prefix)
	}
}

func (c *Cache) removeAll() {
	c.engine.Flush()
	c.estimator.Flushed()
}

// logControl tells the replicas, if there can be any, of the clock or of the schedule.
func (c *Cache) logControl(kind record.Kind, at engine.Time, prefix []byte) {
	if c.log != nil && len(prefix) <= engine.MaxKeyBytes { // No key has a longer prefix.
		c.log.Control(&record.Control{Kind: kind, Time: at, Data: prefix})
	}
}

func (c *Cache) runClock(running bool) {
	f := &c.flushes
	f.mu.Lock()
	defer f.mu.Unlock()
	f.stopped, f.now = !running, max(f.now, c.hub.Now())
	c.runDueFlushes()
}

// FlushSchedule returns a copy. A flush that has left it has reached the engine.
func (c *Cache) FlushSchedule() record.FlushSchedule {
	c.flushes.mu.Lock()
	defer c.flushes.mu.Unlock()
	return c.flushes.schedule.Clone()
}

// SetFlushSchedule replaces the schedule, and keeps its map.
func (c *Cache) SetFlushSchedule(schedule record.FlushSchedule) {
	c.flushes.mu.Lock()
	defer c.flushes.mu.Unlock()
	c.flushes.schedule = schedule
}

// adoptFlush adds another node's delayed flush to the schedule. Of two for the same keys
// the earlier stays. It reports false if the flush is due already, or if too many are waiting.
func (c *Cache) adoptFlush(kind record.Kind, at engine.Time, prefix []byte) bool {
	f := &c.flushes
	f.mu.Lock()
	defer f.mu.Unlock()
	waiting := f.schedule.All
	if kind == record.DelayedPrefixFlush {
		waiting = f.schedule.Prefixes[string(prefix)]
	}
	switch {
	case at.Passed(max(f.now, c.hub.Now())):
		return false
	case waiting != engine.Never && waiting <= at:
		return true
	case kind == record.DelayedFlush:
		f.schedule.All = at
	case !f.schedule.AddPrefix(prefix, at):
		return false
	}
	c.logControl(kind, at, prefix)
	return true
}

// flushTime returns when a flush with this delay is due, or Never for at once.
func (c *Client) flushTime(delay int64) engine.Time {
	if delay <= 0 || delay > maxRelativeExptime && delay <= int64(c.Now()) {
		return engine.Never
	}
	return c.Expiry(delay)
}

// MayFlush returns OK unless a flush must be refused before any node has run it.
func (c *Client) MayFlush() engine.Status {
	switch {
	case c.Role != auth.Full:
		return Denied
	case c.cache.config.ForbidFlush:
		return Forbidden
	case c.inGroup && c.cache.rules.RefuseMoved && c.handle.gate.Verdict == Moved:
		return Moved
	}
	return engine.OK
}

func (c *Client) admitFlush() engine.Status {
	if status := c.AdmitWrite(); status != engine.OK {
		return status
	}
	if c.cache.config.ForbidFlush {
		return Forbidden
	}
	c.ChargeWholeCache()
	return engine.OK
}

// Flush empties the cache now, or after a delay that is read as an exptime.
func (c *Client) Flush(delay int64) engine.Status {
	c.Counters.Inc(stats.CmdFlush)
	if status := c.admitFlush(); status != engine.OK {
		return status
	}
	f := &c.cache.flushes
	f.mu.Lock()
	defer f.mu.Unlock()
	f.schedule.All = c.flushTime(delay)
	if f.schedule.All == engine.Never {
		c.cache.removeAll()
	}
	c.cache.logControl(record.DelayedFlush, f.schedule.All, nil)
	return engine.OK
}

// FlushPrefix is Flush for one prefix. It gives NotFound if that has no items,
// unless it is the empty one, and NoMemory if too many are waiting.
func (c *Client) FlushPrefix(prefix []byte, delay int64) engine.Status {
	c.Counters.Inc(stats.CmdFlushPrefix)
	if status := c.admitFlush(); status != engine.OK {
		return status
	}
	c.cache.hub.Detail.Forget(prefix)
	if at := c.flushTime(delay); at != engine.Never {
		return c.cache.schedulePrefixFlush(prefix, at)
	}
	f := &c.cache.flushes
	f.mu.Lock()
	defer f.mu.Unlock()
	c.cache.estimator.PrefixFlushed(prefix, c.Now())
	switch found := c.cache.engine.FlushPrefix(prefix); {
	case found && c.Relayed:
		f.preempted.note(prefix, c.Now())
	case !found && len(prefix) > 0 && (c.Relayed || !f.preempted.has(prefix, c.Now())):
		return engine.NotFound
	}
	if _, waiting := f.schedule.Prefixes[string(prefix)]; waiting {
		delete(f.schedule.Prefixes, string(prefix))
		c.cache.logControl(record.DelayedPrefixFlush, engine.Never, prefix)
	}
	return engine.OK
}

func (c *Cache) schedulePrefixFlush(prefix []byte, at engine.Time) engine.Status {
	// This visits every shard, so it comes before the lock, which all workers need each second.
	if _, found := c.engine.Prefix(prefix); !found && len(prefix) > 0 {
		return engine.NotFound
	}
	f := &c.flushes
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.schedule.AddPrefix(prefix, at) {
		return engine.NoMemory
	}
	c.logControl(record.DelayedPrefixFlush, at, prefix)
	return engine.OK
}

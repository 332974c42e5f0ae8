package cache

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/cache/changelog"
	"github.com/quiver-cache/quiver/internal/record"
)

const (
	// maxLostBytes bounds the keys that a replica remembers to have lost.
	maxLostBytes = 4 << 20
	// A replica may take one part in marginParts more memory than its master.
	marginParts = 16
	// An item that is being read is reported to the replicas once in usePeriod seconds,
	// and a worker reports usesPerSecond at most.
	usePeriod, usesPerSecond = 16, 20_000
)

// member is the part of a cache that only a member of a replication group has.
type member struct {
	log *changelog.Log
	// ship sends the replicas what is new in the log. It never waits.
	ship func(wrote bool)
	// following says that the cache is a master's copy, and logs nothing of its own.
	following atomic.Bool
	// clears counts the times that it has been discarded.
	clears atomic.Uint64
	// commit is that of the latest term, and follows counts the times that the cache has stopped leading.
	commit  atomic.Pointer[Commit]
	follows atomic.Uint64
	// fence is the latest that has been logged or heard of, and onFence is told of those from a master.
	fence   atomic.Uint64
	onFence atomic.Pointer[func(revision uint64)]

	// lost has the keys that have left a copy although the log has them. Other
	// replicas keep those, and would never hear of their deletion from this member.
	losing    sync.Mutex
	lost      map[string]struct{}
	lostBytes int
	// lossy says that there were too many to remember.
	lossy atomic.Bool
}

// Log returns the changes of a cache that is in a group.
func (c *Cache) Log() *changelog.Log { return c.log }

// OnLogged has ship called after each round in which a worker has written, or has heard
// from a replica. It must not wait. No worker may be running yet.
func (c *Cache) OnLogged(ship func(wrote bool)) { c.ship = ship }

// lead makes the cache its own master. No client is writing yet.
func (c *Cache) lead() {
	if !c.following.Load() {
		return
	}
	c.leading.Lock()
	defer c.leading.Unlock()
	c.log.MarkAllChanged() // Another replica may lack the end of the last master's log.
	c.engine.SetFeed(c.log)
	c.following.Store(false)
	c.logLosses()
	c.setMargin(false)
	c.runClock(true)
}

// follow stops all that changes the cache or its log by itself.
func (c *Cache) follow() {
	if c.log != nil && !c.following.Load() {
		c.leading.Lock()
		defer c.leading.Unlock()
		c.runClock(false)
		c.following.Store(true)
		c.follows.Add(1)
		c.outflow = nil
		c.engine.SetFeed(nil)
	}
}

// Lossy reports whether the cache has lost more keys than it can tell its replicas of, should it lead.
func (c *Cache) Lossy() bool { return c.lossy.Load() }

func (c *Cache) noteEviction(item *engine.Item) {
	if c.following.Load() {
		c.lose(item.Key)
	}
	if !c.config.ForbidWatch {
		c.hub.Evicted(item)
	}
}

func (c *Cache) lose(key []byte) {
	c.losing.Lock()
	defer c.losing.Unlock()
	const overhead = 48
	if _, known := c.lost[string(key)]; known || c.lossy.Load() {
		return
	}
	if c.lost == nil {
		c.lost = map[string]struct{}{}
	}
	c.lost[string(key)], c.lostBytes = struct{}{}, c.lostBytes+len(key)+overhead
	if c.lostBytes > min(maxLostBytes, int(c.log.Size()/4)) {
		c.lost = nil
		c.lossy.Store(true)
	}
}

func (c *Cache) takeLosses() map[string]struct{} {
	c.losing.Lock()
	defer c.losing.Unlock()
	lost := c.lost
	c.lost, c.lostBytes = nil, 0
	c.lossy.Store(false)
	return lost
}

func (c *Cache) logLosses() {
	handle := c.engine.NewHandle()
	for key := range c.takeLosses() {
		req := engine.Request{Key: []byte(key), Options: engine.Peek | engine.NoValue | engine.AnyType}
		if handle.Get(&req, new(engine.Item)) == engine.NotFound {
			c.log.Remove(req.Key)
		}
	}
}

// margin is what a replica may take beyond its limits.
type margin struct{ memoryBytes, stickyBytes int64 }

// setMargin gives a replica room for all that a master holds under the same limits. Its
// items lie differently in memory, and without a margin it would choose victims of its own.
func (c *Cache) setMargin(on bool) {
	c.changingLimits.Lock()
	defer c.changingLimits.Unlock()
	if c.flash != nil {
		c.flash.SetLeading(!on)
	}
	limits := c.Limits()
	var m margin
	if on {
		// A small cache needs more than its share, for pages that are partly filled.
		share := func(bytes, part int64) int64 { return bytes/part + min(bytes, 2<<20) }
		m.memoryBytes = share(limits.MemoryBytes, marginParts)
		if limits.StickyBytes > 0 {
			m.stickyBytes = share(limits.StickyBytes, 4) + int64(limits.MaxItemBytes)
			m.memoryBytes = max(m.memoryBytes, limits.StickyBytes+m.stickyBytes-limits.MemoryBytes)
		}
		if c.config.NoEviction {
			m.memoryBytes = max(m.memoryBytes, share(limits.MemoryBytes, 4))
		}
	}
	if on || c.stated.Load() != nil {
		_ = c.applyLimits(limits, m) // An engine that cannot grow keeps the limits that it has.
	}
}

// applyLimits needs changingLimits.
func (c *Cache) applyLimits(limits engine.Limits, m margin) error {
	raised := limits
	raised.MemoryBytes += m.memoryBytes
	raised.StickyBytes += m.stickyBytes
	if err := c.engine.SetLimits(raised); err != nil {
		return err
	}
	c.margin = m
	c.estimator.SetLimits(limits)
	if m == (margin{}) {
		c.stated.Store(nil)
	} else {
		c.stated.Store(&limits)
	}
	return nil
}

// reportUse tells the replicas that a key is being read, so that a successor does not evict it first.
func (h *Handle) reportUse(key []byte) {
	if h.usesLeft > 0 && h.gate.Verdict == engine.OK {
		h.usesLeft--
		h.cache.log.Used(key)
	}
}

// reportCollectionUse is reportUse for a read that does not tell when the last one was.
func (h *Handle) reportCollectionUse(key []byte) {
	hash := h.cache.log.Hash(key)
	slot, stamp := &h.reported[hash%uint64(len(h.reported))], hash+uint64(h.Now/usePeriod)
	if *slot != stamp {
		*slot = stamp
		h.reportUse(key)
	}
}

// Mirror applies a master's records to the cache. One goroutine at a time may use it.
type Mirror struct {
	// Skew is how many seconds this server's clock is ahead of the one in the records.
	Skew int64

	cache   *Cache
	applier *record.Applier
	// These serve reclaim.
	handle     engine.Handle
	cursor     uint64
	passesLeft int
	// putBackLimits is set during a full copy.
	putBackLimits func()
}

// NewMirror is for a cache that does not lead. The caller must Close it before the cache does.
func (c *Cache) NewMirror() *Mirror {
	c.setMargin(true)
	handle := c.newBlockingHandle()
	m := &Mirror{cache: c, handle: handle, applier: record.NewApplier(c.engine, handle)}
	m.applier.KeepOld = true
	m.applier.Control, m.applier.Shift, m.applier.Lost = m.control, m.shift, c.lose
	return m
}

// SetCopying says whether the records are those of a full copy. That may hold what
// the master stored under higher limits than it has now.
func (m *Mirror) SetCopying(copying bool) {
	if m.putBackLimits != nil {
		m.putBackLimits()
	}
	m.applier.Copying, m.applier.Widen, m.putBackLimits = copying, nil, nil
	if copying {
		m.applier.Flushed = true // The old copy has just been discarded.
		m.applier.Widen = m.cache.ChangeLimits
		m.putBackLimits = m.applier.Widen.Raise(engine.Limits{MaxElementBytes: record.MostElementBytes})
	}
}

// Apply is [record.Applier.Apply].
func (m *Mirror) Apply(records []byte) error {
	m.reclaim(len(records))
	return m.applier.Apply(records)
}

// reclaim frees flushed items faster than records bring new ones, once the margin is in
// use. The engine's own sweep is slower, and it would evict live items meanwhile.
func (m *Mirror) reclaim(recordBytes int) {
	const itemsPerKiB = 32
	if m.applier.Flushed {
		m.applier.Flushed, m.passesLeft = false, 2 // The pass that is under way has missed some.
	}
	for items := recordBytes * itemsPerKiB >> 10; items > 0 && m.passesLeft > 0; items -= engine.MaxScanCount {
		if memory := m.cache.Memory(); memory.Free > memory.Limit/marginParts {
			return
		}
		m.cursor, _ = m.handle.Scan(m.cursor, min(items, engine.MaxScanCount), func(*engine.Item) {})
		if m.cursor == 0 {
			m.passesLeft--
		}
		m.handle.Maintain(0, 1)
	}
}

// Close drops an item whose records have not all come.
func (m *Mirror) Close() {
	m.applier.Abandon()
	m.SetCopying(false)
}

// shift turns a time of the master's into one of this server's.
func (m *Mirror) shift(t engine.Time) engine.Time { return shiftTime(t, m.Skew) }

func shiftTime(t engine.Time, seconds int64) engine.Time {
	if t == engine.Never || t == engine.Expired || t == engine.Sticky {
		return t
	}
	return engine.Time(min(max(int64(t)+seconds, int64(engine.Expired)), int64(engine.Sticky-1)))
}

func (m *Mirror) control(c *record.Control) error {
	switch c.Kind {
	case record.CASBound: // The applier has obeyed it.
		return nil
	case record.Fence: // This may wait for the workers, which need the lock below.
		m.cache.hearFence(c.Numbers[0])
		return nil
	}
	f := &m.cache.flushes
	f.mu.Lock()
	defer f.mu.Unlock()
	switch at := m.shift(c.Time); {
	case c.Kind == record.Position:
		// A copy's items expire at this place in the log, and no sooner: a touch may be on its way.
		m.cache.engine.Tick(min(at, m.cache.hub.Now()+1))
	case c.Kind == record.DelayedFlush:
		f.schedule.All = at
	case c.Kind != record.DelayedPrefixFlush:
		return errors.New("the master sent a record that belongs to a snapshot")
	case at == engine.Never:
		delete(f.schedule.Prefixes, string(c.Data))
	case !f.schedule.AddPrefix(c.Data, at):
		return errors.New("the master sent too many delayed flushes")
	}
	return nil
}

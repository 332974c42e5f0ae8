package statemachine

import (
	"time"

	"github.com/quiver-cache/quiver/engine"
)

const (
	// An upload that is within smallUploadBytes of its end never waits for a turn.
	smallUploadBytes = 32 << 10

	// A worker looks at the engine's memory after writing so many bytes, where
	// each item counts for itemOverheadBytes more than its value.
	memoryCheckBytes  = 64 << 10
	itemOverheadBytes = 128

	// storeHoldTime is long enough for readers that have just stopped to be found stalled, and closed.
	storeHoldTime = stallTime + 2*settleTime
)

// extend gives a draft its next piece, or its first if that was postponed. If
// it cannot, it returns what the connection needs.
func (c *conn) extend() need {
	draft := &c.session.Cache.Upload.Draft
	switch {
	case !c.session.Cache.Upload.Postponed() && !c.mayExtendFreely() && c.session.CanWait() && !c.takeUploadTurn():
		return needUploadTurn
	case !c.session.Cache.Extend():
		return needMemory
	}
	if c.holder.need.suspends() {
		c.holder.endWait(c.worker.hub.Clock())
	}
	c.worker.noteWritten(len(draft.Space))
	return needNothing
}

// mayExtendFreely is true while little is in flight, and touches nothing that is
// shared. It supposes that all holders are uploads like this one, and that each
// worker has as many, so that a crowd queues early and in the order of its arrival.
func (c *conn) mayExtendFreely() bool {
	w, rest := c.worker, int64(c.session.Cache.Upload.Draft.Unreserved)
	uploads := int64(1 + len(w.holders)*len(w.hub.Recorders))
	return rest <= smallUploadBytes || w.memory.Pinned+rest*uploads <= w.memory.Limit/8 || c.hasTurnAt(cacheMemory)
}

// takeUploadTurn lets all uploads go on while they fit five eighths of the memory
// together. If more want in, they get a third of it at a time: those that finish
// become items that may not be evicted yet, which leaves less for the rest.
func (c *conn) takeUploadTurn() bool {
	w := c.worker
	w.memory = c.worker.cache.Memory()
	if c.mayExtendFreely() {
		return true
	}
	demand := c.queueFor(cacheMemory, int64(c.session.Cache.Upload.Size), w.memory.Limit/3)
	return c.hasTurnAt(cacheMemory) || demand <= w.memory.Limit/8*5
}

// awaitMemory has a body wait for what it needs, or refuses it if that is of no use.
func (c *conn) awaitMemory(need need) (next state, wait bool) {
	if !c.session.CanWait() || need == needMemory && (c.session.WaitedInVain || !c.worker.cache.PinsMatter()) {
		return c.outOfMemory()
	}
	return c.suspend(need, stateNread)
}

func (w *Worker) noteWritten(bytes int) {
	w.uncheckedBytes += bytes
	if w.uncheckedBytes >= memoryCheckBytes {
		w.checkMemory()
	}
}

// checkMemory raises the alarm if this worker's writes are about to evict items
// while much is pinned.
func (w *Worker) checkMemory() {
	w.uncheckedBytes, w.memory = 0, w.cache.Memory()
	if w.memory.Pinned < w.memory.Limit/3 {
		w.heldStoresAt = time.Time{}
	}
	if !pinsCrowd(w.memory) {
		return
	}
	now := w.hub.Clock()
	if now.Sub(w.alarmedAt) >= surveyInterval {
		w.alarmedAt = now
		w.arbiter.raiseAlarm(now, true)
	}
	// Readers may pin memory faster than they can be found stalled, and the writes
	// of that time would evict all the rest. So those wait, once for each such crowd.
	// Uploads that are under way do not count: their turns bound them.
	excess := w.memory.Pinned - w.memory.Limit/2
	if excess > 0 && w.heldStoresAt.IsZero() && excess > w.arbiter.queues[cacheMemory].totalDemand() {
		w.heldStoresAt, w.holdingStores, w.nextSurvey = now, true, time.Time{}
	}
}

// pinsCrowd reports whether the cache is full, and has more pinned than stalled clients may hold.
func pinsCrowd(memory engine.Memory) bool {
	return memory.Free < memory.Limit/8 && memory.Pinned > memory.Limit/stalledShareParts
}

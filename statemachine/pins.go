package statemachine

import (
	"time"

	"github.com/quiver-cache/quiver/engine"
)

// Pinned memory cannot be evicted, so writes to a full cache evict other items in
// its place, and at last the hot ones. Writers therefore watch how much is pinned.
const (
	// A worker looks at the engine's memory after writing so many bytes, where
	// each item counts for cache.ItemOverheadBytes more than its value.
	memoryCheckBytes = 64 << 10

	// maxStoreHold ends a hold on stores when the pins have no owner that can be closed.
	maxStoreHold = 2 * slowReplyTime
)

// pinsCrowd reports whether the cache is full, and has more pinned than stalled clients may hold.
func (w *Worker) pinsCrowd(memory engine.Memory) bool {
	return memory.Free < memory.Limit/8 && memory.Pinned > memory.Limit/stalledShareParts && w.cache.Evicts()
}

// pinsOverflow reports whether further writes would soon evict hot items.
func (w *Worker) pinsOverflow(memory engine.Memory) bool {
	return w.pinsCrowd(memory) && memory.Pinned > memory.Limit/5*2
}

// readersOverflow is pinsOverflow with readers to blame. Uploads have a bound of their own.
func (w *Worker) readersOverflow(memory engine.Memory) bool {
	return w.pinsOverflow(memory) && memory.Pinned-w.arbiter.uploads.held.Load() > memory.Limit/3
}

func (w *Worker) noteWritten(bytes int) {
	w.handle.PutAllowance -= bytes
	if w.handle.PutAllowance <= 0 {
		w.checkMemory()
	}
}

// checkMemory decides whether stores must wait. While they must, it runs for each of them.
func (w *Worker) checkMemory() {
	if w.cache.FlashBehind() && !w.awaitingFlash {
		w.awaitingFlash, w.nextSurvey = true, time.Time{}
	}
	w.checkPins()
	w.handle.PutAllowance = memoryCheckBytes
	if w.holdsStores() {
		w.handle.PutAllowance = 0
	}
}

// checkPins raises the alarm if this worker's writes are about to evict items while
// much is pinned. If readers have too much, stores wait until they have less.
func (w *Worker) checkPins() {
	memory := w.cache.Memory()
	overflow := w.readersOverflow(memory)
	if !overflow {
		w.holdingStores, w.heldStoresAt = false, time.Time{}
	}
	if !w.pinsCrowd(memory) {
		return
	}
	now := w.hub.Clock()
	if now.Sub(w.alarmedAt) >= surveyInterval {
		w.alarmedAt = now
		w.arbiter.raiseAlarm(now, true)
	}
	if overflow && w.heldStoresAt.IsZero() {
		w.holdingStores, w.heldStoresAt, w.nextSurvey = true, now, time.Time{}
	}
}

// reviewStoreHold lets stores go on once the readers have less, or have been waited for in vain.
func (w *Worker) reviewStoreHold(now time.Time) {
	if !w.readersOverflow(w.cache.Memory()) {
		w.holdingStores, w.heldStoresAt = false, time.Time{}
	} else if now.Sub(w.heldStoresAt) >= maxStoreHold {
		w.holdingStores = false
	}
}

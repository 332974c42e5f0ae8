package statemachine

import (
	"time"

	"github.com/quiver-cache/quiver/internal/observe/stats"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/wire"
)

const (
	// While writes evict items, clients that have stalled for stallTime may hold one part
	// in stalledShareParts of the cache. TCP hides a slow reader's progress for seconds.
	stallTime         = 10 * time.Second
	stalledShareParts = 6
	// A client that has stalled for urgentStallTime may hold nothing that is needed now.
	urgentStallTime = 2 * time.Second
	// While readers pin too much, one that has been at it for slowReplyTime may be closed even if it moves.
	slowReplyTime = time.Second
	// maxMemoryWait is how long a command waits for memory before it is refused.
	maxMemoryWait = 10 * time.Second
	// maxRelayedWait takes its place for another node's call. After a second that node would fail all its calls.
	maxRelayedWait = 500 * time.Millisecond

	surveyInterval  = 10 * time.Millisecond
	closesPerSurvey = 64
	// A blocked reply is tried again after at least minProbeTime, because epoll
	// reports room only when a third of the socket's buffer is free.
	minProbeTime = 40 * time.Millisecond
	maxProbeTime = time.Second
)

var stallReasons = [resources]string{
	pinnedMemory: "it reads too slowly while holding cache memory that others need",
	uploadMemory: "it has stalled while holding cache memory that others need",
	bufferBudget: "it has stalled while holding buffers that others need",
}

// poke has the worker survey its holders at once. Any goroutine may call it.
func (w *Worker) poke() {
	if w.pokePending.CompareAndSwap(false, true) {
		w.Post(func() {
			w.pokePending.Store(false)
			w.nextSurvey, w.surveying = time.Time{}, true
		})
	}
}

// wantsSurvey is false on a worker whose requests all end within their turn.
func (w *Worker) wantsSurvey() bool { return len(w.holders) > 0 || w.surveying || w.holdsStores() }

// survey resumes the holders that can go on, and closes those that must go.
func (w *Worker) survey(now time.Time) {
	w.reviewStoreHold(now)
	w.reviewFlashHold(now)
	w.visitHolders(now)
	own, restless := w.describeHolders(now)
	w.nextSurvey = now.Add(surveyInterval)
	writing := w.needsCacheMemory(&own)
	if writing || own.resources[uploadMemory].waiters+own.resources[bufferBudget].waiters > 0 {
		w.arbiter.raiseAlarm(now, writing)
	}
	w.surveying = w.arbiter.alarmed(now)
	if w.surveying {
		w.arbitrate(own, now)
	} else if !restless && !w.holdingStores {
		w.nextSurvey = now.Add(time.Second)
	}
	if w.awaitingFlash {
		w.nextSurvey = now.Add(flashPollTime)
	}
}

// needsCacheMemory reports whether writes wait, or may be going on unseen: those of a
// replica are made by no worker, so it is enough that this worker's stalled clients hold more than their share.
func (w *Worker) needsCacheMemory(own *report) bool {
	memory := w.cache.Memory()
	share := memory.Limit / stalledShareParts / int64(len(w.arbiter.workers))
	return (own.heldStores > 0 || own.stalledBytes > share) && w.pinsCrowd(memory)
}

// eachHolder calls visit for the holders that are not running, which it may drive or close.
func (w *Worker) eachHolder(visit func(*conn)) {
	w.visiting = append(w.visiting[:0], w.holders...)
	for _, c := range w.visiting {
		if c.holder.place > 0 && !c.waitsForServer() {
			visit(c)
		}
	}
	clear(w.visiting)
}

func (w *Worker) visitHolders(now time.Time) {
	starved := false
	w.eachHolder(func(c *conn) {
		if c.need == needMemory && starved { // What one could not get, the next cannot either.
			return
		}
		if c.mayResume(now) || c.dueForProbe(now) {
			c.drive()
			starved = starved || c.need == needMemory
		} else {
			c.reviewTurns(now)
		}
	})
}

func (c *conn) mayResume(now time.Time) bool {
	budget := c.worker.buffers.Budget()
	switch c.need {
	case needStores:
		return !c.mustHold()
	case needUploadTurn:
		return c.mayExtend()
	case needMemory, needReadRoom:
		return true
	case needBuffers:
		return budget.Available() >= int64(c.session.WantedBytes)
	case needReader:
		return !c.mustAwaitReader(now)
	case needReadAheadTurn:
		return budget.ExtraBytes() < budget.Limit()/commonBudgetParts
	case needReadAheadBuffers:
		return budget.Available() >= wire.BacklogChunkBytes
	default:
		return false
	}
}

// dueForProbe tries a blocked reply less often the longer it has stalled.
func (c *conn) dueForProbe(now time.Time) bool {
	h := &c.holder
	return c.state == stateMwrite && now.Sub(h.ran) >= max(minProbeTime, min(h.ran.Sub(h.stalledSince), maxProbeTime))
}

// describeHolders also reports whether any holder's state may change soon.
func (w *Worker) describeHolders(now time.Time) (own report, restless bool) {
	for _, c := range w.holders {
		h := &c.holder
		since, began := c.stalledSince(now), h.began
		if c.waitsForServer() {
			began = now
		}
		for r := range resources {
			if !h.mayStall(r) {
				continue
			}
			own.resources[r].add(usage{holders: 1, oldest: since, began: began, worker: w})
			if r != bufferBudget && now.Sub(since) >= stallTime {
				own.stalledBytes += int64(h.holds[r])
			}
		}
		restless = restless || now.Sub(since) < maxProbeTime || h.need != needNothing
		switch h.need {
		case needStores:
			own.heldStores++
		case needUploadTurn:
			own.resources[uploadMemory].waiters++
		case needMemory, needReadRoom:
			own.resources[pinnedMemory].waiters++
			own.resources[uploadMemory].waiters++
		case needBuffers:
			own.resources[bufferBudget].waiters++
			own.wantedBytes = max(own.wantedBytes, int64(c.session.WantedBytes))
		case needReadAheadBuffers:
			own.resources[bufferBudget].waiters++
			own.wantedBytes = max(own.wantedBytes, wire.BacklogChunkBytes)
		}
		if h.need.readsAhead() {
			own.readingAhead++
		}
	}
	return own, restless
}

// stalledSince puts a connection that waits for the server behind all others.
func (c *conn) stalledSince(now time.Time) time.Time {
	if c.waitsForServer() {
		return now.Add(maxAllowance)
	}
	return c.holder.stalledSince
}

// arbitrate closes this worker's clients for as long as they are the ones that must go.
func (w *Worker) arbitrate(own report, now time.Time) {
	for range closesPerSurvey {
		all, complete := w.arbiter.exchange(w, own, now)
		if !complete {
			return
		}
		r, found := w.chooseResource(&all, now)
		if !found || all.resources[r].worker != w {
			if found {
				all.resources[r].worker.poke()
			}
			w.endHopelessWaits(&all, now)
			return
		}
		w.closeLongestStalled(r, now)
		own, _ = w.describeHolders(now)
	}
	w.nextSurvey = now
}

// chooseResource finds the resource whose longest stalled holder is the next to go.
func (w *Worker) chooseResource(all *overview, now time.Time) (chosen resource, found bool) {
	for r := range resources {
		if w.mustClose(all, r, now) && (!found || all.resources[r].oldest.Before(all.resources[chosen].oldest)) {
			chosen, found = r, true
		}
	}
	return chosen, found
}

// mustClose decides about the client that has stalled longest on a resource.
func (w *Worker) mustClose(all *overview, r resource, now time.Time) bool {
	use, memory := &all.resources[r], w.cache.Memory()
	stalled := now.Sub(use.oldest)
	switch {
	case use.holders == 0:
		return false
	case r == bufferBudget:
		return use.waiters > 0 && stalled >= urgentStallTime && w.buffers.Budget().Available() < all.wantedBytes
	case r == pinnedMemory && !w.cache.Evicts() && w.cache.Flash() == nil: // The item would stay without its reader.
		return false
	case r == pinnedMemory && all.evicting && w.readersOverflow(memory):
		return now.Sub(use.began) >= slowReplyTime
	case all.evicting && w.pinsOverflow(memory) && r == uploadMemory && stalled >= urgentStallTime:
		return true
	case all.evicting && w.pinsCrowd(memory) && all.stalledBytes > memory.Limit/stalledShareParts:
		return stalled >= stallTime
	default: // Only those who wait can tell how much is enough, so they get a try after each.
		return use.waiters > 0 && stalled >= urgentStallTime && now.Sub(all.lastClose[r]) >= 2*surveyInterval
	}
}

// closeLongestStalled gives that connection a last turn, and closes it unless it makes progress.
func (w *Worker) closeLongestStalled(r resource, now time.Time) {
	var victim *conn
	for _, c := range w.holders {
		if c.holder.mayStall(r) && (victim == nil || c.stalledSince(now).Before(victim.stalledSince(now))) {
			victim = c
		}
	}
	h, since := &victim.holder, victim.holder.stalledSince
	victim.drive()
	if !h.mayStall(r) || !victim.stalledSince(now).Equal(since) {
		return
	}
	w.arbiter.noteClose(r, now)
	victim.kick(stats.StallKicks, stallReasons[r], h.holds[r], now.Sub(since))
}

// endHopelessWaits refuses the commands for which no memory will come free, and
// closes a client whose unread replies and unfinished request can only hang.
func (w *Worker) endHopelessWaits(all *overview, now time.Time) {
	readers, uploads, buffers := &all.resources[pinnedMemory], &all.resources[uploadMemory], &all.resources[bufferBudget]
	cacheMayFree := readers.holders+uploads.holders > 0
	if !w.cache.Evicts() { // Only the close of an upload frees any.
		cacheMayFree = uploads.holders > 0 && now.Sub(uploads.oldest) >= turnIdleTime
	}
	refused := false
	w.eachHolder(func(c *conn) {
		h := &c.holder
		waited := now.Sub(h.needSince)
		timedOut := waited >= maxMemoryWait || c.session.Cache.Relayed && waited >= maxRelayedWait
		switch c.need {
		case needUploadTurn, needReadRoom:
			if timedOut {
				c.tryLastTime()
			}
		case needMemory:
			// What one refusal frees may be enough for the next.
			if timedOut || !cacheMayFree && !refused {
				refused = h.holds[uploadMemory] > 0
				c.tryLastTime()
			}
		case needBuffers:
			if timedOut || buffers.holders+all.readingAhead == 0 && !refused {
				refused = h.holds[bufferBudget] > 0
				c.tryLastTime()
			}
		case needReadAheadBuffers:
			// Others may hold a little for ever, so one that has most of it does not outwait them.
			stuck, held := now.Sub(h.progressed), h.holds[bufferBudget]
			if buffers.holders == 0 && stuck >= urgentStallTime || stuck >= maxMemoryWait && int64(held) > c.worker.buffers.Budget().Limit()/2 {
				c.kick(stats.ReadAheadKicks, "it sent more than read_buf_mem_limit allows without reading its replies", held, stuck)
			}
		}
	})
}

func (c *conn) tryLastTime() {
	c.session.WaitedInVain = true
	c.holder.endWait(c.worker.hub.Clock())
	c.worker.nextSurvey = time.Time{}
	c.drive()
}

func (c *conn) kick(counter stats.Counter, reason string, held int, stalled time.Duration) {
	c.worker.counters.Inc(counter)
	c.worker.hub.Log.Warn().Int("conn", c.session.Cache.ID).Stringer("peer", c.session.Cache.Peer).Str("reason", reason).
		Int("held_bytes", held).Int64("stalled_ms", stalled.Milliseconds()).Msg("closing connection")
	c.session.End(protocol.EndedInError)
	c.closeNow()
}

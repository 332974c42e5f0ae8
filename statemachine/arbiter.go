package statemachine

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// alarmTime is how long the alarm lasts after it was last raised.
	alarmTime = 100 * time.Millisecond
	// settleTime lets clients that have paused together resume together, before
	// the writes of the first one count against the rest.
	settleTime = 50 * time.Millisecond
)

// arbiter is what the workers of a server share to agree on which stalled client
// must go. A worker that needs memory raises the alarm. While that lasts, each
// reports on its own connections, and only the one that has the longest stalled
// closes it. Without an alarm or a queue, nobody takes a lock.
type arbiter struct {
	uploads uploadTotals
	// Pipelines have a queue of their own, because one may keep its turn for long.
	uploadTurns, longLineTurns, pipelineTurns turnQueue

	// alarmEnd is a Unix time in nanoseconds. It is written under the lock.
	alarmEnd atomic.Int64

	mu      sync.Mutex
	workers []*Worker
	// reports has one for each worker, which is nil until it has heard of this alarm.
	reports []*report
	// Writes have been evicting items from firstWrite until lastWrite.
	firstWrite, lastWrite time.Time
	// lastClose is when a client was last closed for a resource.
	lastClose [resources]time.Time
}

// report is one worker's account of its holders, or the sum of them all.
type report struct {
	time      time.Time
	resources [resources]usage
	// stalledBytes is what clients that have stalled hold of the cache. A value that
	// several of them pin counts for each.
	stalledBytes int64
	// wantedBytes is the most that any connection waits for of the buffer budget.
	wantedBytes int64
	// readingAhead counts those that wait to read ahead, which ends one way or the other.
	readingAhead int
	// heldStores counts the stores that the worker holds back. It is not summed.
	heldStores int
}

type usage struct {
	// holders counts those that may stall, and so will either finish or be closed.
	holders int
	// oldest is the earliest stalledSince among them. That connection became a holder
	// at began, and worker has it.
	oldest, began time.Time
	worker        *Worker
	// waiters counts the connections that wait for the resource.
	waiters int
}

func (u *usage) add(other usage) {
	if other.holders > 0 && (u.holders == 0 || other.oldest.Before(u.oldest)) {
		u.oldest, u.began, u.worker = other.oldest, other.began, other.worker
	}
	u.holders += other.holders
	u.waiters += other.waiters
}

// overview is the state of the whole server during an alarm.
type overview struct {
	report
	// evicting says that writes have been pushing items out for settleTime.
	evicting  bool
	lastClose [resources]time.Time
}

func (a *arbiter) addWorker(w *Worker) {
	a.workers, a.reports = append(a.workers, w), append(a.reports, nil)
}

func (a *arbiter) alarmed(now time.Time) bool { return now.UnixNano() < a.alarmEnd.Load() }

// raiseAlarm starts the alarm or prolongs it. Writing says that the cause is a write to a full cache.
func (a *arbiter) raiseAlarm(now time.Time, writing bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if writing {
		if now.Sub(a.lastWrite) >= alarmTime {
			a.firstWrite = now
		}
		a.lastWrite = now
	}
	begins := !a.alarmed(now)
	// First, because a worker that is poked looks at it without the lock.
	a.alarmEnd.Store(max(a.alarmEnd.Load(), now.Add(alarmTime).UnixNano()))
	if begins {
		clear(a.reports)
		a.pokeAll()
	}
}

func (a *arbiter) pokeAll() {
	for _, w := range a.workers {
		w.poke()
	}
}

// exchange takes a worker's report. It returns the sum of all, once each worker has made one.
func (a *arbiter) exchange(w *Worker, own report, now time.Time) (all overview, complete bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	first := a.reports[w.index] == nil
	own.time = now
	w.report, a.reports[w.index] = own, &w.report
	complete = true
	for index, r := range a.reports {
		// A worker may have seen the alarm end just before another prolonged it.
		if r == nil || now.Sub(r.time) >= alarmTime/2 {
			a.workers[index].poke()
		}
		if r == nil {
			complete = false
			continue
		}
		for i := range resources {
			all.resources[i].add(r.resources[i])
		}
		all.stalledBytes += r.stalledBytes
		all.wantedBytes = max(all.wantedBytes, r.wantedBytes)
		all.readingAhead += r.readingAhead
	}
	if first && complete {
		a.pokeAll() // The others have been waiting for this one.
	}
	all.evicting = now.Sub(a.lastWrite) < alarmTime && now.Sub(a.firstWrite) >= settleTime
	all.lastClose = a.lastClose
	return all, complete
}

func (a *arbiter) noteClose(r resource, now time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.lastClose[r] = now
}

package statemachine

import (
	"time"

	"github.com/quiver-cache/quiver/internal/observe/stats"
)

// A connection that ends its turn with memory in hand is a holder. One that waits
// for its peer makes progress by moving progressBytes. It has stalled since it last
// did, less an allowance for peers that read in bursts, as TCP makes slow ones do.
const (
	progressBytes = 4 << 10
	// Each progressBytes earn progressAllowance, so a burst lasts as long as it would take at 32 KiB a second.
	progressAllowance = 125 * time.Millisecond
	maxAllowance      = 2 * time.Second
)

// resource is a kind of memory that connections compete for.
type resource uint8

const (
	// pinnedMemory is the cache memory of values that are being sent.
	pinnedMemory resource = iota
	// uploadMemory is the cache memory of values that are being received.
	uploadMemory
	// bufferBudget is held by large input, selections and other state of long commands.
	bufferBudget
	resources
)

// need is what a connection waits for, other than its peer.
type need uint8

const (
	needNothing need = iota
	// needStores waits until the worker stops holding stores back.
	needStores
	needUploadTurn
	// needMemory follows a NoMemory from the engine.
	needMemory
	// needReadRoom waits for other connections to unpin the memory for a value that is on flash.
	needReadRoom
	// needBuffers waits for Session.WantedBytes of the buffer budget.
	needBuffers

	// With the rest, replies are blocked and the peer may be blocked in writing too.

	// needReader waits for the peer to read, before more of a pipeline is read ahead.
	needReader
	needReadAheadTurn
	needReadAheadBuffers
)

func (n need) readsAhead() bool { return n >= needReader }

// suspends reports whether the connection ignores its peer meanwhile.
func (n need) suspends() bool { return n != needNothing && !n.readsAhead() }

// holder is what a worker knows of a connection that holds memory or waits for some.
// It is zero for any other.
type holder struct {
	// place is one more than the connection's index among its worker's holders.
	place int
	// holds is how much of each resource it had at the end of its last turn.
	holds [resources]int
	// announced is the full length of the value that it was receiving then.
	announced int

	// began is when it became a holder, and ran when its last turn ended.
	began, ran time.Time
	// progressed is when it last made progress, and replied when that was by reading replies.
	progressed, replied time.Time
	// stalledSince is progressed plus the allowance, so it may lie ahead.
	stalledSince time.Time
	// received and sent are the bytes that have yet to count as progress.
	received, sent int

	// need is what its last turn ended in want of, and needSince when that began.
	need      need
	needSince time.Time
}

// endTurn brings the worker's record of the connection up to date.
func (c *conn) endTurn() {
	holds := [resources]int{pinnedMemory: c.session.Out.PinnedBytes() + c.session.Cache.FetchedBytes(), bufferBudget: c.extraBytes}
	announced := 0
	if upload := &c.session.Cache.Upload; upload.Draft.Pin != 0 {
		announced, holds[uploadMemory] = upload.Size, upload.Size-upload.Draft.Unreserved
	}
	if c.session.Stream != nil && c.state == stateRead { // A restore keeps its draft to itself.
		holds[uploadMemory] += c.session.PinnedBytes
	} else {
		holds[pinnedMemory] += c.session.PinnedBytes
	}
	c.session.WaitedInVain = false
	if holds[pinnedMemory]|holds[uploadMemory]|holds[bufferBudget] != 0 || c.need != needNothing {
		c.noteHolding(holds, announced)
		c.reviewTurns(c.holder.ran)
	} else if c.holder.place > 0 || c.uploadTicket != nil || c.readAheadTicket != nil {
		c.stopHolding()
	}
}

func (c *conn) noteHolding(holds [resources]int, announced int) {
	w, h := c.worker, &c.holder
	now := c.worker.hub.Clock()
	if h.place == 0 {
		w.holders = append(w.holders, c)
		*h = holder{place: len(w.holders), began: now, progressed: now, replied: now, stalledSince: now}
	} else if c.need == needReader { // More commands are no progress while their replies lie unread.
		h.noteTraffic(now, 0, c.sent, true)
	} else {
		h.noteTraffic(now, turnBytes-c.bytes-c.sent, c.sent, c.state == stateMwrite)
	}
	// Time that the server makes it wait is not held against it.
	if c.waitsForServer() || c.need.suspends() {
		h.progress(now, 0)
	} else if h.need.suspends() {
		h.endWait(now)
	}
	if c.need != h.need {
		h.need, h.needSince = c.need, now
		if c.need != needNothing && c.need != needReader {
			c.worker.counters.Inc(stats.MemoryWaits)
			w.nextSurvey = time.Time{}
		}
	}
	w.arbiter.uploads.add(holds[uploadMemory]-h.holds[uploadMemory], announced-h.announced)
	h.holds, h.announced, h.ran = holds, announced, now
	if due := now.Add(surveyInterval); due.Before(w.nextSurvey) {
		w.nextSurvey = due
	}
}

// noteTraffic counts the bytes of a turn. Input earns no allowance while replies are blocked.
func (h *holder) noteTraffic(now time.Time, received, sent int, blocked bool) {
	h.received += received
	h.sent += sent
	if h.sent >= progressBytes {
		h.progress(now, h.sent)
		h.replied, h.sent = now, 0
	}
	if h.received >= progressBytes {
		if blocked {
			h.received = 0
		}
		h.progress(now, h.received)
		h.received = 0
	}
}

// progress restarts the stall's clock. The allowance is no longer than the
// connection has been a holder: at first the kernel's buffers take what no peer reads.
func (h *holder) progress(now time.Time, bytes int) {
	allowance := min(time.Duration(bytes/progressBytes)*progressAllowance, now.Sub(h.began), maxAllowance)
	h.progressed = now
	if since := now.Add(allowance); since.After(h.stalledSince) {
		h.stalledSince = since
	}
}

// endWait starts afresh, since nothing has been seen of the peer meanwhile.
func (h *holder) endWait(now time.Time) {
	h.need, h.began, h.progressed, h.stalledSince = needNothing, now, now, now
}

// mayStall reports whether it is up to the peer when the connection gives a resource back.
func (h *holder) mayStall(r resource) bool {
	if h.holds[r] == 0 {
		return false
	}
	return h.need == needNothing || h.need == needReader || r != bufferBudget && h.need.readsAhead()
}

func (c *conn) stopHolding() {
	leaveQueue(&c.uploadTicket)
	leaveQueue(&c.readAheadTicket)
	if c.holder.place == 0 {
		return
	}
	w, last := c.worker, len(c.worker.holders)-1
	w.holders[c.holder.place-1], w.holders[last].holder.place = w.holders[last], c.holder.place
	w.holders[last], w.holders = nil, w.holders[:last]
	w.arbiter.uploads.add(-c.holder.holds[uploadMemory], -c.holder.announced)
	c.holder = holder{}
	if w.surveying { // Somebody may be waiting for what it held.
		w.nextSurvey = time.Time{}
	}
}

// suspend ends the turn until the worker's survey, or a turn that is granted,
// resumes the connection in the given state. Replies are sent first.
func (c *conn) suspend(need need, resume state) (next state, wait bool) {
	if !c.session.Out.Empty() {
		return c.flushThen(resume), false
	}
	c.need = need
	return c.await(0, resume)
}

package forward

import (
	"slices"
	"time"

	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/observe/stats"
	"github.com/quiver-cache/quiver/internal/protocol"
)

// Client is the connection that waits for a batch.
type Client interface {
	// Resume has it call [Batch.Pending] again.
	Resume()
}

type stage uint8

const (
	unsent stage = iota
	flying
	answered
	failed
	// misplaced is the end of a call that has a route of its own, and is not tried again.
	misplaced
)

// call is what has become of an entry of the outbox.
type call struct {
	stage stage
	// tooLong asks for a link of its own, and pause for a pause before it is sent again.
	tooLong, pause bool
	// starved says that its reply is long, and must not be fetched while the buffer budget is overdrawn.
	starved bool
	// Its reply lies in the run, from start to end.
	run        *run
	start, end int
}

// Batch is the calls of one outbox, until their replies have been passed on among the session's own.
type Batch struct {
	forwarder *Forwarder
	// client is nil once it has gone. Its calls are still made, as its commands would still run on a single node.
	client  Client
	session *protocol.Session
	outbox  *protocol.Outbox
	calls   []call
	runs    []*run
	// flying counts the runs that are on a link.
	flying int
	woken  bool
	// indulged says that the oldest call is sent as if there were buffers to spare.
	indulged bool
	// discarded counts the bytes of replies that came after the client had gone.
	discarded int

	// While pausing, the batch waits for pauseEnd or for the end of the placement's epoch.
	pausing  bool
	pauseEnd time.Duration
	epoch    uint32
	// waitingSince is when the oldest call first had to pause, or 0.
	waitingSince time.Duration

	output
}

// Start sends the calls of a session's outbox, which it takes over. The client then calls
// Pending and Sent until the batch is Complete, and must call Close in any case.
func (f *Forwarder) Start(s *protocol.Session, client Client) *Batch {
	b := take(&f.batches)
	b.forwarder, b.client, b.session, b.outbox, s.Outbox = f, client, s, s.Outbox, nil
	b.calls = slices.Grow(b.calls, len(b.outbox.Calls))[:len(b.outbox.Calls)]
	b.send(nil)
	return b
}

func (b *Batch) routeOf(i int) int32 {
	if call := &b.outbox.Calls[i]; call.Route == protocol.ByPosition {
		return b.forwarder.config.Handle.RouteAt(call.Position)
	}
	return b.outbox.Calls[i].Route
}

// send makes runs of the unsent calls, or of those for one node if it is given. Replies
// are taken in the order of the calls, so sending more could only pile them up.
func (b *Batch) send(only *node) {
	f, first := b.forwarder, len(b.runs)
	for i := b.next; i < len(b.calls); i++ {
		call := &b.calls[i]
		if call.stage != unsent {
			continue
		}
		if b.outbox.Calls[i].Route != protocol.ByPosition && (only != nil || b.outbox.Epoch != f.config.Handle.Epoch()) {
			continue
		}
		index := b.routeOf(i)
		route := f.config.Handle.Resolve(index)
		if route.Action == cache.Wait {
			if only == nil {
				b.settle(int32(i), protocol.Misplaced, nil)
			}
			continue
		}
		var n *node
		if route.Action == cache.Forward {
			n = f.nodeOf(index, route)
		}
		switch {
		case only != nil && n != only:
		case n == nil || n.down():
			b.settle(int32(i), protocol.Refused, nil)
		default:
			r := b.runTo(n, first)
			r.calls, call.stage, call.pause = append(r.calls, int32(i)), flying, false
		}
	}
	for _, r := range b.runs[first:] {
		r.node.sharedLink().add(r)
	}
}

// runTo returns the run for a node among those from first on, which it adds if need be.
func (b *Batch) runTo(n *node, first int) *run {
	for _, r := range b.runs[first:] {
		if r.node == n {
			return r
		}
	}
	r := take(&b.forwarder.runs)
	r.batch, r.node = b, n
	r.frugal = !b.indulged && b.forwarder.config.Buffers.Budget().Available() < 0
	b.runs, b.flying = append(b.runs, r), b.flying+1
	return r
}

// settle notes how a try has ended. The reply, if there is one, is at the end of the run's.
func (b *Batch) settle(i int32, kind protocol.Chunk, r *run) {
	call := &b.calls[i]
	switch kind {
	case protocol.Done:
		call.stage, call.run, call.start, call.end = answered, r, r.replyStart, len(r.replies)
		r.unpassed++
	case protocol.Refused:
		call.stage = failed
		b.forwarder.counters.Inc(stats.ForwardFailures)
	default:
		call.stage, call.pause = unsent, kind == protocol.Misplaced
		long, captured := kind == protocol.TooLong, b.outbox.Calls[i].Capture // A captured reply is held whole.
		call.tooLong, call.starved = long && (captured || !r.frugal), long && (captured || r.frugal)
	}
}

// retry goes on with the oldest call, which is unsent. It reports false if the batch must wait.
func (b *Batch) retry() bool {
	f, i := b.forwarder, b.next
	call, pinned := &b.calls[i], b.outbox.Calls[i].Route != protocol.ByPosition
	if call.pause {
		call.pause = false
		return !b.beginPause(pinned)
	}
	if pinned && (!call.tooLong || b.outbox.Epoch != f.config.Handle.Epoch()) { // Its route may be of another placement by now.
		call.stage = misplaced
		return true
	}
	index := b.routeOf(i)
	route := f.config.Handle.Resolve(index)
	switch route.Action {
	case cache.Wait:
		return !b.beginPause(false)
	case cache.Refuse:
		b.settle(int32(i), protocol.Refused, nil)
		return true
	}
	n := f.nodeOf(index, route)
	switch {
	case pinned && n.down():
		b.settle(int32(i), protocol.Refused, nil)
		return true
	case !call.tooLong || n.down():
		b.send(n)
		return b.flying == 0
	}
	l := n.loneLink()
	if l == nil {
		b.waitingSince = 0                       // It waits for other clients, which are read or ended.
		call.starved = b.outbox.Calls[i].Capture // Their replies may overdraw the budget meanwhile.
		return !b.beginPause(false)
	}
	r := b.runTo(n, len(b.runs))
	r.calls, r.frugal, call.stage = append(r.calls, int32(i)), false, flying
	l.add(r)
	return false
}

// beginPause has the batch woken a little later. If the oldest call has waited long enough
// it fails that instead, and reports false.
func (b *Batch) beginPause(pinned bool) bool {
	f := b.forwarder
	if pinned && b.waitingSince != 0 { // One pause serves all the calls of a round.
		return false
	}
	if b.waitingSince == 0 {
		b.waitingSince = f.time()
	}
	waited := f.time() - b.waitingSince
	if waited >= moveTimeout {
		b.settle(int32(b.next), protocol.Refused, nil)
		return false
	}
	pause := min(waited/2, maxPause)
	if pinned {
		pause = maxPause
	}
	b.pausing, b.pauseEnd, b.epoch = true, f.time()+pause, f.config.Handle.Epoch()
	f.pausing = append(f.pausing, b)
	return true
}

func (b *Batch) wake() {
	if !b.woken {
		b.woken, b.forwarder.woken = true, append(b.forwarder.woken, b)
	}
}

func (b *Batch) resume() {
	b.woken = false
	if b.client != nil {
		b.client.Resume()
	} else {
		b.finishAlone()
	}
}

// Close ends the client's part. The session's reply is then for the caller to reset.
func (b *Batch) Close() {
	b.client, b.session = nil, nil
	b.forgetOutput()
	for _, r := range b.runs {
		if r.link != nil && r.link.lone && r.written { // Nobody would read the rest of its reply.
			r.link.close(nil)
		}
	}
	b.finishAlone()
}

// finishAlone goes on with a batch that has no client, and frees it once nothing refers to it.
func (b *Batch) finishAlone() {
	for b.flying == 0 && !b.pausing && !b.woken {
		switch {
		case b.next == len(b.calls) || b.forwarder.life.Err() != nil:
			b.free()
			return
		case b.calls[b.next].stage != unsent:
			b.next++
		case b.calls[b.next].tooLong || b.calls[b.next].starved || b.discarded >= protocol.RunReplyBytes:
			b.next = len(b.calls) // A single node runs nothing behind a reply that it cannot send either.
		default:
			b.retry()
		}
	}
}

func (b *Batch) free() {
	f := b.forwarder
	for _, r := range b.runs {
		f.putRun(r)
	}
	f.Outboxes.Put(b.outbox)
	clear(b.runs)
	clear(b.calls)
	*b = Batch{calls: b.calls[:0], runs: b.runs[:0], output: output{pieces: b.pieces[:0]}}
	if len(f.batches) < keptBatches {
		f.batches = append(f.batches, b)
	}
}

package forward

import "github.com/quiver-cache/quiver/internal/protocol"

const (
	// keptReplyBytes is the most room for replies that an idle run keeps.
	keptReplyBytes = 16 << 10
	// A worker keeps keptLarge buffers beyond that, of up to largeBytes each.
	keptLarge, largeBytes = 4, 2 << 20
)

// run is the calls that a batch has sent to one node at one time.
type run struct {
	batch *Batch
	node  *node
	// link is nil once every call has been answered, or has failed.
	link *link
	// calls are indexes of the batch's. The first answered of them have ended.
	calls    []int32
	answered int
	// written says that the node may have had some of them.
	written bool
	// frugal says that they are sent while the buffer budget is overdrawn.
	frugal bool

	// replies has those that have come, one after another. So many have yet to be passed on.
	replies  []byte
	unpassed int
	// replyStart is where the reply that is arriving begins.
	replyStart int
}

func (r *run) frame(i int) []byte {
	box := r.batch.outbox
	call := &box.Calls[r.calls[i]]
	return box.Bytes[call.Start:call.Fallback]
}

// receive takes more of the reply to the oldest call.
func (r *run) receive(data []byte) {
	b := r.batch
	if b.client == nil {
		b.discarded += len(data)
		return
	}
	f := b.forwarder
	if last := len(f.large) - 1; last >= 0 && len(r.replies)+len(data) > keptReplyBytes && cap(r.replies) <= keptReplyBytes {
		r.replies, f.large[last], f.large = append(f.large[last], r.replies...), nil, f.large[:last]
	}
	r.replies = append(r.replies, data...)
	if r.link.lone && len(r.replies) >= protocol.RunReplyBytes && !b.outbox.Calls[r.calls[0]].Capture {
		r.link.paused = true
		b.wake()
	}
}

// answer ends the oldest call, and reports whether it was the last.
func (r *run) answer(kind protocol.Chunk) bool {
	r.batch.settle(r.calls[r.answered], kind, r)
	r.answered++
	r.replyStart = len(r.replies)
	return r.answered == len(r.calls)
}

// fail ends the calls of a link that has failed. Those that the node cannot have seen are tried again.
func (r *run) fail() {
	kind := protocol.Refused
	if !r.written {
		kind = protocol.Misplaced
	}
	r.replies = r.replies[:r.replyStart]
	for !r.answer(kind) {
	}
	r.end()
}

func (r *run) end() {
	b := r.batch
	r.link = nil
	b.flying--
	if b.flying == 0 {
		b.wake()
	}
}

func (f *Forwarder) putRun(r *run) {
	if cap(r.replies) > keptReplyBytes {
		if len(f.large) < keptLarge && cap(r.replies) <= largeBytes {
			f.large = append(f.large, r.replies[:0])
		}
		r.replies = nil
	}
	if len(f.runs) < keptRuns {
		*r = run{calls: r.calls[:0], replies: r.replies[:0]}
		f.runs = append(f.runs, r)
	}
}

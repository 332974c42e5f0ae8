package forward

import (
	"bytes"
	"slices"

	"github.com/quiver-cache/quiver/internal/protocol"
)

// concurrentCaptures is about how many long replies a server fetches at once for its codecs.
const concurrentCaptures = 4

// State says what a client is to do about its batch.
type State uint8

// The states.
const (
	// Ready has bytes to send.
	Ready State = iota
	// Waiting lasts until the client is resumed.
	Waiting
	// Starved lasts until Indulge. The next reply is long, and the buffer budget was overdrawn.
	Starved
	// Complete follows the last byte, of the session's own replies too.
	Complete
	// Broken says that a reply has broken off or a required one is missing, so the connection must end.
	Broken
)

// output is how far a batch's replies have been passed on.
type output struct {
	// next is the oldest call whose reply is not among the pieces, or not all of it. If some is, it is streaming.
	next      int
	streaming bool
	// own is what remains of the session's replies from ownOffset on, once begun.
	own       [][]byte
	ownOffset int
	begun     bool
	// pieces are to be sent, from sentPieces on.
	pieces     [][]byte
	sentPieces int
}

// Pending returns the next pieces for the client, if the batch is Ready.
func (b *Batch) Pending() ([][]byte, State) {
	if b.sentPieces < len(b.pieces) {
		return b.pieces[b.sentPieces:], Ready
	}
	clear(b.pieces)
	b.pieces, b.sentPieces = b.pieces[:0], 0
	b.dropPassed()
	if state := b.gather(); len(b.pieces) == 0 {
		return nil, state
	}
	return b.pieces, Ready
}

// Sent drops the first n bytes of Pending.
func (b *Batch) Sent(n int) {
	for ; n > 0; b.sentPieces++ {
		piece := &b.pieces[b.sentPieces]
		if n < len(*piece) {
			*piece = (*piece)[n:]
			return
		}
		n -= len(*piece)
	}
}

// Indulge has a batch that is Starved fetch its next reply.
func (b *Batch) Indulge() { b.calls[b.next].starved, b.indulged = false, true }

// Held returns the memory that the batch has beyond what is kept for reuse anyway.
func (b *Batch) Held() (held int) {
	if size := cap(b.outbox.Bytes); size > bufferBytes {
		held = size
	}
	switch { // A reply that is on its way counts too. Otherwise all who have waited would go at once.
	case !b.indulged || b.flying == 0:
	case b.outbox.Calls[b.next].Capture: // It is held whole, and may have tens of MiB.
		held += int(b.forwarder.config.Buffers.Budget().Limit() / concurrentCaptures)
	default:
		held += protocol.SharedReplyBytes
	}
	for _, r := range b.runs {
		if cap(r.replies) > keptReplyBytes {
			held += cap(r.replies)
		}
	}
	return held
}

// dropPassed frees the replies that have been sent.
func (b *Batch) dropPassed() {
	if b.next == 0 && !b.streaming || b.next == len(b.calls) {
		return
	}
	b.runs = slices.DeleteFunc(b.runs, func(r *run) bool {
		passed := r.link == nil && r.unpassed == 0
		if passed {
			b.forwarder.putRun(r)
		}
		return passed
	})
}

// gather adds pieces as far as the replies are there, and returns what comes after those.
func (b *Batch) gather() State {
	switch {
	case b.pausing:
		return Waiting
	case b.flying > 0:
		b.stream()
		return Waiting
	case !b.begun:
		b.begun, b.own = true, b.session.Out.Own()
	}
	for b.next < len(b.calls) {
		call, entry := &b.calls[b.next], &b.outbox.Calls[b.next]
		b.addOwn(entry.Offset)
		reply := b.outbox.Bytes[entry.Fallback:entry.End]
		switch {
		case call.stage == unsent && call.starved:
			return Starved
		case call.stage == unsent:
			if len(b.pieces) > 0 || !b.retry() {
				return Waiting
			}
			continue
		case call.stage == answered:
			reply, b.waitingSince = call.run.replies[call.start:call.end], 0
			call.run.unpassed--
		case b.streaming, call.stage == failed && entry.Required:
			return Broken
		}
		if entry.Capture {
			b.capture(call.stage, reply)
		} else {
			b.add(reply)
		}
		b.next, b.streaming, b.indulged = b.next+1, false, false
	}
	for ; len(b.own) > 0; b.own = b.own[1:] {
		b.add(b.own[0])
	}
	return Complete
}

// stream passes on what has come of a long reply. Its link reads on once the client has taken that.
func (b *Batch) stream() {
	r := b.runs[len(b.runs)-1]
	if r.link == nil || !r.link.paused {
		return
	}
	if len(r.replies) == 0 {
		r.link.resume()
		return
	}
	b.add(r.replies)
	r.replies, b.streaming = r.replies[:0], true
}

// addOwn adds the session's own replies up to an offset.
func (b *Batch) addOwn(offset int) {
	for b.ownOffset < offset {
		n := min(len(b.own[0]), offset-b.ownOffset)
		b.add(b.own[0][:n])
		b.own[0], b.ownOffset = b.own[0][n:], b.ownOffset+n
		if len(b.own[0]) == 0 {
			b.own = b.own[1:]
		}
	}
}

// add joins a piece to the last if it follows that in memory, as the replies of one run do.
func (b *Batch) add(piece []byte) {
	if len(piece) == 0 {
		return
	}
	if last := len(b.pieces) - 1; last >= 0 {
		if before := b.pieces[last]; cap(before)-len(before) >= len(piece) && &before[:len(before)+1][len(before)] == &piece[0] {
			b.pieces[last] = before[:len(before)+len(piece)]
			return
		}
	}
	b.pieces = append(b.pieces, piece)
}

func (b *Batch) capture(stage stage, reply []byte) {
	kind := [...]protocol.Chunk{answered: protocol.Done, failed: protocol.Refused, misplaced: protocol.Misplaced}[stage]
	b.session.Captured = append(b.session.Captured, protocol.Captured{Kind: kind, Reply: bytes.Clone(reply)})
}

func (b *Batch) forgetOutput() {
	clear(b.pieces)
	b.own, b.pieces, b.sentPieces = nil, b.pieces[:0], 0
}

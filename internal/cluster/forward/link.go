package forward

import (
	"errors"
	"slices"
	"time"

	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/reactor"
)

// turnBytes is how much a link may read, or write, before its neighbours run.
const turnBytes = 1 << 20

var errBadChunk = errors.New("it has sent something other than a reply")

// link is a connection to a node.
type link struct {
	node *node
	// socket is nil until the dial has succeeded.
	socket *socket
	watch  reactor.Watch
	// lone says that the link has one call at a time, and paused that its client has yet to read what has come.
	lone, paused bool
	// queued says that the link is among the forwarder's unwritten ones, and blocked that it waits for room.
	queued, blocked, closed bool
	// heard is when the oldest call last made progress.
	heard time.Duration

	// runs are in the order of their replies. The first taken of them have been copied for
	// writing, and of the next one takenCalls calls and takenBytes bytes.
	runs                          []*run
	taken, takenCalls, takenBytes int
	// unsent is what the socket has not had room for.
	unsent []byte
	pieces [1][]byte

	// head has filled bytes of a chunk's head. After that the chunk is of this kind, and lacks so many bytes.
	head    [protocol.ChunkHeadBytes]byte
	filled  int
	kind    protocol.Chunk
	lacking int
}

// add has a run sent at the end of the round.
func (l *link) add(r *run) {
	f := l.node.forwarder
	if len(l.runs) == 0 {
		l.heard = f.time()
	}
	l.runs, r.link, f.busy = append(l.runs, r), l, true
	if !l.queued && !l.blocked {
		l.queued, f.unwritten = true, append(f.unwritten, l)
	}
}

// Ready implements [reactor.Handler].
func (l *link) Ready(events reactor.Events) {
	if events&reactor.Writable != 0 {
		l.write()
	}
	switch {
	case l.closed:
	case l.paused && events&reactor.Broken != 0:
		l.close(errBadChunk)
	case events&(reactor.Readable|reactor.Broken) != 0:
		l.read()
	}
}

func (l *link) write() {
	if l.socket == nil || l.closed {
		return
	}
	f := l.node.forwarder
	for written := 0; written < turnBytes; {
		oldest, fresh := l.taken == 0, len(l.unsent) == 0
		data := l.unsent
		if fresh {
			data = l.gather(f.scratch()[:0])
		}
		if len(data) == 0 {
			break
		}
		l.pieces[0] = data
		n, err := l.socket.write(l.pieces[:])
		if err != nil && !errors.Is(err, reactor.ErrWouldBlock) {
			l.close(err)
			return
		}
		if oldest && n > 0 { // The kernel takes later calls for a node that is frozen, too.
			l.heard = f.time()
		}
		l.unsent = append(l.unsent[:0], data[n:]...)
		if n == 0 {
			break
		}
		written += n
	}
	l.blocked = len(l.unsent) > 0 || l.taken < len(l.runs)
	l.want()
}

// gather appends the next frames, as far as dst has room.
func (l *link) gather(dst []byte) []byte {
	for ; l.taken < len(l.runs); l.taken, l.takenCalls = l.taken+1, 0 {
		r := l.runs[l.taken]
		for ; l.takenCalls < len(r.calls); l.takenCalls, l.takenBytes = l.takenCalls+1, 0 {
			room := cap(dst) - len(dst)
			if room < protocol.CallHeadBytes {
				return dst
			}
			start, rest := len(dst), r.frame(l.takenCalls)[l.takenBytes:]
			dst, r.written = append(dst, rest[:min(len(rest), room)]...), true
			if l.takenCalls == 0 && l.takenBytes == 0 {
				protocol.AddCallFlags(dst[start:], l.runFlags(r))
			}
			if len(rest) > room {
				l.takenBytes += room
				return dst
			}
		}
	}
	return dst
}

func (l *link) runFlags(r *run) protocol.CallFlags {
	switch {
	case l.lone:
		return protocol.First | protocol.Alone
	case r.frugal:
		return protocol.First | protocol.Frugal
	}
	return protocol.First
}

func (l *link) want() {
	var events reactor.Events
	if !l.paused {
		events |= reactor.Readable
	}
	if l.blocked {
		events |= reactor.Writable
	}
	if err := l.node.forwarder.config.Loop.Want(l.watch, events); err != nil {
		l.close(err)
	}
}

func (l *link) read() {
	f := l.node.forwarder
	// What crypto/tls has read already is taken in any case, since no event would announce it.
	for read, more := 0, true; !l.closed && (more && read < turnBytes && !l.paused || l.socket.buffered()); {
		space := f.scratch()
		n, err := l.socket.read(space, !more || read >= turnBytes || l.paused)
		if err == nil {
			l.heard = f.time()
			err = l.receive(space[:n])
		}
		if err != nil && !errors.Is(err, reactor.ErrWouldBlock) {
			l.close(err)
		}
		read, more = read+n, n == len(space)
	}
	if l.paused && !l.closed {
		l.want()
	}
}

// receive takes the next bytes of the chunks.
func (l *link) receive(data []byte) error {
	for len(data) > 0 {
		if len(l.runs) == 0 || !l.runs[0].written {
			return errBadChunk
		}
		if l.filled < len(l.head) {
			n := copy(l.head[l.filled:], data)
			data, l.filled = data[n:], l.filled+n
			if l.filled < len(l.head) {
				return nil
			}
			var ok bool
			if l.kind, l.lacking, ok = protocol.ParseChunkHead(l.head[:]); !ok {
				return errBadChunk
			}
		}
		r, n := l.runs[0], min(l.lacking, len(data))
		r.receive(data[:n])
		data, l.lacking = data[n:], l.lacking-n
		if l.lacking > 0 {
			break
		}
		l.filled = 0
		if l.kind != protocol.More && r.answer(l.kind) {
			l.endRun()
		}
	}
	return nil
}

// endRun follows the last answer to the oldest run.
func (l *link) endRun() {
	r := l.runs[0]
	if l.taken == 0 { // A node refuses a value before it has had all of it, and the rest must still follow.
		for ; l.takenCalls < len(r.calls); l.takenCalls, l.takenBytes = l.takenCalls+1, 0 {
			l.unsent = append(l.unsent, r.frame(l.takenCalls)[l.takenBytes:]...)
		}
		l.taken, l.takenCalls = 1, 0
	}
	l.runs, l.taken = slices.Delete(l.runs, 0, 1), l.taken-1
	l.resume()
	r.end()
}

// resume goes on reading a link that was paused.
func (l *link) resume() {
	if l.paused && !l.closed {
		l.paused, l.heard = false, l.node.forwarder.time()
		l.want()
	}
}

// close ends the link, and every call that is on it.
func (l *link) close(cause error) {
	if l.closed {
		return
	}
	l.closed = true
	l.node.forget(l)
	if s := l.socket; s != nil {
		l.node.forwarder.config.Loop.Remove(l.watch)
		if s.encrypted != nil {
			s.encrypted.Release()
		}
		if cause != nil && len(l.runs) > 0 {
			// A write that has failed must not arrive after the client's next one, as it would once a partition heals.
			_ = s.raw.ResetOnClose()
			l.node.noteFailure(cause)
		}
		_ = s.raw.Close()
	}
	for _, r := range l.runs {
		r.fail()
	}
	l.runs = nil
}

package protocol

import (
	"bytes"

	"github.com/quiver-cache/quiver/engine"
)

// Holdings is what a command keeps between two steps, beside its reply and its
// draft. The state machine closes a connection that stalls on it when others are in need.
type Holdings struct {
	// PinnedBytes is about how much of the cache the command pins.
	PinnedBytes int
	// chargedBytes is the part of the buffer budget that its selections take.
	chargedBytes int
}

// freeSelectionBytes is what a connection's selections may take outside the buffer budget.
const freeSelectionBytes = 16 << 10

// SmallSelection is a number of elements whose selection needs nothing of the buffer budget.
const SmallSelection = 1000

// Hold declares all that the command in progress now holds: pinned bytes in the
// cache, and heap bytes for selections. Those exist already, so they may overdraw
// the budget; see [Session.RoomToSelect]. The command must end with Hold(0, 0).
func (s *Session) Hold(pinned, heap int) {
	s.PinnedBytes = pinned
	if heap <= freeSelectionBytes {
		heap = 0
	}
	if heap != s.chargedBytes {
		s.Buffers.Charge(heap - s.chargedBytes)
		s.chargedBytes = heap
	}
}

// RoomToSelect reports whether a command may make a large selection, whose size
// is known only afterwards. If not, it should call AwaitBuffers. Selections leave
// a quarter of the budget to other uses, unless waiting has not helped.
func (s *Session) RoomToSelect() bool {
	budget := s.Server.Buffers
	if s.WaitedInVain {
		return budget.Available() >= 0
	}
	return budget.Available() >= int64(s.SelectionHeadroom())
}

// SelectionHeadroom is what RoomToSelect wants to be available.
func (s *Session) SelectionHeadroom() int { return int(s.Server.Buffers.Limit() / 4) }

// AwaitBuffers reports whether a command that found less than size bytes in the
// buffer budget should return [NeedBuffers] and try again, rather than be refused.
func (s *Session) AwaitBuffers(size int) bool {
	s.WantedBytes = size
	return !s.WaitedInVain && int64(size) <= s.Server.Buffers.Limit()
}

// PinsMatter reports whether enough is pinned or drafted to be the cause of a NoMemory.
func (w *Worker) PinsMatter() bool {
	memory := w.Server.Engine.Memory()
	return memory.Pinned > memory.Limit/32
}

// postponement is an allocation that waits for memory.
type postponement struct {
	req     engine.Request
	element bool
}

// postpone stands in for a draft that could not be allocated, if the memory may
// yet come free. The codec goes on as if it had one, and Reallocate makes it so.
func (s *Session) postpone(req *engine.Request, size int, element bool) bool {
	if !s.PinsMatter() {
		return false
	}
	p := &postponement{req: *req, element: element}
	p.req.Key = bytes.Clone(req.Key)
	s.Body.postponed = p
	s.Body.Draft = engine.Draft{Key: p.req.Key, Unreserved: size}
	return true
}

// Postponed reports whether the body has no draft yet.
func (b *Body) Postponed() bool { return b.postponed != nil }

// Reallocate tries a postponed allocation again.
func (s *Session) Reallocate() bool {
	p, draft := s.Body.postponed, &s.Body.Draft
	standIn := *draft
	var status engine.Status
	if p.element {
		status = s.Engine.AllocateElement(p.req.Key, standIn.Unreserved, draft)
	} else {
		status = s.Engine.Allocate(&p.req, standIn.Unreserved, draft)
	}
	if status != engine.OK {
		*draft = standIn
		return false
	}
	s.Body.postponed = nil
	return true
}

// Abandon gives up what has yet to be received, and returns its length.
func (b *Body) Abandon() int64 {
	rest := len(b.Draft.Space) + b.Draft.Unreserved + b.Buffered
	b.Draft.Space, b.Draft.Unreserved, b.postponed = nil, 0, nil
	return int64(rest)
}

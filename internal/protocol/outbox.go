package protocol

import (
	"github.com/quiver-cache/quiver/internal/observe/stats"
	"github.com/quiver-cache/quiver/internal/security/auth"
)

const (
	// An outbox is sent when it passes either of these.
	fullCalls       = 256
	fullOutboxBytes = 32 << 10

	// A worker keeps keptOutboxes for reuse, unless they have grown past twice fullOutboxBytes.
	keptOutboxes = 256
)

// ByPosition is the Route of a call that goes wherever its key is served.
const ByPosition = -1

// Call is one entry of an outbox.
type Call struct {
	// Offset is where its reply belongs among the session's own.
	Offset int
	// In the outbox's bytes it has its frame from Start, and from Fallback to End what the
	// client is told if no node answers.
	Start, Fallback, End int

	Position uint32
	// Route is an index of the placement's routes, or ByPosition. Only the latter is tried again by another route.
	Route int32
	// Capture gives the reply to the codec, in Session.Captured, and not to the client.
	Capture bool
	// Required ends the connection if no node answers.
	Required bool
}

// Outbox has the calls that a session has made since its replies were last sent.
type Outbox struct {
	Calls []Call
	Bytes []byte
	// Epoch is the cache's as of the first call. Routes are those of that time.
	Epoch uint32
}

// Outboxes lends them to the sessions of one worker.
type Outboxes struct{ free []*Outbox }

func (o *Outboxes) take() *Outbox {
	last := len(o.free) - 1
	if last < 0 {
		return new(Outbox)
	}
	box := o.free[last]
	o.free[last], o.free = nil, o.free[:last]
	return box
}

// Put takes an outbox back.
func (o *Outboxes) Put(box *Outbox) {
	if len(o.free) < keptOutboxes && cap(box.Bytes) <= 2*fullOutboxBytes {
		box.Calls, box.Bytes = box.Calls[:0], box.Bytes[:0]
		o.free = append(o.free, box)
	}
}

// Captured is the outcome of a call with Capture.
type Captured struct {
	// Kind is Done, Misplaced, or Refused for any failure. Reply is then the call's fallback.
	Kind  Chunk
	Reply []byte
}

// BeginCall returns bytes to which a codec appends a request, and which it then passes to EndCall.
func (s *Session) BeginCall(flags CallFlags) []byte {
	if s.Outbox == nil {
		s.Outbox = s.Outboxes.take()
		s.Outbox.Epoch = s.Cache.Epoch()
	}
	if s.Cache.Role != auth.Full {
		flags |= ReadOnly
	}
	return le.AppendUint64(s.Outbox.Bytes, callMagic|uint64(flags)<<16)
}

// BeginCommand is BeginCall with the command in progress: its Request, the value that the
// cache has been sent, if any, and then data. The upload is given up.
func (s *Session) BeginCommand(flags CallFlags, data []byte) []byte {
	frame := s.Cache.AppendUpload(append(s.BeginCall(flags), s.Request...))
	s.Cache.Discard()
	return append(frame, data...)
}

// EndCall has the request sent to the owner of the key that the cache last found to be
// elsewhere. Its reply will follow those that the session has so far. If there is none
// it will be the fallback, whatever has become of the command.
func (s *Session) EndCall(frame, fallback []byte) { s.addCall(frame, fallback, ByPosition, false) }

// CaptureCall is EndCall for a call that may have a route of its own. Its outcome is added
// to Captured before the session's next step.
func (s *Session) CaptureCall(frame, fallback []byte, route int32) {
	s.addCall(frame, fallback, route, true)
}

func (s *Session) addCall(frame, fallback []byte, route int32, capture bool) {
	box := s.Outbox
	start := len(box.Bytes)
	le.PutUint32(frame[start+4:], uint32(len(frame)-start-CallHeadBytes))
	box.Bytes = append(frame, fallback...)
	if s.Cache.Relayed { // It goes no further.
		return
	}
	box.Calls = append(box.Calls, Call{
		Offset: s.Out.Len(), Start: start, Fallback: len(frame), End: len(box.Bytes), Position: s.Cache.Position, Route: route, Capture: capture,
	})
	s.Out.Expect(capture || len(box.Calls) >= fullCalls || len(box.Bytes) >= fullOutboxBytes)
	s.Cache.ChargeCopy(len(box.Bytes) - start)
	s.Cache.Counters.Inc(stats.Forwarded)
	if route == ByPosition {
		s.Cache.CallMade()
	}
}

// RequireAnswer is for the latest call, if it is a part of a reply that has no way to report a failure.
func (s *Session) RequireAnswer() {
	if calls := s.Outbox.Calls; len(calls) > 0 {
		calls[len(calls)-1].Required = true
	}
}

// AwaitCalls reports whether the session has made calls. They will have ended before its next step.
func (s *Session) AwaitCalls() bool {
	if s.Outbox != nil {
		s.Out.Expect(true)
	}
	return s.Outbox != nil
}

// ForgetCaptured drops what has been captured.
func (s *Session) ForgetCaptured() {
	clear(s.Captured)
	s.Captured = s.Captured[:0]
}

// KeepRequest copies the Request out of the input, which moves while a command waits.
// Its key may be elsewhere by the time that it runs.
func (s *Session) KeepRequest() {
	if s.keptRequest == nil && s.Cache.InCluster() {
		s.keptRequest = s.Buffers.Get(len(s.Request))
		s.Request = append(s.keptRequest[:0], s.Request...)
	}
}

// ReleaseRequest is for a command that has ended.
func (s *Session) ReleaseRequest() {
	if s.keptRequest != nil {
		s.Buffers.Put(s.keptRequest)
		s.keptRequest, s.Request = nil, nil
	}
}

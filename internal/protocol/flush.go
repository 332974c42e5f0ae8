package protocol

import (
	"fmt"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/cache"
)

// MaxRounds bounds the tries of a command that asks several nodes at once, and finds that
// keys are on their way. There is a pause between two, so that is about two seconds.
const MaxRounds = 100

// Flush is a flush_all or a flush_prefix. In a cluster it is a stream that has every owner
// run it under one version of the placement, and begins again if that changes: a key on
// its way between two nodes could otherwise be missed by both.
type Flush struct {
	// Prefix is nil for every key, and otherwise as the text protocol spells it.
	Prefix []byte
	Delay  int64
	// Local flushes this node, and Reply ends the command.
	Local func() engine.Status
	Reply func(engine.Status) Step

	session *Session
	rounds  int
	// failure is that of the round, and found says that some node has had the prefix.
	failure engine.Status
	found   bool
}

// Start returns the first step.
func (f *Flush) Start(s *Session) Step {
	if !s.Cache.InCluster() || s.LocalFlushes {
		return f.Reply(f.Local())
	}
	if status := s.Cache.MayFlush(); status != engine.OK {
		return f.Reply(status)
	}
	f.session, s.Stream = s, f
	return f.Step()
}

// Close implements [Stream].
func (f *Flush) Close() { f.session.ForgetCaptured() }

// Step implements [Stream].
func (f *Flush) Step() Step {
	s := f.session
	if s.AwaitCalls() { // The flush must follow the client's earlier commands.
		return Next
	}
	if f.rounds == 0 || f.misplaced() {
		f.send()
		return Next
	}
	s.EndStream()
	if f.failure == engine.OK && !f.found {
		f.failure = engine.NotFound
	}
	return f.Reply(f.failure)
}

func (f *Flush) send() {
	s := f.session
	f.rounds, f.failure = f.rounds+1, engine.OK
	placement := s.Cache.Placement()
	for i, route := range placement.Routes {
		switch {
		case route.Foreign:
		case s.Cache.FlushesHere(route):
			f.note(f.Local())
		default:
			frame := le.AppendUint64(s.BeginCall(Versioned), placement.Version)
			if f.Prefix == nil {
				frame = fmt.Appendf(frame, "flush_all %d\r\n", f.Delay)
			} else {
				frame = fmt.Appendf(frame, "flush_prefix %s %d\r\n", f.Prefix, f.Delay)
			}
			s.CaptureCall(frame, nil, int32(i))
		}
	}
}

// misplaced notes the outcomes of a round, and reports whether there must be another.
func (f *Flush) misplaced() (again bool) {
	for _, outcome := range f.session.Captured {
		switch reply := string(outcome.Reply); {
		case outcome.Kind == Misplaced && f.rounds < MaxRounds:
			again = true
		case reply == "OK\r\n":
			f.note(engine.OK)
		case reply != "NOT_FOUND\r\n":
			f.note(cache.Incomplete)
		}
	}
	f.session.ForgetCaptured()
	return again
}

func (f *Flush) note(status engine.Status) {
	switch status {
	case engine.OK:
		f.found = true
	case engine.NotFound:
	default:
		f.failure = status
	}
}

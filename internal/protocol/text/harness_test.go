package text

import (
	"errors"
	"math"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/security/auth"
	"github.com/quiver-cache/quiver/internal/wire"
)

// rig drives a codec as the state machine does, without a socket.
type rig struct {
	Codec
	t         testing.TB
	receiving bool
	closed    bool
	// output is what the codec has sent.
	output []byte
}

// newRig returns a codec on an engine of its own.
func newRig(t testing.TB, dialect config.Dialect, newEngine func(engine.Config) (engine.Engine, error)) *rig {
	t.Helper()
	cfg, now := config.Default(), time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)
	cfg.Dialect = dialect
	store, err := newEngine(engine.Config{
		Limits: cfg.Limits, Now: engine.Time(now.Unix()), Workers: 1,
		StrictPrefixes: protocol.DialectOf(dialect).StrictPrefixes,
	})
	if err != nil {
		t.Fatal(err)
	}
	server := &protocol.Server{
		Config: &cfg, Log: zerolog.Nop(), Clock: func() time.Time { return now }, Started: now,
		Engine: store, Buffers: wire.NewBudget(cfg.BufferBytes),
	}
	s := &protocol.Session{Worker: server.NewWorker(), Role: auth.Full}
	s.In, s.Out = wire.NewInput(s.Buffers), wire.NewReply(s.Buffers, s.Engine)
	return &rig{Codec: New(s, new(Scratch)), t: t}
}

// feed gives the codec some input, and runs it until it needs more.
func (r *rig) feed(input []byte) {
	for len(input) > 0 && !r.closed {
		n := copy(r.In.Space(math.MaxInt), input)
		r.In.Commit(n)
		input = input[n:]
		for r.advance() {
			if r.Out.Full() {
				r.flush()
			}
		}
		r.flush()
		r.In.Shrink()
	}
}

// advance takes one step, and reports whether there may be another.
func (r *rig) advance() bool {
	n := min(r.Skip, int64(r.In.Len()))
	r.In.Consume(int(n))
	if r.Skip -= n; r.Skip > 0 || r.receiving && !r.fillBody() {
		return false
	}
	var step protocol.Step
	if r.receiving {
		step = r.Finish(true)
	} else {
		r.Steps = keysPerStep
		step = r.Parse()
	}
	if step == protocol.Line {
		r.Out.String(r.Line)
	}
	r.receiving, r.closed = step == protocol.Receive, step == protocol.Close
	return step != protocol.NeedInput && !r.closed
}

func (r *rig) fillBody() bool {
	for draft := &r.Body.Draft; ; {
		n := copy(draft.Space, r.In.Bytes())
		r.In.Consume(n)
		if draft.Space = draft.Space[n:]; len(draft.Space) > 0 || draft.Unreserved == 0 {
			return len(draft.Space) == 0 && r.In.Len() >= r.Body.Buffered
		}
		if status := r.Engine.Extend(draft); status != engine.OK {
			r.t.Fatalf("cannot extend a draft: %v", status)
		}
	}
}

func (r *rig) flush() {
	if !r.Out.Empty() {
		for _, piece := range r.Out.Pending() {
			r.output = append(r.output, piece...)
		}
	}
	r.Out.Reset()
}

// close ends the connection, and checks that it has left nothing behind.
func (r *rig) close() {
	r.t.Helper()
	r.Reset()
	r.Engine.Discard(&r.Body.Draft)
	r.Out.Reset()
	r.In.Reset()
	if lent, pins := r.Buffers.Lent(), r.Server.Engine.Stats().Pins; lent != 0 || pins != 0 {
		r.t.Errorf("%d buffers and %d pins are left", lent, pins)
	}
	if err := errors.Join(r.Server.Engine.Check(), r.Server.Engine.Close()); err != nil {
		r.t.Error(err)
	}
}

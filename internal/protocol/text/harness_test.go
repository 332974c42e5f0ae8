package text

import (
	"errors"
	"math"
	"net/netip"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/observe"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/wire"
)

// rig drives a codec as the state machine does, without a socket.
type rig struct {
	Codec
	t      testing.TB
	items  *cache.Cache
	engine engine.Engine
	handle *cache.Handle
	// putAllowance is that of each step.
	putAllowance int
	receiving    bool
	closed       bool
	// output is what the codec has sent.
	output []byte
}

// newRig returns a codec on an engine of its own.
func newRig(t testing.TB, dialect config.Dialect, newEngine func(engine.Config) (engine.Engine, error)) *rig {
	t.Helper()
	cfg, now := config.Default(), time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)
	cfg.Dialect, cfg.Workers = dialect, 1
	r := &rig{t: t, putAllowance: 1 << 10}
	hub := observe.NewHub(&cfg, zerolog.Nop(), func() time.Time { return now }, nil)
	items, err := cache.New(&cfg, protocol.DialectOf(dialect).Rules, hub, func(settings engine.Config) (_ engine.Engine, err error) {
		r.engine, err = newEngine(settings)
		return r.engine, err
	}, nil)
	must.Succeed(t, err)
	r.handle = items.NewHandle(func(job func()) bool { job(); return true })
	s := protocol.NewSession(protocol.DialectOf(dialect), nil, hub, r.handle, wire.NewPool(wire.NewBudget(cfg.BufferBytes)), nil)
	s.Begin(0, netip.AddrPort{}, nil)
	r.items, r.Codec = items, New(s, new(Scratch), NewVerbs())
	return r
}

// feed gives the codec some input, and runs it until it needs more.
func (r *rig) feed(input []byte) {
	for len(input) > 0 && !r.closed {
		n := copy(r.in.Space(math.MaxInt), input)
		r.in.Commit(n)
		input = input[n:]
		for r.advance() {
			if r.out.Full() {
				r.flush()
			}
		}
		r.flush()
		r.in.Shrink()
	}
}

// advance takes one step, and reports whether there may be another.
func (r *rig) advance() bool {
	n := min(r.session.Skip, int64(r.in.Len()))
	r.in.Consume(int(n))
	if r.session.Skip -= n; r.session.Skip > 0 || r.receiving && !r.fillBody() {
		return false
	}
	var step protocol.Step
	r.cache.BeginTurn(keysPerStep)
	r.handle.PutAllowance = r.putAllowance
	switch {
	case r.receiving:
		step = r.Finish(true)
	case r.session.Stream != nil:
		step = r.session.Stream.Step()
	default:
		step = r.Parse()
	}
	if step == protocol.Line {
		r.out.String(r.session.Line)
	}
	r.receiving, r.closed = step == protocol.Receive, step == protocol.Close
	return step != protocol.NeedInput && !r.closed
}

func (r *rig) fillBody() bool {
	for draft := &r.cache.Upload.Draft; ; {
		n := copy(draft.Space, r.in.Bytes())
		r.in.Consume(n)
		if draft.Space = draft.Space[n:]; len(draft.Space) > 0 || draft.Unreserved == 0 {
			return len(draft.Space) == 0 && r.in.Len() >= r.session.Buffered
		}
		if !r.cache.Extend() {
			r.t.Fatal("cannot extend a draft")
		}
	}
}

func (r *rig) flush() {
	if !r.out.Empty() {
		for _, piece := range r.out.Pending() {
			r.output = append(r.output, piece...)
		}
	}
	r.out.Reset()
}

// close ends the connection, and checks that it has left nothing behind.
func (r *rig) close() {
	r.t.Helper()
	r.session.EndStream()
	r.Reset()
	r.cache.Discard()
	r.out.Reset()
	r.in.Reset()
	if lent, pins := r.session.Buffers.Lent(), r.engine.Stats().Pins; lent != 0 || pins != 0 {
		r.t.Errorf("%d buffers and %d pins are left", lent, pins)
	}
	if err := errors.Join(r.engine.Check(), r.engine.Close()); err != nil {
		r.t.Error(err)
	}
}

func allVerbs() (all []Verb) {
	for _, topic := range NewVerbs().Topics {
		all = append(all, topic.Verbs...)
	}
	return all
}

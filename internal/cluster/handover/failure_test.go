package handover

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/cluster/ring"
	"github.com/quiver-cache/quiver/internal/record"
	"github.com/quiver-cache/quiver/internal/record/recordtest"
	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/tests/wait"
)

// try runs a whole hand-over.
func (n *node) try(plan Plan) error {
	transfer, err := n.Copy(n.t.Context(), plan)
	if err != nil {
		return err
	}
	defer transfer.Close()
	return transfer.Finish(n.t.Context())
}

func requireBlamed(t *testing.T, err error, name, reason string) {
	t.Helper()
	if failure, ok := errors.AsType[*ReceiverError](err); !ok || failure.Name != name || !strings.Contains(err.Error(), reason) {
		t.Fatalf("got %v, want a failure of %s with %q", err, name, reason)
	}
}

func fillMixed(n *node) {
	n.fill("k", 2000, strings.Repeat("v", 100))
	for i := range 6 {
		n.set(fmt.Sprint("large", i), strings.Repeat("v", 300_000))
		recordtest.Fill(n.handle, fmt.Sprint("tree", i), engine.BTree, 2000, 100)
	}
}

func TestBreakAnywhereFailsAndTheNextAttemptSucceeds(t *testing.T) {
	places := []int{0, 10, 30, 200, 70_000, 300_000, 500_000, 800_000}
	if testing.Short() {
		places = []int{10, 70_000, 800_000}
	}
	for name, fault := range map[string]func(*group, net.Conn){
		"the connection breaks": func(_ *group, conn net.Conn) { _ = conn.Close() },
		"the attempt ends":      func(g *group, _ net.Conn) { g.endAttempt() },
		"the master steps down": func(g *group, _ net.Conn) { g.stepDown() },
	} {
		for _, bytes := range places {
			t.Run(fmt.Sprint(name, " at ", bytes), func(t *testing.T) {
				source, other, g := newNode(t, "source"), newNode(t, "b"), newGroup(t, "a", largeBacklog)
				fillMixed(source)
				want := source.contents()
				plan := planFor(g.node, other)
				var broken atomic.Bool
				g.after(bytes, func(conn net.Conn) {
					if !broken.Swap(true) {
						fault(g, conn)
					}
				})
				requireBlamed(t, source.try(plan), "a", "")
				for _, n := range []*node{source, other, g.node} {
					n.awaitIdle()
				}
				want.RequireEqual(t, source.contents())
				wait.Until(t, "the replica has the master's items", func() bool { return g.engine.Stats().Items == g.replica.engine.Stats().Items })

				g.attempt = t.Context()
				g.lead()
				source.engine.Flush()
				source.fill("k", 100, "new")
				source.move(plan)
				source.requireMoved(g.node, other)
				g.contents().RequireEqual(t, g.replica.contents())
			})
		}
	}
}

func TestBreakBeforeFinishFailsIt(t *testing.T) {
	for name, test := range map[string]struct {
		fault func(source, receiver *group)
		blame bool
	}{
		"the attempt ends":            {func(_, r *group) { r.endAttempt() }, true},
		"the receiver stops":          {func(_, r *group) { r.Stop() }, true},
		"the receiver leads anew":     {func(_, r *group) { r.stepDown(); r.lead() }, true},
		"the receiver's term ends":    {func(_, r *group) { r.commit.End() }, true},
		"the source stops":            {func(s, _ *group) { s.Stop() }, false},
		"the source steps down":       {func(s, _ *group) { s.stepDown() }, false},
		"the source leads anew later": {func(s, _ *group) { s.stepDown(); s.lead() }, false},
	} {
		t.Run(name, func(t *testing.T) {
			source, receiver := newGroup(t, "source"), newGroup(t, "a")
			source.fill("k", 100, "v")
			transfer := source.copy(planAll(receiver.node))
			test.fault(source, receiver)
			err := transfer.Finish(t.Context())
			if _, blamed := errors.AsType[*ReceiverError](err); err == nil || blamed != test.blame {
				t.Fatalf("Finish returned %v", err)
			}
			source.awaitIdle()
			receiver.awaitIdle()
		})
	}
}

func TestRefusalsNameTheReceiver(t *testing.T) {
	source, good, bad := newNode(t, "source"), newNode(t, "good"), newNode(t, "bad")
	plan := planFor(good, bad)
	bad.fill("k", 100, "v")
	want := bad.contents()
	bad.refusal = errors.New("no such\r\nattempt")
	requireBlamed(t, source.try(plan), "bad", "no such attempt")
	want.RequireEqual(t, bad.contents())

	// A receiver that admits fewer arcs than the source sends stores nothing outside them.
	bad.refusal, bad.arcs = nil, ring.Uniform(false)
	source.fill("other", 100, "v")
	requireBlamed(t, source.try(plan), "bad", "not part of the hand-over")
	want.RequireEqual(t, bad.contents())

	replica := newNode(t, "replica", inGroup)
	requireBlamed(t, source.try(planAll(replica)), "replica", cache.ErrNotLeading.Error())

	delete(plan.To, "bad")
	requireBlamed(t, source.try(plan), "bad", "no address")
}

// mutedConn is a peer that has stopped without closing.
type mutedConn struct {
	net.Conn
	muted *atomic.Bool
}

func (c mutedConn) Write(p []byte) (int, error) {
	if c.muted.Load() {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func TestSilentReceiverFailsTheTransfer(t *testing.T) {
	source, receiver := newNode(t, "source"), newNode(t, "a")
	source.timeout = 300 * time.Millisecond
	receiver.timeout = source.timeout
	var muted atomic.Bool
	receiver.wrap = func(conn net.Conn) io.ReadWriteCloser { return mutedConn{Conn: conn, muted: &muted} }
	transfer := source.copy(planAll(receiver))
	muted.Store(true)
	requireBlamed(t, transfer.Finish(t.Context()), "a", "")
}

func TestSilentSourceEndsTheSession(t *testing.T) {
	source, receiver := newNode(t, "source"), newNode(t, "a")
	receiver.timeout, receiver.arcs = 300*time.Millisecond, ring.Uniform(true)
	conn, err := source.access.Dial(t.Context(), receiver.addr, "", purpose, wait.Timeout)
	must.Succeed(t, err)
	defer conn.Close()
	_, err = conn.Write(new(record.Encoder).Append(nil, encodeMessage(&message{kind: hello, from: "source", attempt: 7})))
	must.Succeed(t, err)
	answers, err := io.ReadAll(conn)
	if err != nil || !bytes.Contains(answers, []byte(replyOK)) {
		t.Fatalf("the receiver sent %q, and then %v", answers, err)
	}
	receiver.awaitIdle()
}

func TestReceiverThatFallsBehindIsBlamed(t *testing.T) {
	source, quick, slow := newNode(t, "source"), newNode(t, "quick"), newNode(t, "slow")
	plan, value := planFor(quick, slow), strings.Repeat("v", 100_000)
	source.fill("k", 100, value)
	slow.after(1000, func(net.Conn) {
		// The stall comes first. Otherwise the log could overrun before the source has waited for anybody.
		time.Sleep(200 * time.Millisecond)
		for range 10 {
			source.fill("k", 100, value)
		}
	})
	err := source.try(plan)
	requireBlamed(t, err, "slow", cache.ErrOverrun.Error())
}

func TestGroupReceiverWaitsForItsReplica(t *testing.T) {
	source, g := newNode(t, "source"), newGroup(t, "a")
	source.timeout, g.timeout = 400*time.Millisecond, 400*time.Millisecond
	source.fill("k", 10_000, strings.Repeat("v", 1000))
	g.paused.Store(true)
	result := make(chan error, 1)
	go func() { result <- source.try(planAll(g.node)) }()
	wait.Until(t, "records come", func() bool { return g.cache.Log().Head() > 100_000 })
	time.Sleep(2 * source.timeout) // Heartbeats must bridge this.
	if log := g.cache.Log(); log.Head() > log.Size()/4 {
		t.Errorf("%d bytes of the log are unconfirmed", log.Head())
	}
	g.paused.Store(false)
	must.Succeed(t, <-result)
	source.contents().RequireEqual(t, g.replica.contents())
}

func TestNothingIsAcknowledgedBeforeItIsReplicated(t *testing.T) {
	source, g := newNode(t, "source"), newGroup(t, "a")
	transfer := source.copy(planAll(g.node))
	g.paused.Store(true)
	for name, call := range map[string]func(context.Context) error{
		"Finish":   transfer.Finish,
		"Drop":     func(ctx context.Context) error { return g.Drop(ctx, g.arcs) },
		"LogFence": func(ctx context.Context) error { return g.cache.LogFence(ctx, 1) },
	} {
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		if err := call(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("%s returned %v", name, err)
		}
		cancel()
	}
}

func TestSourcesReplicaHearsOfWritesThroughout(t *testing.T) {
	source, receiver := newGroup(t, "source"), newNode(t, "a")
	transfer := source.copy(planFor(receiver))
	source.fill("during", 100, "v")
	must.Succeed(t, transfer.Finish(t.Context()))
	source.fill("after", 100, "v")

	var heard atomic.Uint64
	source.replica.cache.OnFence(heard.Store)
	must.Succeed(t, source.cache.LogFence(t.Context(), 42))
	if heard.Load() != 42 || source.replica.cache.Fence().Numbers[0] != 42 {
		t.Errorf("the replica has heard of the fence %d", heard.Load())
	}
	source.contents().RequireEqual(t, source.replica.contents())

	for _, err := range []error{source.replica.cache.LogFence(t.Context(), 43), source.replica.Drop(t.Context(), ring.Uniform(true))} {
		if !errors.Is(err, cache.ErrNotLeading) {
			t.Errorf("a replica gave %v", err)
		}
	}
}

// recording is a source that has said all it will, and does not listen.
type recording struct{ io.Reader }

func (recording) Write(p []byte) (int, error) { return len(p), nil }
func (recording) Close() error                { return nil }

// FuzzSession gives a session any two frames. It must end, and leave the node's own keys alone.
func FuzzSession(f *testing.F) {
	store := newNode(f, "source").engine
	recordtest.NewWorkload(store, 1).Run(40)
	f.Add(record.NewExporter(store.NewHandle(), record.AnyOrder).Step(nil), encodeMessage(&message{kind: round, keys: 1}))
	f.Add(record.AppendChange(nil, &engine.Change{Kind: engine.Flushed}), record.AppendChange(nil, &engine.Change{Kind: engine.Removed, Key: []byte("p:1")}))
	f.Add(record.AppendChange(nil, &engine.Change{Kind: engine.PrefixFlushed, Key: []byte("p")}), encodeMessage(&message{kind: hello}))
	f.Add(record.AppendControl(nil, &record.Control{Kind: record.DelayedFlush, Time: 5}), record.AppendControl(nil, &record.Control{Kind: record.Fence}))
	receiver := newNode(f, "a")
	planFor(receiver)
	receiver.fill("p:", 20, "own")
	own := within(receiver.contents(), receiver.arcs, false)
	f.Fuzz(func(t *testing.T, first, second []byte) {
		var encoder record.Encoder
		stream := encoder.Append(nil, encodeMessage(&message{kind: hello, from: "source", attempt: 7, date: receiver.hub.Clock()}))
		for _, frame := range [][]byte{first, second, encodeMessage(&message{kind: end})} {
			stream = encoder.Append(stream, frame[:min(len(frame), record.MaxFrameBytes)])
		}
		ctx, cancel := context.WithCancelCause(t.Context())
		receiver.serve(ctx, cancel, recording{bytes.NewReader(stream)})
		own.RequireEqual(t, within(receiver.contents(), receiver.arcs, false))
	})
}

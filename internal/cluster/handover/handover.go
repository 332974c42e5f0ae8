// Package handover moves the keys of some arcs of the ring from one member to others,
// while the source goes on serving them. Who owns what is decided elsewhere.
//
//	engine ─► scan ────┬─► Transfer ═══ link ═══► session ─► cache.Inflow ─► engine
//	       └► changes ─┘   (splits by key)
//
// The source scans its cache once for all receivers, and mixes in every change of a moving
// key. When the scan is over it sends changes in rounds, until a round is short. Its caller
// then stops the writes to those keys, and Finish sends one last round.
//
// # Invariants
//
//   - A receiver deletes all that it holds in the arcs before it takes anything.
//   - After Finish, each moving key is at its receiver as it is at the source, or is absent.
//     It is absent only if the receiver has evicted, refused, flushed or expired it.
//   - A receiver changes no key outside the arcs, except by eviction and by a delayed flush.
//   - No worker waits for a hand-over. One that cannot keep up with the writes fails.
package handover

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/cluster/peer"
	"github.com/quiver-cache/quiver/internal/cluster/ring"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/observe"
)

const (
	purpose = "handover"
	// pingKey is each node's own, whoever owns its place on the ring.
	pingKey = "arcus:zk-ping"
	// maxBytesPerSecond bounds a source's scan. Changes are sent as fast as clients make them.
	maxBytesPerSecond = 1 << 30
	// silenceTimeout ends a link on which nothing has come. Each side sends several heartbeats in that time.
	silenceTimeout, heartbeatsPerTimeout = 3 * time.Second, 12
)

var errStopped = errors.New("the node is stopping")

// Admit is asked when a source connects. It returns the arcs that the attempt brings here,
// and a context that ends when the attempt does, or this node's right to receive. Done is
// called once nothing more of that session can reach the cache.
type Admit func(ctx context.Context, from string, attempt uint64) (arcs ring.Table[bool], session context.Context, done func(), err error)

// Receiver is where a member that is to get keys can be reached.
type Receiver struct{ Addr, Hostname string }

// Plan is one attempt to give keys away.
type Plan struct {
	From    string
	Attempt uint64
	// Moves has the member that each arc goes to, or "" if it stays.
	Moves ring.Table[string]
	To    map[string]Receiver
}

// A ReceiverError is a failure of one receiver, or of the way to it.
type ReceiverError struct {
	// Name is the receiver's in the plan.
	Name string
	Err  error
}

func (e *ReceiverError) Error() string { return "handing over to " + e.Name + ": " + e.Err.Error() }
func (e *ReceiverError) Unwrap() error { return e.Err }

// Progress describes a node's hand-overs.
type Progress struct {
	Sending, Receiving bool
	// Done is the part of the copy that has been sent, or else received, from 0 to 1.
	Done float64
	// KeysSent and KeysReceived are totals since the start, of attempts that failed too.
	KeysSent, KeysReceived uint64
}

// Mover is a node's side of all its hand-overs. It is safe for concurrent use.
type Mover struct {
	cache    *cache.Cache
	hub      *observe.Hub
	access   *peer.Access
	admit    Admit
	shardKey bool
	// These have the values of the constants, except in tests.
	bytesPerSecond int64
	timeout        time.Duration

	// life ends with Stop, which waits for the tasks.
	life  context.Context
	end   context.CancelCauseFunc
	tasks sync.WaitGroup

	keysSent, keysReceived atomic.Uint64

	// mu is never held across a wait, so workers may take it.
	mu sync.Mutex
	// sending and receiving have the progress of each transfer, and of each admitted session.
	sending, receiving map[*fraction]struct{}
	connections        int
}

// fraction counts up to whole.
type fraction = atomic.Uint64

const whole = 1_000_000

// New registers the purpose "handover". No worker may be running yet.
func New(cfg *config.Config, c *cache.Cache, hub *observe.Hub, access *peer.Access, admit Admit) *Mover {
	m := &Mover{
		cache: c, hub: hub, access: access, admit: admit, shardKey: cfg.Cluster.ShardKey,
		bytesPerSecond: maxBytesPerSecond, timeout: silenceTimeout,
		sending: map[*fraction]struct{}{}, receiving: map[*fraction]struct{}{},
	}
	m.life, m.end = context.WithCancelCause(context.Background())
	access.Handle(purpose, m.accept)
	return m
}

// beginTask returns a context that Stop ends too. Stop waits until end has been called.
func (m *Mover) beginTask(parent context.Context) (ctx context.Context, cancel context.CancelCauseFunc, end func(), err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.life.Err() != nil {
		return nil, nil, nil, errStopped
	}
	m.tasks.Add(1)
	ctx, cancel = context.WithCancelCause(parent)
	detach := context.AfterFunc(m.life, func() { cancel(errStopped) })
	return ctx, cancel, func() {
		detach()
		cancel(nil)
		m.tasks.Done()
	}, nil
}

// Stop ends all hand-overs, and returns once none uses the cache.
func (m *Mover) Stop() {
	m.mu.Lock()
	m.end(errStopped)
	m.mu.Unlock()
	m.tasks.Wait()
}

// Drop deletes every key in the arcs but arcus:zk-ping. In a group it returns once that
// is replicated, and fails if this member does not lead throughout.
func (m *Mover) Drop(ctx context.Context, arcs ring.Table[bool]) error {
	ctx, _, end, err := m.beginTask(ctx)
	if err != nil {
		return err
	}
	defer end()
	return m.cache.DropKeys(ctx, byKey(arcs, m.shardKey))
}

// byKey returns a function that gives a table's value for a key. For the key that never moves that is the zero value.
func byKey[T comparable](table ring.Table[T], shardKey bool) func(key []byte) T {
	var zero T
	if len(table) == 0 {
		table = ring.Uniform(zero)
	}
	index := table.Index()
	return func(key []byte) T {
		switch {
		case string(key) == pingKey:
			return zero
		case len(table) == 1:
			return table[0].Value
		}
		return index.At(ring.Position(key, shardKey))
	}
}

// show has Progress count done, until hide is called.
func (m *Mover) show(among map[*fraction]struct{}, done *fraction) (hide func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	among[done] = struct{}{}
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(among, done)
	}
}

// Progress never waits.
func (m *Mover) Progress() Progress {
	m.mu.Lock()
	defer m.mu.Unlock()
	p := Progress{Sending: len(m.sending) > 0, Receiving: len(m.receiving) > 0, KeysSent: m.keysSent.Load(), KeysReceived: m.keysReceived.Load()}
	shown := m.receiving
	if p.Sending {
		shown = m.sending
	}
	for done := range shown {
		p.Done += float64(done.Load()) / whole / float64(len(shown))
	}
	return p
}

// beat calls send at the pace of heartbeats, until ctx ends.
func (m *Mover) beat(ctx context.Context, send func()) {
	ticker := time.NewTicker(m.timeout / heartbeatsPerTimeout)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			send()
		}
	}
}

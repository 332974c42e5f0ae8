package cache

import (
	"sync/atomic"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/cache/flash"
	"github.com/quiver-cache/quiver/internal/cache/sizing"
	"github.com/quiver-cache/quiver/internal/observe"
)

// ItemOverheadBytes is what an item counts for in PutAllowance, beside its value.
const ItemOverheadBytes = 128

// Handle is one worker's way into the cache, which its clients share.
type Handle struct {
	// Now is read once for each batch of events.
	Now engine.Time
	// PutAllowance is how many more bytes [Client.Put] may store. Once it is spent, the next store
	// needs an upload. The worker then looks at the memory, and holds stores back or renews the allowance.
	PutAllowance int

	cache    *Cache
	engine   engine.Handle
	recorder *observe.Recorder
	sampler  sizing.Sampler
	// reader is nil without a flash tier.
	reader *flash.Reader
	// index is the worker's place among the server's, and its part of the engine's upkeep.
	index int
	post  func(job func()) bool

	// gate is nil outside a replication group.
	gate *Gate
	// placement is nil outside a cluster.
	placement *Placement
	// epoch counts the changes of both the gate and the placement.
	epoch uint32
	// held are the clients to wake when the hold ends.
	held []*Client
	// wrote says that the round has admitted a write or has a reply that waits, acked that it
	// has heard from a replica, and awaiting that replies wait for a commit.
	wrote, acked bool
	awaiting     atomic.Bool
	// usesLeft is how many more reads may be reported in this second, and reported
	// remembers the collections among them.
	usesLeft int
	reported []uint64

	// metaDeleter is the latest client to send md, for the sake of watchers.
	metaDeleter *Client

	// Scratch for the operations in this package. They are fields because a local
	// would escape through the engine's interface and be allocated.
	req       engine.Request
	item      engine.Item
	storedKey []byte
}

// NewHandle returns the next worker's handle. Post runs a job on that worker, or
// reports false if it has stopped. No worker may be running yet.
func (c *Cache) NewHandle(post func(job func()) bool) *Handle {
	index := len(c.handles)
	h := &Handle{Now: c.hub.Now(), cache: c, engine: c.engine.NewHandle(), recorder: c.hub.Recorders[index], index: index, post: post}
	if c.config.Cluster.Group != "" {
		h.gate, h.usesLeft, h.reported = ClosedGate, usesPerSecond, make([]uint64, 4096)
	}
	if c.flash != nil {
		h.reader = c.flash.NewReader(post)
	}
	if c.estimates() {
		h.sampler = c.estimator.NewSampler()
	}
	c.handles = append(c.handles, h)
	return h
}

// Recorder returns where the worker counts.
func (h *Handle) Recorder() *observe.Recorder { return h.recorder }

// Tick moves the worker's clock, and the cache's with it.
func (h *Handle) Tick(now engine.Time) {
	h.Now, h.usesLeft = now, usesPerSecond
	h.recorder.Tick()
	h.cache.tick(now)
	h.sampler.Flush(now)
	if h.reader != nil {
		h.reader.Tick()
	}
}

// Maintain does a short slice of the worker's share of the upkeep, and reports whether more is waiting.
func (h *Handle) Maintain() (more bool) { return h.engine.Maintain(h.index, len(h.cache.handles)) }

// Ping stores a small item that no client has asked for, to show that the worker
// and the engine are not stuck. A refusal shows that too. A replica only looks for it.
func (h *Handle) Ping(key string) {
	req := engine.Request{Key: []byte(key), Flags: 1}
	if !h.takesWrites() {
		req.Options = engine.Peek | engine.NoValue
		h.engine.Get(&req, &h.item)
		return
	}
	var draft engine.Draft
	if h.engine.Allocate(&req, 1, &draft) == engine.OK && draft.Fill(h.engine, []byte("1")) == engine.OK {
		h.engine.Store(&req, &draft, &h.item)
	}
	h.engine.Discard(&draft)
}

package cluster

import (
	"context"
	cryptorand "crypto/rand"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/cluster/handover"
	"github.com/quiver-cache/quiver/internal/cluster/layout"
	"github.com/quiver-cache/quiver/internal/cluster/peer"
	"github.com/quiver-cache/quiver/internal/cluster/zookeeper"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/observe"
)

const (
	tickInterval = 50 * time.Millisecond
	pollInterval = 5 * time.Millisecond
	// noRun is a snapshot's label that no layout has.
	noRun = 1
)

// keeper runs a [layout.Machine]. It gives that a clock, ZooKeeper and its peers, sets the
// cache's placement, and has the keys moved and dropped.
//
// Its lock guards the machine, and is held while that is obeyed. No worker waits for it,
// and it is never held across the network. A group takes it while holding its own.
type keeper struct {
	config *config.Config
	cache  *cache.Cache
	log    zerolog.Logger
	access *peer.Access
	mover  *handover.Mover
	self   zookeeper.Member

	// life ends with stop, which waits for the tasks.
	life  context.Context
	end   context.CancelFunc
	tasks sync.WaitGroup
	// askers counts the probes that are being answered.
	askers atomic.Int32

	lease cache.Lease
	// view and listing are for those who must not wait for the lock.
	view    atomic.Pointer[view]
	listing atomic.Pointer[zookeeper.List]
	// requests is for the goroutine that has the ZooKeeper session.
	requests chan layout.Request

	// label is that of the snapshot that was loaded, and loaded says that it had items.
	label  uint64
	loaded bool

	mu sync.Mutex
	// machine is nil until start.
	machine   *layout.Machine
	placement *cache.Placement
	// transfer is nil unless the node is giving.
	transfer *transfer
	sessions map[uint64]*reception
}

// view is what the machine last said.
type view struct {
	layout.Status
	layout *layout.Layout
	// wanted has the arcs whose keys a node that has entered must keep.
	wanted layout.Arcs
}

func newKeeper(cfg *config.Config, c *cache.Cache, hub *observe.Hub, access *peer.Access, self zookeeper.Member) *keeper {
	k := &keeper{
		config: cfg, cache: c, log: hub.Log, access: access, self: self,
		requests: make(chan layout.Request, 1), sessions: map[uint64]*reception{},
	}
	k.life, k.end = context.WithCancel(context.Background())
	k.view.Store(new(view))
	k.listing.Store(new(zookeeper.List))
	k.mover = handover.New(cfg, c, hub, access, k.admit)
	access.Handle(statusPurpose, k.acceptProbe)
	if k.inGroup() {
		c.OnFence(func(revision uint64) { k.call(func(now time.Duration) { k.machine.Fence(now, revision) }) })
	}
	return k
}

func (k *keeper) inGroup() bool { return k.config.Cluster.Group != "" }

// name is the member's on the ring.
func (k *keeper) name() string {
	return zookeeper.Member{Group: k.config.Cluster.Group, Addr: k.self.Addr}.RingName()
}

func (k *keeper) start() {
	k.mu.Lock()
	defer k.mu.Unlock()
	now := cache.LeaseClock()
	cfg := layout.Config{
		Name: k.name(), Group: k.inGroup(), Self: layout.Node{Addr: k.self.Addr, Hostname: k.self.Hostname},
		Run: noRun + 1 + rand.Uint64N(1<<62), Secret: cryptorand.Text(), Epoch: time.Duration(time.Now().UnixNano()) - now,
		ShardKey: k.config.Cluster.ShardKey, Timeout: k.config.Cluster.Timeout, Loaded: k.loaded, Durable: k.config.SnapshotFile != "",
	}
	if !cfg.Group { // A group's own rules decide about its copy.
		cfg.Label = k.label
	}
	k.machine = layout.New(cfg, now)
	k.machine.Tick(now)
	k.obey()
	k.tasks.Go(func() {
		ticker := time.NewTicker(tickInterval)
		defer ticker.Stop()
		for {
			select {
			case <-k.life.Done():
				return
			case <-ticker.C:
				k.call(k.machine.Tick)
			}
		}
	})
}

// stop returns once no hand-over or drop can change the cache.
func (k *keeper) stop() {
	k.mu.Lock() // No task is added afterwards.
	k.end()
	k.mu.Unlock()
	k.mover.Stop()
	k.tasks.Wait()
}

// call lets event make one call of the machine, and obeys that. It does nothing unless the keeper runs.
func (k *keeper) call(event func(now time.Duration)) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.machine != nil && k.life.Err() == nil {
		event(cache.LeaseClock())
		k.obey()
	}
}

// obey carries out what the machine has asked for. It needs the lock.
func (k *keeper) obey() {
	before, v := k.view.Load(), &view{Status: k.machine.Status(), layout: k.machine.Layout(), wanted: k.machine.Wanted()}
	if v.layout != before.layout {
		k.access.SetSecret(v.layout.Secret)
		k.logChange(before, v)
	}
	if p := k.machine.Placement(); p != k.placement {
		if k.placement == nil || !slices.Contains(k.placement.Routes, cache.Route{Action: cache.Serve}) {
			k.lease.Set(v.Lease) // The commands that have waited for this placement must find it.
		}
		k.placement = p
		leased := *p
		leased.Lease = &k.lease
		k.cache.SetPlacement(&leased)
	}
	k.lease.Set(v.Lease) // A longer lease may be right for the new placement only.
	k.view.Store(v)

	ready := k.machine.Ready()
	if ready.Request != nil {
		k.requests <- *ready.Request // The machine makes one at a time.
	}
	for _, node := range ready.Probes {
		k.tasks.Go(func() { k.probe(node) })
	}
	k.obeyGiving(ready)
	k.obeyReceiving(ready)
}

// logChange needs the lock.
func (k *keeper) logChange(before, v *view) {
	if before.layout == nil {
		return
	}
	if v.layout.History != before.layout.History {
		k.log.Warn().Msg("the layout was lost, and has been founded again")
	}
	for name, member := range v.layout.Members {
		if was := before.layout.Members[name]; member.Down != 0 && was.Down == 0 {
			k.log.Warn().Str("member", name).Msg("marked down")
		} else if member.Foreign && !was.Foreign {
			k.log.Warn().Str("member", name).Msg("a listed server takes no part in the layout; its keys are not forwarded")
		}
	}
	if v.Share != before.Share {
		k.log.Info().Float64("share", v.Share).Float64("target", v.TargetShare).Msg("new share of the ring")
	}
}

func (k *keeper) setRole(role layout.Role) {
	k.call(func(now time.Duration) { k.machine.SetRole(now, role) })
}

func (k *keeper) setDraining(draining bool) {
	k.call(func(now time.Duration) { k.machine.SetDraining(now, draining) })
}

// await reports whether a condition has come to hold before ctx has ended.
func (k *keeper) await(ctx context.Context, holds func(*view) bool) bool {
	for !holds(k.view.Load()) {
		select {
		case <-ctx.Done():
			return false
		case <-k.life.Done():
			return false
		case <-time.After(pollInterval):
		}
	}
	return true
}

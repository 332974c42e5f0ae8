// Package replication keeps a group of one master and up to two replicas.
//
//	engine ─► feed ─► backlog ─► sender ═══ link ═══► follower ─► mirror ─► engine
//	                  └─ source, on the master ─┘     └─── on each replica ───┘
//
// A [Group] is a node's membership. During each ZooKeeper session one goroutine,
// the member's, reads the group's znodes and does the next thing that they call
// for. It never assumes that a request without an answer has failed.
//
// # Invariants
//
//   - A node takes writes only while the state names its session as master, has no
//     offer in it, and the session's lease holds. A lease ends before its session can.
//   - Another is named only once that session is gone, or by taking its offer.
//   - A replica is listed, and may be elected, only while the state says that its
//     copy is in sync. Once it does not, the copy is dropped.
//   - A copy is carried from one master to the next only if the new one lacks
//     nothing in it, since a master reports no change to a key that it lacks.
//   - No writer waits for a replica, and no CAS value is picked in two terms.
package replication

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/cluster"
	"github.com/quiver-cache/quiver/internal/cluster/zookeeper"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/security/auth"
	"github.com/quiver-cache/quiver/internal/security/certs"
)

// maxHold is how long connections wait when ZooKeeper leaves a change of master in doubt.
const maxHold = 2 * time.Second

var holdingGate = &cache.Gate{Verdict: cache.NoMaster, Hold: true}

// Group is a server's membership of a replication group. It is a [cluster.Member].
type Group struct {
	config  *config.Config
	cache   *cache.Cache
	log     zerolog.Logger
	certs   *certs.Store
	account *auth.Account
	mirror  *mirror
	copies  atomic.Uint64

	// view and source are what the member has last published. Source is nil unless it leads.
	view   atomic.Pointer[Status]
	source atomic.Pointer[source]

	wake        chan struct{}
	switchovers chan *switchover

	// legacy is what the cache holds that came from no master. It is the member's.
	legacy legacy

	gating sync.Mutex
	gate   *cache.Gate
}

// legacy is a cache from before the present session.
type legacy struct {
	// loaded counts the items that came from a snapshot.
	loaded uint64
	// term, unless 0, says that the node was that term's master.
	term uint64
}

// New returns the membership of a cache, which takes no writes until it is its
// group's master. The certificates and the account, which may be nil, are for its links.
func New(cfg *config.Config, c *cache.Cache, log zerolog.Logger, store *certs.Store, account *auth.Account) *Group {
	g := &Group{
		config: cfg, cache: c, log: log, certs: store, account: account, gate: cache.ClosedGate,
		wake: make(chan struct{}, 1), switchovers: make(chan *switchover, 1),
	}
	g.mirror = &mirror{config: cfg, cache: c, log: log, copies: &g.copies}
	g.view.Store(&Status{Role: RoleWaiting})
	return g
}

// Loaded says that the server, which has not started, has loaded a snapshot.
func (g *Group) Loaded() { g.legacy.loaded = uint64(g.cache.Stats().Items) }

// Serve implements [cluster.Member].
func (g *Group) Serve(ctx context.Context, s *cluster.Session) error {
	service, err := s.Service(ctx, zookeeper.Replicated)
	if err != nil {
		return err
	}
	m := newMember(g, s, service)
	if err := s.Ensure(ctx, m.board.path); err != nil {
		return err
	}
	defer m.retire()
	return m.run(ctx)
}

// Attach returns the master's end of a replica's link, given the words after
// "replicate". The text of an error is fit to send.
func (g *Group) Attach(session *protocol.Session, args [][]byte) (protocol.Stream, error) {
	req, err := parseRequest(args)
	if err != nil {
		return nil, err
	}
	// A replica drops its copy for a new one, which a master that may be replaced cannot promise.
	source := g.source.Load()
	if source == nil || !source.lease.Valid() {
		return nil, errNotMaster
	}
	link, err := source.attach(session, req)
	if err != nil {
		return nil, err
	}
	return link, nil
}

// Status returns the member's view of its group.
func (g *Group) Status() Status {
	status := *g.view.Load()
	status.Copies = g.copies.Load()
	source := g.source.Load()
	if source == nil {
		_, latest := g.mirror.holding()
		status.LagBytes = latest.head - min(latest.position, latest.head)
		return status
	}
	status.Writable = status.Writable && source.lease.Valid()
	for _, r := range source.standings() {
		status.LagBytes = max(status.LagBytes, r.lagBytes)
		if r.inSync && r.attached {
			status.Replicas++
		}
	}
	return status
}

func (g *Group) notify() { signal(g.wake) }

// setGate does nothing if the gate is as wanted. A hold that lasts too long
// becomes a closed gate, even if the member is stuck in a request.
func (g *Group) setGate(wanted cache.Gate) {
	g.gating.Lock()
	defer g.gating.Unlock()
	if *g.gate == wanted {
		return
	}
	gate := &wanted
	g.gate = gate
	g.cache.SetGate(gate)
	if gate.Hold {
		time.AfterFunc(maxHold, func() {
			g.gating.Lock()
			defer g.gating.Unlock()
			if g.gate == gate {
				g.gate = cache.ClosedGate
				g.cache.SetGate(g.gate)
			}
		})
	}
}

// newDialer uses TLS unless the node's published listener goes without.
func (g *Group) newDialer(published string) *dialer {
	_, port, _ := net.SplitHostPort(published)
	listeners := slices.DeleteFunc(slices.Clone(g.config.Listeners), func(l config.Listener) bool {
		_, own, _ := net.SplitHostPort(l.Address)
		return l.Network != "tcp" || own != port
	})
	d := &dialer{certs: g.certs, account: g.account}
	if len(listeners) > 0 && !slices.ContainsFunc(listeners, func(l config.Listener) bool { return l.Security != config.Plain }) {
		d.certs = nil
	}
	return d
}

// errAgain says that the znodes were not as they were last read, or that a
// request got no answer. The member reads them again.
var errAgain = errors.New("the group has changed, or ZooKeeper did not answer")

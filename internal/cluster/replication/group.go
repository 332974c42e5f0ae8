// Package replication runs a server's part in a group of one master and up to two
// replicas. Every decision is made by an [insync.Machine]. This package gives it a
// clock, ZooKeeper and sockets, and moves the data that it speaks of.
//
//	engine ─► change log ─► sender ═══ link ═══► follower ─► mirror ─► engine
//	             replies ◄─ commit ◄═══ acks ═══
//
// # Ownership
//
// A [Group]'s lock guards its machine, and is held while the machine is obeyed and
// while a replica applies records. No worker waits for it, and it is never held across
// the network. Each link has goroutines of its own. But without TLS, workers send the
// log while the socket has room, and one of them reads the acks: to wake a goroutine
// for each would cost more than the writes themselves.
package replication

import (
	"context"
	"crypto/tls"
	"hash/fnv"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/cluster/layout"
	"github.com/quiver-cache/quiver/internal/cluster/replication/insync"
	"github.com/quiver-cache/quiver/internal/cluster/zookeeper"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/observe"
	"github.com/quiver-cache/quiver/internal/security/auth"
	"github.com/quiver-cache/quiver/internal/textconn"
)

const tickInterval = 50 * time.Millisecond

// Group is a server's membership of a replication group. It is a [cluster.Resident].
type Group struct {
	config *config.Config
	cache  *cache.Cache
	hub    *observe.Hub
	log    zerolog.Logger
	tls    func(addr, hostname string) *tls.Config
	// onRole, unless nil, hears of each change of role.
	onRole func(layout.Role)
	// account is the login to the other members, or nil.
	account   *auth.Account
	loginKeys textconn.KeyCache

	// life ends with Stop, which waits for the tasks.
	life  context.Context
	end   context.CancelFunc
	tasks sync.WaitGroup
	// peers counts the connections that other members have opened.
	peers atomic.Int32

	lease  cache.Lease
	copies atomic.Uint64
	// view is what the machine last said, for those who must not wait for the lock.
	view atomic.Pointer[view]
	// shipping has the senders that have been accepted. The slice is never changed.
	shipping atomic.Pointer[[]*sender]
	// listedAs is the member's [zookeeper.Role] in the cache list, and masterListed the master's address there.
	listedAs, masterListed atomic.Value

	// requests and relist are for the goroutine that has the ZooKeeper session.
	requests chan insync.Request
	relist   chan struct{}

	// label is that of the snapshot that was loaded, and seeded says that it had items.
	label  insync.ID
	seeded bool

	mu sync.Mutex
	// machine is nil until Start.
	machine *insync.Machine
	self    insync.Member
	status  insync.Status
	state   *insync.State
	gate    cache.Gate
	// leads is what onRole last heard.
	leads bool
	// named has the words of the gate's last refusal.
	named [2]string
	// commit is nil unless the member leads. Hand-overs wait for it even if replies do not.
	commit   *cache.Commit
	senders  map[linkID]*sender
	follower *follower
	// linkFailures has the causes that have been logged since a link last worked.
	linkFailures map[string]bool
	// skew is how many seconds this server's clock is ahead of the one at the head of the log.
	skew int64
	// outcome is nil unless a switchover is waiting for one.
	outcome       chan insync.Outcome
	steppedDownAt time.Time
	leaving       bool
	// stuckSince is when the member last had a lease or a master, and 0 once that has been logged.
	stuckSince time.Duration
}

// New returns the membership of a server that has not started.
func New(cfg *config.Config, c *cache.Cache, hub *observe.Hub, account *auth.Account) *Group {
	g := &Group{
		config: cfg, cache: c, hub: hub, log: hub.Log, account: account,
		requests: make(chan insync.Request, 1), relist: make(chan struct{}, 1),
		state: new(insync.State), senders: map[linkID]*sender{}, linkFailures: map[string]bool{},
	}
	g.life, g.end = context.WithCancel(context.Background())
	g.view.Store(&view{state: g.state})
	g.shipping.Store(new([]*sender))
	g.listedAs.Store(zookeeper.Role(""))
	g.masterListed.Store("")
	c.OnLogged(g.ship)
	return g
}

// Loaded says that the server, which has not started, has loaded a snapshot with this label.
func (g *Group) Loaded(label uint64) { g.label, g.seeded = insync.ID(label), g.cache.Stats().Items > 0 }

// noCopy labels the snapshot of a member that had no complete copy.
const noCopy = 1

// Label returns the label for a snapshot, after Stop.
func (g *Group) Label() uint64 {
	if g.machine == nil {
		return uint64(g.label)
	}
	return max(uint64(g.machine.Holds()), noCopy)
}

// unlabelledID stands for the run at an address that saved a snapshot without a label.
func unlabelledID(addr string) insync.ID {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(addr)) // It cannot fail.
	return insync.ID(hash.Sum64() | 1<<63)
}

// Start implements [cluster.Resident].
func (g *Group) Start(self zookeeper.Member) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.self = insync.Member{ID: insync.ID(noCopy + 1 + rand.Uint64N(1<<62)), Addr: self.Addr, Hostname: self.Hostname}
	cfg := insync.Config{Self: g.self, Durable: g.config.SnapshotFile != ""}
	switch unlabelled := unlabelledID(self.Addr); {
	case g.label == unlabelled || g.label == 0 && g.seeded:
		cfg.Restored, cfg.Seed = unlabelled, true
	case g.label != noCopy:
		cfg.Restored = g.label
	}
	g.machine, g.stuckSince = insync.New(cfg, g.local()), cache.LeaseClock()
	g.machine.Tick(g.local())
	g.obey()
	g.tasks.Go(g.keepTicking)
}

func (g *Group) keepTicking() {
	ticker := time.NewTicker(tickInterval)
	defer ticker.Stop()
	for {
		select {
		case <-g.life.Done():
			return
		case <-ticker.C:
		}
		g.call(func(local insync.Local) {
			g.machine.Tick(local)
			g.publish()
			g.warnIfStuck(local.Now)
		})
		g.ship(true) // Expiries and the clock are logged outside any client's turn.
	}
}

func (g *Group) local() insync.Local {
	log := g.cache.Log()
	return insync.Local{Now: cache.LeaseClock(), Tail: log.Tail(), Head: log.Head(), CAS: g.cache.ReserveCAS(0), Lossy: g.cache.Lossy()}
}

// call lets event make one call of the machine, and obeys that.
func (g *Group) call(event func(insync.Local)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.machine != nil {
		event(g.local())
		g.obey()
	}
}

// step needs the lock.
func (g *Group) step(msg *insync.Message) {
	g.machine.Step(g.local(), msg)
	g.obey()
}

// obey carries out what the machine has asked for. It needs the lock.
func (g *Group) obey() {
	for {
		ready := g.machine.Ready()
		g.adopt(g.machine.Status(), g.machine.State(), ready)
		for i := range ready.Messages {
			g.transmit(&ready.Messages[i])
		}
		if ready.Request != nil {
			g.requests <- *ready.Request // The machine makes one at a time.
		}
		if ready.Transferred != nil && g.outcome != nil {
			g.outcome <- *ready.Transferred
			g.outcome = nil
		}
		if !ready.Again {
			return
		}
		g.machine.Tick(g.local())
	}
}

// adopt brings the cache into line with a status.
func (g *Group) adopt(status insync.Status, state *insync.State, ready *insync.Ready) {
	before, stateBefore := g.status, g.state
	g.status, g.state = status, state
	g.lease.Set(min(before.Lease, status.Lease))
	if g.follower != nil && g.follower.link != status.Link {
		g.follower.stop()
		g.follower = nil
	}
	termEnded := status.Role != insync.Master || status.Done || state.Term != stateBefore.Term
	if before.Role == insync.Master && !before.Done && termEnded {
		g.endTerm()
	}
	if ready.Discard {
		g.discard()
	}
	if ready.CASFloor != 0 {
		g.cache.ReserveCAS(ready.CASFloor)
	}
	if status.Role == insync.Master && !status.Done && g.commit == nil {
		g.commit = g.cache.NewCommit()
	}
	if g.commit != nil {
		g.commit.Set(status.Commit)
	}
	// A longer lease must not serve the old gate, and the clients that were held must find it when they wake.
	g.setGate(status.Hold || g.gate.Hold)
	g.lease.Set(status.Lease)
	g.setGate(status.Hold)
	if leads := status.Writable && g.lease.Valid(); leads != g.leads || state != stateBefore || status.Role != before.Role {
		g.announceRole(leads)
	}
	if state != stateBefore || status.Role != before.Role || status.Writable != before.Writable || status.Done != before.Done {
		g.logChange(before, stateBefore)
		g.publish()
		signal(g.relist)
	}
}

// OnRole has heard called, with the group's lock held, before the node applies another
// master's records. The server has not started.
func (g *Group) OnRole(heard func(layout.Role)) { g.onRole = heard }

func (g *Group) announceRole(leads bool) {
	g.leads = leads
	role := layout.Role{Leads: leads, InSync: g.status.Role == insync.Master || g.status.Role == insync.Replica}
	if leads {
		role.Term = g.state.Term
		for _, member := range g.state.InSync[1:] {
			role.Replicas = append(role.Replicas, layout.Node{Addr: member.Addr, Hostname: member.Hostname})
		}
	}
	if g.onRole != nil {
		g.onRole(role)
	}
}

func (g *Group) endTerm() {
	if g.commit != nil {
		g.commit.End()
	}
	g.commit, g.skew, g.steppedDownAt = nil, 0, time.Now()
}

func (g *Group) discard() {
	if g.gate.Verdict == engine.OK && g.gate.Lease != nil { // A master that starts afresh.
		g.gate = *cache.ClosedGate
		g.cache.SetGate(cache.ClosedGate)
	}
	if g.seeded {
		g.seeded = false
		g.log.Info().Msg("discarded the snapshot's items, which may be older than the group's")
	}
	g.cache.Clear()
}

func (g *Group) setGate(hold bool) {
	gate := cache.Gate{Verdict: cache.NoMaster, Hold: hold, Lease: &g.lease}
	if !g.config.Cluster.Async {
		gate.Commit = g.commit
	}
	switch master := g.state.Master(); {
	case g.status.Writable:
		gate.Verdict, g.seeded = engine.OK, false
	case g.status.Role == insync.Master || g.status.Role == insync.Waiting && !g.leaving:
	case master.ID != 0 && master.Addr != g.self.Addr:
		// A refusal always names the master. Without a name the Java client picks any replica, and stays with it.
		word := "REPL_SLAVE "
		if g.listedAs.Load() == zookeeper.Master {
			word = "SWITCHOVER "
		}
		gate.Verdict, gate.Refusal = cache.Moved, g.gate.Refusal
		gate.Master = cache.Route{Action: cache.Forward, Addr: master.Addr, Hostname: master.Hostname, Replicated: true}
		if named := [2]string{word, master.Addr}; named != g.named || gate.Refusal == "" {
			g.named, gate.Refusal = named, word+master.Addr+"\r\n"
		}
	}
	if gate != g.gate {
		g.gate = gate
		g.cache.SetGate(new(gate))
	}
}

func (g *Group) transmit(msg *insync.Message) {
	switch msg.Kind {
	case insync.Probe:
		probe := *msg
		g.tasks.Go(func() { g.probe(probe) })
	case insync.Follow:
		if msg.Link == g.status.Link {
			g.follower = g.follow(*msg)
		}
	case insync.Ack:
		if g.follower != nil && g.follower.link == msg.Link {
			g.follower.acknowledge(msg)
		}
	default:
		if s := g.senders[linkID{msg.To.ID, msg.Link}]; s != nil {
			s.transmit(msg)
		}
	}
}

// ship sends the replicas what is new in the log, if someone has written since it last did. It never waits.
func (g *Group) ship(wrote bool) {
	for _, s := range *g.shipping.Load() {
		if wrote {
			s.due.Store(true)
		}
		s.ship()
	}
}

// signal fills a channel of one place, unless it is full.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Package layout is the logic of who owns which keys. A service has one [Layout] in a
// store such as ZooKeeper, and ownership follows that alone. The cache list gives only
// the target, towards which each member works for itself, with no coordinator.
//
// A [Machine] is one node. It has no I/O, clock or goroutine. Its caller tells it what
// has happened, and must obey [Machine.Placement] and [Machine.Status], and then carry
// out [Machine.Ready], before the next call. The caller also moves and drops the keys.
//
// # Invariants
//
//   - The layout changes only by a write that names the version it replaces. A write
//     whose answer is lost may still land, so its author serves only what both give it.
//   - A member gains an arc only while it holds no key there, or through a hand-over
//     that began so. It keeps a snapshot only of the run that the layout names.
//   - An arc leaves a member by that member's own write, or after the member has been
//     marked down and its lease has ended.
//   - A lease is renewed by a read of the store or, failing that, by every other member
//     that is up. Any of them that has seen a mark withholds it.
//   - A group's replicas hear of a hand-over, through a fence in its log, before it cuts over.
//
// Serving without the store has a price. If all the members that are up in a node's layout
// are cut off, both from the store and from a member that arrives later, then that member
// takes them for dead, and both sides serve.
package layout

import (
	"time"

	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/cluster/ring"
)

// Config describes a node.
type Config struct {
	// Name is its member's, which Group says is a replication group.
	Name  string
	Group bool
	Self  Node
	// Run is random, and above 0. Secret is random too, and is used if this node founds the layout.
	Run    uint64
	Secret string
	// Epoch is the Unix time at which the machine's clock showed 0.
	Epoch    time.Duration
	ShardKey bool
	// Timeout is the store's session timeout.
	Timeout time.Duration

	// Loaded says that the cache has items from a snapshot, and Label is a plain node's
	// [Machine.Label] at the time, or 0. Durable says that the node saves one when it stops.
	Loaded  bool
	Label   uint64
	Durable bool
}

// Role is a node's part in its member.
type Role struct {
	// Leads says that it acts for the member: it is a group's master, or a plain node whose earlier runs have gone.
	Leads bool
	Term  uint64
	// InSync says that a group's node has its cache, and so has seen its fences.
	InSync bool
	// Replicas are those that a master has in sync.
	Replicas []Node
}

// Ready is what the caller must do.
type Ready struct {
	// Request, if set, goes to the store. It is answered by Stored or Unanswered.
	Request *Request
	// Probes are each answered by Probed.
	Probes []Node
	// Drop, if set, has arcs whose keys must be deleted. It is answered by Dropped.
	Drop Arcs

	// Abandon ends the transfer that an earlier Copy began.
	Abandon bool
	// Copy, if set, begins a transfer, in a group after a fence. It is answered by Copied or Failed.
	Copy *Plan
	// Finish completes the transfer. It is answered by Finished or Failed.
	Finish bool

	// Admitted answers Receive. Ended has the attempts whose sessions must end, or never begin.
	Admitted []Admission
	Ended    []uint64
}

// Status is a node's condition.
type Status struct {
	// Lease is the time until which it may serve.
	Lease time.Duration
	// Usable says that it can serve or forward, and Entered that it acts for its member in the layout.
	Usable, Entered bool
	// Vacancy says that some arcs have no owner, and are about to get one.
	Vacancy bool
	// MayList lets a plain node into the cache list, where it would otherwise be taken for a foreign one.
	MayList bool
	// Owns says that its member has arcs, and Alone that nobody else could have them.
	Owns, Alone bool
	// HandedOver says that it is draining, and that no more arcs can come or go.
	Draining, HandedOver bool
	// Share and TargetShare are the member's parts of the ring. Settled says that every arc is where it belongs.
	Share, TargetShare float64
	Settled            bool
	// Done says that nothing is left to do after Quit.
	Done bool
}

// Machine is one node of a service. It is not safe for concurrent use.
type Machine struct {
	cfg   Config
	now   time.Duration
	ready Ready

	// layout is the latest that is known, from the store or from a peer, or nil. The
	// member has entry there, and owns the arcs owned, of which its open attempt has moving.
	layout        *Layout
	entry         Member
	owned, moving Arcs
	store         store
	target        target
	lease         lease
	peers         map[string]*peer
	absent        map[string]*absence

	role Role
	// run is new whenever the node begins to lead, which it did at ledAt.
	run   uint64
	ledAt time.Duration
	// fence is the highest revision that a master has logged, and that is not known to be lost.
	fence    uint64
	fencedAt time.Duration
	// syncedAt is when a group's node last came into sync.
	syncedAt time.Duration

	// holds has the arcs in which the cache may have keys.
	holds Arcs
	// carried is nil until the cache has been in a layout. Then it has the arcs that were served when the history changed.
	carried Arcs
	// dropping is nil unless a drop is under way. It has the arcs that will be free of keys.
	dropping Arcs
	dropAt   time.Duration
	giving   giving
	sessions []*session
	placed   placed

	draining bool
	// quit says that the node is stopping, and last that its member stops with it.
	quit, last bool
	label      uint64
}

// New returns a node that knows nothing of its service yet. Times are monotonic, and above 0.
func New(cfg Config, now time.Duration) *Machine {
	m := &Machine{
		cfg: cfg, now: now, run: cfg.Run, label: cfg.Label, owned: nowhere, moving: nowhere, holds: nowhere,
		peers: map[string]*peer{}, absent: map[string]*absence{},
	}
	if cfg.Loaded || cfg.Group {
		m.holds = everywhere
	}
	m.store.changed = true
	m.target.owners, m.target.surplus = ring.Uniform(""), ring.Uniform("")
	m.giving.failedAt = map[string]time.Duration{}
	m.placed.placement, m.placed.own = cache.Unplaced, ring.Uniform(elsewhere)
	return m
}

// Tick lets time pass. Call it about ten times a second, or more.
func (m *Machine) Tick(now time.Duration) {
	m.begin(now)
	m.advance()
}

// SetRole must come before a group's node that has stopped leading applies another master's records.
func (m *Machine) SetRole(now time.Duration, role Role) {
	m.begin(now)
	if role.Leads != m.role.Leads || role.Term != m.role.Term {
		m.abandon()
		m.ledAt = now
		if m.cfg.Group {
			m.forgetContents()
		}
		if m.cfg.Group && role.Leads {
			m.run++
		}
	}
	if role.InSync && !m.role.InSync { // A group that has started empty has forgotten its fences.
		m.syncedAt, m.store.changed = now, true
	}
	m.role = role
	m.advance()
}

// Fence says that the group's master has opened an attempt at that revision.
func (m *Machine) Fence(now time.Duration, revision uint64) {
	m.begin(now)
	if revision > max(m.fence, m.layout.version().Revision) {
		m.fence, m.fencedAt, m.store.changed = revision, now, true
	}
	m.advance()
}

// SetDraining makes the member give its arcs away, or want its share again. A plain node unlists itself first.
func (m *Machine) SetDraining(now time.Duration, draining bool) {
	m.begin(now)
	m.draining = draining
	m.retarget()
	m.advance()
}

// Quit begins the stop. If the node is the last of its member, it serves no more, and
// parks the arcs that it still has, or else gives them up.
func (m *Machine) Quit(now time.Duration, last bool) {
	m.begin(now)
	m.quit, m.last = true, last
	m.abandon()
	m.advance()
}

// Ready returns what the last call asks for.
func (m *Machine) Ready() Ready { return m.ready }

// Layout returns the latest layout that the node knows, or nil.
func (m *Machine) Layout() *Layout { return m.layout }

// Label returns the label for a plain node's snapshot, which must be saved after its last write.
func (m *Machine) Label() uint64 { return m.label }

// Status returns the node's condition.
func (m *Machine) Status() Status {
	s := Status{
		Lease: m.lease.end, Entered: m.entered(), Owns: !isEmpty(m.owned), Alone: m.target.alone, Draining: m.draining,
		Share: m.target.share, TargetShare: m.target.targetShare, Settled: m.target.settled, Vacancy: m.placed.vacancy,
	}
	s.Usable = m.serving() || m.layout != nil && !s.Owns && (m.draining || m.cfg.Group && !m.role.Leads)
	s.MayList = s.Entered && !m.entry.Draining && m.store.proposal == nil || m.layout == nil && m.store.answeredAt != 0 && m.hasUnlabelledItems()
	s.HandedOver = m.draining && !m.entry.receives() && (!s.Owns || s.Alone || m.giving.stranded)
	s.Done = m.quit && m.store.proposal == nil && !m.mustSignOff() && (m.dropping == nil || !m.cfg.Durable)
	return s
}

// entered reports whether the layout has this node as the one that acts for its member.
func (m *Machine) entered() bool { return m.role.Leads && m.entry.Run == m.run }

// established reports whether the cache is right for the arcs that the member owns. A
// group's is once any master has entered, since its own rules keep its copies alike.
func (m *Machine) established() bool {
	return m.entry.Run == m.run || m.cfg.Group && m.entry.Run != 0
}

func (m *Machine) serving() bool {
	return (m.established() || m.carries()) && m.entry.Down == 0 && m.now < m.lease.end && !m.last
}

func (m *Machine) begin(now time.Duration) {
	if now-m.now > m.leaseTime()/2 && now >= m.lease.end {
		m.lease.wokeAt = now
	}
	m.now, m.ready = now, Ready{}
}

// advance does whatever has become due.
func (m *Machine) advance() {
	if m.layout != nil {
		if m.established() {
			m.holds = either(m.holds, m.owned)
		}
		m.advanceLease()
		m.watchAbsent()
		m.advanceSessions()
		m.advanceGiving()
		m.advanceDrop()
	}
	m.advanceStore()
	m.place()
}

// adopt moves to a newer layout, or to one of another history.
func (m *Machine) adopt(next *Layout) {
	if m.layout != nil && next.History != m.layout.History {
		m.carried = nowhere
		if m.now < m.lease.end {
			m.carried = where(m.placed.own, served)
		}
		clear(m.absent)
	}
	if m.entry.Run == m.run && next.Members[m.cfg.Name].Run != m.run && m.cfg.Group {
		m.forgetContents() // Another master has entered, so this one may be deposed without knowing.
	}
	m.layout, m.entry, m.store.proposal, m.store.lostAt = next, next.Members[m.cfg.Name], nil, 0
	m.owned, m.moving = where(next.Owners, m.cfg.Name), without(everywhere, where(next.moves(m.cfg.Name), ""))
	if m.established() {
		m.carried, m.label = nowhere, m.run
	}
	m.retarget()
	m.forgetStrangers()
}

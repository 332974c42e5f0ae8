// Package insync is the logic of a replication group: one master, and a set of
// in-sync replicas that is recorded in a store such as ZooKeeper. The model is that
// of PacificA and of Kafka.
//
// A [Machine] is one member. It has no I/O, clock or goroutine. Its caller tells it
// what has happened, and must carry out [Machine.Ready] and obey [Machine.Status]
// before the next call. The caller also moves the data; the machine sees only offsets.
//
// # Invariants
//
//   - The state changes only by a write that names the version it replaces. A write
//     whose answer is lost may still land, so its author obeys both states.
//   - Every member of the in-sync set has every acknowledged write. Only such a
//     member takes the next term with its cache. Any other starts empty.
//   - A master answers only under a lease: the promise of every in-sync replica not
//     to replace it yet or, if it has no replica, a recent write to the store.
//   - A replica answers only under a lease from its master, and stays in the
//     in-sync set until that has ended.
//   - A member discards its copy only when it is outside the in-sync set.
//
// Leases need clocks that run at the same rate to within 5%. They need not agree on the time.
package insync

import (
	"cmp"
	"math"
	"time"
)

const (
	// promiseTime is how long after a heartbeat a replica will not claim a term.
	promiseTime = 2 * time.Second
	// replicaTimeout is how far a replica may lag before the master removes it from the
	// in-sync set. Its lease ends by then. The master's own lasts longer, which leaves
	// time for the write to the store.
	replicaTimeout = 1500 * time.Millisecond
	// maxHold bounds how long clients wait for a change of master.
	maxHold = 2 * time.Second
	// pauseTime is a gap between two calls that shows that this process was not running.
	pauseTime = 750 * time.Millisecond

	defaultHeartbeat   = 100 * time.Millisecond
	defaultLoneTimeout = 30 * time.Second

	forever = time.Duration(math.MaxInt64)
)

// discount shortens a lease, so that it ends in time although its holder's clock is slow.
func discount(d time.Duration) time.Duration { return d - d/16 }

// Config describes a member.
type Config struct {
	Self Member
	// Restored is the run whose last snapshot the cache holds, or 0. That run must
	// have been Done before it saved.
	Restored ID
	// Seed lets the cache be the first contents of a group that has no state yet.
	Seed bool
	// Durable says that the member saves a snapshot when it stops.
	Durable bool

	// Heartbeat is the master's interval, and LoneTimeout how long a master without
	// replicas lasts without the store. They are the same in a whole group. 0 means the default.
	Heartbeat, LoneTimeout time.Duration
}

// Local is the member's own condition at the time of a call.
type Local struct {
	// Now is a monotonic time above 0.
	Now time.Duration
	// The log holds the offsets from Tail to Head, and the cache is as of Head.
	Tail, Head uint64
	// CAS is the highest CAS value that the cache has picked.
	CAS uint64
	// Lossy says that the cache lacks items which the log does not say were removed.
	Lossy bool
}

// Ready is what the caller must do, in the order of the fields.
type Ready struct {
	// Discard empties the cache.
	Discard bool
	// CASFloor, unless 0, is a value that the cache must pick its CAS values above.
	CASFloor uint64
	// Messages lasts until the next call.
	Messages []Message
	// Request, if set, goes to the store. It is answered by Stored or Unanswered.
	Request *Request
	// Transferred, if set, is the outcome of Transfer.
	Transferred *Outcome
	// Again asks for a Tick as soon as the status is obeyed.
	Again bool
}

// Empty reports whether there is nothing to do.
func (r *Ready) Empty() bool {
	return !r.Discard && r.CASFloor == 0 && len(r.Messages) == 0 && r.Request == nil && r.Transferred == nil && !r.Again
}

// Role is a member's part in its group.
type Role uint8

const (
	// Waiting has no master to follow, or no place among its replicas.
	Waiting Role = iota
	// Syncing follows a master, but is not in the in-sync set.
	Syncing
	// Replica is in the in-sync set.
	Replica
	// Master takes the writes.
	Master
)

// Status says what the member may do for its clients.
type Status struct {
	Role Role
	// Lease is the time until which it may answer.
	Lease time.Duration
	// Writable lets it change its cache and its log, under the lease. Otherwise only
	// what comes on Link may change them.
	Writable bool
	// Hold asks clients to wait, since the master is about to change.
	Hold bool
	// Commit is the offset up to which a master may acknowledge writes.
	Commit uint64
	// Link is the replica's present link, or 0.
	Link uint64
	// Done says that the member has left, and will never confirm or acknowledge again.
	Done bool
}

// Machine is one member of a group. It is not safe for concurrent use.
type Machine struct {
	cfg Config
	Local
	ready Ready

	// state is the latest that is known, from the store or from a peer, since adoptedAt.
	state     *State
	adoptedAt time.Duration
	// termSeenAt is when the member learnt of the present term.
	termSeenAt time.Duration
	store      store

	// logTerm is the term of the log's head, or 0 unless the cache is a complete copy.
	logTerm uint64
	// restored and seed are the Config's until the cache is discarded or leads.
	restored ID
	seed     bool

	// master is nil unless this member leads.
	master   *master
	replica  replica
	election election

	holdUntil time.Duration
	// leftAt and quitAt are when Leave and Quit took effect, or 0.
	leftAt, quitAt time.Duration
	done           bool
}

// New returns a member that knows nothing of its group yet.
func New(cfg Config, local Local) *Machine {
	cfg.Heartbeat, cfg.LoneTimeout = cmp.Or(cfg.Heartbeat, defaultHeartbeat), cmp.Or(cfg.LoneTimeout, defaultLoneTimeout)
	m := &Machine{cfg: cfg, Local: local, state: new(State), adoptedAt: local.Now, restored: cfg.Restored, seed: cfg.Seed}
	m.store.changed = true
	m.replica.promisedUntil = local.Now + promiseTime // The run that saved the snapshot may have promised.
	return m
}

// Tick lets time pass. Call it at least once in each heartbeat interval.
func (m *Machine) Tick(local Local) {
	m.begin(local)
	m.advance()
}

// Step takes a message.
func (m *Machine) Step(local Local, msg *Message) {
	m.begin(local)
	if m.done {
		return
	}
	related := msg.State != nil && msg.State.History != 0 && msg.State.History == m.state.History
	if related && msg.State.Revision > m.state.Revision {
		m.adopt(msg.State)
	}
	switch {
	case msg.Kind == Probe:
		m.answerProbe(msg, related)
	case msg.Kind == Report || msg.Kind == Refused:
		m.noteReport(msg)
	case msg.Kind == Follow:
		m.accept(msg, related)
	case msg.Kind == Ack || msg.Kind == Closed && msg.From.ID != m.cfg.Self.ID:
		m.stepMaster(msg)
	default:
		m.stepReplica(msg)
	}
	m.advance()
}

// Leave begins an orderly stop. The member claims no more terms, and a master hands
// over. One that finds no successor is then Done. Any other serves on until Quit.
func (m *Machine) Leave(local Local) {
	m.begin(local)
	m.leftAt = cmp.Or(m.leftAt, m.Now)
	m.advance()
}

// Quit takes a replica that has left out of the in-sync set, after which it is Done.
// It does nothing to a master.
func (m *Machine) Quit(local Local) {
	m.begin(local)
	if m.leftAt != 0 && m.quitAt == 0 && m.master == nil {
		m.quitAt = m.Now
		m.resign()
	}
	m.advance()
}

// Ready returns what the last call asks for.
func (m *Machine) Ready() *Ready { return &m.ready }

// State returns the latest state that the member knows. Its History is 0 if it knows none.
func (m *Machine) State() *State { return m.state }

// Status returns what the member may do.
func (m *Machine) Status() Status {
	s := Status{Hold: m.Now < m.holdUntil && !m.done, Done: m.done}
	switch r := &m.replica; {
	case m.master != nil:
		s.Role, s.Commit = Master, m.commit()
		if !m.done {
			s.Lease, s.Writable = m.masterLease(), !m.master.sealed()
		}
	case m.holds() == m.cfg.Self.ID && m.state.Has(m.cfg.Self.ID):
		s.Role, s.Lease, s.Link = Replica, r.lease, r.link
	case r.accepted:
		s.Role, s.Link = Syncing, r.link
	default:
		s.Link = r.link
	}
	return s
}

// Holds returns the member whose complete copy the cache is, or 0. Once the member is
// Done, a snapshot of the cache may be given to a later run as Config.Restored.
func (m *Machine) Holds() ID {
	// A new history may name this member without its knowing. The old cache must not pass for that one's copy.
	if p := m.store.proposal; p != nil && p.Next.History != m.state.History {
		return m.restored
	}
	return m.holds()
}

func (m *Machine) holds() ID {
	if m.logTerm != 0 {
		return m.cfg.Self.ID
	}
	return m.restored
}

func (m *Machine) position() Position { return Position{m.logTerm, m.Head} }

func (m *Machine) begin(local Local) {
	paused := local.Now-m.Now > pauseTime
	m.Local, m.ready = local, Ready{Messages: m.ready.Messages[:0]}
	if paused { // The others' silence was this member's own fault.
		m.election.notBefore = m.Now + pauseTime
		m.replica.heardAt = m.Now
		if m.master != nil {
			m.master.patientUntil = m.Now + pauseTime
		}
	}
}

// advance does whatever has become due.
func (m *Machine) advance() {
	if m.done {
		return
	}
	if m.master != nil {
		m.advanceMaster()
	} else {
		m.advanceReplica()
		m.advanceElection()
	}
	m.advanceStore()
}

// adopt moves to a newer state.
func (m *Machine) adopt(next *State) {
	before, proposal := m.state, m.store.proposal
	own := proposal != nil && proposal.Next.Version == next.Version && next.Master().ID == proposal.Next.Master().ID
	m.state, m.adoptedAt, m.store.proposal = next, m.Now, nil
	m.election.reports = m.election.reports[:0]

	sameTerm := next.History == before.History && next.Term == before.Term
	if m.master != nil && (!own || !sameTerm || len(next.InSync) == 0) {
		m.stepDown()
	}
	if !sameTerm {
		m.closeLink(0)
		m.termSeenAt, m.replica.resigned, m.replica.dialDelay = m.Now, m.quitAt != 0, 0
	}
	if before.History != 0 && next.History != before.History {
		m.logTerm, m.restored, m.seed = 0, 0, false
	}
	switch {
	case own && !sameTerm:
		m.becomeMaster(proposal, before)
	case m.master != nil:
		m.confirmState(proposal)
	default:
		m.holdUntil = 0
	}
}

func (m *Machine) discard() {
	m.logTerm, m.restored, m.seed, m.ready.Discard = 0, 0, false, true
}

func (m *Machine) send(msg Message) {
	msg.From = m.cfg.Self
	m.ready.Messages = append(m.ready.Messages, msg)
}

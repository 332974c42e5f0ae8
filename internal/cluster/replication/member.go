package replication

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/rs/zerolog"

	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/cluster"
	"github.com/quiver-cache/quiver/internal/cluster/zookeeper"
)

const (
	tickInterval = 100 * time.Millisecond
	// pollInterval takes its place while the member waits for something that has no watch.
	pollInterval = 10 * time.Millisecond
	// renewals is how often a lease is renewed in one session timeout.
	renewals = 8
)

// member is a group's life during one session. All of it belongs to the goroutine of run.
type member struct {
	*Group
	session *cluster.Session
	log     zerolog.Logger
	id      uint64
	board   *board
	dialer  *dialer
	// lease is the session's own, so that a late renewal cannot serve the next.
	lease *cache.Lease

	// self has a path once the member has a seat.
	self     seat
	seatedAt time.Time
	warned   bool
	// hurry asks for the next step after pollInterval.
	hurry bool

	// At most one of these is set.
	reign    *reign
	follower *follower
	vacancy  *vacancy

	// vouched is the copy that the state has been seen to call in sync.
	vouched uint64
	// claimed is what the member held when it last claimed a term.
	claimed lineage
	// abdicatedAt is when the member last began to refuse writes as master.
	abdicatedAt time.Time
	// pending is the switchover that has been asked for, if any.
	pending *switchover
	// leaveBy is zero until the node is told to leave.
	leaveBy time.Time

	stopRenewing func()
}

func newMember(g *Group, s *cluster.Session, service string) *member {
	group := g.config.Cluster.Group
	return &member{
		Group: g, session: s, log: s.Log, id: uint64(s.SessionID()), dialer: g.newDialer(s.Self.Addr), lease: new(cache.Lease),
		self: seat{Addr: s.Self.Addr, Hostname: s.Self.Hostname}, stopRenewing: func() {},
		board: &board{
			session: s, group: group,
			path: zookeeper.Group(service, group), listPath: zookeeper.Replicated.CacheList(service),
		},
	}
}

func (m *member) run(ctx context.Context) error {
	ticker := time.NewTicker(tickInterval)
	defer ticker.Stop()
	for ended := ctx.Done(); ; {
		m.hurry = false
		err := m.step()
		m.reviewSwitchover()
		m.publish()
		if err != nil && !errors.Is(err, errAgain) {
			return err
		}
		if !m.leaveBy.IsZero() && m.mayLeave() {
			m.leave()
			return cluster.ErrLeft
		}
		var soon <-chan time.Time
		if m.hurry || m.pending != nil || err != nil && m.session.Connected() {
			soon = time.After(pollInterval)
		}
		select {
		case <-ended:
			if cause := context.Cause(ctx); !errors.Is(cause, cluster.ErrLeft) {
				return cause
			}
			ended = nil
			m.beginToLeave()
		case <-m.session.Changes():
		case request := <-m.switchovers:
			m.consider(request)
		case <-ticker.C:
			m.tick()
		case <-m.wake:
		case <-soon:
		}
	}
}

// tick does what must not depend on ZooKeeper.
func (m *member) tick() {
	if m.reign != nil {
		m.reign.source.tick()
	}
	held, _ := m.mirror.holding()
	if m.follower != nil && held.Copy != 0 && m.follower.failed.Load() && !m.lease.Valid() {
		m.dropCopy("neither the master nor ZooKeeper can be reached")
	}
}

// step reads the znodes, and brings the node and them closer to each other.
func (m *member) step() error {
	if err := m.board.read(); err != nil {
		return err
	}
	m.vetLegacy()
	if seated, err := m.takeSeat(); !seated {
		return err
	}
	state := &m.board.state
	master, alive := m.board.seatOf(state.Master)
	if m.reign != nil && state.Term != m.reign.source.term {
		m.abdicate(master)
	}
	var err error
	switch {
	case state.Master == m.id:
		err = m.lead()
	case state.Offer != nil && state.Offer.To == m.id && m.inSync() && m.leaveBy.IsZero():
		err = m.claimTerm(true)
	case alive:
		m.follow(master)
	default:
		err = m.elect()
	}
	if err != nil {
		return err
	}
	return m.list()
}

// takeSeat reports whether the member has one.
func (m *member) takeSeat() (bool, error) {
	b := m.board
	own, seated := b.seatOf(m.id)
	switch {
	case seated && m.self.path == "":
		m.seatedAt = time.Now()
		m.renew(own.path)
		m.keepRenewing(own.path)
		m.session.Joined()
		fallthrough
	case seated:
		m.self = own
		return true, nil
	case m.self.path != "":
		return false, cluster.ErrRemoved
	case slices.ContainsFunc(b.seats, func(s seat) bool { return s.Addr == m.self.Addr }):
		m.waitForSeat("waiting for the seat of an earlier run at this address to lapse")
	case b.vacant == "":
		m.waitForSeat(fmt.Sprintf("the group has a master and %d replicas already; waiting for a seat", maxReplicas))
	default:
		m.hurry = true
		return false, b.writeSeat(m.self)
	}
	return false, nil
}

func (m *member) waitForSeat(reason string) {
	if !m.warned {
		m.warned = true
		m.log.Warn().Str("group", m.board.group).Msg(reason)
		m.session.Joined()
	}
}

// leaseTime leaves a third of the timeout for the news of a renewal that a
// ZooKeeper server took with it when it failed, and for clocks that drift.
func (m *member) leaseTime() time.Duration { return m.session.Timeout() * 2 / 3 }

// renew counts from before the request, since ZooKeeper cannot have begun to
// count earlier. Unlike a read, a multi needs a quorum.
func (m *member) renew(seatPath string) {
	sent := time.Now()
	if _, err := m.session.Multi(&zk.CheckVersionRequest{Path: seatPath, Version: -1}); err == nil {
		m.lease.Extend(sent.Add(m.leaseTime()))
	}
}

func (m *member) keepRenewing(seatPath string) {
	stop := make(chan struct{})
	go func() {
		for {
			select {
			case <-stop:
				return
			case <-time.After(m.session.Timeout() / renewals):
				m.renew(seatPath)
			}
		}
	}()
	m.stopRenewing = func() { close(stop) }
}

func (m *member) publish() {
	state := &m.board.state
	master, _ := m.board.seatOf(state.Master)
	_, role := m.board.entryOf(m.self.Addr)
	view := Status{Role: RoleWaiting, Master: master.Addr, Term: state.Term}
	switch {
	case m.reign != nil:
		view.Role, view.Writable = RoleMaster, !m.reign.holding
	case m.inSync():
		view.Role = RoleReplica
	case m.follower != nil:
		view.Role = RoleSyncing
	}
	view.Listed = role != "" && (m.reign != nil || m.inSync())
	if before := m.view.Swap(&view); before.Role != view.Role {
		m.log.Info().Str("group", m.board.group).Str("role", view.Role).Uint64("term", view.Term).Msg("new role")
	}
}

// retire ends the member, before its session ends. Only a master's cache may
// serve in a later session, and only if no other master has come between.
func (m *member) retire() {
	m.stopRenewing()
	m.lease.Revoke()
	if m.reign != nil || m.leaveBy.IsZero() { // A replica that leaves keeps redirecting its last clients to the master.
		m.setGate(*cache.ClosedGate)
	}
	m.stopFollowing()
	if m.reign != nil {
		m.legacy.term = m.reign.source.term
		m.endReign()
	} else if m.leaveBy.IsZero() && m.legacy == (legacy{}) {
		m.mirror.clear()
	}
	m.conclude("", errors.New("the node has left the group"))
	m.view.Store(&Status{Role: RoleWaiting})
}

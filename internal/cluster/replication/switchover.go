package replication

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/cluster/zookeeper"
)

const (
	// spacing is the least time between two changes of master. Without it a client could
	// miss both a change and its reversal.
	spacing = 500 * time.Millisecond
	// maxHandOverLag is how far a successor may be behind when writes are stopped.
	maxHandOverLag = 16 << 20

	// The master holds its clients for the successor to confirm, a little longer for
	// the other replica, and for the offer to be taken. Clients give up at 700 ms.
	confirmPatience   = 250 * time.Millisecond
	bystanderPatience = 20 * time.Millisecond
	offerPatience     = 250 * time.Millisecond

	// requestPatience is how long a request waits for a fit successor.
	requestPatience = 2 * time.Second
	// These fit into the time that a session outlives the order to leave.
	leavingRequestPatience = 1500 * time.Millisecond
	leavePatience          = 2500 * time.Millisecond
)

var errSwitchingOver = errors.New("a switchover is under way")

// switchover is a request to hand over.
type switchover struct {
	// to is the successor's address, or empty for any.
	to string
	// by is when to stop looking for a successor.
	by time.Time
	// obstacle is why there has been none so far.
	obstacle error
	// offeredAt is zero unless an offer may stand.
	offeredAt time.Time

	// master and err are set when done is closed.
	master string
	err    error
	done   chan struct{}
}

func newSwitchover(to string, patience time.Duration) *switchover {
	return &switchover{to: to, by: time.Now().Add(patience), obstacle: errAgain, done: make(chan struct{})}
}

// Switchover hands the master's role to the replica at an address, or to any if
// that is empty. It waits for the outcome, and returns the new master.
func (g *Group) Switchover(to string) (string, error) {
	if view := g.view.Load(); view.Role != RoleMaster {
		return "", notMaster(view.Master)
	} else if to == view.Master { // So that a request whose outcome was not known can be repeated.
		return to, nil
	}
	request := newSwitchover(to, requestPatience)
	select {
	case g.switchovers <- request:
	default:
		return "", errSwitchingOver
	}
	select {
	case <-request.done:
		return request.master, request.err
	case <-time.After(requestPatience + maxHold):
		return "", errors.New("the outcome is not known yet, since ZooKeeper is slow to answer")
	}
}

func notMaster(master string) error {
	if master == "" {
		return errors.New("the group has no master")
	}
	return fmt.Errorf("this server is not the master, which is %s", master)
}

func (m *member) consider(request *switchover) {
	switch {
	case m.pending != nil:
		request.err = errSwitchingOver
	case m.reign == nil || time.Now().After(request.by):
		request.err = notMaster(m.view.Load().Master)
	default:
		m.pending = request
		return
	}
	close(request.done)
}

// conclude answers the pending request, if there is one.
func (m *member) conclude(master string, err error) {
	if request := m.pending; request != nil {
		m.pending, request.master, request.err = nil, master, err
		close(request.done)
		if err != nil {
			m.log.Warn().Err(err).Msg("no switchover")
		}
	}
}

// reviewSwitchover concludes one that has ended: clients know of the new master,
// or none was found in time.
func (m *member) reviewSwitchover() {
	master, alive := m.board.seatOf(m.board.state.Master)
	switch request := m.pending; {
	case request == nil:
	case m.reign != nil && !m.reign.holding && time.Now().After(request.by):
		m.conclude("", request.obstacle)
	case m.reign == nil && !alive:
		m.conclude("", errors.New("the new master has gone"))
	case m.reign == nil && m.masterListed():
		m.conclude(master.Addr, nil)
	}
}

// handOver stops the writes and makes an offer, if a switchover is wanted and a successor is fit.
func (m *member) handOver() error {
	request, r := m.pending, m.reign
	if request == nil {
		return nil
	}
	successor, err := m.chooseSuccessor(request.to)
	if err != nil {
		request.obstacle = err
		return nil
	}
	m.setGate(*holdingGate)
	r.holding = true
	held := m.mirror.adopt(r.source.term)
	if complete := r.source.ask(); !complete {
		m.mirror.ahead = true // The successor lacks something, so this cache cannot go on as its copy.
	}
	if !m.awaitConfirmation(successor.member) {
		m.resume(fmt.Errorf("%s did not confirm the end of the stream in %v", successor.addr, confirmPatience))
		return nil
	}
	state := m.board.state
	state.Offer, request.offeredAt = &offer{To: successor.member, Copy: held.Copy}, time.Now()
	return m.board.write(state)
}

func (m *member) chooseSuccessor(to string) (standing, error) {
	fit := slices.DeleteFunc(m.reign.source.standings(), func(r standing) bool {
		_, role := m.board.entryOf(r.addr)
		return to != "" && r.addr != to || !r.inSync || !r.attached || role != zookeeper.Slave || r.lagBytes > maxHandOverLag
	})
	switch {
	case len(fit) == 0 && to != "":
		return standing{}, errors.New("no replica at that address has caught up")
	case len(fit) == 0:
		return standing{}, errors.New("no replica has caught up")
	case !m.lease.Valid():
		return standing{}, errors.New("ZooKeeper cannot be reached")
	case m.reign.listedAt.IsZero() || time.Since(m.reign.listedAt) < spacing:
		return standing{}, errors.New("the master has only just changed")
	}
	return slices.MinFunc(fit, func(a, b standing) int {
		return cmp.Or(cmp.Compare(a.silent, b.silent), cmp.Compare(a.lagBytes, b.lagBytes))
	}), nil
}

// awaitConfirmation also gives the other replica a moment, which spares it a full copy.
func (m *member) awaitConfirmation(successor uint64) (confirmed bool) {
	for deadline := time.After(confirmPatience); ; {
		all := true
		for _, r := range m.reign.source.standings() {
			all = all && (r.confirmed || !r.inSync)
			if r.member == successor && r.confirmed && !confirmed {
				confirmed, deadline = true, time.After(bystanderPatience)
			}
		}
		if all {
			return confirmed
		}
		select {
		case <-m.wake:
		case <-deadline:
			return confirmed
		}
	}
}

// awaitSuccessor withdraws an offer that has not been taken in time. It writes
// even if the offer does not show: one whose answer was lost may yet arrive, and
// only a new version stops it.
func (m *member) awaitSuccessor() error {
	if time.Since(m.pending.offeredAt) < offerPatience {
		return nil
	}
	state := m.board.state
	state.Offer = nil
	if err := m.board.write(state); err != nil {
		return err
	}
	m.resume(fmt.Errorf("the successor did not take over in %v", offerPatience))
	return nil
}

// resume ends a hold that has come to nothing. Only a master that is leaving tries again.
func (m *member) resume(cause error) {
	m.mirror.hold(holding{}, mark{})
	m.openGate()
	m.pending.obstacle = cause
	if m.leaveBy.IsZero() {
		m.conclude("", cause)
	}
}

func (m *member) beginToLeave() {
	m.leaveBy = time.Now().Add(leavePatience)
	if m.reign != nil && m.pending == nil && len(m.board.seats) > 1 {
		m.pending = newSwitchover("", leavingRequestPatience)
	}
}

func (m *member) mayLeave() bool {
	alone := m.reign != nil && !m.reign.holding && len(m.board.seats) == 1
	return m.pending == nil || alone || time.Now().After(m.leaveBy)
}

// leave is for a member whose session is about to be closed. A master that could
// not hand over lets its replicas have what they can take, for the election.
func (m *member) leave() {
	if m.reign == nil || m.reign.holding {
		return
	}
	m.setGate(*cache.ClosedGate)
	m.reign.source.ask()
	m.awaitConfirmation(0)
	if m.config.SnapshotFile != "" {
		state := m.board.state
		state.Parked = m.self.Addr
		_ = m.board.write(state) // If it fails, the snapshot will not be trusted.
	}
}

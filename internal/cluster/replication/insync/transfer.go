package insync

import (
	"errors"
	"slices"
	"time"
)

const (
	// chooseTimeout is how long a transfer waits for a fit successor.
	chooseTimeout = 2 * time.Second
	// spacing is the least time between two changes of master. Without it a client
	// could miss both a change and its reversal.
	spacing = 700 * time.Millisecond
	// Clients are held while the replicas confirm the end of the log, and while the successor
	// writes to the store. Each gets stepTimeout, since the Java client gives up at 700 ms.
	stepTimeout = 300 * time.Millisecond

	// A master that is leaving waits while a replica has made progress within
	// progressTimeout, and for leaveTimeout at most.
	progressTimeout = 5 * time.Second
	leaveTimeout    = time.Minute
	// stopTimeout is how long it then waits for its last confirmations and for the store.
	stopTimeout = 2 * time.Second
)

// Why a transfer has failed. The master goes on as before, except after ErrNotMaster.
var (
	ErrNotMaster = errors.New("this server is not the master")
	ErrBusy      = errors.New("a switchover is under way")

	errNoSuccessor = errors.New("no replica has caught up")
	errNotThere    = errors.New("no replica at that address has caught up")
	errTooSoon     = errors.New("the master has only just changed")
	errSlowStore   = errors.New("ZooKeeper is slow or cannot be reached")
	errUnconfirmed = errors.New("the replicas did not confirm the last writes in time")
	errNotTaken    = errors.New("the successor did not take over in time")
)

// Outcome is the end of a transfer: the new master, or why there is none.
type Outcome struct {
	Master Member
	Err    error
}

type phase uint8

const (
	// choosing waits for a successor, and still takes writes.
	choosing phase = iota
	// draining has sealed the log, and waits for the replicas to confirm its end.
	draining
	// offered has asked the successor to claim. Only a newer state takes that back.
	offered
)

// transfer is a planned change of master.
type transfer struct {
	// to is the address that was asked for, or empty for any.
	to        string
	successor Member
	phase     phase
	// since is when the phase began.
	since time.Duration
	// asked says that someone waits for the outcome.
	asked bool
}

// Transfer begins to hand over to the replica at an address, or to any if that is empty.
// Unless it fails at once, the outcome comes in Ready.Transferred.
func (m *Machine) Transfer(local Local, to string) error {
	m.begin(local)
	switch {
	case m.master == nil || m.done:
		return ErrNotMaster
	case m.master.transfer != nil || m.leftAt != 0:
		return ErrBusy
	}
	m.master.transfer = &transfer{to: to, since: m.Now, asked: true}
	m.advance()
	return nil
}

// stepTime gives a master that is leaving longer, since it has nothing to go back to.
func (m *Machine) stepTime() time.Duration {
	if m.leftAt != 0 {
		return maxHold
	}
	return stepTimeout
}

func (m *Machine) advanceTransfer() {
	t := m.master.transfer
	switch {
	case t == nil || t.phase == offered:
	case t.phase == choosing:
		err := m.chooseSuccessor(t)
		if err == nil {
			t.phase, t.since, m.holdUntil, m.ready.Again = draining, m.Now, m.Now+maxHold, true
		} else if m.Now-t.since > chooseTimeout {
			m.abortTransfer(err)
		}
	case m.commit() >= m.Head && m.store.proposal == nil && m.state.Has(t.successor.ID) && m.Now < m.masterLease():
		// The successor will count this member as a replica whose lease has just begun.
		m.replica.lease = m.Now + discount(replicaTimeout)
		t.phase, t.since, m.master.heartbeatAt = offered, m.Now, 0
	case m.Now-t.since > m.stepTime():
		m.abortTransfer(errUnconfirmed)
	}
}

func (m *Machine) chooseSuccessor(t *transfer) error {
	var best *progress
	for _, p := range m.master.replicas {
		fit := m.state.Has(p.ID) && p.linked && p.complete && !p.resigned && m.Now-p.caughtUpAt <= joinLag
		if fit && (t.to == "" || t.to == p.Addr) && slices.Contains(m.store.listed, p.Addr) && (best == nil || p.match > best.match) {
			best = p
		}
	}
	switch {
	case best == nil && t.to != "":
		return errNotThere
	case best == nil:
		return errNoSuccessor
	case m.Now-m.master.beganAt < spacing:
		return errTooSoon
	case !m.mayPropose() || m.store.lost || m.store.latency > m.stepTime():
		return errSlowStore
	}
	t.successor = best.Member
	return nil
}

// offerExpired reports whether the master should write the state, so that its successor's claim cannot land.
func (m *Machine) offerExpired() bool {
	t := m.master.transfer
	return t != nil && t.phase == offered && m.Now-t.since > m.stepTime()
}

func (m *Machine) abortTransfer(cause error) {
	if m.master.transfer.asked {
		m.ready.Transferred = &Outcome{Err: cause}
	}
	m.master.transfer, m.holdUntil, m.replica.lease = nil, 0, 0
}

// endTransfer follows the end of the master's term.
func (m *Machine) endTransfer() {
	switch t := m.master.transfer; {
	case t == nil:
	case t.phase == offered && m.state.Master().ID == t.successor.ID:
		if t.asked {
			m.ready.Transferred = &Outcome{Master: t.successor}
		}
	default:
		m.abortTransfer(ErrNotMaster)
	}
}

// advanceStop is the part of a master that is leaving.
func (m *Machine) advanceStop() {
	l := m.master
	switch {
	case m.leftAt == 0:
	case l.stoppingAt != 0:
		m.stop()
	case l.transfer != nil && l.transfer.phase != choosing && m.Now-l.transfer.since < progressTimeout:
	case m.expectsSuccessor():
		if l.transfer == nil {
			l.transfer, m.ready.Again = &transfer{since: m.Now}, true
		}
	default:
		if l.transfer != nil && l.transfer.phase != offered {
			m.abortTransfer(errNoSuccessor)
		}
		l.stoppingAt, m.ready.Again = m.Now, true
	}
}

func (m *Machine) expectsSuccessor() bool {
	return m.Now-m.leftAt < leaveTimeout && slices.ContainsFunc(m.master.replicas, func(p *progress) bool {
		since := p.advancedAt
		if m.state.Has(p.ID) {
			since = max(since, m.leftAt)
		}
		return !p.resigned && m.Now-since < progressTimeout
	})
}

// stop ends a master that has no successor. If it takes the only copy with it, it
// says so in the state, and the next member need not wait for it.
func (m *Machine) stop() {
	settled := m.commit() >= m.Head && m.store.proposal == nil && !slices.ContainsFunc(m.master.replicas, func(p *progress) bool {
		return p.resigned && m.state.Has(p.ID)
	})
	switch {
	case m.Now-m.master.stoppingAt > stopTimeout, settled && (m.cfg.Durable || len(m.state.InSync) > 1):
		m.done = true
	case settled && m.mayPropose():
		m.propose(m.state.Term, nil, false)
	}
}

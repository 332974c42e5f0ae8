package replication

import (
	"bufio"
	"sync"

	"github.com/quiver-cache/quiver/internal/cluster/replication/insync"
)

// acks is what a sender has heard from its replica.
type acks struct {
	// partial is the beginning of a frame. It belongs to the worker that receives.
	partial []byte

	mu sync.Mutex
	// latest says all that earlier ones did. It is fresh until the machine has had it.
	latest insync.Message
	fresh  bool
	// stepped is a field because a local would escape. The group's lock guards it.
	stepped insync.Message
}

// readAcks returns why no more will come.
func (s *sender) readAcks() error {
	s.acks.latest = insync.Message{From: s.first.From, Link: s.first.Link}
	if s.direct != nil {
		return s.direct.Receive(s.receiveAcks)
	}
	for frames := (&frameReader{source: bufio.NewReader(s.conn)}); ; {
		kind, body, err := frames.next()
		if err == nil {
			err = s.noteAck(kind, body)
		}
		if err != nil {
			return err
		}
		s.stepAck()
		s.ship()
	}
}

// receiveAcks runs on a worker, so it must not wait: neither for the group's lock, nor, as
// obeying the machine may, for the workers. Nearly always an ack only moves the commit.
func (s *sender) receiveAcks(data []byte) error {
	const size = frameHeadBytes + ackBytes
	a, g := &s.acks, s.group
	a.partial = append(a.partial, data...)
	whole := len(a.partial) - len(a.partial)%size
	if whole == 0 {
		return nil
	}
	kind, body, err := parseFrame(a.partial[whole-size : whole])
	if err == nil {
		err = s.noteAck(kind, body)
	}
	a.partial = a.partial[:copy(a.partial, a.partial[whole:])]
	switch {
	case err != nil:
	case !g.mu.TryLock():
		go s.stepAck()
	case !s.giveAck() || g.obeyAtOnce():
		g.mu.Unlock()
	default:
		go func() {
			defer g.mu.Unlock()
			g.obey()
		}()
	}
	return err
}

func (s *sender) noteAck(kind frameKind, body []byte) error {
	a := &s.acks
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := parseAck(kind, body, &a.latest); err != nil {
		return err
	}
	a.fresh = true
	s.acked.Store(a.latest.Position.Offset)
	return nil
}

func (s *sender) stepAck() {
	g := s.group
	g.mu.Lock()
	defer g.mu.Unlock()
	if s.giveAck() {
		g.obey()
	}
}

// giveAck reports whether it has called the machine. It needs the group's lock.
func (s *sender) giveAck() bool {
	a, g := &s.acks, s.group
	a.mu.Lock()
	fresh := a.fresh && g.life.Err() == nil
	a.stepped, a.fresh = a.latest, false
	a.mu.Unlock()
	if fresh {
		g.machine.Step(g.local(), &a.stepped)
	}
	return fresh
}

// obeyAtOnce is obey for a call that has changed only the commit and the lease. It
// reports false, and does nothing, after any other. It needs the lock.
func (g *Group) obeyAtOnce() bool {
	ready, status := g.machine.Ready(), g.machine.Status()
	expected := g.status
	expected.Commit, expected.Lease = status.Commit, status.Lease
	if status != expected || !ready.Empty() || g.machine.State() != g.state {
		return false
	}
	g.status = status
	g.lease.Set(status.Lease)
	if g.commit != nil {
		g.commit.Set(status.Commit)
	}
	return true
}

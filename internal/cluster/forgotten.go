package cluster

import (
	"context"
	"time"

	"github.com/quiver-cache/quiver/internal/cluster/zookeeper"
)

const (
	// A node without a connection tries whether ZooKeeper grants new sessions. It does so every
	// lookInterval while there are none, to be back well within [returnTime], and then every trialInterval.
	lookInterval  = 200 * time.Millisecond
	trialInterval = time.Second
)

// endIfForgotten ends the session with ErrForgotten once ZooKeeper is seen to have lost its data, or has
// granted new sessions for the length of patience and still does not take this one back. A server
// that has lost data does not say that a session has expired: it hangs up on every
// client that has seen later transactions than its own.
func (s *Session) endIfForgotten(patience time.Duration) {
	var grantedAt time.Time
	for wasCut := false; ; {
		pause := trialInterval
		if grantedAt.IsZero() {
			pause = lookInterval
		}
		select {
		case <-s.ctx.Done():
			return
		case <-time.After(pause):
		}
		cut, granted, lost := !s.Connected(), false, false
		if cut && wasCut {
			granted, lost = s.node.trial(s.ctx)
		}
		switch {
		case !granted || s.Connected():
			grantedAt = time.Time{}
		case lost || !grantedAt.IsZero() && time.Since(grantedAt) >= patience:
			s.end(ErrForgotten)
		case grantedAt.IsZero():
			grantedAt = time.Now()
		}
		wasCut = cut
	}
}

// origin tells a service's cache list from one that was made again at the same path.
type origin struct {
	path      string
	createdAt int64
}

func (s *Session) noteOrigin(ctx context.Context, list string) error {
	return Retry(ctx, func() error {
		exists, stat, err := s.Exists(list)
		if exists {
			s.node.origin.Store(&origin{list, stat.Ctime})
		}
		return err
	})
}

// dataWasLost reports whether a session has expired because ZooKeeper has lost its data. It
// says so of a forgotten session once other clients have brought its transactions far enough.
func (n *Node) dataWasLost() bool {
	_, lost := n.trial(n.life)
	return lost
}

// trial reports whether ZooKeeper grants a new session, and whether it has lost the node's cache list.
func (n *Node) trial(ctx context.Context) (granted, lost bool) {
	trial, err := zookeeper.Connect(ctx, zookeeper.Config{Servers: *n.ensemble.Load(), SessionTimeout: trialTimeout})
	if err != nil {
		return false, false
	}
	defer trial.Close()
	known := n.origin.Load()
	if known == nil {
		return true, false
	}
	exists, stat, err := trial.Exists(known.path)
	return true, err == nil && (!exists || stat.Ctime != known.createdAt)
}

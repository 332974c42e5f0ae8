package cluster

import (
	"context"
	"time"

	"github.com/quiver-cache/quiver/internal/cluster/zookeeper"
)

// trialInterval is how often a node without a connection tries whether ZooKeeper grants new sessions.
const trialInterval = time.Second

// endIfForgotten ends the session with ErrForgotten once ZooKeeper has granted new
// sessions for the length of patience, and still does not take this one back. A server
// that has lost its data does not say that a session has expired: it hangs up on every
// client that has seen later transactions than its own.
func (s *Session) endIfForgotten(patience time.Duration) {
	var grantedAt time.Time
	for wasCut := false; ; {
		select {
		case <-s.ctx.Done():
			return
		case <-time.After(trialInterval):
		}
		cut := !s.Connected()
		switch {
		case !cut || !wasCut || !s.trial(s.ctx):
			grantedAt = time.Time{}
		case grantedAt.IsZero():
			grantedAt = time.Now()
		case time.Since(grantedAt) >= patience && !s.Connected():
			s.end(ErrForgotten)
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
			s.node.origin = origin{list, stat.Ctime}
		}
		return err
	})
}

// dataWasLost reports whether a session has expired because ZooKeeper has lost its data. It
// says so of a forgotten session once other clients have brought its transactions far enough.
func (n *Node) dataWasLost() bool {
	trial, err := zookeeper.Connect(n.life, zookeeper.Config{Servers: *n.ensemble.Load(), SessionTimeout: trialTimeout})
	if err != nil {
		return false
	}
	defer trial.Close()
	exists, stat, err := trial.Exists(n.origin.path)
	return err == nil && (!exists || stat.Ctime != n.origin.createdAt)
}

func (s *Session) trial(ctx context.Context) bool {
	trial, err := zookeeper.Connect(ctx, zookeeper.Config{Servers: *s.node.ensemble.Load(), SessionTimeout: trialTimeout})
	if err == nil {
		trial.Close()
	}
	return err == nil
}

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
// that has lost its data never says that a session has expired: it hangs up on every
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

func (s *Session) trial(ctx context.Context) bool {
	trial, err := zookeeper.Connect(ctx, zookeeper.Config{Servers: *s.node.ensemble.Load(), SessionTimeout: trialTimeout})
	if err == nil {
		trial.Close()
	}
	return err == nil
}

package cluster

import (
	"cmp"
	"context"
	"errors"
	"net"
	"sync/atomic"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/rs/zerolog"

	"github.com/quiver-cache/quiver/internal/cluster/zookeeper"
)

const (
	retryPause = 100 * time.Millisecond
	// minJoinWait lets a node with a short timeout make several rounds of the ensemble.
	minJoinWait = 3 * time.Second
)

// Session is a node's ZooKeeper session. After its expiry every request fails.
type Session struct {
	*zookeeper.Session
	// Self has the node's published address and its host's name.
	Self zookeeper.Member
	Log  zerolog.Logger

	node     *Node
	action   string // "join" or "rejoin", for the server log.
	announce func()

	ctx    context.Context
	end    context.CancelCauseFunc
	joined atomic.Bool
}

// openSession returns once ZooKeeper has granted a session.
func openSession(n *Node, action string, announce func()) (*Session, error) {
	timeout := n.config.Timeout
	s := &Session{Self: n.self, Log: n.log, node: n, action: action, announce: announce}
	s.ctx, s.end = context.WithCancelCause(n.life)
	var err error
	s.Session, err = zookeeper.Connect(s.ctx, zookeeper.Config{
		Servers: *n.ensemble.Load(), SessionTimeout: timeout, RetryFor: max(timeout, minJoinWait),
		OnState: s.observe, Log: s.logRemark,
	})
	if err != nil {
		s.end(err)
		return nil, err
	}
	return s, nil
}

func (s *Session) observe(state zk.State, server string, timeout time.Duration) {
	switch {
	case state == zk.StateHasSession:
		s.Log.Info().Str("server", server).Int64("timeout_ms", timeout.Milliseconds()).Msg("connected to ZooKeeper")
	case state == zk.StateExpired:
		s.end(ErrExpired)
	case s.ctx.Err() == nil:
		s.Log.Warn().Str("server", server).Msg("lost the link to ZooKeeper; serving on and reconnecting")
	}
}

// logRemark passes on the library's remarks, with -v.
func (s *Session) logRemark(message string) {
	if s.node.hub.Verbosity.Load() > 0 {
		s.Log.Info().Str("detail", message).Msg("ZooKeeper client")
	}
}

// serve returns why the member has stopped.
func (s *Session) serve(member Member) error {
	// Closing fails any request for which the member still waits. A second Close does nothing.
	defer context.AfterFunc(s.ctx, func() { time.AfterFunc(leaveGrace, s.Close) })()
	// A plain node loses its cache by giving a session up, so it allows for servers that hang.
	patience := max(s.Timeout()/2, minJoinWait)
	if s.node.resident != nil {
		patience = 2 * trialInterval
	}
	go s.endIfForgotten(patience)
	s.end(cmp.Or(member.Serve(s.ctx, s), ErrRemoved))
	return context.Cause(s.ctx)
}

// Joined makes the node ready. Only the first call counts, and it must come
// before Serve returns.
func (s *Session) Joined() {
	if !s.joined.Swap(true) {
		s.announce()
	}
}

// Retry calls request until it has had an answer from ZooKeeper, or ctx ends. A
// request whose answer was lost may have taken effect.
func Retry(ctx context.Context, request func() error) error {
	for ctx.Err() == nil {
		if err := request(); !Unanswered(err) {
			return err
		}
		select {
		case <-ctx.Done():
		case <-time.After(retryPause):
		}
	}
	return context.Cause(ctx)
}

// Unanswered reports whether a request may be tried again. That includes an expiry:
// if it is real, the next handshake ends the session and so the retries.
func Unanswered(err error) bool {
	for _, lost := range []error{zk.ErrConnectionClosed, zk.ErrNoServer, zk.ErrClosing, zk.ErrSessionMoved, zk.ErrSessionExpired} {
		if errors.Is(err, lost) {
			return true
		}
	}
	_, failedWrite := errors.AsType[*net.OpError](err)
	return failedWrite
}

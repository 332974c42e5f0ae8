package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/rs/zerolog"

	"github.com/quiver-cache/quiver/internal/cluster/zookeeper"
)

const (
	retryPause = 100 * time.Millisecond
	// leastPatience lets a node with a short timeout make several rounds of the ensemble.
	leastPatience = 3 * time.Second
)

// Session is one ZooKeeper session. Its watches survive a reconnection; after
// its expiry every request fails.
type Session struct {
	*zk.Conn
	// Self has the node's published address and its host's name.
	Self zookeeper.Member
	Log  zerolog.Logger

	node     *Node
	link     *link
	action   string // "join" or "rejoin", for the server log.
	announce func()

	ctx         context.Context
	end         context.CancelCauseFunc
	established chan struct{}
	connected   atomic.Bool
	joined      atomic.Bool
}

// openSession returns once ZooKeeper has granted a session.
func openSession(n *Node, action string, announce func()) (*Session, error) {
	timeout := n.server.Config.Cluster.Timeout
	s := &Session{
		Self: n.self, Log: n.log, node: n, link: newLink(n.ensemble, timeout),
		action: action, announce: announce, established: make(chan struct{}, 1),
	}
	s.ctx, s.end = context.WithCancelCause(n.life)
	var err error
	s.Conn, _, err = zk.Connect(n.ensemble.list(), timeout, zk.WithHostProvider(s.link), zk.WithDialer(s.link.dial),
		zk.WithEventCallback(s.observe), zk.WithLogger(libraryLog{n}), zk.WithLogInfo(false))
	if err != nil {
		s.end(err)
		return nil, err
	}
	patience := max(timeout, leastPatience)
	select {
	case <-s.established:
		return s, nil
	case <-s.ctx.Done():
		err = context.Cause(s.ctx)
	case <-time.After(patience):
		err = fmt.Errorf("no session from ZooKeeper at %s in %v: %w", n.Ensemble(), patience, s.link.lastFailure())
	}
	s.link.close()
	s.close()
	return nil, err
}

// observe runs on the library's goroutine. Its channel of events would drop some.
func (s *Session) observe(event zk.Event) {
	if event.Type != zk.EventSession {
		return
	}
	switch event.State {
	case zk.StateHasSession:
		s.connected.Store(true)
		s.Log.Info().Str("server", event.Server).Int64("timeout_ms", s.Timeout().Milliseconds()).Msg("connected to ZooKeeper")
		select {
		case s.established <- struct{}{}:
		default:
		}
	case zk.StateDisconnected:
		if s.connected.Swap(false) && s.ctx.Err() == nil {
			s.Log.Warn().Str("server", event.Server).Msg("lost the link to ZooKeeper; serving on and reconnecting")
		}
	case zk.StateExpired:
		// The library would go on to open a new session, and send it our requests.
		s.link.close()
		s.end(ErrExpired)
	default:
	}
}

// serve returns why the member has stopped.
func (s *Session) serve(member Member) error {
	// Closing fails any request for which the member still waits. A second Close does nothing.
	defer context.AfterFunc(s.ctx, func() { time.AfterFunc(leaveGrace, s.Close) })()
	s.end(cmp.Or(member.Serve(s.ctx, s), ErrRemoved))
	return context.Cause(s.ctx)
}

func (s *Session) close() {
	s.end(ErrLeft)
	if s.Connected() {
		s.Close()
	} else {
		go s.Close() // It would wait for an answer that cannot come.
	}
	s.link.close()
}

// Connected reports whether the session has a link to ZooKeeper. A silent link
// counts as lost after two thirds of the timeout.
func (s *Session) Connected() bool { return s.connected.Load() }

// Timeout is the session timeout that ZooKeeper granted.
func (s *Session) Timeout() time.Duration { return s.link.timeout() }

// Joined makes the node ready. Only the first call counts, and it must come
// before Serve returns.
func (s *Session) Joined() {
	if !s.joined.Swap(true) {
		s.announce()
	}
}

// SetRing names the members of the ring, and this node's name among them. One
// timeout after the ring has last gained a member, keys that have moved are scrubbed.
func (s *Session) SetRing(self string, members []string) {
	s.node.scrubber.setRing(self, members, s.Timeout())
}

// Retry calls request until it has had an answer from ZooKeeper, or ctx ends. A
// request whose answer was lost may have taken effect.
func Retry(ctx context.Context, request func() error) error {
	for ctx.Err() == nil {
		if err := request(); !unanswered(err) {
			return err
		}
		select {
		case <-ctx.Done():
		case <-time.After(retryPause):
		}
	}
	return context.Cause(ctx)
}

// unanswered includes the errors of an expiry, which the next handshake confirms.
func unanswered(err error) bool {
	for _, lost := range []error{zk.ErrConnectionClosed, zk.ErrNoServer, zk.ErrClosing, zk.ErrSessionMoved, zk.ErrSessionExpired} {
		if errors.Is(err, lost) {
			return true
		}
	}
	_, failedWrite := errors.AsType[*net.OpError](err)
	return failedWrite
}

// libraryLog passes on the library's remarks, one for each failed dial, with -v.
type libraryLog struct{ node *Node }

func (l libraryLog) Printf(format string, args ...any) {
	if l.node.server.Verbosity.Load() > 0 {
		l.node.log.Info().Str("detail", fmt.Sprintf(format, args...)).Msg("ZooKeeper client")
	}
}

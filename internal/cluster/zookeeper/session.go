// Package zookeeper is how the server, the client and quiverctl reach ZooKeeper.
// It opens sessions, names a cluster's znodes as Arcus does, and reads its lists.
//
// Every address of every server is tried, in random order. Names are looked up whenever
// a connection is needed, and a slow lookup delays no other server. An address that takes
// no connection is left after at most 1 s. One that accepts and then hangs is left after
// a sixth of the session timeout, and at least 1 s.
//
// # Invariants
//
//   - A [Session] ends with its expiry. No request of it lands in a later session.
//   - After a znode has been read through a Watch method, [Watcher.Changes] is
//     signalled when it changes, and after every reconnection.
package zookeeper

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-zookeeper/zk"
)

// OpenACL is that of every znode, as with Arcus.
var OpenACL = zk.WorldACL(zk.PermAll)

// Config says how to open a session.
type Config struct {
	// Servers has each as host or host:port.
	Servers []string
	// SessionTimeout is the one to ask for.
	SessionTimeout time.Duration
	// RetryFor is how long Connect keeps trying. It tries every address at least once.
	RetryFor time.Duration

	// OnState, if set, hears of each connection (zk.StateHasSession), of its loss
	// (zk.StateDisconnected) and of the end (zk.StateExpired). It must not wait or
	// make requests. It may be called before Connect returns.
	OnState func(state zk.State, server string, timeout time.Duration)
	// Log, if set, takes the library's remarks, such as one for each failed round of dials.
	Log func(message string)
}

// A Session is one ZooKeeper session, which moves between servers as they fail.
type Session struct {
	*zk.Conn
	*Watcher

	cfg       Config
	dialer    *dialer
	connected atomic.Bool
	expired   atomic.Bool

	// watchers has a key for each *Watcher.
	watchers sync.Map
}

// Connect returns once ZooKeeper has granted a session. The caller closes it.
func Connect(ctx context.Context, cfg Config) (*Session, error) {
	return connect(ctx, cfg, newDialer(cfg.Servers, cfg.SessionTimeout))
}

func connect(ctx context.Context, cfg Config, d *dialer) (*Session, error) {
	s := &Session{cfg: cfg, dialer: d}
	s.Watcher = s.NewWatcher()
	var err error
	s.Conn, _, err = zk.Connect(cfg.Servers, cfg.SessionTimeout, zk.WithHostProvider(d), zk.WithDialer(d.dial),
		zk.WithEventCallback(s.observe), zk.WithLogger(libraryLog{s}), zk.WithLogInfo(false))
	if err != nil {
		d.close()
		return nil, err
	}
	began := time.Now()
	for triedAll, deadline := d.triedAll, time.After(cfg.RetryFor); triedAll != nil || deadline != nil; {
		select {
		case <-s.changes: // The first connection signals it.
			return s, nil
		case <-ctx.Done():
			s.Close()
			return nil, context.Cause(ctx)
		case <-triedAll:
			triedAll = nil
		case <-deadline:
			deadline = nil
		}
	}
	err = fmt.Errorf("no session from ZooKeeper at %s in %v: %w",
		strings.Join(cfg.Servers, ","), time.Since(began).Round(100*time.Millisecond), d.lastFailure())
	s.Close()
	return nil, err
}

// observe runs on the library's goroutines. Its channel of events would drop some.
func (s *Session) observe(event zk.Event) {
	if event.Type != zk.EventSession {
		s.eachWatcher(func(w *Watcher) { w.noteWatchEvent(event) })
		return
	}
	switch event.State {
	case zk.StateHasSession:
		s.connected.Store(true)
		defer s.eachWatcher((*Watcher).resetWatches)
	case zk.StateDisconnected:
		if !s.connected.Swap(false) {
			return
		}
	case zk.StateExpired:
		// The library would go on to open a new session, and send it our requests.
		s.dialer.close()
		s.expired.Store(true)
	default:
		return
	}
	if s.cfg.OnState != nil {
		server, _ := s.dialer.latest()
		s.cfg.OnState(event.State, server, s.Timeout())
	}
}

// Close ends the session and fails the requests that wait. It may be called again.
func (s *Session) Close() {
	if s.Connected() {
		s.Conn.Close()
	} else {
		go s.Conn.Close() // It would wait for an answer that cannot come.
	}
	s.dialer.close()
}

// Connected reports whether the session has a connection. A silent one counts as
// lost after two thirds of the timeout.
func (s *Session) Connected() bool { return s.connected.Load() }

// Expired reports whether ZooKeeper has said that the session is over.
func (s *Session) Expired() bool { return s.expired.Load() }

// Timeout is the session timeout that ZooKeeper granted.
func (s *Session) Timeout() time.Duration { return s.dialer.sessionTimeout() }

// LocalIP is this host's address on the latest connection.
func (s *Session) LocalIP() string {
	_, ip := s.dialer.latest()
	return ip
}

// SetServers replaces the list of servers, and moves the session to one of them.
func (s *Session) SetServers(servers []string) { s.dialer.setServers(servers) }

// TryAnotherServer gives up the connection to a server that seems frozen, if there is another.
func (s *Session) TryAnotherServer() { s.dialer.moveOn() }

// libraryLog leaves out the failures that closing the session causes.
type libraryLog struct{ *Session }

func (l libraryLog) Printf(format string, args ...any) {
	if l.cfg.Log != nil && l.dialer.ctx.Err() == nil {
		l.cfg.Log(fmt.Sprintf(format, args...))
	}
}

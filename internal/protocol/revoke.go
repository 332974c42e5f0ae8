package protocol

import (
	"context"
	"io"
)

// UntilRevoked wraps a [Session.TakeOver], so that the connection is closed when its
// user loses the role. A worker does that only for the connections that it still has.
func (s *Session) UntilRevoked(take func(io.ReadWriteCloser)) func(io.ReadWriteCloser) {
	users, user, role := s.Users, s.User, s.Cache.Role
	if user == "" {
		return take
	}
	return func(conn io.ReadWriteCloser) {
		open, stopWatching := context.WithCancel(context.Background())
		go func() {
			if users.AwaitRevocation(open, user, role) {
				_ = conn.Close()
			}
		}()
		watched := watchedConn{conn, stopWatching}
		if direct, ok := conn.(DirectPeer); ok {
			take(watchedDirectPeer{watched, direct})
		} else {
			take(watched)
		}
	}
}

// watchedConn ends the watch over its user when it is closed.
type watchedConn struct {
	io.ReadWriteCloser
	stopWatching context.CancelFunc
}

func (c watchedConn) Close() error {
	c.stopWatching()
	return c.ReadWriteCloser.Close()
}

type watchedDirectPeer struct {
	watchedConn
	DirectPeer
}

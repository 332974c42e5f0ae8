package statemachine

import (
	"errors"
	"net"
	"os"
)

// detacher is a socket that can leave its worker.
type detacher interface {
	// detach returns a connection that waits in Go's own poller. The socket must then be closed.
	detach() (net.Conn, error)
}

func (s *acceptedSocket) detach() (net.Conn, error) {
	duplicate, err := s.Socket.Duplicate()
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(duplicate), "peer")
	conn, err := net.FileConn(file)
	return conn, errors.Join(err, file.Close())
}

func (s *tlsSocket) detach() (net.Conn, error) {
	raw, err := s.raw.detach()
	if err != nil {
		return nil, err
	}
	return s.Detach(raw), nil
}

// handOver gives a connection whose replies have been sent to the one who asked for it.
func (c *conn) handOver() {
	take := c.session.TakeOver
	c.session.TakeOver = nil
	sock, ok := c.sock.(detacher)
	if !ok || !c.session.Out.Empty() || c.lingerTicks > 0 {
		return
	}
	conn, err := sock.detach()
	if err != nil {
		c.worker.hub.Log.Warn().Err(err).Msg("cannot serve a peer")
		return
	}
	take(conn)
}

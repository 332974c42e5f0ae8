package replication_test

import (
	"net"
	"testing"
	"time"

	"github.com/quiver-cache/quiver/internal/cluster/replication"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/server"
	"github.com/quiver-cache/quiver/internal/tests/servertest"
	"github.com/quiver-cache/quiver/internal/textconn/texttest"
)

// The package's own tests cannot import the server, which imports this package.
func init() {
	replication.StartServer = func(t *testing.T, configure func(*config.Config), clock func() time.Time) replication.TestServer {
		s := servertest.Start(t, func(cfg *config.Config, opts *server.Options) {
			opts.Clock = clock
			configure(cfg)
		})
		return replication.TestServer{Driver: s, Dial: func() replication.TestConn { c := s.Dial(); return testConn{c.Socket().(tcpConn), c} }, Engine: s.Engine, Cache: s.Cache, Group: s.Group}
	}
}

type tcpConn interface {
	net.Conn
	CloseWrite() error
	SetLinger(int) error
}

type testConn struct {
	tcpConn
	text *texttest.Conn
}

func (c testConn) Read(p []byte) (int, error) { return c.text.Read(p) }
func (c testConn) Send(text string)           { c.text.Send(text) }
func (c testConn) Expect(want string)         { c.text.Receive(want) }
func (c testConn) Ask(line string) string     { return c.text.Ask(line) }

package replication_test

import (
	"testing"
	"time"

	"github.com/quiver-cache/quiver/internal/cluster/replication"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/server"
	"github.com/quiver-cache/quiver/internal/tests/servertest"
)

// The package's own tests cannot import the server, which imports this package.
func init() {
	replication.StartServer = func(t *testing.T, configure func(*config.Config), clock func() time.Time) replication.TestServer {
		s := servertest.Start(t, func(cfg *config.Config, opts *server.Options) {
			opts.Clock = clock
			configure(cfg)
		})
		return replication.TestServer{Driver: s, Dial: func() replication.TestConn { return s.Dial() }, Engine: s.Engine, Cache: s.Cache, Group: s.Group}
	}
}

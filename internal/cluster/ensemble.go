package cluster

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/quiver-cache/quiver/internal/config"
)

// lookupTimeout bounds the questions to DNS of one operation.
const lookupTimeout = 3 * time.Second

// ensemble is the list of ZooKeeper's servers, each as host:port. It is never empty.
type ensemble struct{ servers atomic.Pointer[[]string] }

func newEnsemble(servers []string) *ensemble {
	e := new(ensemble)
	e.servers.Store(&servers)
	return e
}

func (e *ensemble) list() []string { return *e.servers.Load() }

// Ensemble returns ZooKeeper's servers, separated by commas.
func (n *Node) Ensemble() string { return strings.Join(n.ensemble.list(), ",") }

// SetEnsemble replaces the list of servers, and keeps the session. It refuses a
// list of which no server takes a connection, since that would end the session.
func (n *Node) SetEnsemble(list string) error {
	servers, err := config.ParseEnsemble(list)
	if err != nil {
		return err
	}
	if err := reachAny(n.life, servers); err != nil {
		return err
	}
	n.ensemble.servers.Store(&servers)
	n.log.Info().Strs("ensemble", servers).Msg("changed the ZooKeeper ensemble")
	if s := n.session.Load(); s != nil && !slices.Contains(servers, s.Server()) {
		s.link.drop()
	}
	return nil
}

func reachAny(ctx context.Context, servers []string) error {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	outcomes := make(chan error, len(servers))
	for _, server := range servers {
		go func() {
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", server)
			if err == nil {
				err = conn.Close()
			}
			outcomes <- err
		}()
	}
	var failures error
	for range servers {
		err := <-outcomes
		if err == nil {
			return nil
		}
		failures = errors.Join(failures, err)
	}
	return failures
}

package cluster

import (
	"strings"
	"time"

	"github.com/quiver-cache/quiver/internal/cluster/zookeeper"
	"github.com/quiver-cache/quiver/internal/config"
)

// trialTimeout is the timeout of the session that tries out a new list of servers.
const trialTimeout = 6 * time.Second

// Ensemble returns ZooKeeper's servers, separated by commas.
func (n *Node) Ensemble() string { return strings.Join(*n.ensemble.Load(), ",") }

// SetEnsemble replaces the list of servers, and keeps the session. It refuses a
// list of which no server grants a session, since that would end the node's own.
func (n *Node) SetEnsemble(list string) error {
	servers, err := config.ParseEnsemble(list)
	if err != nil {
		return err
	}
	trial, err := zookeeper.Connect(n.life, zookeeper.Config{Servers: servers, SessionTimeout: trialTimeout})
	if err != nil {
		return err
	}
	trial.Close()
	n.ensemble.Store(&servers)
	n.log.Info().Strs("ensemble", servers).Msg("changed the ZooKeeper ensemble")
	n.applyEnsemble()
	return nil
}

// applyEnsemble gives the session, if there is one, the latest list.
func (n *Node) applyEnsemble() {
	n.applying.Lock()
	defer n.applying.Unlock()
	if s := n.session.Load(); s != nil {
		s.SetServers(*n.ensemble.Load())
	}
}

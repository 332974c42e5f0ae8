package main

import (
	"errors"

	"github.com/quiver-cache/quiver/internal/cluster"
	"github.com/quiver-cache/quiver/internal/cluster/replication"
	"github.com/quiver-cache/quiver/internal/process"
	"github.com/quiver-cache/quiver/internal/protocol"
)

func (n *node) placeListeners() error { return markClusterError(cluster.PlaceListeners(n.cfg)) }

// prepareCluster runs when the server is bound but not yet started.
func (n *node) prepareCluster() (err error) {
	var member cluster.Member = cluster.Plain{}
	if n.cfg.Cluster.Group != "" {
		n.group = replication.New(n.server.Shared(), n.account)
		member = n.group
	}
	if n.cfg.Cluster.Enabled() {
		n.cluster, err = cluster.New(n.server.Shared(), n.server.Addrs(), member)
	}
	return markClusterError(err)
}

// join reports false if the server should stop instead of announcing itself.
func (n *node) join(signals process.Signals) bool {
	if n.cluster == nil {
		return true
	}
	n.cluster.Start()
	return n.waitFor(n.cluster.Joined(), signals)
}

// clusterFailed never fires outside a cluster, or for a node that was told to leave.
func (n *node) clusterFailed() <-chan struct{} {
	if n.cluster == nil {
		return nil
	}
	return n.cluster.Failed()
}

// leave takes the node off the list while it still serves, and gives clients a
// moment to move. It returns the failure that has ended the membership, if any.
func (n *node) leave() error {
	if n.cluster == nil {
		return nil
	}
	listed := n.cluster.Ready()
	n.cluster.Leave()
	if err := n.cluster.Err(); !errors.Is(err, cluster.ErrLeft) {
		return markClusterError(err)
	}
	if listed && n.server.Shared().ShutdownAfter(protocol.WhenDrained) {
		<-n.server.ShutdownRequested()
	}
	return nil
}

func markClusterError(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, cluster.ErrJoin):
		return process.WithExitCode(process.ExitCannotJoin, err)
	default:
		return process.WithExitCode(process.ExitFailStop, err)
	}
}

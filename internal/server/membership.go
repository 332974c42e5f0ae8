package server

import (
	"errors"
	"time"

	"github.com/quiver-cache/quiver/internal/cluster"
	"github.com/quiver-cache/quiver/internal/process"
)

func (n *node) placeListeners() error { return markClusterError(cluster.PlaceListeners(n.cfg)) }

// join reports false if the server should stop instead of announcing itself.
func (n *node) join(signals process.Signals) bool {
	if n.server.Cluster == nil {
		return true
	}
	n.server.Cluster.Start()
	return n.waitFor(n.server.Cluster.Joined(), signals)
}

// clusterFailed never fires outside a cluster, or for a node that was told to leave.
func (n *node) clusterFailed() <-chan struct{} {
	if n.server.Cluster == nil {
		return nil
	}
	return n.server.Cluster.Failed()
}

// leave hands the node's keys over while it still serves, and gives clients a
// moment to move. It returns the failure that has ended the membership, if any.
func (n *node) leave() error {
	member := n.server.Cluster
	if member == nil {
		return nil
	}
	left := make(chan struct{})
	defer close(left)
	go n.reportHandOver(left)
	if member.Ready() || member.Placed() && member.Err() == nil {
		select {
		case <-n.server.depart():
			n.server.dismissClients()
		case <-member.Failed():
		}
	}
	handOver := member.Leave()
	if err := member.Err(); !errors.Is(err, cluster.ErrLeft) {
		return markClusterError(err)
	}
	return markClusterError(handOver)
}

// reportHandOver tells the log and systemd that a stop is slow because keys are still moving.
func (n *node) reportHandOver(left <-chan struct{}) {
	for sent := n.server.Cluster.Ownership().Moving.KeysSent; ; {
		select {
		case <-left:
			return
		case <-time.After(progressInterval):
		}
		if moving := n.server.Cluster.Ownership().Moving; moving.KeysSent != sent {
			sent = moving.KeysSent
			n.log.Info().Int("percent", int(100*moving.Done)).Msg("handing the keys over")
			n.warn(process.NotifyBusy(), "cannot notify systemd")
		}
	}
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

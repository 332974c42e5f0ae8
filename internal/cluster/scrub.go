package cluster

import (
	"errors"

	"github.com/quiver-cache/quiver/internal/cluster/ring"
)

// ScrubStale begins to drop the keys that the node neither owns nor is receiving. There
// should be none. It fails with jobs.ErrBusy, off the ring, and on a replica.
func (n *Node) ScrubStale() error {
	if !n.keeper.view.Load().Entered {
		return errors.New("the node is not on the ring")
	}
	// Each key is judged by the latest layout, so arcs that arrive meanwhile are spared.
	return n.cache.Jobs.StartStaleScrub(func(key []byte) bool {
		v := n.keeper.view.Load()
		return v.Entered && string(key) != pingKey && !v.wanted.At(ring.Position(key, n.config.ShardKey))
	})
}

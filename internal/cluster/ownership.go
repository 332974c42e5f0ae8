package cluster

import (
	"github.com/quiver-cache/quiver/internal/cluster/handover"
	"github.com/quiver-cache/quiver/internal/cluster/layout"
	"github.com/quiver-cache/quiver/internal/cluster/zookeeper"
)

// Ownership is a node's view of its member's place on the ring.
type Ownership struct {
	// Version is the layout's revision, or 0 before the node has read one.
	Version uint64
	// Share is the part of the ring that the member owns, and TargetShare the part that it should.
	Share, TargetShare float64
	// Draining says that it gives all its keys away, and Settled that every member has its target.
	Draining, Settled bool
	Moving            handover.Progress
}

// Ownership never waits.
func (n *Node) Ownership() Ownership {
	v := n.keeper.view.Load()
	o := Ownership{Share: v.Share, TargetShare: v.TargetShare, Draining: v.Draining || n.unlisted.Load(), Settled: v.Settled, Moving: n.keeper.mover.Progress()}
	if v.layout != nil {
		o.Version = v.layout.Revision
	}
	return o
}

// Listing returns the cache list, of groups only the masters. Its version rises at each
// change, and is the same on every node. It never waits.
func (n *Node) Listing() (version uint64, members []zookeeper.Member) {
	list := n.keeper.listing.Load()
	for _, member := range list.Sorted() {
		if member.Role != zookeeper.Slave {
			members = append(members, member)
		}
	}
	return list.Version, members
}

// Placed reports whether the node can serve its member's keys, and forward the others. It never waits.
func (n *Node) Placed() bool { return n.keeper.view.Load().Usable }

// SetRole is for a [Resident]. It returns once the workers obey the role.
func (n *Node) SetRole(role layout.Role) { n.keeper.setRole(role) }

// Loaded says that the server, which has not started, has loaded a snapshot with this label.
func (n *Node) Loaded(label uint64) {
	n.keeper.label, n.keeper.loaded = label, n.cache.Stats().Items > 0
}

// Label returns the label for a plain node's snapshot, after Stop.
func (n *Node) Label() uint64 { return n.keeper.snapshotLabel() }

// Stop ends hand-overs while the workers still run. Nothing of the node's changes the cache afterwards.
func (n *Node) Stop() { n.keeper.stop() }

package cache

import (
	"github.com/quiver-cache/quiver/internal/cluster/ring"
)

// Action is what a node does with the commands for a key.
type Action uint8

// The actions. The zero value is the safe one.
const (
	// Refuse is for a key whose owner is down. A get misses, and a write fails.
	Refuse Action = iota
	// Serve is for a key that the node owns, or its group does.
	Serve
	// Wait has the command tried again under the next placement, for a short time.
	Wait
	// Forward sends the command to another node.
	Forward
)

// Route is an action, and for Forward the node to send to.
type Route struct {
	Action         Action
	Addr, Hostname string
	// Replicated says that the node is in a group, so its replies may wait for replicas.
	Replicated bool
	// Foreign goes with Refuse. The owner is a server that does not forward, and a flush passes it over.
	Foreign bool
	// Own says that the keys may be the node's, or its group's, though the action is not Serve.
	Own bool
}

// Placement says where the keys of a cluster are served. It is never changed, only replaced.
type Placement struct {
	// Version is the same on two nodes only if they agree on who owns what.
	Version uint64
	// Table has for each position an index of Routes. A flush goes by every route, so each is in use.
	Table  ring.Table[int32]
	Routes []Route
	// Lease ends Serve by itself. Nil is one that has ended.
	Lease *Lease
	// Clean says that the cache holds no key but those with the action Serve, so a hit proves ownership.
	Clean bool
	// Self is the route by which the node reaches itself.
	Self Route
}

// Unplaced is a node's placement until it has read the cluster's.
var Unplaced = &Placement{Table: ring.Uniform[int32](0), Routes: []Route{{Action: Wait, Own: true}}}

// Unplace gives the workers, which have not started, the placement Unplaced.
func (c *Cache) Unplace() {
	for _, h := range c.handles {
		h.placement = Unplaced
	}
}

// SetPlacement returns once every worker obeys p. Nothing that only an earlier placement
// allowed changes the cache afterwards. Calls must not overlap, nor come from a worker.
func (c *Cache) SetPlacement(p *Placement) {
	c.OnWorkers(func(h *Handle) { h.placement, h.epoch = p, h.epoch+1 })
}

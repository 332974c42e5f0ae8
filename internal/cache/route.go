package cache

import (
	"time"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/cluster/ring"
	"github.com/quiver-cache/quiver/internal/observe/events"
	"github.com/quiver-cache/quiver/internal/security/auth"
)

// leaseGrace is how long commands wait for a lease that has ended, as one does while a process is suspended.
const leaseGrace = time.Second

// routing is a client's part in a cluster.
type routing struct {
	// Position is that of the latest key that was Elsewhere.
	Position uint32
	// Relayed says that the client is another node. LongestReply is about the most that it takes now, or 0 for any length.
	Relayed      bool
	LongestReply int
	// TooLong says that a command was Elsewhere only because its reply is longer.
	TooLong bool

	// placed says that the placement's lease has been found valid since the last requests arrived.
	placed bool
	// detoured says that a command for one of the node's own keys has gone elsewhere and
	// has not ended. Those behind it must go the same way, or they could overtake it.
	detoured bool
	// action is that of Position as of epoch, which is the worker's.
	action Action
	epoch  uint32
	// value has the pieces of the upload.
	value [][]byte
}

// InCluster reports whether a key can be Elsewhere.
func (c *Client) InCluster() bool { return c.handle.placement != nil }

// Placement is that of a client InCluster.
func (c *Client) Placement() *Placement { return c.handle.placement }

// Epoch is [Handle.Epoch].
func (c *Client) Epoch() uint32 { return c.handle.epoch }

// CallMade says that the command whose key was last Elsewhere is on its way.
func (c *Client) CallMade() {
	if p := c.handle.placement; c.epoch != c.handle.epoch { // Its value has been long in coming.
		c.epoch, c.action = c.handle.epoch, p.Routes[p.Table.At(c.Position)].Action
	}
	c.detoured = c.detoured || c.action == Serve
}

// CallsEnded says that all the commands that were Elsewhere have ended.
func (c *Client) CallsEnded() { c.detoured = false }

func (c *Client) leaseHolds() bool {
	if !c.placed {
		c.placed = c.handle.placement.Lease.Valid()
	}
	return c.placed
}

// serves reports whether a command for a key runs on this node.
func (c *Client) serves(key []byte, write bool) bool {
	p := c.handle.placement
	return p == nil || len(p.Routes) == 1 && c.runsHere(p.Routes[0].Action, write) || c.servesPosition(key, write)
}

func (c *Client) servesPosition(key []byte, write bool) bool {
	p := c.handle.placement
	c.Position = ring.Position(key, c.cache.config.Cluster.ShardKey)
	c.epoch, c.action = c.handle.epoch, p.Routes[p.Table.At(c.Position)].Action
	return c.runsHere(c.action, write)
}

func (c *Client) runsHere(action Action, write bool) bool {
	switch {
	case action != Serve || c.detoured || !c.leaseHolds():
		return false
	case !c.inGroup:
		return true
	case c.Relayed: // A refusal is for the node that the client has asked to word.
		return c.MayRead() && (!write || c.handle.takesWrites())
	}
	return !write || c.handle.gate.Verdict != Moved || c.cache.rules.RefuseMoved
}

// hitProves reports whether a read may look for its key before it asks who owns that.
func (c *Client) hitProves() bool {
	return c.handle.placement.Clean && !c.detoured && c.leaseHolds() && c.MayRead() && !c.handle.recorder.Observed(events.Fetches|events.PrefixUse)
}

// admitWriteOf is AdmitWrite for a key, which may be Elsewhere.
func (c *Client) admitWriteOf(key []byte) engine.Status {
	if c.Role == auth.Full && !c.serves(key, true) {
		return Elsewhere
	}
	return c.AdmitWrite()
}

// admitReadOf is admitWriteOf for a read.
func (c *Client) admitReadOf(key []byte) engine.Status {
	switch {
	case !c.serves(key, false):
		return Elsewhere
	case !c.MayRead():
		return NoLease
	}
	return engine.OK
}

// tooLong sets TooLong if the item at key is larger than LongestReply.
func (c *Client) tooLong(key []byte) bool {
	h := c.handle
	h.req = engine.Request{Key: key, Options: engine.Peek | engine.NoValue | engine.AnyType}
	c.TooLong = h.engine.Get(&h.req, &h.item) == engine.OK && max(h.item.Bytes, h.item.Value.Len) > c.LongestReply
	return c.TooLong
}

// RouteOf returns the index of the route by which a key is to be read, or false if that is done here.
func (c *Client) RouteOf(key []byte) (route int32, elsewhere bool) {
	if c.serves(key, false) {
		return 0, false
	}
	return c.handle.placement.Table.At(c.Position), true
}

// MayMiss reports whether a read of the key that was last Elsewhere is a miss if no node answers.
func (c *Client) MayMiss() bool { return c.MayMissBy(c.handle.placement.Table.At(c.Position)) }

// MayMissBy is MayMiss for the keys of a route. A group keeps what it has acknowledged,
// so a member never calls one of its keys absent without having looked.
func (c *Client) MayMissBy(index int32) bool {
	route := &c.handle.placement.Routes[index]
	return !c.inGroup || route.Action != Serve && !route.Own
}

// FlushesHere reports whether a flush that goes by a route runs on this node.
func (c *Client) FlushesHere(route Route) bool { return c.runsHere(route.Action, true) }

// TakesFlush reports whether this node runs a flush that another has sent under a version of the placement.
func (c *Client) TakesFlush(version uint64) bool {
	p := c.handle.placement
	for _, route := range p.Routes {
		if route.Action == Wait {
			return false
		}
	}
	return p.Version == version && c.runsHere(Serve, true)
}

// Unavailable reports whether a command that was Elsewhere has no better chance soon.
func (c *Client) Unavailable() bool {
	if c.action == Forward { // The key has moved on, whatever has become of this node since.
		return false
	}
	gate := c.handle.gate
	return c.handle.placement.Lease.lapsed() || c.inGroup && gate.Verdict != Moved && (gate.Verdict != engine.OK || !c.MayRead())
}

// notePiece remembers where the next part of a value goes.
func (c *Client) notePiece() {
	if c.InCluster() {
		c.value = append(c.value, c.Upload.Draft.Space)
	}
}

// AppendUpload appends the value that has been received for a command that was Elsewhere, if any.
func (c *Client) AppendUpload(dst []byte) []byte {
	if c.Upload.Draft.Pin != 0 {
		for _, piece := range c.value {
			dst = append(dst, piece...)
		}
	}
	return dst
}

// lapsed reports whether a lease has ended more than leaseGrace ago.
func (l *Lease) lapsed() bool { return l == nil || int64(LeaseClock()-leaseGrace) >= l.end.Load() }

// Epoch changes whenever keys may go other ways.
func (h *Handle) Epoch() uint32 { return h.epoch }

// RouteAt returns the index of the route for a position.
func (h *Handle) RouteAt(position uint32) int32 { return h.placement.Table.At(position) }

// Routes returns the placement's.
func (h *Handle) Routes() []Route { return h.placement.Routes }

// Resolve returns what a command that was Elsewhere does by a route. That is never Serve.
func (h *Handle) Resolve(index int32) *Route {
	p := h.placement
	switch route := &p.Routes[index]; {
	case route.Action != Serve:
		return route
	case h.gate != nil && h.gate.Verdict == Moved:
		return &h.gate.Master
	case p.Lease.Valid():
		return &p.Self
	case p.Lease.lapsed():
		return &refuse
	}
	return &wait
}

var refuse, wait = Route{Action: Refuse}, Route{Action: Wait}

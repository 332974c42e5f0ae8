package cache

import (
	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/observe/events"
	"github.com/quiver-cache/quiver/internal/observe/stats"
)

// AllocateElement reserves the client's upload for an element of the collection at key.
func (c *Client) AllocateElement(key []byte, size int) engine.Status {
	if status := c.admitWriteOf(key); status != engine.OK {
		return status
	}
	c.beginUpload(size)
	status := c.handle.engine.AllocateElement(key, size, &c.Upload.Draft)
	if status == engine.OK {
		c.notePiece()
	}
	if status == engine.NoMemory && c.postpone(&engine.Request{Key: key}, size, true) {
		return engine.OK
	}
	return status
}

// Collection is the engine's Collection, admitted and counted.
func (c *Client) Collection(req *engine.CollectionRequest, result *engine.CollectionResult) engine.Status {
	if status := c.admitCollection(req); status != engine.OK {
		*result = engine.CollectionResult{}
		return status
	}
	if req.Type == engine.BTree && c.cache.config.ForcedOverflow.Covers(req.Key) {
		req.Attrs.Overflow = c.cache.config.ForcedOverflow.Action
	}
	status := c.operate(req, result)
	if command := stats.CommandOf(req.Type, req.Op); command != nil {
		command.Count(c.Counters, status)
	}
	return status
}

func (c *Client) admitCollection(req *engine.CollectionRequest) engine.Status {
	switch {
	case req.Value != nil:
		return c.admitUpload(req.Key)
	case c.LongestReply != 0 && c.selectsMuch(req) && c.tooLong(req.Key):
		return Elsewhere
	case changes(req):
		return c.admitWriteOf(req.Key)
	}
	return c.admitReadOf(req.Key)
}

// selectsMuch reports whether the elements in a reply may add up to more than LongestReply.
func (c *Client) selectsMuch(req *engine.CollectionRequest) bool {
	most := int64(max(req.Count, len(req.Names)))
	switch {
	case req.Op == engine.OpReadPositions, req.Op == engine.OpRead && req.Type == engine.List:
		if (req.Index < 0) != (req.LastIndex < 0) {
			return true
		}
		most = max(req.Index-req.LastIndex, req.LastIndex-req.Index) + 1
	case req.Op == engine.OpReadAround:
		most = 2*most + 1
	case req.Op != engine.OpRead:
		return false
	}
	return most == 0 || most*int64(c.Limits().MaxElementBytes) > int64(c.LongestReply)
}

func (c *Client) operate(req *engine.CollectionRequest, result *engine.CollectionResult) (status engine.Status) {
	if c.handle.recorder.Observed(events.PrefixUse | events.LongQueries) {
		status = c.observeCollection(req, result)
	} else {
		status = c.handle.engine.Collection(req, result)
	}
	c.Charge(result.Visited/visitsPerStep + len(req.Names)/namesPerStep)
	if !changes(req) {
		c.handle.sampler.Count(status != engine.NotFound)
	}
	if c.handle.sampler.Wants(result.Hash) {
		c.handle.sampleCollection(req, result)
	}
	if c.inGroup && !changes(req) {
		c.noteRead(req.Key)
		c.handle.reportCollectionUse(req.Key)
	}
	return status
}

func changes(req *engine.CollectionRequest) bool {
	switch req.Op {
	case engine.OpExist, engine.OpCount, engine.OpPosition, engine.OpReadPositions, engine.OpReadAround, engine.OpExport:
		return false
	case engine.OpRead:
		return req.Remove
	default:
		return true
	}
}

// ReadTree reads one of the b+trees of a bop mget or smget, which count as one command.
func (c *Client) ReadTree(req *engine.CollectionRequest, result *engine.CollectionResult) engine.Status {
	c.Charge(1)
	if !c.serves(req.Key, false) {
		*result = engine.CollectionResult{}
		return Elsewhere
	}
	if !c.MayRead() { // These commands have no way to refuse one tree.
		c.dependency.spoiled = true
	}
	return c.operate(req, result)
}

// CountTreesRead counts a whole bop mget or, if merged, a bop smget.
func (c *Client) CountTreesRead(merged, ok bool) {
	if c.Relayed { // The node that the client has asked counts it.
		return
	}
	command, status := stats.BopMget, engine.BadValue
	if merged {
		command = stats.BopSmget
	}
	if ok {
		status = engine.OK
	}
	command.Count(c.Counters, status)
}

// Attributes is the engine's Attributes, counted.
func (c *Client) Attributes(key []byte, attrs *engine.Attributes) engine.Status {
	if status := c.admitReadOf(key); status != engine.OK {
		return status
	}
	status := c.handle.engine.Attributes(key, attrs)
	if c.inGroup {
		c.noteRead(key)
	}
	return c.countAttributes(stats.GetAttr, key, status)
}

// Size returns a collection's number of elements, or 0. It is not counted.
func (c *Client) Size(key []byte, attrs *engine.Attributes) int {
	if c.handle.engine.Attributes(key, attrs) != engine.OK {
		return 0
	}
	return attrs.Count
}

// SetAttributes is the engine's SetAttributes, admitted and counted.
func (c *Client) SetAttributes(key []byte, attrs *engine.Attributes, which engine.AttributeSet) engine.Status {
	if status := c.admitWriteOf(key); status != engine.OK {
		return status
	}
	if which&engine.AttrOverflow != 0 && c.cache.config.ForcedOverflow.Covers(key) {
		c.forceOverflow(key, attrs)
	}
	return c.countAttributes(stats.SetAttr, key, c.handle.engine.SetAttributes(key, attrs, which))
}

// forceOverflow replaces an overflow action with the operator's if key holds a
// b+tree. An action that no b+tree can have is left, so that it is still refused.
func (c *Client) forceOverflow(key []byte, attrs *engine.Attributes) {
	asked := *attrs // The caller's copy is borrowed, since a local would escape and allocate.
	isTree := c.handle.engine.Attributes(key, attrs) == engine.OK && attrs.Type == engine.BTree
	*attrs = asked
	if _, valid := asked.Overflow.For(engine.BTree); valid && isTree {
		attrs.Overflow = c.cache.config.ForcedOverflow.Action
	}
}

func (c *Client) countAttributes(command *stats.Command, key []byte, status engine.Status) engine.Status {
	command.Count(c.Counters, status)
	c.tally(key, command.CallColumn, stats.NoColumn)
	return status
}

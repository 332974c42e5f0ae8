package cache

import (
	"bytes"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/observe"
	"github.com/quiver-cache/quiver/internal/observe/events"
	"github.com/quiver-cache/quiver/internal/observe/stats"
)

// The methods below take the place of an engine call that is observed.

func (c *Client) observeGet(req *engine.Request, item *engine.Item) engine.Status {
	began := c.handle.recorder.Sample(req.Key, c.Now())
	status := c.engineGet(req, item)
	if status == engine.OnFlash { // It is observed when it is repeated.
		return status
	}
	c.handle.recorder.Timed(observe.OpGet, began)
	hit := status == engine.OK && item.Marks&engine.Created == 0
	if !req.Has(engine.Touch) {
		hits := stats.NoColumn
		if hit {
			hits = stats.ColumnGetHits
		}
		c.tally(req.Key, stats.ColumnGets, hits)
	}
	if c.cache.hub.Events.Wants(events.Fetches) {
		e := events.Event{Kind: events.Fetches, Text: req.Key, Status: "not_found"}
		if hit {
			e.Status, e.Class, e.Size = "found", item.Class, item.Value.Len
		}
		c.Publish(&e)
	}
	return status
}

func (c *Client) observeStore(req *engine.Request, item *engine.Item) engine.Status {
	began := c.handle.recorder.Sample(c.handle.storedKey, c.Now())
	status := c.engineStore(req, item)
	if status == engine.OnFlash { // It is observed when it is repeated.
		return status
	}
	c.handle.recorder.Timed(observe.OpStore, began)
	c.noteStore(c.handle.storedKey, req, item, status)
	return status
}

func (c *Client) observePut(req *engine.Request, value []byte, item *engine.Item) engine.Status {
	began := c.handle.recorder.Sample(req.Key, c.Now())
	status := c.handle.engine.Put(req, value, item)
	if !refusesPut(status) {
		c.handle.recorder.Timed(observe.OpStore, began)
		c.noteStore(req.Key, req, item, status)
	}
	return status
}

var (
	storeVerbs = [...]string{
		engine.ModeSet: "set", engine.ModeAdd: "add", engine.ModeReplace: "replace",
		engine.ModeAppend: "append", engine.ModePrepend: "prepend",
	}
	storeOutcomes = [Statuses]string{
		engine.OK: "stored", engine.Exists: "exists", engine.NotFound: "not_found",
		engine.TooLarge: "too_large", engine.NoMemory: "no_memory",
	}
)

// noteStore reads item only if the status is OK.
func (c *Client) noteStore(key []byte, req *engine.Request, item *engine.Item, status engine.Status) {
	c.tally(key, stats.ColumnSets, stats.NoColumn)
	if !c.cache.hub.Events.Wants(events.Mutations) {
		return
	}
	e := events.Event{Kind: events.Mutations, Text: key, Verb: storeVerbs[req.Mode], Status: storeOutcomes[status]}
	if req.Has(engine.CompareCAS) && req.Mode == engine.ModeSet {
		e.Verb = "cas"
	}
	if e.Status == "" {
		e.Status = "not_stored"
	}
	if status == engine.OK {
		e.Class, e.TTL, e.Size = item.Class, max(c.SecondsLeft(item.Expiry), 0), item.Value.Len
	}
	c.Publish(&e)
}

func (c *Client) observeDelete(req *engine.Request, item *engine.Item) engine.Status {
	began := c.handle.recorder.Sample(req.Key, c.Now())
	status := c.engineDelete(req, item)
	if status == engine.OnFlash { // It is observed when it is repeated.
		return status
	}
	c.handle.recorder.Timed(observe.OpDelete, began)
	c.tally(req.Key, stats.ColumnDeletes, stats.NoColumn)
	if status == engine.OK && !req.Has(engine.Invalidate) && c.cache.hub.Events.Wants(events.Deletions) {
		e := events.Event{Kind: events.Deletions, Text: req.Key, Verb: "delete", Class: item.Class, Size: item.Value.Len}
		if c.handle.metaDeleter == c {
			e.Verb = "md"
		}
		c.Publish(&e)
	}
	return status
}

func (c *Client) observeIncrement(req *engine.Request, item *engine.Item) (uint64, engine.Status) {
	began := c.handle.recorder.Sample(req.Key, c.Now())
	number, status := c.handle.engine.Increment(req, item)
	c.handle.recorder.Timed(observe.OpIncrement, began)
	if req.Has(engine.Decrement) {
		c.tally(req.Key, stats.ColumnDecrements, stats.NoColumn)
	} else {
		c.tally(req.Key, stats.ColumnIncrements, stats.NoColumn)
	}
	return number, status
}

func (c *Client) observeCollection(req *engine.CollectionRequest, result *engine.CollectionResult) engine.Status {
	began := c.handle.recorder.Sample(req.Key, c.Now())
	status := c.handle.engine.Collection(req, result)
	c.handle.recorder.Timed(observe.OpCollection, began)
	command, hub := stats.CommandOf(req.Type, req.Op), c.cache.hub
	if command == nil {
		return status
	}
	c.tally(req.Key, command.CallColumn, command.HitColumn(status))
	if hub.Events.Wants(events.LongQueries) && hub.LongQueries.Long(result.Visited) {
		hub.LongQueries.Add(&events.Query{
			Time: hub.Clock(), Peer: c.Peer, Command: command.Name, Request: req, Visited: result.Visited,
		})
	}
	return status
}

// tally counts a command under its key's prefix, if "stats detail" is on.
func (c *Client) tally(key []byte, calls, hits stats.Column) {
	if !c.cache.hub.Events.Wants(events.PrefixUse) {
		return
	}
	prefix, _, found := bytes.Cut(key, []byte{c.cache.config.DetailDelimiter})
	if !found {
		prefix = nil
	}
	if len(prefix) > 0 || c.cache.rules.FullDetail {
		c.cache.hub.Detail.Count(prefix, calls, hits)
	}
}

// Publish tells watchers of an event of this client's.
func (c *Client) Publish(e *events.Event) {
	e.Time, e.Conn, e.Peer = c.cache.hub.Clock(), c.ID, c.Peer
	c.cache.hub.Events.Publish(e)
}

// CommandKinds are the kinds of event for which a codec must call NoteCommand.
const CommandKinds = events.Commands | events.Deletions

// NoteCommand tells the observers of a text command that is about to run.
func (c *Client) NoteCommand(verb string, line []byte) {
	c.ForgetCommand()
	if verb == "md" {
		c.handle.metaDeleter = c
	}
	if c.cache.hub.Events.Wants(events.Commands) {
		c.Publish(&events.Event{Kind: events.Commands, Text: line})
	}
}

// ForgetCommand undoes NoteCommand, for a connection that ends.
func (c *Client) ForgetCommand() { c.handle.metaDeleter = nil }

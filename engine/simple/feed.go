package simple

import "github.com/quiver-cache/quiver/engine"

func (c *cache) SetFeed(feed engine.Feed) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.feed = feed
}

func (c *cache) ReserveCAS(floor uint64) uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastCAS = max(c.lastCAS, floor)
	return c.lastCAS
}

func (c *cache) tell(change engine.Change) {
	if c.feed != nil {
		c.feed.Changed(&change)
	}
}

func (c *cache) tellStored(it *item) { c.tellJoined(it, engine.Join{}) }

func (c *cache) tellJoined(it *item, join engine.Join) {
	c.tell(engine.Change{Kind: engine.Stored, Key: it.key, Item: it.view(), Value: [][]byte{it.value}, Joined: join})
}

// expel is unlink for an item that nothing replaces.
func (c *cache) expel(it *item) {
	c.unlink(it)
	c.tell(engine.Change{Kind: engine.Removed, Key: it.key})
}

func (o *operation) tellOutcome(status engine.Status) {
	if o.item == nil || o.h.items.get(string(o.key)) != o.item || status != engine.OK && (status != engine.OutOfRange || o.removes()) {
		return
	}
	change := engine.Change{Kind: engine.Operated, Key: o.key, Item: o.view(), Request: o.req, Size: len(o.elements)}
	if o.out.Created {
		change.Item.Marks |= engine.Created
	}
	if o.req.Value != nil {
		change.Value = [][]byte{o.value}
	}
	switch {
	case o.req.Op == engine.OpExport:
		change.Kind = engine.Exported
	case reads(o.req.Op) && !o.removes():
		return
	case o.kind == engine.Set && o.req.Op == engine.OpRead:
		for i, member := range o.out.Elements.(*selection).rest {
			change.Request = &engine.CollectionRequest{Key: o.key, Type: engine.Set, Op: engine.OpRemove, Names: [][]byte{member.value}}
			change.Size = o.out.Size - 1 - i
			o.h.tell(change)
		}
		return
	}
	o.h.tell(change)
}

package slab

import "github.com/quiver-cache/quiver/engine"

// feeder is a shard's link to the feed, with scratch memory for a change.
type feeder struct {
	engine.Feed
	change engine.Change
	pieces [][]byte
	// removal stands in for a request that picked its elements at random.
	removal engine.CollectionRequest
	names   [1][]byte
	_       cacheLinePad
}

func (c *cache) SetFeed(feed engine.Feed) {
	c.fed.Store(feed != nil)
	c.everyShard(func(s *shard) {
		s.feed = nil
		if feed != nil {
			s.feed = &feeder{Feed: feed}
		}
	})
}

func (c *cache) ReserveCAS(floor uint64) uint64 {
	if floor > 0 {
		c.everyShard(func(s *shard) {
			c.lastCAS.Store(max(c.lastCAS.Load(), floor))
			if s.usedCAS < floor {
				s.usedCAS = s.lastCAS
			}
		})
	}
	return c.lastCAS.Load()
}

func (f *feeder) begin(kind engine.ChangeKind, key []byte) *engine.Change {
	f.change.Kind, f.change.Key, f.change.Value, f.change.Request = kind, key, nil, nil
	return &f.change
}

// tell reports a change that has only a key.
func (s *shard) tell(kind engine.ChangeKind, key []byte) {
	if s.feed != nil {
		s.feed.Changed(s.feed.begin(kind, key))
	}
}

func (s *shard) piecesOf(r ref) [][]byte {
	value := s.value(r)
	pieces := append(s.feed.pieces[:0], value.Chunk)
	for value.More != 0 {
		s.nextChunk(&value)
		pieces = append(pieces, value.Chunk)
	}
	s.feed.pieces = pieces
	return pieces
}

func (s *shard) tellStored(item ref) { s.tellValue(item, item, engine.Join{}) }

// tellValue reports a store of an item, whose value is that of holder.
func (s *shard) tellValue(item, holder ref, join engine.Join) {
	if s.feed != nil {
		change := s.feed.begin(engine.Stored, s.key(item))
		s.describe(item, &change.Item)
		change.Value, change.Joined = s.piecesOf(holder), join
		s.feed.Changed(change)
	}
}

func (s *shard) tellAltered(item ref, attrs *engine.Attributes, which engine.AttributeSet) {
	if s.feed != nil {
		change := s.feed.begin(engine.Altered, s.key(item))
		change.Attrs, change.Which = *attrs, which
		s.feed.Changed(change)
	}
}

// tellOutcome reports an operation that has ended, while its draft still exists.
func (o *operation) tellOutcome(status engine.Status) {
	// Refusing an element can mark a b+tree as trimmed, which is a change too.
	changed := o.changes() && (status == engine.OK || status == engine.OutOfRange && !o.removes() && o.entry.item != 0)
	switch {
	case o.req.Op == engine.OpExport && status == engine.OK:
		o.tellRequest(engine.Exported, o.req, int(o.size))
	case !changed || o.result.Dropped:
	case o.req.Type == engine.Set && o.req.Op == engine.OpRead && o.size > 0:
		o.tellMembersRemoved()
	default:
		o.tellRequest(engine.Operated, o.req, int(o.size))
	}
}

func (o *operation) tellRequest(kind engine.ChangeKind, req *engine.CollectionRequest, size int) {
	change := o.feed.begin(kind, req.Key)
	o.describe(o.entry.item, &change.Item)
	change.Request, change.Size = req, size
	if o.result.Created {
		change.Item.Marks |= engine.Created
	}
	if o.draft != 0 {
		change.Value = o.piecesOf(o.draft)
	}
	o.feed.Changed(change)
}

func (o *operation) tellMembersRemoved() {
	f, removed := o.feed, *o.result.Elements.(*selection)
	f.removal = engine.CollectionRequest{Key: o.req.Key, Type: engine.Set, Op: engine.OpRemove, Names: f.names[:]}
	var element engine.Element
	for size := o.result.Size - 1; removed.Next(&element); size-- {
		f.names[0] = o.joinMember(element.Value)
		o.tellRequest(engine.Operated, &f.removal, size)
	}
}

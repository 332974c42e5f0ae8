package slab

import (
	"cmp"

	"github.com/quiver-cache/quiver/engine"
)

func (h *handle) Attributes(key []byte, attrs *engine.Attributes) engine.Status {
	s, tag := h.locate(key)
	s = s.lock()
	defer s.unlock()
	e := s.find(key, tag)
	if e.item == 0 {
		return engine.NotFound
	}
	s.attributes(e.item, attrs)
	return engine.OK
}

func (s *shard) attributes(item ref, attrs *engine.Attributes) {
	*attrs = engine.Attributes{Type: s.typeOf(item), Flags: s.flags(item), Expiry: s.header(item).expires()}
	if attrs.Type == engine.KV {
		return
	}
	c := s.collection(item)
	attrs.Count, attrs.MaxCount, attrs.FollowsLimit = int(c.size), s.capacityOf(c, attrs.Type), c.maxCount < 0
	attrs.Overflow, attrs.Unreadable, attrs.MaxBkeyRange, attrs.Trimmed = c.overflow, c.unreadable, c.maxBkeyRange, c.trimmed
	if attrs.Type == engine.BTree && c.size > 0 {
		low, high := s.bkeyEnds(c)
		attrs.MinBkey, attrs.MaxBkey = engine.BkeyOf(low, c.hex), engine.BkeyOf(high, c.hex)
	}
}

func (a *arena) bkeyEnds(c *collection) (low, high []byte) {
	return a.entryAt(c.root, 0).key(), a.entryAt(c.root, int(c.size)-1).key()
}

func (s *shard) capacityOf(c *collection, itemType engine.Type) int {
	if c.maxCount < 0 {
		return s.limits.Load().MaxElements[itemType]
	}
	return int(c.maxCount)
}

func (h *handle) SetAttributes(key []byte, attrs *engine.Attributes, which engine.AttributeSet) engine.Status {
	s, tag := h.locate(key)
	s = s.lock()
	defer s.unlock()
	s.makeRoom(0)
	e := s.find(key, tag)
	item := e.item
	if item == 0 {
		return engine.NotFound
	}
	if which&engine.AttrExpiry != 0 && !s.header(item).mayExpireAt(attrs.Expiry) {
		return engine.BadValue
	}
	if itemType := s.typeOf(item); itemType != engine.KV {
		changed := *s.collection(item)
		if !s.configure(&changed, itemType, attrs, which) {
			return engine.BadValue
		}
		*s.collection(item) = changed
	}
	if which&engine.AttrExpiry != 0 {
		var status engine.Status
		if e, status = s.widenFor(e, attrs.Expiry); status != engine.OK {
			return status
		}
		s.setExpiry(e.item, attrs.Expiry)
	}
	s.renew(e)
	s.tellAltered(e.item, attrs, which)
	return engine.OK
}

// configure sets a collection's own attributes, and reports whether all were valid.
func (s *shard) configure(c *collection, itemType engine.Type, attrs *engine.Attributes, which engine.AttributeSet) bool {
	valid := true
	if which&engine.AttrMaxCount != 0 {
		c.maxCount = int32(max(min(cmp.Or(attrs.MaxCount, engine.DefaultMaxCount), s.limits.Load().MaxElements[itemType]), -1))
		valid = s.capacityOf(c, itemType) >= int(c.size)
	}
	if which&engine.AttrOverflow != 0 {
		overflow, ok := attrs.Overflow.For(itemType)
		c.overflow, c.trimmed, valid = overflow, c.trimmed && overflow == c.overflow, valid && ok
	}
	if which&engine.AttrUnreadable != 0 {
		c.unreadable = attrs.Unreadable
	}
	if itemType != engine.BTree {
		return valid
	}
	if which&engine.AttrMaxBkeyRange != 0 {
		c.maxBkeyRange = attrs.MaxBkeyRange
		if !c.maxBkeyRange.IsZero() && c.size > 0 {
			valid = valid && c.maxBkeyRange.Hex() == c.hex && c.maxBkeyRange.Spans(s.bkeyEnds(c))
		}
	}
	if which&engine.AttrTrimmed != 0 {
		c.trimmed = attrs.Trimmed
	}
	return valid
}

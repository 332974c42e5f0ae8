package simple

import (
	"cmp"

	"github.com/quiver-cache/quiver/engine"
)

func (h *handle) Attributes(key []byte, attrs *engine.Attributes) engine.Status {
	h.mu.Lock()
	defer h.mu.Unlock()
	it := h.find(key)
	if it == nil {
		return engine.NotFound
	}
	*attrs = h.attributes(it)
	return engine.OK
}

func (c *cache) attributes(it *item) engine.Attributes {
	attrs := engine.Attributes{Type: it.kind, Flags: it.flags, Expiry: it.expiry}
	if it.kind == engine.KV {
		return attrs
	}
	attrs.Count, attrs.MaxCount, attrs.FollowsLimit = len(it.elements), c.capacity(it.kind, it.maxCount), it.maxCount < 0
	attrs.Overflow, attrs.Unreadable = it.overflow, it.unreadable
	attrs.MaxBkeyRange, attrs.Trimmed = it.maxBkeyRange, it.trimmed
	if it.kind == engine.BTree && len(it.elements) > 0 {
		attrs.MinBkey, attrs.MaxBkey = engine.BkeyOf(it.lowest(), it.hex), engine.BkeyOf(it.highest(), it.hex)
	}
	return attrs
}

// settleMaxCount turns a MaxCount as given into the one that is kept.
func (c *cache) settleMaxCount(kind engine.Type, given int) int {
	return min(cmp.Or(given, engine.DefaultMaxCount), c.config.MaxElements[kind])
}

func (c *cache) capacity(kind engine.Type, maxCount int) int {
	if maxCount < 0 {
		return c.config.MaxElements[kind]
	}
	return maxCount
}

func (h *handle) SetAttributes(key []byte, attrs *engine.Attributes, which engine.AttributeSet) engine.Status {
	h.mu.Lock()
	defer h.mu.Unlock()
	it := h.find(key)
	if it == nil {
		return engine.NotFound
	}
	if which&engine.AttrExpiry != 0 && !it.mayExpireAt(attrs.Expiry) {
		return engine.BadValue
	}
	if it.kind != engine.KV {
		changed := *it.collection
		if !h.change(&changed, it.kind, attrs, which) {
			return engine.BadValue
		}
		*it.collection = changed
	}
	if which&engine.AttrExpiry != 0 {
		h.setExpiry(it, attrs.Expiry)
	}
	h.renew(it)
	h.tell(engine.Change{Kind: engine.Altered, Key: key, Attrs: *attrs, Which: which})
	return engine.OK
}

// change sets a collection's own attributes, or stops at a bad one.
func (c *cache) change(to *collection, kind engine.Type, attrs *engine.Attributes, which engine.AttributeSet) bool {
	if kind != engine.BTree {
		which &^= engine.AttrMaxBkeyRange | engine.AttrTrimmed
	}
	if which&engine.AttrMaxCount != 0 {
		to.maxCount = c.settleMaxCount(kind, attrs.MaxCount)
		if c.capacity(kind, to.maxCount) < len(to.elements) {
			return false
		}
	}
	if which&engine.AttrOverflow != 0 {
		overflow, ok := attrs.Overflow.For(kind)
		if !ok {
			return false
		}
		to.overflow, to.trimmed = overflow, to.trimmed && overflow == to.overflow
	}
	if which&engine.AttrUnreadable != 0 {
		to.unreadable = attrs.Unreadable
	}
	if which&engine.AttrMaxBkeyRange != 0 {
		to.maxBkeyRange = attrs.MaxBkeyRange
		if span := &to.maxBkeyRange; !span.IsZero() && len(to.elements) > 0 &&
			(span.Hex() != to.hex || !span.Spans(to.lowest(), to.highest())) {
			return false
		}
	}
	if which&engine.AttrTrimmed != 0 {
		to.trimmed = attrs.Trimmed
	}
	return true
}

package simple

import (
	"bytes"
	"slices"
	"strconv"

	"github.com/quiver-cache/quiver/engine"
)

func (h *handle) Get(req *engine.Request, out *engine.Item) engine.Status {
	h.mu.Lock()
	defer h.mu.Unlock()
	*out = engine.Item{Hash: hashOf(req.Key)}
	it := h.items.get(string(req.Key))
	if it != nil && h.reclaim(it) {
		h.stats.GetExpired++
		it = nil
	} else if it == nil && !req.Has(engine.Peek) {
		h.noteMiss(req.Key)
	}
	switch {
	case it == nil && !req.Has(engine.Vivify):
		return engine.NotFound
	case it == nil:
		it = &item{key: bytes.Clone(req.Key), expiry: req.VivifyExpiry}
		h.wrote(len(it.key), it.bytes())
		if status := h.link(it, nil, h.newCAS(req)); status != engine.OK {
			return status
		}
		h.tellStored(it)
		*out = it.view()
		out.Marks = engine.Created
	case it.kind != engine.KV && !req.Has(engine.AnyType):
		return engine.TypeMismatch
	case req.Has(engine.Touch) && !it.mayExpireAt(req.Expiry):
		return engine.BadValue
	default:
		*out = it.view()
		if req.Has(engine.Touch) {
			h.setExpiry(it, req.Expiry)
			h.renew(it)
			h.tell(engine.Change{Kind: engine.Altered, Key: it.key, Attrs: engine.Attributes{Expiry: req.Expiry}, Which: engine.AttrExpiry})
			out.Expiry = req.Expiry
		}
	}
	if wins(req, out) {
		it.marks |= engine.Claimed
		out.Marks |= engine.Won
	}
	if !req.Has(engine.Peek) {
		h.use(it)
	}
	switch {
	case req.Has(engine.NoValue):
	case len(it.value) < copyBytes:
		out.Value.Chunk = append(h.copied[:0], it.value...)
	default:
		out.Value, out.Pin = h.lend(it.value)
	}
	return engine.OK
}

func wins(req *engine.Request, found *engine.Item) bool {
	if !req.Has(engine.Claim) || found.Marks&engine.Claimed != 0 {
		return false
	}
	expiry := found.PriorExpiry
	if req.Has(engine.TouchFirst) {
		expiry = found.Expiry
	}
	due := req.Has(engine.Recache) && expiry != engine.Never && expiry < req.RecacheBefore
	return due || found.Marks&(engine.Stale|engine.Created) != 0
}

func (h *handle) Store(req *engine.Request, draft *engine.Draft, out *engine.Item) engine.Status {
	h.mu.Lock()
	defer h.mu.Unlock()
	it := h.take(draft)
	*out = engine.Item{Hash: hashOf(it.key)}
	// Extend has counted all but the last piece.
	written := len(it.key) + len(it.value) - max(len(it.value)-1, 0)/chunkBytes*chunkBytes
	old := h.find(it.key)
	var status engine.Status
	switch {
	case old != nil && old.kind != engine.KV:
		status = engine.TypeMismatch
	case req.Mode == engine.ModeAdd && old != nil:
		status = engine.NotStored
	case req.Mode == engine.ModeSet || req.Mode == engine.ModeReplace:
		status = overwrite(req, it, old)
	case req.Mode == engine.ModeAppend || req.Mode == engine.ModePrepend:
		status = h.join(req, it, old)
	}
	if status != engine.OK {
		return status
	}
	h.wrote(written, int64(itemBytes+written))
	return h.commit(req, it, old, out)
}

// commit links the outcome of Store or Increment, and describes it.
func (c *cache) commit(req *engine.Request, it, old *item, out *engine.Item) engine.Status {
	status := c.link(it, old, c.newCAS(req))
	if status == engine.OK {
		*out = it.view()
		it.marks &^= engine.Created
		var join engine.Join
		if old != nil && (req.Mode == engine.ModeAppend || req.Mode == engine.ModePrepend) {
			join = engine.Join{Bytes: len(it.value) - len(old.value), Front: req.Mode == engine.ModePrepend, PriorCAS: old.cas}
		}
		c.tellJoined(it, join)
		if old != nil {
			out.PriorExpiry = old.expiry
		}
	}
	return status
}

// overwrite decides a set or a replace.
func overwrite(req *engine.Request, it, old *item) engine.Status {
	switch {
	case old == nil && req.Has(engine.CompareCAS):
		return engine.NotFound
	case old == nil && req.Mode == engine.ModeReplace:
		return engine.NotStored
	case old == nil || !conflicts(req, old):
		return engine.OK
	case req.Has(engine.Invalidate) && req.CAS < old.cas:
		it.expiry, it.marks = old.expiry, engine.Stale|old.marks&engine.Claimed
		return engine.OK
	}
	return engine.Exists
}

// join decides an append or a prepend, and makes it the whole new item.
func (c *cache) join(req *engine.Request, it, old *item) engine.Status {
	switch {
	case old == nil && req.Has(engine.Vivify):
		it.marks = engine.Created
		return engine.OK
	case old == nil:
		return engine.NotStored
	case conflicts(req, old):
		return engine.Exists
	case len(old.key)+len(old.value)+len(it.value) > c.config.MaxItemBytes:
		return engine.NotStored
	case req.Mode == engine.ModeAppend:
		it.value = slices.Concat(old.value, it.value)
	default:
		it.value = slices.Concat(it.value, old.value)
	}
	it.flags, it.expiry = old.flags, old.expiry
	return engine.OK
}

func conflicts(req *engine.Request, it *item) bool {
	return req.Has(engine.CompareCAS) && req.CAS != it.cas
}

func (h *handle) Put(req *engine.Request, value []byte, out *engine.Item) engine.Status {
	defer h.Discard(&h.put)
	status := h.Allocate(req, len(value), &h.put)
	if status == engine.OK {
		status = h.put.Fill(h, value)
	}
	if status != engine.OK {
		*out = engine.Item{Hash: hashOf(req.Key)}
		return status
	}
	return h.Store(req, &h.put, out)
}

func (h *handle) Delete(req *engine.Request, out *engine.Item) engine.Status {
	h.mu.Lock()
	defer h.mu.Unlock()
	*out = engine.Item{Hash: hashOf(req.Key)}
	old := h.find(req.Key)
	if old == nil {
		return engine.NotFound
	}
	out.Class, out.Value.Len = old.class(), len(old.value)
	keepsItem := req.Has(engine.Invalidate | engine.DropValue)
	switch {
	case old.kind != engine.KV && (keepsItem || !req.Has(engine.AnyType)):
		return engine.TypeMismatch
	case conflicts(req, old):
		return engine.Exists
	case keepsItem:
		return h.invalidate(req, old)
	}
	h.expel(old)
	return engine.OK
}

// invalidate is Delete with Invalidate, DropValue or both.
func (c *cache) invalidate(req *engine.Request, old *item) engine.Status {
	it := old
	if req.Has(engine.DropValue) {
		it = &item{key: old.key, flags: req.Flags}
	}
	touch := req.Has(engine.Touch)
	if touch && !it.mayExpireAt(req.Expiry) {
		return engine.BadValue
	}
	cas := old.cas
	if req.Has(engine.Invalidate | engine.SetCAS) {
		cas = c.newCAS(req)
	}
	if it == old {
		it.cas = cas
		c.renew(it)
	} else if status := c.link(it, old, cas); status != engine.OK {
		return status
	}
	if req.Has(engine.Invalidate) {
		it.marks = it.marks&^engine.Claimed | engine.Stale
	}
	if touch {
		c.setExpiry(it, req.Expiry)
	}
	c.tellStored(it)
	return engine.OK
}

func (h *handle) Increment(req *engine.Request, out *engine.Item) (uint64, engine.Status) {
	h.mu.Lock()
	defer h.mu.Unlock()
	*out = engine.Item{Hash: hashOf(req.Key)}
	old := h.find(req.Key)
	if old == nil {
		h.noteMiss(req.Key)
	}
	switch {
	case old == nil && req.Has(engine.Vivify):
		it := &item{key: bytes.Clone(req.Key), value: digits(req.Initial), flags: req.Flags, expiry: req.VivifyExpiry}
		it.marks = engine.Created
		h.wrote(len(it.key)+len(it.value), it.bytes())
		return req.Initial, h.commit(req, it, nil, out)
	case old == nil:
		return 0, engine.NotFound
	case old.kind != engine.KV:
		return 0, engine.TypeMismatch
	case conflicts(req, old):
		return 0, engine.Exists
	}
	n, ok := count(old.value, req.Delta, req.Has(engine.Decrement))
	if !ok {
		return 0, engine.NonNumeric
	}
	it := &item{key: old.key, value: digits(n), flags: old.flags, expiry: old.expiry}
	it.marks = old.marks & (engine.Stale | engine.Claimed)
	if req.Has(engine.Touch) {
		if !old.mayExpireAt(req.Expiry) {
			return 0, engine.BadValue
		}
		it.expiry = req.Expiry
	}
	h.wrote(len(it.key)+len(it.value), it.bytes())
	return n, h.commit(req, it, old, out)
}

func count(value []byte, delta uint64, down bool) (uint64, bool) {
	n, ok := engine.ParseCounter(value)
	if down {
		return n - min(n, delta), ok
	}
	return n + delta, ok
}

func digits(n uint64) []byte { return strconv.AppendUint(nil, n, 10) }

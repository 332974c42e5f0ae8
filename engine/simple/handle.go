package simple

import (
	"bytes"
	"math"

	"github.com/quiver-cache/quiver/engine"
)

const (
	// chunkBytes is the longest piece of a value or a draft.
	chunkBytes = 8 << 10
	// Values below copyBytes are copied rather than pinned.
	copyBytes = 64
)

// handle keeps what it has lent. Pins fit 32 bits, so that Value.More can be a
// pin in its upper half and an offset in the lower.
type handle struct {
	// put is the draft of a Put.
	put engine.Draft
	*cache
	lastPin engine.Pin
	drafts  map[engine.Pin]*draft
	lent    map[engine.Pin][]byte
	copied  [copyBytes]byte
}

// draft is an item, or the value of an element, that is being received.
type draft struct {
	*item
	owner    []byte // The key whose item must not be evicted for this draft.
	reserved int64
}

func (h *handle) Prefetch([][]byte) {}

func (h *handle) Expect([]byte) {}

func (h *handle) newPin() engine.Pin {
	h.pins.Add(1)
	for {
		h.lastPin = h.lastPin%math.MaxUint32 + 1
		if _, taken := h.lent[h.lastPin]; !taken && h.drafts[h.lastPin] == nil {
			return h.lastPin
		}
	}
}

// lend pins a value and returns its first piece.
func (h *handle) lend(value []byte) (engine.Value, engine.Pin) {
	pin := h.newPin()
	h.lent[pin] = value
	h.pinned.add(value, 1)
	return piece(value, pin, 0), pin
}

func piece(value []byte, pin engine.Pin, from int) engine.Value {
	to := min(from+chunkBytes, len(value))
	view := engine.Value{Len: len(value), Chunk: value[from:to:to]}
	if to < len(value) {
		view.More = uint64(pin)<<32 | uint64(to)
	}
	return view
}

func (h *handle) NextChunk(value *engine.Value) {
	pin := engine.Pin(value.More >> 32)
	whole, ok := h.lent[pin]
	if !ok {
		panic("simple: NextChunk on a value that this handle has not lent")
	}
	*value = piece(whole, pin, int(uint32(value.More)))
}

func (h *handle) Release(pin engine.Pin) {
	if pin == 0 {
		return
	}
	if _, ok := h.lent[pin]; !ok {
		panic("simple: Release of a pin that this handle has not lent")
	}
	h.pinned.add(h.lent[pin], -1)
	delete(h.lent, pin)
	h.pins.Add(-1)
}

func (h *handle) Allocate(req *engine.Request, size int, out *engine.Draft) engine.Status {
	*out = engine.Draft{}
	if size > h.Limits().MaxItemBytes-len(req.Key) {
		return engine.TooLarge
	}
	it := &item{key: bytes.Clone(req.Key), flags: req.Flags, expiry: req.Expiry}
	return h.begin(&draft{item: it, owner: it.key}, size, out)
}

func (h *handle) AllocateElement(key []byte, size int, out *engine.Draft) engine.Status {
	*out = engine.Draft{}
	if size > h.Limits().MaxElementBytes {
		return engine.TooLarge
	}
	return h.begin(&draft{item: &item{}, owner: bytes.Clone(key)}, size, out)
}

func (h *handle) begin(d *draft, size int, out *engine.Draft) engine.Status {
	*out = engine.Draft{Key: d.key, Unreserved: size, Pin: h.newPin()}
	h.drafts[out.Pin] = d
	status := h.Extend(out)
	if status != engine.OK {
		h.Discard(out)
	}
	return status
}

func (h *handle) Extend(out *engine.Draft) engine.Status {
	h.mu.Lock()
	defer h.mu.Unlock()
	d, size := h.drafts[out.Pin], min(out.Unreserved, chunkBytes)
	growth := d.bytes() + int64(size) - d.reserved
	if status := h.admitDraft(d.item, growth, h.find(d.owner), d.reserved); status != engine.OK {
		return status
	}
	if len(d.value) > 0 && d.key != nil { // A value counts as written as it arrives.
		h.wrote(chunkBytes, 0)
	}
	d.reserved += growth
	h.drafted += growth
	d.value = append(d.value, make([]byte, size)...)
	out.Space = d.value[len(d.value)-size : len(d.value) : len(d.value)]
	out.Unreserved -= size
	return engine.OK
}

func (h *handle) Discard(out *engine.Draft) {
	if out.Pin != 0 {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.take(out)
	}
}

// take ends a draft and returns what it held. It needs the lock.
func (h *handle) take(out *engine.Draft) *item {
	d := h.drafts[out.Pin]
	if d == nil {
		panic("simple: a draft that this handle has not lent")
	}
	delete(h.drafts, out.Pin)
	h.pins.Add(-1)
	h.drafted -= d.reserved
	out.Pin = 0
	return d.item
}

func (h *handle) Scan(cursor uint64, count int, visit func(*engine.Item)) (next uint64, reclaimed int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	next = h.items.scan(cursor, count, func(_ string, it *item) {
		if h.reclaim(it) {
			reclaimed++
			return
		}
		view := it.view()
		value, pin := h.lend(it.value)
		defer h.Release(pin)
		view.Key, view.Value = it.key, value
		visit(&view)
	})
	return next, reclaimed
}

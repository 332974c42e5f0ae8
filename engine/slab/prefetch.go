package slab

import "github.com/quiver-cache/quiver/engine"

// A processor keeps only so many misses in flight, and drops or waits for any
// more. So the coming keys are fetched a few at a time, each a fixed distance
// ahead of the key being served: its index slots first, and later its item.
const (
	slotsAhead = 8
	itemsAhead = 3

	// An item's first itemHeadBytes are fetched before its size is known. The rest follows
	// when its key is next. Of a large item, that is up to maxItemPrefetch.
	itemHeadBytes, maxItemPrefetch = 192, 1024
)

// location is where a key belongs.
type location struct {
	shard *shard
	tag   uint64
}

// forecast is the keys that Prefetch has announced. It is followed without a
// lock: whatever it reads may be changing, but stays mapped, and is used only
// to choose an address to prefetch.
type forecast struct {
	keys [32]comingKey
	// Of the count keys, the first slots have had their slots fetched, the first items
	// their items too, and the first served have been asked for.
	count, slots, items, served int
	// end is a ref below which any item's header can be read.
	end ref
}

type comingKey struct {
	location
	// address is where the key's bytes were. A request with its key there is most likely for this one.
	address uintptr
	// index and indexTag are where the item is most likely to be found.
	index    *index
	indexTag uint64
	slots    []uint64
	// item is 0 unless the slots have named one.
	item ref
}

func (h *handle) Prefetch(keys [][]byte) {
	if underRaceDetector {
		return
	}
	f := &h.forecast
	f.count, f.slots, f.items, f.served = min(len(keys), len(f.keys)), 0, 0, 0
	f.end = page(h.pool.highest.Load()).start()
	for i, key := range keys[:f.count] {
		h.foresee(&f.keys[i], key)
		if i < slotsAhead {
			f.fetchSlots()
		}
	}
	for range itemsAhead {
		h.fetchAhead()
	}
}

func (h *handle) foresee(k *comingKey, key []byte) {
	s, tag := h.locate(key)
	k.shard, k.tag, k.address, k.index, k.indexTag, k.item = s, tag, addressOfBytes(key), &s.items, tag, 0
	if s.mostlyLoners.Load() {
		k.index, k.indexTag = &s.loners, h.tagOf(engine.PrefixOf(key))
	}
}

// Expect fetches the slots of this key, and the item of the key that it was given last.
func (h *handle) Expect(key []byte) {
	if underRaceDetector {
		return
	}
	k := &h.expected
	h.prefetchItem(k.slots, k.indexTag)
	h.foresee(k, key)
	k.slots = k.index.prefetch(k.indexTag)
}

// arrive is locate for a key that is about to be served.
func (h *handle) arrive(key []byte) (*shard, uint64) {
	h.advance()
	return h.locate(key)
}

// guessLocation is arrive without hashing a key that seems to be the next of the forecast.
// The caller must find the key at that location before it believes it.
func (h *handle) guessLocation(key []byte) (at location, guessed bool) {
	if next := h.advance(); next != nil && next.address == addressOfBytes(key) {
		return next.location, true
	}
	at.shard, at.tag = h.locate(key)
	return at, false
}

// advance moves the forecast on by one key, and returns that key, or nil at its end.
func (h *handle) advance() *comingKey {
	f := &h.forecast
	if f.served == f.count {
		return nil
	}
	h.fetchAhead()
	f.served++
	if f.served < f.count {
		h.prefetchValue(f.keys[f.served].item)
	}
	return &f.keys[f.served-1]
}

func (h *handle) fetchAhead() {
	f := &h.forecast
	if f.items == f.count {
		return
	}
	if f.slots < f.count {
		f.fetchSlots()
	}
	k := &f.keys[f.items]
	if k.item = h.prefetchItem(k.slots, k.indexTag); k.item == 0 {
		k.shard.prefetchTurnover(k.slots, k.tag)
	}
	f.items++
}

func (f *forecast) fetchSlots() {
	key := &f.keys[f.slots]
	key.slots = key.index.prefetch(key.indexTag)
	f.slots++
}

// nearHome returns the slots from a tag's home to the end of that page, or none.
func (x *index) nearHome(tag uint64) []uint64 {
	t := x.tableOf(tag)
	if t == nil {
		return nil
	}
	home := t.home(tag)
	if slots := t.slots[home/slotsPerPage]; slots != nil {
		return slots[home%slotsPerPage:]
	}
	return nil
}

// prefetch fetches and returns the slots near a tag's home.
func (x *index) prefetch(tag uint64) []uint64 {
	slots := x.nearHome(tag)
	if len(slots) > 0 {
		// A run often crosses into the next line.
		prefetchTwo(addressOf(&slots[0]), addressOf(&slots[0])+24)
	}
	return slots
}

// prefetchItem fetches and returns the first item that has a tag, if it is among the first slots.
func (c *cache) prefetchItem(slots []uint64, tag uint64) (item ref) {
	for _, slot := range slots[:min(len(slots), 2*slotsPerLine)] {
		if slot-1 < tag {
			continue
		}
		if slot&c.tagMask == tag {
			item = ref(slot-tag) * chunkAlign
			prefetchThree(c.address(item))
		}
		break
	}
	return item
}

// prefetchValue fetches more of an item whose first lines have come. The ref may be garbage.
func (h *handle) prefetchValue(item ref) {
	if item == 0 || item >= h.forecast.end {
		return
	}
	size := h.header(item).smallItemBytes()
	if !h.isSmall(item) {
		size = maxItemPrefetch
	}
	if size > itemHeadBytes {
		prefetchRange(h.address(item+itemHeadBytes), size-itemHeadBytes)
	}
}

// prefetchTurnover fetches what else is read when a key comes or goes: its ghost, and more of its run of slots.
func (s *shard) prefetchTurnover(slots []uint64, tag uint64) {
	if len(slots) > 0 {
		prefetchTwo(s.ghostAddress(tag), addressOf(&slots[0])+88)
	}
}

// prefetchHand runs ahead of the hand: two steps for the index, one for the items.
func (s *shard) prefetchHand(x *index, line uint64) {
	next := line + handStep
	x.prefetch(next + handStep)
	t, first := x.lineAt(next)
	for i := first; i < first+slotsPerLine; i += 2 {
		prefetchTwo(s.address(x.refOf(*t.slot(i))), s.address(x.refOf(*t.slot(i + 1))))
	}
}

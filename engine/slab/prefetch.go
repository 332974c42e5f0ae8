package slab

import "github.com/quiver-cache/quiver/engine"

// A processor keeps only so many misses in flight, and drops or waits for any
// more. So the coming keys are fetched a few at a time, each a fixed distance
// ahead of the key being served: its index slots first, and later its item.
const (
	slotsAhead = 6
	itemsAhead = 2
)

// forecast is the keys that Prefetch has announced. It is followed without a
// lock: whatever it reads may be changing, but stays mapped, and is used only
// to choose an address to prefetch.
type forecast struct {
	keys [32]struct {
		index *index
		tag   uint64
		slots []uint64
	}
	// Of the count keys, the first slots have had their slots fetched, and the first items their items too.
	count, slots, items int
}

func (h *handle) Prefetch(keys [][]byte) {
	if underRaceDetector {
		return
	}
	f := &h.forecast
	f.count, f.slots, f.items = min(len(keys), len(f.keys)), 0, 0
	for i, key := range keys[:f.count] {
		s, tag := h.locate(key)
		f.keys[i].index, f.keys[i].tag = &s.items, tag
		if s.mostlyLoners.Load() {
			f.keys[i].index, f.keys[i].tag = &s.loners, h.tagOf(engine.PrefixOf(key))
		}
		if i < slotsAhead {
			f.fetchSlots()
		}
	}
	for range itemsAhead {
		h.fetchAhead()
	}
}

// arrive is locate for a key that is about to be served.
func (h *handle) arrive(key []byte) (*shard, uint64) {
	h.fetchAhead()
	return h.locate(key)
}

// fetchAhead moves the forecast on by one key.
func (h *handle) fetchAhead() {
	f := &h.forecast
	if f.items == f.count {
		return
	}
	if f.slots < f.count {
		f.fetchSlots()
	}
	h.prefetchItem(f.keys[f.items].slots, f.keys[f.items].tag)
	f.items++
}

func (f *forecast) fetchSlots() {
	key := &f.keys[f.slots]
	key.slots = key.index.prefetch(key.tag)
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

func (c *cache) prefetchItem(slots []uint64, tag uint64) {
	for _, slot := range slots[:min(len(slots), 2*slotsPerLine)] {
		if slot-1 < tag {
			continue
		}
		if slot&c.tagMask == tag {
			prefetchThree(c.address(ref(slot-tag) * chunkAlign))
		}
		return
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

package slab

// prefetchBatch is about how many misses a processor keeps in flight, twice over.
const prefetchBatch = 32

// Prefetch fetches the keys' index slots, then their items, so that the misses
// of each kind overlap.
//
// It takes no lock. Whatever it reads may be changing, but stays mapped, and is
// used only to choose an address to prefetch.
func (h *handle) Prefetch(keys [][]byte) {
	if underRaceDetector {
		return
	}
	var runs [prefetchBatch][]uint64
	var tags [prefetchBatch]uint64
	keys = keys[:min(len(keys), prefetchBatch)]
	for i, key := range keys {
		s, tag := h.locate(key)
		runs[i], tags[i] = s.items.prefetch(tag), tag
	}
	for i := range keys {
		h.prefetchItem(runs[i], tags[i])
	}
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

// prefetchClock runs ahead of the hand: two steps for the index, one for the items.
func (s *shard) prefetchClock() {
	x, next := &s.items, s.eviction.hand+handStep
	x.prefetch(next + handStep)
	t, first := x.lineAt(next)
	for i := first; i < first+slotsPerLine; i += 2 {
		prefetchTwo(s.address(x.refOf(*t.slot(i))), s.address(x.refOf(*t.slot(i + 1))))
	}
}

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
	var shards [prefetchBatch]*shard
	var tags [prefetchBatch]uint64
	keys = keys[:min(len(keys), prefetchBatch)]
	for i, key := range keys {
		shards[i], tags[i] = h.locate(key)
		shards[i].items.prefetch(tags[i])
	}
	for i := range keys {
		shards[i].prefetchItem(tags[i])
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

func (x *index) prefetch(tag uint64) {
	if slots := x.nearHome(tag); len(slots) > 0 {
		// A run often crosses into the next line.
		prefetchTwo(addressOf(&slots[0]), addressOf(&slots[0])+32)
	}
}

func (s *shard) prefetchItem(tag uint64) {
	slots := s.items.nearHome(tag)
	for _, slot := range slots[:min(len(slots), 2*slotsPerLine)] {
		if slot-1 < tag {
			continue
		}
		if slot&s.items.tagMask == tag {
			prefetchThree(s.address(s.items.refOf(slot)))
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

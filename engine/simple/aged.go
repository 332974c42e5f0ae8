package simple

// useHeap orders items by their last use, for container/heap. A list would not do:
// items join in the order of their changes, so one that was read once, long ago,
// would get ahead of those that are read all the time.
type useHeap []*item

func (h useHeap) Len() int { return len(h) }

func (h useHeap) Less(i, j int) bool { return h[i].usedAt < h[j].usedAt }

func (h useHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].heapIndex, h[j].heapIndex = i, j
}

func (h *useHeap) Push(x any) {
	it := x.(*item)
	it.heapIndex = len(*h)
	*h = append(*h, it)
}

func (h *useHeap) Pop() any {
	last := len(*h) - 1
	it := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return it
}

func (h useHeap) has(it *item) bool { return it.heapIndex < len(h) && h[it.heapIndex] == it }

// idlest returns the least recently used item other than keep, or nil. That is
// the root or one of its two children.
func (h useHeap) idlest(keep *item) (found *item) {
	for _, it := range h[:min(len(h), 3)] {
		if it != keep && (found == nil || it.usedAt < found.usedAt) {
			found = it
		}
	}
	return found
}

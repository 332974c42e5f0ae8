package record

import "github.com/quiver-cache/quiver/engine"

// What one engine held may not fit another under the same limits. The order of
// the keys and the hash seed differ, an engine lets its last sticky item pass the
// limit, and the source's limits may have been changed while it ran. So a copy is
// stored under raised limits, which are put back afterwards.

const (
	// MostElements and MostElementBytes are the highest that a server's limits can be set.
	MostElements     = 1_000_000
	MostElementBytes = 32 << 10

	// CollectionShare is the inverse of the share of the memory limit that an engine
	// must let one collection take.
	CollectionShare = 4
)

// ChangeLimits lets change edit an engine's limits, and applies them unless it fails.
type ChangeLimits func(change func(*engine.Limits) error) error

// LimitsOf changes the limits of an engine that has no other user.
func LimitsOf(store engine.Engine) ChangeLimits {
	return func(change func(*engine.Limits) error) error {
		limits := store.Limits()
		if err := change(&limits); err != nil {
			return err
		}
		return store.SetLimits(limits)
	}
}

// Raise lifts each limit that is below its counterpart in floor; the memory limit
// only as far as the engine can grow. It returns a function that puts back those
// that nobody has changed since.
func (change ChangeLimits) Raise(floor engine.Limits) (putBack func()) {
	var before, raised engine.Limits
	for halvings := 0; ; halvings++ {
		err := change(func(limits *engine.Limits) error {
			before = *limits
			limits.MemoryBytes += max(floor.MemoryBytes-limits.MemoryBytes, 0) >> halvings
			if limits.MemoryBytes > before.MemoryBytes {
				limits.LastingBytes = before.PlannedBytes()
			}
			limits.StickyBytes = max(limits.StickyBytes, floor.StickyBytes)
			limits.MaxElementBytes = max(limits.MaxElementBytes, floor.MaxElementBytes)
			for kind, most := range floor.MaxElements {
				limits.MaxElements[kind] = max(limits.MaxElements[kind], most)
			}
			raised = *limits
			return nil
		})
		if err == nil {
			break
		}
		if raised.MemoryBytes == before.MemoryBytes {
			return func() {}
		}
	}
	return func() {
		// This cannot fail: the engine has had these limits before.
		_ = change(func(limits *engine.Limits) error {
			revert(&limits.MemoryBytes, raised.MemoryBytes, before.MemoryBytes)
			revert(&limits.LastingBytes, raised.LastingBytes, before.LastingBytes)
			revert(&limits.StickyBytes, raised.StickyBytes, before.StickyBytes)
			revert(&limits.MaxElementBytes, raised.MaxElementBytes, before.MaxElementBytes)
			for kind := range limits.MaxElements {
				revert(&limits.MaxElements[kind], raised.MaxElements[kind], before.MaxElements[kind])
			}
			return nil
		})
	}
}

func revert[T comparable](limit *T, raised, before T) {
	if *limit == raised {
		*limit = before
	}
}

// widenForCount raises the limit on elements if the open collection needs that.
// It lasts only for that collection, since the limit also decides when others trim.
func (a *Applier) widenForCount() {
	attrs := &a.open.attrs
	needed := min(max(attrs.Count, attrs.MaxCount), MostElements)
	if a.Widen != nil && needed > a.engine.Limits().MaxElements[attrs.Type] {
		var floor engine.Limits
		floor.MaxElements[attrs.Type] = needed
		a.widened = append(a.widened, a.Widen.Raise(floor))
	}
}

// widenForBytes counts an element of the open collection, and raises the memory
// limit once the collection nears its share of it. It reports false for one that is
// larger than the whole limit, which only a larger source can have held.
func (a *Applier) widenForBytes(elementBytes int) bool {
	// overhead is more than an engine adds to the bytes of an element's record.
	const overhead = 64
	if a.Widen == nil {
		return true
	}
	open := &a.open
	open.bytes += int64(elementBytes)
	if open.widenedFrom != 0 {
		return open.bytes <= open.widenedFrom
	}
	limit, elements := a.engine.Limits().MemoryBytes, int64(open.attrs.Count-open.left)
	if open.bytes+elements*overhead > limit/(2*CollectionShare) {
		open.widenedFrom = limit
		a.widened = append(a.widened, a.Widen.Raise(engine.Limits{MemoryBytes: CollectionShare * limit}))
	}
	return true
}

// narrow puts back what was raised for the open collection.
func (a *Applier) narrow() {
	for _, putBack := range a.widened {
		putBack()
	}
	a.widened = a.widened[:0]
}

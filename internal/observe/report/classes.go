package report

import (
	"slices"
	"strconv"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/observe/stats"
	"github.com/quiver-cache/quiver/internal/protocol"
)

const (
	// itemsPerStep bounds one step of a walk.
	itemsPerStep = 16
	// ageSampleSteps bounds the search for each class's oldest item.
	ageSampleSteps = 256
)

// walk passes the items to visit, a few in each step, until the scan ends or
// enough says so. Then it calls finish.
func (r *Report) walk(visit func(*engine.Item), enough func() bool, finish func()) {
	var cursor uint64
	r.more = func() protocol.Step {
		cursor, _ = r.cache.ScanKeys(cursor, itemsPerStep, r.session.Dialect.MaxKeyBytes, visit)
		if cursor == 0 || enough() {
			r.more = nil
			finish()
		}
		return protocol.Next
	}
}

// items takes each class's age from a sample, since no engine need keep its
// items in order of use.
func (r *Report) items() {
	var ages [engine.Classes]int64
	steps := 0
	r.walk(
		func(item *engine.Item) {
			ages[item.Class] = max(ages[item.Class], int64(r.cache.Now())-int64(item.Accessed))
		},
		func() bool { steps++; return steps == ageSampleSteps },
		func() { r.itemClasses(&ages) })
}

// classesSinceReset is sinceReset, with the classes that the dialect shows.
func (r *Report) classesSinceReset() (base, now *Totals) {
	base, now = r.sinceReset()
	if r.session.Dialect.OneClass {
		return inOneClass(base), inOneClass(now)
	}
	return base, now
}

// inOneClass adds every class up into class 0. As in Arcus, the chunks of that
// class are the blocks from which items are cut: here, whole pages.
func inOneClass(of *Totals) *Totals {
	one := &Totals{Engine: engine.Stats{UsedBytes: of.Engine.UsedBytes, StickyItems: of.Engine.StickyItems}, Limits: of.Limits}
	sum := &one.Engine.Classes[0]
	for id, class := range of.Engine.Classes {
		sum.ChunkBytes = max(sum.ChunkBytes, class.ChunkBytes)
		sum.Pages += class.Pages
		sum.Add(&class)
		for counter, count := range of.Classes[id] {
			one.Classes[0][counter] += count
		}
	}
	sum.ChunksPerPage, sum.UsedChunks = 1, sum.Pages
	return one
}

func (r *Report) itemClasses(ages *[engine.Classes]int64) {
	base, now := r.classesSinceReset()
	if r.session.Dialect.OneClass {
		ages[0] = slices.Max(ages[:])
	}
	for id, class := range now.Engine.Classes {
		was := &base.Engine.Classes[id]
		if class.Items == 0 && class.Evicted == was.Evicted && class.OutOfMemory == was.OutOfMemory {
			continue
		}
		prefix := "items:" + strconv.Itoa(id) + ":"
		r.add(prefix+"number", class.Items)
		if r.session.Dialect.OneClass {
			r.add(prefix+"sticky", now.Engine.StickyItems)
		}
		r.add(prefix+"age", ages[id])
		r.add(prefix+"mem_requested", class.Bytes)
		r.add(prefix+"evicted", class.Evicted-was.Evicted)
		r.add(prefix+"evicted_nonzero", class.EvictedWithExpiry-was.EvictedWithExpiry)
		r.add(prefix+"evicted_time", class.EvictedIdle)
		r.add(prefix+"evicted_unfetched", class.EvictedUnfetched-was.EvictedUnfetched)
		r.add(prefix+"expired_unfetched", class.ExpiredUnfetched-was.ExpiredUnfetched)
		r.add(prefix+"outofmemory", class.OutOfMemory-was.OutOfMemory)
		r.add(prefix+"reclaimed", class.Reclaimed-was.Reclaimed)
	}
}

var classCounterNames = [stats.ClassCounters]string{
	stats.ClassGetHits: "get_hits", stats.ClassSets: "cmd_set", stats.ClassDeleteHits: "delete_hits",
	stats.ClassIncrHits: "incr_hits", stats.ClassDecrHits: "decr_hits", stats.ClassCASHits: "cas_hits",
	stats.ClassCASBadValues: "cas_badval", stats.ClassTouchHits: "touch_hits",
}

// slabs goes on listing a class that has been used, even without pages: the
// Prometheus exporter adds the classes' counters up, and the sum must not fall.
func (r *Report) slabs() {
	base, now := r.classesSinceReset()
	active := 0
	for id, class := range now.Engine.Classes {
		if class.Pages == 0 && class.Items == 0 && now.Classes[id] == base.Classes[id] {
			continue
		}
		active++
		prefix := strconv.Itoa(id) + ":"
		chunks := max(class.Pages*class.ChunksPerPage, class.UsedChunks)
		r.add(prefix+"chunk_size", class.ChunkBytes)
		r.add(prefix+"chunks_per_page", class.ChunksPerPage)
		r.add(prefix+"total_pages", class.Pages)
		r.add(prefix+"total_chunks", chunks)
		r.add(prefix+"used_chunks", class.UsedChunks)
		r.add(prefix+"free_chunks", chunks-class.UsedChunks)
		if r.session.Dialect.OneClass {
			r.add(prefix+"mem_requested", class.Bytes)
		}
		for counter, name := range classCounterNames {
			r.add(prefix+name, now.Classes[id][counter]-base.Classes[id][counter])
		}
	}
	r.add("active_slabs", active)
	if r.inArcusDialect() {
		r.add("memory_limit", now.Limits.MemoryBytes)
	}
	r.add("total_malloced", now.Engine.UsedBytes)
}

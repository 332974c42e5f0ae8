package enginetest

import "github.com/quiver-cache/quiver/engine"

// wantPinned allows for the engine's own overhead, and for changes that it has yet to report.
func (r *rig) wantPinned(what string, bytes int64) {
	r.t.Helper()
	memory := r.engine.Memory()
	if slack := memory.Limit/32 + bytes/8; memory.Pinned < bytes-slack || memory.Pinned > bytes+slack {
		r.t.Fatalf("%s: %d bytes are pinned, want about %d", what, memory.Pinned, bytes)
	}
}

func freeMemory(r *rig) {
	memory := r.engine.Memory()
	want(r, "the limit", memory.Limit, r.engine.Limits().MemoryBytes)
	want(r, "an empty engine is mostly free", memory.Free > memory.Limit*3/4, true)
	r.flood(10_000, 2*int(memory.Limit))
	want(r, "a full engine has little free", r.engine.Memory().Free < memory.Limit/16, true)
	r.wantPinned("without readers", 0)
}

func pinnedItems(r *rig) {
	const size, count = 500_000, 8
	var pins []engine.Pin
	for i := range count {
		req := engine.Request{Key: keyf("key%d", i)}
		r.mustStore(req, noise(1, size))
		for range 3 {
			var item engine.Item
			want(r, "Get", r.Get(&req, &item), engine.OK)
			pins = append(pins, item.Pin)
		}
	}
	r.wantPinned("a value counts once for all its readers", size*count)
	r.engine.Flush()
	r.maintain()
	r.wantPinned("after its key has gone", size*count)
	for _, pin := range pins[:len(pins)/2] {
		r.Release(pin)
	}
	r.wantPinned("with half released", size*count/2)
	for _, pin := range pins[len(pins)/2:] {
		r.Release(pin)
	}
	r.wantPinned("with all released", 0)
}

func pinnedElements(r *rig) {
	const total = 4 * mib
	for _, size := range []int{500, 10_000} {
		key := keyf("tree%d", size)
		for i := range total / size {
			insert := engine.CollectionRequest{
				Key: key, Type: engine.BTree, Op: engine.OpInsert, From: engine.NumberBkey(uint64(i)),
				Create: true, Attrs: engine.Attributes{MaxCount: -1},
			}
			want(r, "insert", r.collectStatus(call{insert, noise(1, size)}), engine.OK)
		}
		var selections []engine.Selection
		for range 2 {
			result, status := r.collect(call{CollectionRequest: engine.CollectionRequest{
				Key: key, Type: engine.BTree, Op: engine.OpRead, From: engine.NumberBkey(0), To: engine.NumberBkey(total),
			}})
			want(r, "get", status, engine.OK)
			heap := result.Elements.HeapBytes()
			want(r, "a selection costs something, and much less than a copy", heap > 0 && heap < total/8, true)
			pinned := result.Elements.PinnedBytes()
			want(r, "each selection reports all that it pins", pinned > total*7/8 && pinned < total*9/8, true)
			selections = append(selections, result.Elements)
		}
		r.wantPinned("elements count once for all their readers", total)
		want(r, "Delete", r.delete(engine.Request{Key: key, Options: engine.AnyType}), engine.OK)
		selections[0].Release()
		r.wantPinned("while one reader is left", total)
		selections[1].Release()
		r.wantPinned("after the last reader", 0)
	}
}

// pinnedDrafts fills the engine with drafts, and has the last one wait for room.
func pinnedDrafts(r *rig) {
	const size = 500_000
	limit := r.engine.Limits().MemoryBytes
	var drafts []*engine.Draft
	status := engine.OK
	for status == engine.OK {
		r.wantPinned("drafts", int64(len(drafts))*size)
		draft := new(engine.Draft)
		want(r, "drafts stay within the limit", int64(len(drafts))*size <= limit, true)
		status = r.Allocate(&engine.Request{Key: keyf("key%d", len(drafts))}, size, draft)
		if status == engine.OK {
			drafts = append(drafts, draft)
			status = draft.Fill(r.Handle, noise(1, size))
		}
	}
	want(r, "the refusal", status, engine.NoMemory)
	want(r, "drafts may take most of the memory", int64(len(drafts))*size > limit*3/4, true)
	last := drafts[len(drafts)-1]
	for _, draft := range drafts[:len(drafts)-1] {
		r.Discard(draft)
	}
	if last.Unreserved > 0 {
		rest := noise(1, size)[size-last.Unreserved:]
		want(r, "Extend after NoMemory", r.Extend(last), engine.OK)
		want(r, "Fill", last.Fill(r.Handle, rest), engine.OK)
	}
	want(r, "Store", r.Store(&engine.Request{}, last, new(engine.Item)), engine.OK)
	r.holds(keyf("key%d", len(drafts)-1), string(noise(1, size)))
	r.wantPinned("without drafts", 0)
}

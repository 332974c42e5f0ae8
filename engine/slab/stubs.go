package slab

import (
	"encoding/binary"

	"github.com/quiver-cache/quiver/engine"
)

// A stub is an ordinary item, marked in its header, whose value is the location and the
// length of the real one. So it is indexed, queued, flushed and moved like any other.

// stubValue is the value of a stub.
type stubValue [8 + 4]byte

func (v *stubValue) set(at engine.Location, length int) engine.Value {
	binary.NativeEndian.PutUint64(v[:], uint64(at))
	binary.NativeEndian.PutUint32(v[8:], uint32(length))
	return engine.Value{Len: len(v), Chunk: v[:]}
}

// stubOf returns where a stub's value is, and its length.
func (a *arena) stubOf(item ref) (engine.Location, int) {
	v := a.value(item).Chunk
	return engine.Location(binary.NativeEndian.Uint64(v)), int(binary.NativeEndian.Uint32(v[8:]))
}

// valueLen returns the length of an item's value, wherever that is.
func (a *arena) valueLen(item ref) int {
	if a.header(item).isStub() {
		_, length := a.stubOf(item)
		return length
	}
	return a.value(item).Len
}

// lacksValue reports whether an item is a stub, and the request has not brought its value.
func (a *arena) lacksValue(req *engine.Request, item ref) bool {
	if !a.header(item).isStub() {
		return false
	}
	at, _ := a.stubOf(item)
	return req.Fetched == nil || req.Fetched.At != at || req.Fetched.Pin == 0
}

// holderOfValue returns the chunk that has the value of an item which does not lack it.
func (s *shard) holderOfValue(req *engine.Request, item ref) ref {
	if s.header(item).isStub() {
		_, item = s.unpack(req.Fetched.Pin)
	}
	return item
}

// restorePages returns how many pages a Get needs to bring a value back to memory.
func restorePages(req *engine.Request) int {
	if !req.Has(engine.Restore) || req.Fetched == nil {
		return 0
	}
	shape := largeShape(kindLarge, 0, req.Fetched.Value.Len, 0)
	return shape.pages()
}

// serveFetched ends a Get of a stub.
func (s *shard) serveFetched(req *engine.Request, stub ref, item *engine.Item) {
	fetched := req.Fetched
	item.Value, item.Pin, fetched.Pin = fetched.Value, fetched.Pin, 0
	if req.Has(engine.Restore) && s.word(stub).uses() > 1 && !s.owesPages() {
		if _, ok := s.swap(s.entryOf(stub), fetched.Value, false, s.cas(stub), engine.Never); ok {
			item.Marks |= engine.Restored
		}
	}
}

// swap gives an item another form, and keeps its age and its marks. The new one holds
// this CAS value, and has room for this expiry. The feed is not told.
func (s *shard) swap(e entry, value engine.Value, asStub bool, cas uint64, expiry engine.Time) (entry, bool) {
	old, key := s.header(e.item), s.key(e.item)
	var shape shape
	shape.setItem(len(key), value.Len, s.flags(e.item), cas, s.omitsExpiry(expiry) && s.omitsExpiry(old.expires()))
	shape.class = s.classToBuild(&shape, e.item)
	if shape.class == 0 {
		return e, false
	}
	item := s.build(&shape, key, old.expires(), value)
	s.setCAS(item, cas)
	h := s.header(item)
	h.word |= old.word & (stageMask | usesMask | marksMask)
	h.setPrefixNumber(old.prefixNumber())
	h.setLastAccess(old.lastAccess(s.time()))
	if asStub {
		h.markStub()
	}
	s.noteExpiry(item)
	s.account(item, 1, s.itemBytes(item)) // First, so that neither its prefix nor its region seems empty.
	if e.place.table == nil {
		e = s.entryOf(e.item)
	}
	s.repointSlot(e.place, item)
	s.retire(e.item)
	return entry{item, e.tag, e.place}, true
}

// lockStub locks a key's shard. The entry has no item unless the key's value is at that location.
func (h *handle) lockStub(key []byte, at engine.Location) (*shard, entry) {
	s, tag := h.locate(key)
	s = s.lock()
	e := s.find(key, tag)
	if e.item == 0 || !s.header(e.item).isStub() {
		return s, entry{}
	}
	if own, _ := s.stubOf(e.item); own != at {
		return s, entry{}
	}
	return s, e
}

func (h *handle) Relocate(key []byte, from, to engine.Location) bool {
	s, e := h.lockStub(key, from)
	defer s.unlock()
	if e.item == 0 {
		return false
	}
	length := s.valueLen(e.item)
	s.flash.Count(to, 1, len(key)+length)
	s.flash.Count(from, -1, len(key)+length)
	(*stubValue)(s.value(e.item).Chunk).set(to, length)
	return true
}

func (h *handle) EvictIdle(key []byte, at engine.Location) engine.Verdict {
	s, e := h.lockStub(key, at)
	defer s.unlock()
	if e.item == 0 {
		return engine.Gone
	}
	w := s.word(e.item)
	switch {
	case w.stage() == unevictable, w.stage() >= firstSegment && !s.aged(s.probation.segments[w.stage()].end):
		return engine.Spared
	case w.uses() > 0:
		w.setUses(0)
		return engine.Spared
	}
	s.discard(e)
	s.gatherPage()
	return engine.Evicted
}

func (h *handle) Lose(key []byte, at engine.Location) bool {
	s, e := h.lockStub(key, at)
	defer s.unlock()
	if e.item != 0 {
		s.discard(e)
	}
	return e.item != 0
}

// readPages is how many pages only reads from flash may take. Without them a full cache
// that may not evict could no longer serve its large values.
func (c *cache) readPages() int64 {
	if c.flash == nil || !c.config.NoEviction {
		return 0
	}
	limits := c.limits.Load()
	return min(int64(min(limits.MaxItemBytes, c.flash.MaxBytes)), limits.MemoryBytes/4)/int64(pagePayload) + 2
}

// owesPages reports whether pages that only reads may take are still in use, after it has given
// back what it can. Items must not take memory then, or they would keep those pages.
func (s *shard) owesPages() bool {
	if s.flash == nil || !s.config.NoEviction || !s.pool.overLimit() {
		return false
	}
	s.freeAside()
	for len(s.spare) > 0 && s.pool.overLimit() {
		s.pool.put(s.takeSpare())
	}
	return s.pool.overLimit()
}

// Reserve makes a blob that no leaf refers to. It counts as pinned, but not as written.
func (h *handle) Reserve(key []byte, size int, fetched *engine.FlashValue) engine.Status {
	s, _ := h.locate(key)
	shape := largeShape(kindBlob, 0, size, 0)
	s = s.lock()
	defer s.unlock()
	s.makeRoom(shape.pages() - 1)
	for len(s.spare) < shape.pages() && s.addSpare(s.pool.takeBelow(s.pool.limit.Load()+s.readPages())) {
	}
	if len(s.spare) < shape.pages() {
		return engine.NoMemory
	}
	shape.class = s.classFor(shape.classes())
	blob, _, _ := s.newItem(&shape, nil, engine.Never)
	for tail, unreserved := blob, size-shape.inlineLen; unreserved > 0; {
		var space []byte
		tail, space = s.addFragment(blob, tail, fragmentClass(unreserved))
		unreserved -= len(space)
	}
	s.pinItem(blob)
	fetched.Value, fetched.Pin = s.value(blob), s.pinOf(blob)
	return engine.OK
}

func (h *handle) Adopt(item *engine.Item) engine.Status {
	s, tag := h.locate(item.Key)
	s = s.lock()
	defer s.unlock()
	s.makeRoom(0)
	e := s.find(item.Key, tag)
	if e.item != 0 {
		return engine.Exists
	}
	s.wrote(writtenBytes(len(item.Key) + item.Value.Len))
	e, status := s.create(e, item.Key, item.Flags, item.Expiry, item.CAS, h.stub.set(item.At, item.Value.Len))
	if status == engine.OK {
		s.header(e.item).markStub()
		*s.word(e.item) |= word(item.Marks&engine.Stale) << marksShift
		s.countTier(e.item, 1, s.itemBytes(e.item))
	}
	return status
}

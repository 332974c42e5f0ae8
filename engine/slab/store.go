package slab

import "github.com/quiver-cache/quiver/engine"

// roomTries bounds how often an operation asks for room and starts over,
// because what it needs may change while it waits.
const roomTries = 8

func (h *handle) Allocate(req *engine.Request, size int, draft *engine.Draft) engine.Status {
	if len(req.Key) > engine.MaxKeyBytes || size > h.limits.Load().MaxItemBytes-len(req.Key) {
		return engine.TooLarge
	}
	s, tag := h.arrive(req.Key)
	var shape shape
	shape.setItem(len(req.Key), size, req.Flags, 0, h.omitsExpiry(req.Expiry))
	s = s.lock()
	r := s.newDraft(&shape, req.Key, req.Expiry, draft)
	if r != 0 {
		s.header(r).setDraftTag(tag)
	}
	s.unlock()
	return allocated(r != 0)
}

func (h *handle) AllocateElement(key []byte, size int, draft *engine.Draft) engine.Status {
	if size > h.limits.Load().MaxElementBytes {
		return engine.TooLarge
	}
	s, _ := h.locate(key)
	shape := largeShape(kindBlob, 0, size, 0)
	s = s.lock()
	defer s.unlock()
	return allocated(s.newDraft(&shape, nil, engine.Never, draft) != 0)
}

func allocated(ok bool) engine.Status {
	if !ok {
		return engine.NoMemory
	}
	return engine.OK
}

func (s *shard) newDraft(shape *shape, key []byte, expiry engine.Time, draft *engine.Draft) ref {
	shape.class = s.roomForDraft(shape.classes(), shape.size, 0)
	if shape.class == 0 {
		return 0
	}
	var r ref
	r, draft.Key, draft.Space = s.newItem(shape, key, expiry)
	draft.Unreserved, draft.Pin, draft.Tail = shape.valueLen-shape.inlineLen, s.pinOf(r), uint64(r)
	s.pins++
	return r
}

func (h *handle) Extend(draft *engine.Draft) engine.Status {
	s, owner := h.unpack(draft.Pin)
	c := fragmentClass(draft.Unreserved)
	s = s.lock()
	defer s.unlock()
	if s.roomForDraft(classPair{c, c}, chunkBytes[c]-fragmentBytes, int(s.large(owner).valueLen)-draft.Unreserved) == 0 {
		return engine.NoMemory
	}
	if s.word(owner).kind() != kindBlob { // A value counts as written as it arrives.
		s.wrote(s.lastPieceBytes(owner, ref(draft.Tail)))
	}
	tail, space := s.addFragment(owner, ref(draft.Tail), c)
	draft.Tail, draft.Space = uint64(tail), space
	draft.Unreserved -= len(space)
	return engine.OK
}

// lastPieceBytes returns how much of a draft's value is in tail: its last fragment, or itself.
func (a *arena) lastPieceBytes(draft, tail ref) int {
	if tail == draft {
		return len(a.value(draft).Chunk)
	}
	return int(a.fragment(tail).payloadLen)
}

// roomForDraft is roomForChunk that counts size more bytes as drafted.
func (s *shard) roomForDraft(pair classPair, size, heldBytes int) class {
	c := s.roomForChunk(pair, heldBytes)
	if c == 0 {
		s.classStats[pair.broad].OutOfMemory++
		return 0
	}
	s.addPinned(size)
	return c
}

// roomForChunk finds a chunk and returns its class, or 0. The request's draft holds heldBytes already.
func (s *shard) roomForChunk(pair classPair, heldBytes int) class {
	if s.flash != nil && s.owesPages() {
		return 0
	}
	c := s.classFor(pair)
	ready := s.garbage == 0 && s.hasRoom(c, 0)
	if !ready && !s.findRoom(c, 0, search{forRequest: true, heldBytes: int64(heldBytes)}) {
		return s.freeClassFor(pair)
	}
	return c
}

// takeDraft takes a draft back from its caller. The shard must then link or free it.
func (s *shard) takeDraft(draft *engine.Draft, r ref) {
	size := s.ownBytes(r)
	if !s.isSmall(r) { // Only the fragments that it got were counted.
		size -= int(s.large(r).valueLen) - int(s.large(r).inlineLen)
		for f := s.large(r).fragment; f != 0; f = s.fragment(f).next {
			size += int(s.fragment(f).payloadLen)
		}
	}
	s.addPinned(-size)
	s.pins--
	draft.Key, draft.Space, draft.Unreserved, draft.Pin = draft.Key[:0], draft.Space[:0], 0, 0
}

// returnDraft undoes takeDraft, for a draft that is filled.
func (s *shard) returnDraft(draft *engine.Draft, r ref) {
	s.addPinned(s.ownBytes(r))
	s.pins++
	draft.Key, draft.Pin = s.key(r), s.pinOf(r)
}

func (h *handle) Discard(draft *engine.Draft) {
	if draft.Pin == 0 {
		return
	}
	s, r := h.unpack(draft.Pin)
	s = s.lock()
	s.takeDraft(draft, r)
	s.freeItem(r)
	s.unlock()
}

func (h *handle) Store(req *engine.Request, draft *engine.Draft, item *engine.Item) (status engine.Status) {
	s, r := h.unpack(draft.Pin)
	s = s.lock()
	s.takeDraft(draft, r)
	item.Hash = hashOf(s.header(r).draftTag())
	written := s.uncountedBytes(r, ref(draft.Tail))
	s.makeRoom(0)
	if req.Mode == engine.ModeAppend || req.Mode == engine.ModePrepend {
		status = s.join(req, r, written, item)
		if status == engine.OnFlash {
			s.returnDraft(draft, r)
		}
	} else {
		status = s.store(req, s.findForDraft(r), r, written, item)
	}
	s.unlock()
	return status
}

// uncountedBytes returns what storing a draft writes, beyond what Extend has counted.
func (a *arena) uncountedBytes(draft, tail ref) int {
	if w := *a.word(draft); w.small() {
		return writtenBytes(w.count() + int(w>>valueLenShift))
	}
	return int(a.large(draft).keyLen) + a.lastPieceBytes(draft, tail)
}

func (s *shard) findForDraft(draft ref) entry {
	return s.find(s.key(draft), s.header(draft).draftTag())
}

// store links a draft in the place of e's item if the request allows, or frees it.
func (s *shard) store(req *engine.Request, e entry, draft ref, written int, item *engine.Item) engine.Status {
	marks, status := s.mayStore(req, e.item)
	if status != engine.OK {
		s.freeItem(draft)
		return status
	}
	s.wrote(written)
	h, prior := s.header(draft), engine.Never
	if e.item != 0 {
		prior = s.header(e.item).expires()
	}
	expiry := h.expires()
	if marks&stale != 0 {
		expiry = prior
	}
	if cas := s.newCAS(req); s.holdsCAS(draft, cas) && h.holdsExpiry(expiry) {
		h.setExpires(expiry)
		s.setCAS(draft, cas)
		e, status = s.link(e, draft)
	} else {
		e, status = s.create(e, s.key(draft), s.flags(draft), expiry, cas, s.value(draft))
		s.freeItem(draft)
	}
	if status == engine.OK {
		*s.word(e.item) |= marks
		s.tellStored(e.item)
		s.describe(e.item, item)
		item.PriorExpiry = prior
	}
	return status
}

// mayStore decides a store over old, which may be 0, and returns the new item's marks.
func (s *shard) mayStore(req *engine.Request, old ref) (word, engine.Status) {
	overwrites := req.Mode == engine.ModeSet || req.Mode == engine.ModeReplace
	switch {
	case old == 0 && overwrites && req.Has(engine.CompareCAS):
		return 0, engine.NotFound
	case old == 0 && req.Mode == engine.ModeReplace:
		return 0, engine.NotStored
	case old == 0:
		return 0, engine.OK
	case s.typeOf(old) != engine.KV:
		return 0, engine.TypeMismatch
	case !overwrites:
		return 0, engine.NotStored
	case !conflicts(req, s.cas(old)):
		return 0, engine.OK
	case req.Has(engine.Invalidate) && req.CAS < s.cas(old):
		return stale | *s.word(old)&claimed, engine.OK
	default:
		return 0, engine.Exists
	}
}

// join serves an append or a prepend, by building the whole value anew.
func (s *shard) join(req *engine.Request, draft ref, written int, item *engine.Item) engine.Status {
	e := s.findForDraft(draft)
	for tries := roomTries; tries > 0 && e.item != 0 && s.mayJoin(req, e.item, draft) == engine.OK && !s.lacksValue(req, e.item); tries-- {
		shape := largeShape(kindLarge, 0, s.valueLen(e.item)+s.value(draft).Len, 0)
		if len(s.spare) >= shape.pages() {
			break
		}
		if !s.makeRoom(shape.pages()) {
			tries = 0
		}
		e = s.findForDraft(draft)
	}
	if e.item == 0 && req.Has(engine.Vivify) {
		status := s.store(req, e, draft, written, item)
		item.Marks |= engine.Created
		return status
	}
	status := s.mayJoin(req, e.item, draft)
	if status == engine.OK && s.lacksValue(req, e.item) {
		s.describe(e.item, item)
		return engine.OnFlash
	}
	defer s.freeItem(draft)
	if status != engine.OK {
		return status
	}
	if s.owesPages() {
		return engine.NoMemory
	}
	s.wrote(written)
	first, second := s.value(s.holderOfValue(req, e.item)), s.value(draft)
	join := engine.Join{Bytes: second.Len, Front: req.Mode == engine.ModePrepend, PriorCAS: s.cas(e.item)}
	if join.Front {
		first, second = second, first
	}
	s.use(s.header(e.item))
	e, status = s.create(e, s.key(draft), s.flags(e.item), s.header(e.item).expires(), s.newCAS(req), first, second)
	if status == engine.OK {
		s.tellValue(e.item, e.item, join)
		s.describe(e.item, item)
	}
	return status
}

func (s *shard) mayJoin(req *engine.Request, old, draft ref) engine.Status {
	switch {
	case old == 0:
		return engine.NotStored
	case s.typeOf(old) != engine.KV:
		return engine.TypeMismatch
	case conflicts(req, s.cas(old)):
		return engine.Exists
	case len(s.key(old))+s.valueLen(old)+s.value(draft).Len > s.limits.Load().MaxItemBytes:
		return engine.NotStored
	default:
		return engine.OK
	}
}

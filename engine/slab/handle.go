package slab

import (
	"cmp"
	"strconv"

	"github.com/quiver-cache/quiver/engine"
)

// handle has one goroutine's scratch memory. All other state is in the cache.
type handle struct {
	*cache
	// copied holds the latest small value that Get returned.
	copied [maxSmallValue]byte
	digits [engine.MaxCounterBytes]byte
	stub   stubValue
	// maintained and picked are the shards that Maintain and PickCold last visited.
	maintained, picked int

	forecast forecast
	expected comingKey

	scanned engine.Item
	entries []entry

	operation  operation
	selections []*selection

	_ cacheLinePad
}

// A pin has the number of its shard in its top 16 bits, and a ref in the others.
const pinShardShift = 48

func (s *shard) pinOf(r ref) engine.Pin { return engine.Pin(s.id)<<pinShardShift | engine.Pin(r) }

func (c *cache) unpack(pin engine.Pin) (*shard, ref) {
	return c.routes[pin>>pinShardShift].Load(), ref(pin & (1<<pinShardShift - 1))
}

func (h *handle) Get(req *engine.Request, item *engine.Item) engine.Status {
	at, guessed := h.guessLocation(req.Key)
	if readsUnlocked && req.Options&^(engine.Claim|engine.NoValue) == 0 && h.getUnlocked(at, req, item) {
		return engine.OK
	}
	s, tag := at.shard, at.tag
	if guessed {
		s, tag = h.locate(req.Key)
	}
	item.Hash = hashOf(tag)
	s = s.lock()
	r, status := s.get(req, tag, item)
	switch {
	case status != engine.OK || req.Has(engine.NoValue):
	case item.At != 0:
		s.serveFetched(req, r, item)
	case s.isSmall(r): // A small item's value is its last bytes.
		size := item.Value.Len
		item.Value.Chunk = h.copied[:size]
		copy(h.copied[:size], s.bytes(r+ref(item.Bytes-size), size))
	case item.Type == engine.KV:
		s.pinItem(r)
		item.Value, item.Pin = s.value(r), s.pinOf(r)
	}
	s.unlock()
	return status
}

func (s *shard) get(req *engine.Request, tag uint64, item *engine.Item) (ref, engine.Status) {
	if req.Has(engine.Vivify | engine.Touch | engine.Restore) {
		s.makeRoom(restorePages(req))
	}
	e := s.lookUp(req.Key, tag)
	if e.item != 0 && s.dead(e.item) {
		if s.flushed(e.item) {
			s.getFlushed++
		} else {
			s.getExpired++
		}
		s.reclaim(e)
		e = entry{tag: tag}
	} else if e.item == 0 && !req.Has(engine.Peek) {
		s.noteMiss(tag)
	}
	switch {
	case e.item == 0 && !req.Has(engine.Vivify):
		return 0, engine.NotFound
	case e.item == 0:
		var status engine.Status
		s.wrote(writtenBytes(len(req.Key)))
		if e, status = s.create(e, req.Key, 0, req.VivifyExpiry, s.newCAS(req)); status != engine.OK {
			return 0, status
		}
		s.tellStored(e.item)
		s.describe(e.item, item)
		item.Marks, item.PriorExpiry = engine.Created, engine.Never
	case s.header(e.item).isStub() && !req.Has(engine.NoValue) && s.lacksValue(req, e.item):
		s.describe(e.item, item)
		return 0, engine.OnFlash
	default:
		if req.Has(engine.Touch) {
			var status engine.Status
			if e, status = s.widenFor(e, req.Expiry); status != engine.OK {
				return 0, status
			}
		}
		s.describe(e.item, item)
		if item.Type != engine.KV && !req.Has(engine.AnyType) {
			return 0, engine.TypeMismatch
		}
		if req.Has(engine.Touch) {
			if !s.header(e.item).mayExpireAt(req.Expiry) {
				return 0, engine.BadValue
			}
			s.setExpiry(e.item, req.Expiry)
			s.renew(e)
			s.tellAltered(e.item, &engine.Attributes{Expiry: req.Expiry}, engine.AttrExpiry)
			item.Expiry = req.Expiry
		}
	}
	if req.Has(engine.Claim) && wins(req, item) {
		*s.word(e.item) |= claimed
		item.Marks |= engine.Won
	}
	if !req.Has(engine.Peek) {
		s.use(s.header(e.item))
	}
	return e.item, engine.OK
}

func wins(req *engine.Request, item *engine.Item) bool {
	expiry := item.PriorExpiry
	if req.Has(engine.TouchFirst) {
		expiry = item.Expiry
	}
	due := req.Has(engine.Recache) && expiry != engine.Never && expiry < req.RecacheBefore
	return item.Marks&engine.Claimed == 0 && (due || item.Marks&(engine.Stale|engine.Created) != 0)
}

// create builds an item from the reserve, and links it in the place of e's.
func (s *shard) create(e entry, key []byte, flags uint32, expiry engine.Time, cas uint64, parts ...engine.Value) (entry, engine.Status) {
	size := 0
	for _, part := range parts {
		size += part.Len
	}
	var shape shape
	shape.setItem(len(key), size, flags, cas, s.omitsExpiry(expiry))
	shape.class = s.classToBuild(&shape, e.item)
	if shape.class == 0 {
		s.classStats[classOf(shape.size)].OutOfMemory++
		return e, engine.NoMemory
	}
	item := s.build(&shape, key, expiry, parts...)
	s.setCAS(item, cas)
	return s.link(e, item)
}

// classToBuild returns the class for an item in the place of old, which may be 0. It
// returns 0 if there is no room. The last spare page is kept for changes that add
// nothing, such as counting.
func (s *shard) classToBuild(shape *shape, old ref) class {
	pair := shape.classes()
	if len(s.spare) >= shape.pages() {
		return s.classFor(pair)
	}
	if shape.inlineLen != shape.valueLen {
		return 0
	}
	c := s.freeClassFor(pair)
	if c == 0 && len(s.spare) > 0 && old != 0 && pair.broad <= s.classOfItem(old) {
		return pair.broad
	}
	return c
}

func (h *handle) Release(pin engine.Pin) {
	if pin == 0 {
		return
	}
	s, r := h.unpack(pin)
	s = s.lock()
	s.unpinItem(r)
	s.unlock()
}

func (h *handle) NextChunk(value *engine.Value) { h.nextChunk(value) }

func (h *handle) Delete(req *engine.Request, item *engine.Item) engine.Status {
	s, tag := h.arrive(req.Key)
	item.Hash = hashOf(tag)
	s = s.lock()
	defer s.unlock()
	keeps := req.Has(engine.Invalidate | engine.DropValue)
	if keeps {
		s.makeRoom(0)
	}
	e := s.find(req.Key, tag)
	if e.item == 0 {
		return engine.NotFound
	}
	s.describe(e.item, item)
	switch {
	case item.Type != engine.KV && (keeps || !req.Has(engine.AnyType)):
		return engine.TypeMismatch
	case conflicts(req, item.CAS):
		return engine.Exists
	case keeps && s.feed != nil && !req.Has(engine.DropValue) && s.lacksValue(req, e.item):
		return engine.OnFlash
	case keeps:
		return s.invalidate(req, e)
	}
	s.unlink(e)
	return engine.OK
}

func conflicts(req *engine.Request, cas uint64) bool {
	return req.Has(engine.CompareCAS) && req.CAS != cas
}

// invalidate is Delete with Invalidate, DropValue or both.
func (s *shard) invalidate(req *engine.Request, e entry) (status engine.Status) {
	touches := req.Has(engine.Touch)
	staysSticky := s.header(e.item).sticky() && !req.Has(engine.DropValue)
	if touches && staysSticky != (req.Expiry == engine.Sticky) {
		return engine.BadValue
	}
	cas, expiry := s.cas(e.item), engine.Never
	if touches {
		expiry = req.Expiry
	}
	if req.Has(engine.Invalidate | engine.SetCAS) {
		cas = s.newCAS(req)
	}
	switch {
	case req.Has(engine.DropValue):
		e, status = s.create(e, req.Key, req.Flags, expiry, cas)
	case s.holdsCAS(e.item, cas) && s.header(e.item).holdsExpiry(expiry):
		s.setCAS(e.item, cas)
		s.renew(e)
	default:
		e, status = s.widen(e, cas, expiry)
	}
	if status != engine.OK {
		return status
	}
	if req.Has(engine.Invalidate) {
		*s.word(e.item) = *s.word(e.item)&^claimed | stale
	}
	if touches {
		s.setExpiry(e.item, req.Expiry)
	}
	if s.feed != nil {
		s.tellValue(e.item, s.holderOfValue(req, e.item), engine.Join{})
	}
	return engine.OK
}

// widenFor sees that an item can take an expiry. It leaves an item that may not as it is.
func (s *shard) widenFor(e entry, expiry engine.Time) (entry, engine.Status) {
	if h := s.header(e.item); h.holdsExpiry(expiry) || !h.mayExpireAt(expiry) {
		return e, engine.OK
	}
	return s.widen(e, s.cas(e.item), expiry)
}

// widen replaces a small item by one that is the same but for its CAS value, and
// that has room for an expiry.
func (s *shard) widen(e entry, cas uint64, expiry engine.Time) (entry, engine.Status) {
	old := *s.header(e.item)
	if old.isStub() {
		e, ok := s.swap(e, s.value(e.item), true, cas, expiry)
		if ok {
			s.renew(e)
		}
		return e, allocated(ok)
	}
	e, status := s.create(e, s.key(e.item), s.flags(e.item), cmp.Or(old.expires(), expiry), cas, s.value(e.item))
	if status == engine.OK {
		h := s.header(e.item)
		h.setExpires(old.expires())
		h.word |= old.word & marksMask
		h.setLastAccess(old.lastAccess(s.time()))
		s.totalItems--
	}
	return e, status
}

func (h *handle) Increment(req *engine.Request, item *engine.Item) (uint64, engine.Status) {
	s, tag := h.arrive(req.Key)
	item.Hash = hashOf(tag)
	s = s.lock()
	defer s.unlock()
	s.makeRoom(0)
	e := s.find(req.Key, tag)
	number, flags, expiry, prior, marks := req.Initial, req.Flags, req.VivifyExpiry, engine.Never, engine.Created
	var kept word
	if e.item != 0 {
		var status engine.Status
		if number, status = h.nextNumber(s, req, e.item); status != engine.OK {
			return 0, status
		}
		flags, prior, marks = s.flags(e.item), s.header(e.item).expires(), 0
		kept = *s.word(e.item) & (stale | claimed)
		expiry = prior
		if req.Has(engine.Touch) {
			expiry = req.Expiry
		}
		s.use(s.header(e.item))
	} else {
		s.noteMiss(tag)
		if !req.Has(engine.Vivify) {
			return 0, engine.NotFound
		}
	}
	digits := h.decimal(number)
	s.wrote(writtenBytes(len(req.Key) + digits.Len))
	e, status := s.create(e, req.Key, flags, expiry, s.newCAS(req), digits)
	if status == engine.OK {
		*s.word(e.item) |= kept
		s.tellStored(e.item)
		s.describe(e.item, item)
		item.PriorExpiry, item.Marks = prior, item.Marks&(engine.Stale|engine.Claimed)|marks
	}
	return number, status
}

func (h *handle) nextNumber(s *shard, req *engine.Request, item ref) (uint64, engine.Status) {
	switch {
	case s.typeOf(item) != engine.KV:
		return 0, engine.TypeMismatch
	case conflicts(req, s.cas(item)):
		return 0, engine.Exists
	}
	number, ok := applyDelta(s.value(item), req.Delta, req.Has(engine.Decrement))
	switch {
	case !ok || s.header(item).isStub():
		return 0, engine.NonNumeric
	case req.Has(engine.Touch) && !s.header(item).mayExpireAt(req.Expiry):
		return 0, engine.BadValue
	}
	return number, engine.OK
}

// applyDelta adds to a stored number, or subtracts from it. A value that is short
// enough to be a number is always in one piece.
func applyDelta(value engine.Value, delta uint64, down bool) (uint64, bool) {
	number, ok := engine.ParseCounter(value.Chunk)
	ok = ok && value.More == 0
	if down {
		return number - min(number, delta), ok
	}
	return number + delta, ok
}

func (h *handle) decimal(number uint64) engine.Value {
	digits := strconv.AppendUint(h.digits[:0], number, 10)
	return engine.Value{Len: len(digits), Chunk: digits}
}

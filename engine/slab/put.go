package slab

import "github.com/quiver-cache/quiver/engine"

func (h *handle) Put(req *engine.Request, value []byte, item *engine.Item) engine.Status {
	if len(req.Key)+len(value) > h.limits.Load().MaxItemBytes {
		return engine.TooLarge
	}
	s, tag := h.arrive(req.Key)
	item.Hash = hashOf(tag)
	s = s.lock()
	status := s.put(req, tag, value, item)
	s.unlock()
	return status
}

func (s *shard) put(req *engine.Request, tag uint64, value []byte, item *engine.Item) engine.Status {
	var shape shape
	shape.setItem(len(req.Key), len(value), req.Flags, 0, s.omitsExpiry(req.Expiry))
	if shape.class = s.roomForChunk(shape.classes(), 0); shape.class == 0 {
		return engine.NoMemory
	}
	e, written := s.find(req.Key, tag), writtenBytes(len(req.Key)+len(value))
	if e.item != 0 && s.mayOverwrite(req, e.item, &shape) {
		s.wrote(written)
		s.overwrite(req, e, &shape, value, item)
		return engine.OK
	}
	r, _, space := s.newItem(&shape, req.Key, req.Expiry)
	copy(space, value)
	return s.store(req, e, r, written, item)
}

// mayOverwrite reports whether a store may reuse the chunk of the item that it replaces.
// Nobody pins a small item, so the chunk need only be of the right class, with the key
// in the same place. Stores that can fail or be refused are left to [shard.store].
func (s *shard) mayOverwrite(req *engine.Request, old ref, shape *shape) bool {
	h := s.header(old)
	return req.Mode != engine.ModeAdd && !req.Has(engine.CompareCAS|engine.SetCAS) && req.Expiry != engine.Sticky &&
		shape.kind == kindSmall && h.small() && !h.sticky() && h.smallKeyOffset() == shape.size-shape.keyLen-shape.valueLen &&
		classesOf(h.smallItemBytes()) == classesOf(shape.size) &&
		s.flash == nil && s.usedCAS < min(s.lastCAS, maxSmallCAS) && s.canEnqueue()
}

// overwrite writes a new header and value into the chunk of e's item. It leaves the key, the prefix and the index as they are.
func (s *shard) overwrite(req *engine.Request, e entry, shape *shape, value []byte, item *engine.Item) {
	h := s.header(e.item)
	prior, oldSize := h.expires(), h.smallItemBytes()
	kept, prefix := h.word&(stageMask|usesMask), h.prefixNumber()
	s.beginSmall(e.item, shape, req.Expiry)
	h.word |= kept
	h.setPrefixNumber(prefix)
	h.setLastAccess(s.time())
	h.setSmallCAS(s.freshCAS())
	copy(s.bytes(e.item+ref(shape.size-len(value)), len(value)), value)
	if shape.size != oldSize {
		s.account(e.item, 0, int64(shape.size-oldSize))
	}
	s.noteExpiry(e.item)
	s.totalItems++
	s.requeue(h, e.tag, int64(shape.size))
	s.tellStored(e.item)
	s.describe(e.item, item)
	item.PriorExpiry = prior
}

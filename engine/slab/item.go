package slab

import (
	"encoding/binary"

	"github.com/quiver-cache/quiver/engine"
)

// shape says how an item or a blob is laid out.
type shape struct {
	kind     word
	itemType engine.Type
	flags    uint32
	// class is that of the first chunk. It is chosen under the shard's lock.
	class class
	// withoutExpiry is for a small item only.
	withoutExpiry bool
	// size is that of the first chunk, which has inlineLen bytes of the value.
	size, keyLen, valueLen, inlineLen int
}

// setItem prefers a small item, whose CAS value has 48 bits.
func (s *shape) setItem(keyLen, valueLen int, flags uint32, cas uint64, withoutExpiry bool) {
	if keyLen > maxSmallKey || valueLen > maxSmallValue || cas > maxSmallCAS {
		*s = largeShape(kindLarge, keyLen, valueLen, flags)
		return
	}
	s.kind, s.flags, s.keyLen, s.valueLen, s.inlineLen = kindSmall, flags, keyLen, valueLen, valueLen
	s.size = smallBytes + keyLen + valueLen
	if flags != 0 {
		s.size += flagsBytes
	}
	s.withoutExpiry = withoutExpiry
	if withoutExpiry {
		s.size -= expiryBytes
	}
}

// omitsExpiry reports whether a small item should have no field for its expiry. A
// touch then has to copy it, for which a cache that may not evict could lack the room.
func (c *cache) omitsExpiry(expiry engine.Time) bool {
	return expiry == engine.Never && !c.config.NoEviction
}

// largeShape keeps inline what is left of a value after whole pages and blocks.
func largeShape(kind word, keyLen, valueLen int, flags uint32) shape {
	inlineLen := valueLen % pagePayload % blockPayload
	return shape{kind: kind, flags: flags, size: largeBytes + keyLen + inlineLen, keyLen: keyLen, valueLen: valueLen, inlineLen: inlineLen}
}

// pages returns how many spare pages it may take to allocate the whole.
func (s *shape) pages() int { return 2 + s.valueLen/pagePayload }

// newItem allocates the first chunk, and returns it with its copy of the key and its room for the value.
func (s *shard) newItem(shape *shape, key []byte, expiry engine.Time) (r ref, ownKey, space []byte) {
	r = s.alloc(shape.class)
	if shape.kind == kindSmall {
		s.beginSmall(r, shape, expiry)
	} else {
		*s.large(r) = large{
			header: header{word: shape.kind, expiry: expiry}, flags: shape.flags, itemType: shape.itemType,
			keyLen: uint16(shape.keyLen), valueLen: uint32(shape.valueLen), inlineLen: uint16(shape.inlineLen),
		}
	}
	rest := s.bytes(r+ref(shape.size-shape.keyLen-shape.inlineLen), shape.keyLen+shape.inlineLen)
	n := copy(rest, key)
	return r, rest[:n:n], rest[n:]
}

// beginSmall writes all that comes before a small item's key.
func (a *arena) beginSmall(r ref, shape *shape, expiry engine.Time) {
	h := a.header(r)
	h.setSmall(kindSmall|word(shape.keyLen)<<countShift|word(shape.valueLen)<<valueLenShift, expiry, shape.withoutExpiry)
	if shape.flags != 0 {
		h.word |= hasFlags
		binary.NativeEndian.PutUint32(a.memory[r+ref(h.smallFlagsOffset()):], shape.flags)
	}
}

// fragmentClass returns the class of the next fragment, when this many bytes have none yet.
func fragmentClass(unreserved int) class {
	if unreserved%pagePayload == 0 {
		return classOf(pageBytes)
	}
	return classOf(blockBytes)
}

// addFragment extends a value behind tail, which is its last fragment or its owner.
func (s *shard) addFragment(owner, tail ref, c class) (ref, []byte) {
	r := s.alloc(c)
	*s.fragment(r) = fragment{word: kindFragment, payloadLen: uint32(chunkBytes[c] - fragmentBytes), owner: owner}
	if tail == owner {
		s.large(owner).fragment = r
	} else {
		s.fragment(tail).next = r
	}
	return r, s.payload(r)
}

func (a *arena) payload(r ref) []byte {
	return a.bytes(r+ref(fragmentBytes), int(a.fragment(r).payloadLen))
}

// build allocates a whole item, whose value is the parts end to end. The shard
// must have the shape's pages spare.
func (s *shard) build(shape *shape, key []byte, expiry engine.Time, parts ...engine.Value) ref {
	item, _, space := s.newItem(shape, key, expiry)
	tail, unreserved := item, shape.valueLen-shape.inlineLen
	for _, part := range parts {
		for len(part.Chunk) > 0 || part.More != 0 {
			switch {
			case len(part.Chunk) == 0:
				s.nextChunk(&part)
			case len(space) == 0:
				tail, space = s.addFragment(item, tail, fragmentClass(unreserved))
				unreserved -= len(space)
			}
			n := copy(space, part.Chunk)
			space, part.Chunk = space[n:], part.Chunk[n:]
		}
	}
	return item
}

// freeItem frees an item or a blob with all that it owns. A tree goes in slices.
func (s *shard) freeItem(r ref) {
	if h := s.header(r); h.small() {
		s.setAside(r, s.classOfSmall(r, h.smallItemBytes()))
		return
	}
	l := s.large(r)
	for f := l.fragment; f != 0; {
		next := s.fragment(f).next
		s.free(f)
		f = next
	}
	if l.itemType != engine.KV && s.collection(r).root != 0 {
		s.discardNode(s.collection(r).root)
	}
	s.free(r)
}

// keyAt returns where an item's key begins, and its length.
func (a *arena) keyAt(r ref) (ref, int) {
	if h := a.header(r); h.small() {
		return r + ref(h.smallKeyOffset()), h.count()
	}
	l := a.large(r)
	if l.itemType != engine.KV {
		r += ref(collectionBytes)
	}
	return r + ref(largeBytes), int(l.keyLen)
}

func (a *arena) key(r ref) []byte {
	if h := a.header(r); h.small() {
		return a.bytes(r+ref(h.smallKeyOffset()), h.count())
	}
	return a.bytes(a.keyAt(r))
}

// value views the value of an item or a blob.
func (a *arena) value(r ref) engine.Value {
	key, keyLen := a.keyAt(r)
	if w := *a.word(r); w.small() {
		size := int(w >> valueLenShift)
		return engine.Value{Len: size, Chunk: a.bytes(key+ref(keyLen), size)}
	}
	l := a.large(r)
	return engine.Value{Len: int(l.valueLen), Chunk: a.bytes(key+ref(keyLen), int(l.inlineLen)), More: uint64(l.fragment)}
}

// nextChunk needs no lock: a pinned value's fragments do not change.
func (a *arena) nextChunk(v *engine.Value) {
	r := ref(v.More)
	v.Chunk, v.More = a.payload(r), uint64(a.fragment(r).next)
}

func (a *arena) isSmall(r ref) bool { return a.word(r).small() }

func (a *arena) pinned(r ref) bool { return !a.isSmall(r) && a.large(r).pins > 0 }

func (a *arena) typeOf(r ref) engine.Type {
	if a.isSmall(r) {
		return engine.KV
	}
	return a.large(r).itemType
}

func (a *arena) flags(r ref) uint32 {
	if !a.isSmall(r) {
		return a.large(r).flags
	}
	return a.header(r).smallFlags(a.memory[r:])
}

func (a *arena) cas(r ref) uint64 {
	h := a.header(r)
	cas := h.smallCAS()
	if !h.small() {
		cas |= uint64(a.large(r).casHigh) << 48
	}
	return cas
}

func (a *arena) holdsCAS(r ref, cas uint64) bool { return cas <= maxSmallCAS || !a.isSmall(r) }

func (a *arena) setCAS(r ref, cas uint64) {
	h := a.header(r)
	h.setSmallCAS(cas)
	if !h.small() {
		a.large(r).casHigh = uint16(cas >> 48)
	}
}

// ownBytes returns the size of an item or a blob, without elements.
func (a *arena) ownBytes(r ref) int {
	if h := a.header(r); h.small() {
		return h.smallItemBytes()
	}
	key, keyLen := a.keyAt(r)
	return int(key-r) + keyLen + int(a.large(r).valueLen)
}

func (a *arena) itemBytes(r ref) int64 {
	if a.typeOf(r) != engine.KV {
		return int64(a.ownBytes(r)) + a.collection(r).elementBytes
	}
	return int64(a.ownBytes(r))
}

// classOfItem returns the class that statistics count an item under.
func (a *arena) classOfItem(r ref) class { return classOf(min(a.ownBytes(r), pageBytes)) }

// describe fills all of an item's view but its key and the bytes of its value.
func (s *shard) describe(r ref, item *engine.Item) {
	// Field by field: assigning a struct that has pointers costs several times as much.
	h := s.header(r)
	w := h.word
	item.Pin, item.At, item.Value.More, item.Value.Chunk = 0, 0, 0, item.Value.Chunk[:0]
	expiry := h.expires()
	item.Expiry, item.PriorExpiry, item.Accessed = expiry, expiry, h.lastAccess(s.time())
	item.Marks = w.marks()
	if !w.small() {
		item.CAS, item.Flags, item.Type = s.cas(r), s.flags(r), s.typeOf(r)
		item.Value.Len, item.Bytes, item.Class = int(s.large(r).valueLen), int(s.itemBytes(r)), uint8(s.classOfItem(r))
	} else {
		size := h.smallItemBytes()
		item.CAS, item.Flags, item.Type = h.smallCAS(), 0, engine.KV
		item.Value.Len, item.Bytes, item.Class = int(w>>valueLenShift), size, uint8(classOf(size))
		if w&hasFlags != 0 {
			item.Flags = s.flags(r)
		}
	}
	if h.isStub() {
		item.At, item.Value.Len = s.stubOf(r)
	}
}

// expose is describe with the key and the value, which last only while the lock is held.
func (s *shard) expose(r ref, item *engine.Item) {
	s.describe(r, item)
	item.Key = s.key(r)
	if item.At == 0 {
		item.Value = s.value(r)
	}
}

// setExpiry needs an item that holds the expiry; see widenFor.
func (s *shard) setExpiry(r ref, expiry engine.Time) {
	s.header(r).setExpires(expiry)
	s.noteExpiry(r)
}

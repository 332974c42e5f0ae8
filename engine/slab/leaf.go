package slab

import (
	"encoding/binary"
	"math/bits"

	"github.com/quiver-cache/quiver/engine"
)

// A leaf packs its elements as entries, in a chunk that fits them closely:
//
//	key length and blob bit | label length | key | label | value, or a blob's ref and size
//
// The key orders the tree: a bkey, or a hash of a set's member or a map's field.
// A list has none. The label is an eflag or a field.
const (
	// maxEntries lets a word be a mask of a leaf's entries.
	maxEntries = 64
	allEntries = ^uint64(0)

	maxLeafBytes = blockBytes
	// maxPackedValue keeps an entry under a quarter of a leaf, so that halves of a split fit.
	maxPackedValue = 640

	endBytes         = 2
	entryHeaderBytes = 2
	blobBit          = 0x80
	blobRefBytes     = 8 + 4
	maxEntryBytes    = entryHeaderBytes + engine.MaxBkeyBytes + engine.MaxFieldBytes + maxPackedValue
)

// packed is the bytes of one entry.
type packed []byte

func (p packed) keyEnd() int   { return entryHeaderBytes + int(p[0]&^blobBit) }
func (p packed) key() []byte   { return p[entryHeaderBytes:p.keyEnd()] }
func (p packed) label() []byte { return p[p.keyEnd():][:p[1]] }
func (p packed) tail() []byte  { return p[p.keyEnd()+int(p[1]):] }

// blob returns the entry's blob, or 0 if its value is packed.
func (p packed) blob() ref {
	if p[0]&blobBit == 0 {
		return 0
	}
	return ref(binary.NativeEndian.Uint64(p.tail()))
}

// bytes returns what the element adds to its collection's size.
func (p packed) bytes() int64 {
	if p[0]&blobBit == 0 {
		return int64(endBytes + len(p))
	}
	return int64(endBytes+len(p)) + int64(binary.NativeEndian.Uint32(p.tail()[8:]))
}

func (a *arena) elementValue(p packed) engine.Value {
	if b := p.blob(); b != 0 {
		return a.value(b)
	}
	value := p.tail()
	return engine.Value{Len: len(value), Chunk: value}
}

// appendEntry encodes an element whose value is in blob or, if that is 0, is value.
func (a *arena) appendEntry(dst, key, label, value []byte, blob ref) packed {
	dst = append(append(append(dst, byte(len(key)), byte(len(label))), key...), label...)
	if blob == 0 {
		return append(dst, value...)
	}
	dst[0] |= blobBit
	return binary.NativeEndian.AppendUint32(binary.NativeEndian.AppendUint64(dst, uint64(blob)), uint32(a.ownBytes(blob)))
}

// entries is a run of entries: a leaf's, or an image's.
type entries struct {
	ends []uint16
	data []byte
}

func (a *arena) leaf(r ref) entries {
	n := a.word(r).count()
	r += ref(nodeBytes)
	ends := sliceAt[uint16](a.memory, r, n)
	return entries{ends, a.bytes(r+ref(n*endBytes), int(ends[n-1]))}
}

func (e entries) start(i int) int {
	if i == 0 {
		return 0
	}
	return int(e.ends[i-1])
}

func (e entries) at(i int) packed { return e.data[e.start(i):e.ends[i]:e.ends[i]] }

// leafBytes returns the size of a leaf that has the entries from first up to end.
func (e entries) leafBytes(first, end int) int {
	return nodeBytes + (end-first)*endBytes + e.start(end) - e.start(first)
}

// all returns the mask of every entry.
func (e entries) all() uint64 { return maskOf(0, len(e.ends)) }

func maskOf(first, end int) uint64 { return allEntries >> (maxEntries - (end - first)) << first }

func (e entries) repointBlob(from, to ref) {
	for i := range e.ends {
		if p := e.at(i); p.blob() == from {
			binary.NativeEndian.PutUint64(p.tail(), uint64(to))
		}
	}
}

// eachBlob visits the blobs of the entries in mask.
func (a *arena) eachBlob(leaf ref, mask uint64, visit func(ref)) {
	if *a.word(leaf)&hasBlobs == 0 {
		return
	}
	e := a.leaf(leaf)
	for mask &= e.all(); mask != 0; mask &= mask - 1 {
		if b := e.at(bits.TrailingZeros64(mask)).blob(); b != 0 {
			visit(b)
		}
	}
}

// image is the next contents of a leaf, put together outside the arena. It may
// be one entry too large, and is then split.
type image struct {
	entries
	word       word
	endsBuffer [maxEntries + 1]uint16
	dataBuffer [maxLeafBytes + maxEntryBytes]byte
}

func (m *image) reset() {
	m.ends, m.data, m.word = m.endsBuffer[:0], m.dataBuffer[:0], kindLeaf
}

func (m *image) add(p packed) {
	m.data = append(m.data, p...)
	m.ends = append(m.ends, uint16(len(m.data)))
	if p.blob() != 0 {
		m.word |= hasBlobs
	}
}

// addFrom adds the entries of a leaf that are in mask, a run at a time.
func (m *image) addFrom(a *arena, leaf ref, mask uint64) {
	m.word |= *a.word(leaf) & hasBlobs
	e := a.leaf(leaf)
	for mask &= e.all(); mask != 0; {
		first := bits.TrailingZeros64(mask)
		end := first + bits.TrailingZeros64(^(mask >> first))
		shift := uint16(len(m.data) - e.start(first))
		for _, entryEnd := range e.ends[first:end] {
			m.ends = append(m.ends, entryEnd+shift)
		}
		m.data = append(m.data, e.data[e.start(first):e.start(end)]...)
		mask &^= maskOf(first, end)
	}
}

// writeLeaf writes the image's entries from first up to end over a leaf.
func (a *arena) writeLeaf(leaf ref, m *image, first, end int) {
	w := m.word
	w.setCount(end - first)
	*a.word(leaf) = w
	ends, start := sliceAt[uint16](a.memory, leaf+ref(nodeBytes), end-first), m.start(first)
	for i := range ends {
		ends[i] = m.ends[first+i] - uint16(start)
	}
	copy(a.leaf(leaf).data, m.data[start:])
}

// newLeaf allocates a leaf for those entries, which has no parent yet.
func (s *shard) newLeaf(m *image, first, end int) ref {
	leaf := s.alloc(classOf(m.leafBytes(first, end)))
	*s.node(leaf) = node{}
	s.writeLeaf(leaf, m, first, end)
	s.eachBlob(leaf, allEntries, func(b ref) { s.holdBlob(b, leaf) })
	return leaf
}

func (s *shard) holdBlob(b, leaf ref) {
	s.large(b).pins++
	s.blob(b).leaf = leaf
}

func (s *shard) dropBlob(b, leaf ref) {
	if s.blob(b).leaf == leaf {
		s.blob(b).leaf = 0
	}
	l := s.large(b)
	l.pins--
	if l.pins == 0 {
		s.freeItem(b)
	}
}

// discardNode disposes of a node that has left its tree, with all below it. What
// would take long goes on the garbage list, and a pinned leaf waits for its readers.
func (s *shard) discardNode(r ref) {
	n := s.node(r)
	switch {
	case n.pins > 0:
		n.parent = 0
	case n.kind() == kindLeaf && n.word&hasBlobs == 0:
		s.free(r)
	default:
		n.parent, s.garbage = s.garbage, r
	}
}

// collectGarbage frees up to so many nodes of the garbage list.
func (s *shard) collectGarbage(nodes int) {
	for ; nodes > 0 && s.garbage != 0; nodes-- {
		r := s.garbage
		s.garbage = s.node(r).parent
		if w := *s.word(r); w.kind() == kindLeaf {
			s.eachBlob(r, allEntries, func(b ref) { s.dropBlob(b, r) })
		} else {
			for _, child := range s.inner(r).children[:w.count()] {
				s.discardNode(child)
			}
		}
		s.free(r)
	}
}

package smget

import (
	"encoding/binary"

	"github.com/quiver-cache/quiver/engine"
)

// In a cluster each owner merges its own trees. Since the result does not depend on the
// order, the node that the client has asked can absorb those merges into its own. One travels
// as records, which name a tree by its place in the list that the owner was given.
//
//	kind, tree, then │ element: flags, bkey, eflag, value │ missed, failed: status │ cut, stop: bkey
const (
	recordElement = 1 + iota
	recordMissed
	recordCut
	recordStop
	recordFailed
)

var le = binary.LittleEndian

// Records returns how many a complete merge travels as.
func (m *Merge) Records() int { return len(m.best) + len(m.missed) + len(m.cuts) + 2 }

// ValueBytes returns the length of the values in those.
func (m *Merge) ValueBytes() (sum int) {
	for _, index := range m.best {
		sum += m.entries[index].element.Value.Len
	}
	return sum
}

// AppendRecord appends one of the records, which may be empty.
func (m *Merge) AppendRecord(dst []byte, i int, values engine.ValueReader) []byte {
	begin := func(kind byte, tree uint16) []byte { return le.AppendUint16(append(dst, kind), tree) }
	missed, cuts := i-len(m.best), i-len(m.best)-len(m.missed)
	switch last := cuts - len(m.cuts); {
	case missed < 0:
		e := &m.entries[m.best[i]]
		dst = le.AppendUint32(begin(recordElement, e.tree), m.trees[e.tree].flags)
		dst = le.AppendUint32(appendShort(appendShort(dst, e.element.Bkey), e.element.Eflag), uint32(e.element.Value.Len))
		return e.element.Value.AppendTo(values, dst)
	case cuts < 0:
		return append(begin(recordMissed, m.missed[missed]), byte(m.trees[m.missed[missed]].missed))
	case last < 0:
		return appendShort(begin(recordCut, m.cuts[cuts].tree), m.cuts[cuts].edge.Bytes())
	case last == 0 && !m.stop.IsZero():
		return appendShort(begin(recordStop, 0), m.stop.Bytes())
	case last == 1 && m.failure != engine.OK:
		return append(begin(recordFailed, uint16(m.failedAt)), byte(m.failure))
	}
	return dst
}

func appendShort(dst, field []byte) []byte { return append(append(dst, byte(len(field))), field...) }

// Assign takes the trees for which elsewhere is true out of those to be read here. It is
// for a merge that has just been started.
func (m *Merge) Assign(list []byte, elsewhere func(key []byte) (route int32, ok bool)) {
	for i := range m.trees {
		t := &m.trees[i]
		t.route, t.remote = elsewhere(t.key(list))
	}
	unread := m.unread[:0]
	for _, index := range m.unread {
		if !m.trees[index].remote {
			unread = append(unread, index)
		}
	}
	m.unread = unread
}

// Remote returns the trees that have been assigned to each route, in their order.
func (m *Merge) Remote() map[int32][]uint16 {
	var remote map[int32][]uint16
	for i := range m.trees {
		if t := &m.trees[i]; t.remote {
			if remote == nil {
				remote = map[int32][]uint16{}
			}
			remote[t.route] = append(remote[t.route], uint16(i))
		}
	}
	return remote
}

// Key returns that of a tree.
func (m *Merge) Key(list []byte, index uint16) []byte { return m.trees[index].key(list) }

// Miss has trees count as not found, since their owner has not answered.
func (m *Merge) Miss(trees []uint16) {
	for _, index := range trees {
		m.miss(index, engine.NotFound)
	}
}

// Absorb adds another node's merge of these trees, and reports whether its records are
// well formed. They must last until Release.
func (m *Merge) Absorb(list []byte, trees []uint16, records []byte) bool {
	for r := (reader{rest: records}); len(r.rest) > 0; {
		kind, place := r.take(1), r.take(2)
		if r.short || int(le.Uint16(place)) >= len(trees) {
			return false
		}
		index := trees[le.Uint16(place)]
		switch kind[0] {
		case recordElement:
			flags, bkey, eflag := r.uint32(), r.bkey(m.to.Hex()), r.take(int(r.byte()))
			value := r.take(int(r.uint32()))
			if r.short || len(eflag) > engine.MaxEflagBytes {
				return false
			}
			m.element = engine.Element{Bkey: bkey, Hex: m.to.Hex(), Eflag: eflag, Value: engine.Value{Len: len(value), Chunk: value}}
			m.trees[index].flags = flags
			m.admitRemote(list, index)
		case recordMissed:
			m.miss(index, r.status())
		case recordFailed:
			m.fail(index, r.status())
		case recordCut, recordStop:
			bkey := r.bkey(m.to.Hex())
			switch {
			case r.short:
			case kind[0] == recordStop:
				m.stopAt(bkey)
			default:
				m.cuts = append(m.cuts, cut{edge: engine.BkeyOf(bkey, m.to.Hex()), tree: index})
			}
		default:
			return false
		}
		if r.short {
			return false
		}
	}
	return true
}

// admitRemote keeps the current element if it belongs among the best.
func (m *Merge) admitRemote(list []byte, index uint16) {
	m.trees[index].kept++
	m.place(list, index, 0)
	m.forget(index)
}

// reader takes records apart. Once it has been short of anything, what it returns means nothing.
type reader struct {
	rest  []byte
	short bool
}

func (r *reader) take(n int) (field []byte) {
	if n > len(r.rest) {
		r.short = true
		return make([]byte, 4)
	}
	field, r.rest = r.rest[:n], r.rest[n:]
	return field
}

func (r *reader) byte() byte     { return r.take(1)[0] }
func (r *reader) uint32() uint32 { return le.Uint32(r.take(4)) }

func (r *reader) status() engine.Status {
	status := engine.Status(r.byte())
	r.short = r.short || status == engine.OK || status > engine.EflagMismatch
	return status
}

func (r *reader) bkey(hex bool) []byte {
	bkey := r.take(int(r.byte()))
	r.short = r.short || len(bkey) == 0 || len(bkey) > engine.MaxBkeyBytes || !hex && len(bkey) != 8
	return bkey
}

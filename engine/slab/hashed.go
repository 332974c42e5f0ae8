package slab

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"

	"github.com/quiver-cache/quiver/engine"
)

// Sets and maps are ordered by a hash of the member or the field, which keeps
// their keys short. Elements with equal hashes lie side by side, in any order.

type hashKey [4]byte

// search returns a name's key, and the rank where it is or would go.
func (o *operation) search(name []byte) (key hashKey, rank int, found bool) {
	binary.BigEndian.PutUint32(key[:], uint32(o.tagOf(name)>>32))
	for rank = o.rankOf(o.collection, key[:], false); rank < int(o.size); rank++ {
		p := o.entryAt(o.root, rank)
		if hashKey(p.key()) != key {
			break
		}
		if o.req.Type == engine.Map && bytes.Equal(p.label(), name) || o.req.Type == engine.Set && o.valueIs(o.elementValue(p), name) {
			return key, rank, true
		}
	}
	return key, rank, false
}

func (a *arena) valueIs(value engine.Value, want []byte) bool {
	for same := value.Len == len(want); same; a.nextChunk(&value) {
		want, same = bytes.CutPrefix(want, value.Chunk)
		if value.More == 0 {
			return same
		}
	}
	return false
}

func (o *operation) onSet() engine.Status {
	switch o.req.Op {
	case engine.OpInsert, engine.OpUpsert:
		return o.insertInSet()
	case engine.OpExist:
		if _, _, found := o.search(o.req.Names[0]); !found {
			return engine.NoElement
		}
		return engine.OK
	case engine.OpRemove:
		return o.deliverNamed(o.req.Names[:1])
	case engine.OpRead:
		return o.deliverRandom()
	default:
		return engine.TypeMismatch
	}
}

func (o *operation) insertInSet() engine.Status {
	if o.full() {
		return engine.Overflowed
	}
	key, rank, found := o.search(o.joinMember(o.value(o.draft)))
	if found {
		return engine.ElementExists
	}
	return o.insert(rank, o.element(key[:], nil))
}

// joinMember returns a member in one piece, which lasts until the next call.
func (o *operation) joinMember(value engine.Value) []byte {
	for o.member = append(o.member[:0], value.Chunk...); value.More != 0; o.member = append(o.member, value.Chunk...) {
		o.nextChunk(&value)
	}
	return o.member
}

// deliverRandom picks distinct members evenly, by Floyd's method.
func (o *operation) deliverRandom() engine.Status {
	size, count := int(o.size), o.req.Count
	if count == 0 || count >= size {
		return o.deliver(o.chooseRanks(0, size), false)
	}
	o.ranks = o.ranks[:0]
	for highest := size - count; highest < size; highest++ {
		if !o.mark(rand.IntN(highest + 1)) {
			o.mark(highest)
		}
	}
	o.unmark()
	return o.deliverEach()
}

func (o *operation) deliverNamed(names [][]byte) engine.Status {
	o.ranks = o.ranks[:0]
	for _, name := range names {
		switch _, rank, found := o.search(name); {
		case found && o.removes():
			o.mark(rank)
		case found:
			o.ranks = append(o.ranks, rank)
		}
	}
	if o.removes() {
		o.unmark()
	}
	return o.deliverEach()
}

func (o *operation) onMap() engine.Status {
	switch req := o.req; req.Op {
	case engine.OpInsert, engine.OpUpsert:
		key, rank, found := o.search(req.Names[0])
		if found {
			return o.upsert(rank, o.element(key[:], req.Names[0]))
		}
		if o.full() {
			return engine.Overflowed
		}
		return o.insert(rank, o.element(key[:], req.Names[0]))
	case engine.OpUpdate:
		if _, rank, found := o.search(req.Names[0]); found {
			return o.update(rank, req.Names[0])
		}
		return engine.NoElement
	case engine.OpRead, engine.OpRemove:
		if len(req.Names) == 0 {
			return o.deliver(o.chooseRanks(0, int(o.size)), false)
		}
		return o.deliverNamed(req.Names)
	default:
		return engine.TypeMismatch
	}
}

package simple

import (
	"bytes"
	"math/rand/v2"

	"github.com/quiver-cache/quiver/engine"
)

// An operation that a type lacks gives TypeMismatch.

func (o *operation) onList() engine.Status {
	switch o.req.Op {
	case engine.OpInsert, engine.OpUpsert:
		return o.insertInList()
	case engine.OpRead, engine.OpRemove:
		size := len(o.elements)
		return o.choose(o.between(fromHead(o.req.Index, size), fromHead(o.req.LastIndex, size)))
	}
	return engine.TypeMismatch
}

func fromHead(index int64, size int) int64 {
	if index < 0 {
		return index + int64(size)
	}
	return index
}

func (o *operation) insertInList() engine.Status {
	index, full := o.req.Index, o.full()
	size := int64(len(o.elements))
	if !full {
		size++
	}
	if index < -size || index >= size {
		return engine.OutOfRange
	}
	if full && o.overflow == engine.OverflowError {
		return engine.Overflowed
	}
	status := o.insert(int(fromHead(index, len(o.elements)+1)), &element{value: o.value})
	switch {
	case status != engine.OK || !full:
	case index == -1 || index != 0 && o.overflow == engine.HeadTrim:
		o.remove(0)
	default:
		o.remove(len(o.elements) - 1)
	}
	return status
}

func (o *operation) onSet() engine.Status {
	switch o.req.Op {
	case engine.OpInsert, engine.OpUpsert:
		at, found := o.search(o.value)
		if o.full() {
			return engine.Overflowed
		}
		if found {
			return engine.ElementExists
		}
		return o.insert(at, &element{name: o.value, value: o.value})
	case engine.OpExist:
		if _, found := o.search(o.req.Names[0]); !found {
			return engine.NoElement
		}
		return engine.OK
	case engine.OpRemove:
		return o.choose(o.named(o.req.Names[:1]))
	case engine.OpRead:
		positions := rand.Perm(len(o.elements))
		if o.req.Count > 0 {
			positions = positions[:min(o.req.Count, len(positions))]
		}
		return o.choose(positions)
	}
	return engine.TypeMismatch
}

func (o *operation) onMap() engine.Status {
	switch o.req.Op {
	case engine.OpInsert, engine.OpUpsert:
		e := &element{name: bytes.Clone(o.req.Names[0]), value: o.value}
		at, found := o.search(e.name)
		if found {
			return o.upsert(at, e)
		}
		if o.full() {
			return engine.Overflowed
		}
		return o.insert(at, e)
	case engine.OpUpdate:
		return o.update(o.req.Names[0], &engine.EflagChange{})
	case engine.OpRead, engine.OpRemove:
		if len(o.req.Names) == 0 {
			return o.choose(o.between(0, int64(len(o.elements))))
		}
		return o.choose(o.named(o.req.Names))
	}
	return engine.TypeMismatch
}

// named returns the positions of the names that are present, each once if they
// are to be removed.
func (o *operation) named(names [][]byte) []int {
	var positions []int
	seen := map[int]bool{}
	for _, name := range names {
		if at, found := o.search(name); found && !seen[at] {
			positions, seen[at] = append(positions, at), o.removes()
		}
	}
	return positions
}

func (o *operation) update(name []byte, change *engine.EflagChange) engine.Status {
	at, found := o.search(name)
	if !found {
		return engine.NoElement
	}
	e := *o.elements[at]
	var ok bool
	if e.eflag, ok = change.Apply(nil, e.eflag); !ok {
		return engine.EflagMismatch
	}
	if o.req.Value != nil {
		e.value = o.value
	}
	return o.replace(at, &e)
}

package simple

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/quiver-cache/quiver/engine"
)

// collection holds a list in its own order, and the other types sorted by name.
type collection struct {
	elements      []*element
	elementsBytes int64
	maxCount      int // Negative if it follows the limit.
	overflow      engine.Overflow
	unreadable    bool

	// These belong to b+trees.
	hex          bool // The kind of the elements, if there are any.
	trimmed      bool
	maxBkeyRange engine.Bkey
}

// element is named by its bkey in a b+tree, its field in a map, and its value in a set.
type element struct{ name, eflag, value []byte }

func (e *element) bytes() int64 {
	return int64(elementBytes + len(e.name) + len(e.eflag) + len(e.value))
}

func (c *collection) search(name []byte) (int, bool) {
	return slices.BinarySearchFunc(c.elements, name, func(e *element, name []byte) int { return bytes.Compare(e.name, name) })
}

func (it *item) consistent() bool {
	var size int64
	for i, e := range it.elements {
		size += e.bytes()
		if it.kind != engine.List && i > 0 && bytes.Compare(it.elements[i-1].name, e.name) >= 0 {
			return false
		}
	}
	return size == it.elementsBytes
}

// operation is one call of Collection.
type operation struct {
	*item
	h     *handle
	req   *engine.CollectionRequest
	out   *engine.CollectionResult
	value []byte // What req.Value held.
}

func (h *handle) Collection(req *engine.CollectionRequest, out *engine.CollectionResult) engine.Status {
	h.mu.Lock()
	defer h.mu.Unlock()
	*out = engine.CollectionResult{Hash: hashOf(req.Key)}
	o := operation{item: h.find(req.Key), h: h, req: req, out: out}
	if req.Value != nil {
		o.value = h.take(req.Value).value
	}
	status := o.start()
	if status == engine.OK && !out.Dropped && req.Op != engine.OpExport && (!reads(req.Op) || o.removes()) {
		if req.WritesElement() {
			size := req.NameBytes() + len(o.value)
			h.wrote(size, int64(elementBytes+size))
		}
		if out.Created {
			h.wrote(len(o.key), int64(itemBytes+len(o.key)))
		}
		h.renew(o.item)
	}
	o.tellOutcome(status)
	return status
}

func (o *operation) start() engine.Status {
	h, req, out := o.h, o.req, o.out
	inserts := req.Op == engine.OpInsert || req.Op == engine.OpUpsert
	if o.item == nil && (req.Op == engine.OpCreate || inserts && req.Create) {
		return o.create()
	}
	if o.item == nil {
		if reads(req.Op) {
			h.noteMiss(req.Key)
		}
		return engine.NotFound
	}
	matches := o.kind != engine.KV && (o.kind == req.Type || req.Op == engine.OpExport)
	if matches {
		out.Flags, out.Size = o.flags, len(o.elements)
	}
	switch {
	case req.Op == engine.OpCreate:
		return engine.Exists
	case !matches:
		return engine.TypeMismatch
	case req.Op == engine.OpExport:
		out.Attrs, out.CAS = h.attributes(o.item), o.cas
		o.lend(o.between(0, int64(len(o.elements))))
		return engine.OK
	case o.unreadable && reads(req.Op):
		return engine.Unreadable
	}
	h.use(o.item)
	return o.run()
}

func reads(op engine.Op) bool {
	switch op {
	case engine.OpRead, engine.OpExist, engine.OpCount, engine.OpPosition, engine.OpReadPositions, engine.OpReadAround:
		return true
	}
	return false
}

func (o *operation) create() engine.Status {
	kind, attrs := o.req.Type, &o.req.Attrs
	o.item = &item{key: bytes.Clone(o.req.Key), kind: kind, flags: attrs.Flags, expiry: attrs.Expiry, collection: &collection{}}
	if !o.h.change(o.collection, kind, attrs, engine.AttrMaxCount|engine.AttrOverflow|engine.AttrUnreadable) {
		return engine.BadValue
	}
	if status := o.h.link(o.item, nil, cmp.Or(o.req.NewCAS, o.h.newCAS(&engine.Request{}))); status != engine.OK {
		return status
	}
	if o.req.Op != engine.OpCreate {
		if status := o.run(); status != engine.OK {
			o.h.unlink(o.item)
			o.h.stats.TotalItems--
			return status
		}
	}
	o.out.Created, o.out.Flags = true, o.flags
	return engine.OK
}

func (o *operation) run() engine.Status {
	switch o.kind {
	case engine.List:
		return o.onList()
	case engine.Set:
		return o.onSet()
	case engine.Map:
		return o.onMap()
	default:
		return o.onTree()
	}
}

func (o *operation) full() bool { return len(o.elements) >= o.h.capacity(o.kind, o.maxCount) }

// between returns the positions that exist from first to last, in that direction.
func (o *operation) between(first, last int64) []int {
	var positions []int
	for at := max(min(first, last), 0); at <= min(max(first, last), int64(len(o.elements))-1); at++ {
		positions = append(positions, int(at))
	}
	if first > last {
		slices.Reverse(positions)
	}
	return positions
}

func (o *operation) resize(growth int64) {
	o.elementsBytes += growth
	o.h.account(o.item, 0, growth)
}

func (o *operation) insert(at int, e *element) engine.Status {
	status := o.h.admit(o.item, e.bytes(), o.item)
	if status == engine.OK {
		o.elements = slices.Insert(o.elements, at, e)
		o.resize(e.bytes())
	}
	return status
}

func (o *operation) replace(at int, e *element) engine.Status {
	growth := e.bytes() - o.elements[at].bytes()
	status := o.h.admit(o.item, growth, o.item)
	if status == engine.OK {
		o.elements[at] = e
		o.resize(growth)
	}
	return status
}

// upsert handles an insert whose name is present at a position.
func (o *operation) upsert(at int, e *element) engine.Status {
	if o.req.Op != engine.OpUpsert {
		return engine.ElementExists
	}
	status := o.replace(at, e)
	o.out.Replaced = status == engine.OK
	return status
}

// remove takes out the elements at distinct positions.
func (o *operation) remove(positions ...int) {
	for _, at := range positions {
		o.resize(-o.elements[at].bytes())
		o.elements[at] = nil
	}
	if len(positions) == 1 {
		o.elements = slices.Delete(o.elements, positions[0], positions[0]+1)
		return
	}
	o.elements = slices.DeleteFunc(o.elements, func(e *element) bool { return e == nil })
}

func (o *operation) removes() bool {
	return o.req.Op == engine.OpRemove || o.req.Op == engine.OpRead && o.req.Remove
}

// choose ends a read or a removal of the elements at these positions.
func (o *operation) choose(positions []int) engine.Status {
	if len(positions) == 0 {
		return engine.NoElement
	}
	o.out.Count, o.out.Visited = len(positions), max(o.out.Visited, len(positions))
	if o.req.Op != engine.OpRemove {
		o.lend(positions)
	}
	if o.removes() {
		o.remove(positions...)
		if o.req.Drop && len(o.elements) == 0 {
			o.h.expel(o.item)
			o.out.Dropped = true
		}
	}
	return engine.OK
}

// lend makes the result's selection.
func (o *operation) lend(positions []int) {
	if len(positions) == 0 {
		return
	}
	s := &selection{h: o.h, kind: o.kind, hex: o.hex}
	for _, at := range positions {
		s.rest = append(s.rest, o.elements[at])
		o.h.pinned.add(o.elements[at].value, 1)
	}
	s.all = s.rest
	_, pin := o.h.lend(nil) // So that it is counted, and a second Release is caught.
	s.pins = append(s.pins, pin)
	o.out.Elements, o.out.Count = s, len(positions)
}

type selection struct {
	h    *handle
	kind engine.Type
	hex  bool
	all  []*element
	rest []*element
	pins []engine.Pin
}

func (s *selection) Next(out *engine.Element) bool {
	if len(s.rest) == 0 {
		return false
	}
	e := s.rest[0]
	s.rest = s.rest[1:]
	*out = engine.Element{Value: engine.Value{Len: len(e.value), Chunk: e.value}}
	if len(e.value) > chunkBytes {
		value, pin := s.h.lend(e.value)
		out.Value, s.pins = value, append(s.pins, pin)
	}
	switch s.kind {
	case engine.Map:
		out.Field = e.name
	case engine.BTree:
		out.Bkey, out.Hex, out.Eflag = e.name, s.hex, e.eflag
	}
	return true
}

func (s *selection) PinnedBytes() (bytes int) {
	for _, e := range s.all {
		bytes += len(e.value)
	}
	return bytes
}

func (s *selection) HeapBytes() int { return 8 * (cap(s.all) + cap(s.pins)) }

func (s *selection) Release() {
	for _, e := range s.all {
		s.h.pinned.add(e.value, -1)
	}
	for _, pin := range s.pins {
		s.h.Release(pin)
	}
}

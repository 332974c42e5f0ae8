package slab

import (
	"cmp"
	"slices"

	"github.com/quiver-cache/quiver/engine"
)

// operation is one call of Collection, with scratch memory that outlasts it.
type operation struct {
	*shard
	*collection
	handle *handle
	entry  entry
	req    *engine.CollectionRequest
	result *engine.CollectionResult
	// draft is the blob that req.Value was, or 0.
	draft ref

	// wantedPages is set if the operation changed nothing, and could succeed with that many spare.
	wantedPages int
	// promisedPages is how many spare pages the rest of a removal may need.
	promisedPages int

	spans       []span
	ranks       []int
	marked      []uint64
	image       image
	entryBuffer [maxEntryBytes]byte
	member      []byte
}

func (h *handle) Collection(req *engine.CollectionRequest, result *engine.CollectionResult) (status engine.Status) {
	s, tag := h.arrive(req.Key)
	s = s.lock()
	o := &h.operation
	o.shard, o.handle, o.req, o.result, o.draft, o.wantedPages = s, h, req, result, 0, 0
	if req.Value != nil {
		_, o.draft = h.unpack(req.Value.Pin)
		s.takeDraft(req.Value, o.draft)
	}
	for range roomTries {
		if o.changes() && !s.makeRoom(o.wantedPages) && o.wantedPages > 0 {
			break
		}
		*result = engine.CollectionResult{}
		o.entry, o.wantedPages, o.promisedPages = s.find(req.Key, tag), 0, operationPages
		status = o.start()
		if o.wantedPages == 0 {
			break
		}
	}
	result.Hash = hashOf(tag)
	if status == engine.OK && o.changes() && !result.Dropped {
		s.wrote(o.writtenBytes())
		s.renew(o.entry)
	}
	if s.feed != nil {
		o.tellOutcome(status)
	}
	if o.draft != 0 && s.large(o.draft).pins == 0 { // No leaf took it.
		s.freeItem(o.draft)
	}
	s.unlock()
	return status
}

// writtenBytes returns what a change that has succeeded counts as.
func (o *operation) writtenBytes() (bytes int) {
	if o.req.WritesElement() {
		size := o.req.NameBytes()
		if o.draft != 0 {
			size += o.value(o.draft).Len
		}
		bytes = writtenBytes(size)
	}
	if o.result.Created {
		bytes += o.ownBytes(o.entry.item)
	}
	return bytes
}

func (o *operation) inserts() bool { return o.req.Op == engine.OpInsert || o.req.Op == engine.OpUpsert }

func (o *operation) removes() bool {
	return o.req.Op == engine.OpRemove || o.req.Op == engine.OpRead && o.req.Remove
}

func (o *operation) reads() bool {
	switch o.req.Op {
	case engine.OpRead, engine.OpExist, engine.OpCount, engine.OpPosition, engine.OpReadPositions, engine.OpReadAround:
		return true
	default:
		return false
	}
}

func (o *operation) changes() bool { return o.removes() || !o.reads() && o.req.Op != engine.OpExport }

func (o *operation) start() engine.Status {
	req, item := o.req, o.entry.item
	switch {
	case item == 0 && (req.Op == engine.OpCreate || req.Create && o.inserts()):
		return o.createCollection()
	case item == 0:
		if o.reads() {
			o.noteMiss(o.entry.tag)
		}
		return engine.NotFound
	}
	itemType := o.typeOf(item)
	matches := itemType != engine.KV && (itemType == req.Type || req.Op == engine.OpExport)
	if matches {
		o.collection = o.arena.collection(item)
		o.result.Flags, o.result.Size = o.flags(item), int(o.size)
	}
	switch {
	case req.Op == engine.OpCreate:
		return engine.Exists
	case !matches:
		return engine.TypeMismatch
	case req.Op == engine.OpExport:
		o.attributes(item, &o.result.Attrs)
		o.result.CAS = o.cas(item)
		o.deliver(o.chooseRanks(0, int(o.size)), false)
		return engine.OK
	case o.unreadable && o.reads():
		return engine.Unreadable
	}
	o.use(o.header(item))
	return o.run()
}

func (o *operation) createCollection() engine.Status {
	req := o.req
	var settings collection
	if !o.configure(&settings, req.Type, &req.Attrs, engine.AttrMaxCount|engine.AttrOverflow|engine.AttrUnreadable) {
		return engine.BadValue
	}
	if len(o.spare) < operationPages {
		return engine.NoMemory
	}
	shape := largeShape(kindLarge, len(req.Key), 0, req.Attrs.Flags)
	shape.itemType, shape.size = req.Type, shape.size+collectionBytes
	shape.class = o.classFor(shape.classes())
	item, _, _ := o.newItem(&shape, req.Key, req.Attrs.Expiry)
	o.collection = o.arena.collection(item)
	*o.collection = settings
	o.setCAS(item, cmp.Or(req.NewCAS, o.freshCAS()))
	var status engine.Status
	if o.entry, status = o.link(o.entry, item); status != engine.OK {
		return status
	}
	if o.inserts() {
		if status = o.run(); status != engine.OK {
			o.unlink(o.entry)
			o.entry.item = 0
			o.totalItems--
			return status
		}
	}
	o.result.Created, o.result.Flags = true, req.Attrs.Flags
	return engine.OK
}

// run gives TypeMismatch for an operation that the type lacks.
func (o *operation) run() engine.Status {
	switch o.req.Type {
	case engine.List:
		return o.onList()
	case engine.Set:
		return o.onSet()
	case engine.Map:
		return o.onMap()
	default:
		return o.onBTree()
	}
}

func (o *operation) full() bool { return int(o.size) >= o.capacityOf(o.collection, o.req.Type) }

// element encodes an element whose value is the request's.
func (o *operation) element(key, label []byte) packed {
	if value := o.value(o.draft); value.Len <= maxPackedValue {
		return o.appendEntry(o.entryBuffer[:0], key, label, value.Chunk, 0)
	}
	return o.appendEntry(o.entryBuffer[:0], key, label, nil, o.draft)
}

// upsert serves an insert whose bkey or field is present at a rank.
func (o *operation) upsert(rank int, p packed) engine.Status {
	if o.req.Op != engine.OpUpsert {
		return engine.ElementExists
	}
	status := o.replace(rank, p)
	o.result.Replaced = status == engine.OK
	return status
}

// update gives the element at a rank a label, and the request's value if it has one.
func (o *operation) update(rank int, label []byte) engine.Status {
	old := o.entryAt(o.root, rank)
	if o.draft != 0 {
		return o.replace(rank, o.element(old.key(), label))
	}
	return o.replace(rank, o.appendEntry(o.entryBuffer[:0], old.key(), label, old.tail(), old.blob()))
}

// choosePositions chooses those from one position to another that exist.
func (o *operation) choosePositions(from, to int64) (chosen int, backwards bool) {
	size := int64(o.size)
	return o.chooseRanks(int(min(max(min(from, to), 0), size)), int(max(min(max(from, to), size-1), -1)+1)), from > to
}

// deliver ends a read or a removal of the chosen spans, which are in ascending order.
func (o *operation) deliver(chosen int, backwards bool) engine.Status {
	if status := o.mayDeliver(chosen); status != engine.OK {
		return status
	}
	if o.req.Op != engine.OpRemove {
		o.lend(backwards)
		if backwards {
			slices.Reverse(o.result.Elements.(*selection).spans)
		}
	}
	o.removeChosen()
	return engine.OK
}

// deliverEach is deliver for o.ranks, which are read in their own order.
func (o *operation) deliverEach() engine.Status {
	if !o.removes() {
		return o.deliver(o.chooseEach(), false)
	}
	count := len(o.ranks)
	o.ranks = append(o.ranks, o.ranks...)
	asked, sorted := o.ranks[:count], o.ranks[count:]
	defer func() { o.ranks = asked }()
	slices.Sort(sorted)
	o.ranks = sorted
	if status := o.mayDeliver(o.chooseEach()); status != engine.OK {
		return status
	}
	if o.req.Op != engine.OpRemove {
		o.ranks = asked
		o.chooseEach()
		o.lend(false)
		o.ranks = sorted
		o.chooseEach()
	}
	o.removeChosen()
	return engine.OK
}

func (o *operation) mayDeliver(chosen int) engine.Status {
	if chosen == 0 {
		return engine.NoElement
	}
	if o.removes() {
		if pages := o.pagesToRemove(o.spans, o.req.Op != engine.OpRemove); pages > len(o.spare) {
			o.wantedPages = pages
			return engine.NoMemory
		}
	}
	o.result.Count, o.result.Visited = chosen, max(o.result.Visited, chosen)
	return engine.OK
}

func (o *operation) removeChosen() {
	if !o.removes() {
		return
	}
	o.remove(o.spans)
	if o.req.Drop && o.size == 0 {
		o.unlink(o.entry)
		o.result.Dropped = true
	}
}

// trim removes the ranks from first up to end, to make way for an insert. They
// lie at one end of the tree, so at most one leaf is copied.
func (o *operation) trim(first, end int, selecting bool) {
	o.chooseRanks(first, end)
	if selecting {
		o.lend(false)
		o.result.Count = end - first
	}
	o.remove(o.spans)
}

package record

import "github.com/quiver-cache/quiver/engine"

// The bits of an operation's marks.
const (
	markCreated = 1 << iota
	markValue
	markInitial
	markFilter
	markReplacesEflag
	// markPartial says that more of the same removal follows, so the size is not yet known.
	markPartial
)

const (
	// maxNames is how many fields of a map one record removes.
	maxNames = 512
	// maxValueBytes leaves an element's record room for the longest key and all other fields.
	maxValueBytes = MaxFrameBytes - 32<<10
)

func inserts(op engine.Op) bool { return op == engine.OpInsert || op == engine.OpUpsert }
func removes(op engine.Op) bool { return op == engine.OpRemove || op == engine.OpRead }
func counts(op engine.Op) bool  { return op == engine.OpIncrement || op == engine.OpDecrement }

// namesOf returns the names that a request reads.
func namesOf(req *engine.CollectionRequest) [][]byte {
	switch {
	case req.Type == engine.Map && removes(req.Op):
		return req.Names
	case req.Type == engine.Map && req.Op != engine.OpCreate, req.Type == engine.Set && req.Op == engine.OpRemove:
		return req.Names[:1]
	}
	return nil
}

func (w *writer) operated(change *engine.Change) {
	req, names := change.Request, namesOf(change.Request)
	if lengthOf(change.Value) > maxValueBytes || len(names) == 1 && len(names[0]) > maxValueBytes {
		w.removed(change.Key)
		return
	}
	marks := bit(change.Item.Marks&engine.Created != 0, markCreated) | bit(len(change.Value) > 0, markValue)
	if req.Type == engine.BTree {
		marks |= bit(req.HasInitial, markInitial) | bit(req.Filter != nil, markFilter) | bit(req.Change.Replace, markReplacesEflag)
	}
	for ; len(names) > maxNames; names = names[maxNames:] {
		w.operation(change, marks|markPartial, names[:maxNames])
	}
	w.operation(change, marks, names)
}

func (w *writer) operation(change *engine.Change, marks uint8, names [][]byte) {
	req, start := change.Request, w.beginKeyed(kindOperated, change.Key)
	w.uint8(uint8(req.Type))
	w.uint8(uint8(req.Op))
	w.uint8(marks)
	w.uint64(change.Item.CAS)
	w.int32(int64(change.Size))
	if marks&markCreated != 0 {
		w.attributes(&req.Attrs, req.Attrs.MaxCount)
	}
	switch {
	case req.Op == engine.OpCreate:
	case req.Type == engine.List:
		w.int32(req.Index)
		w.int32(req.LastIndex)
	case req.Type == engine.BTree:
		w.treeOperands(req)
	default:
		w.uint16(len(names))
		for _, name := range names {
			w.long(name)
		}
	}
	for _, chunk := range change.Value {
		w.raw(chunk)
	}
	if !w.end(start) {
		w.removed(change.Key)
	}
}

func (w *writer) treeOperands(req *engine.CollectionRequest) {
	w.bkey(req.From.Bytes(), req.From.Hex())
	switch {
	case inserts(req.Op):
		w.short(req.Eflag)
	case counts(req.Op):
		w.short(req.Eflag)
		w.uint64(req.Delta)
		w.uint64(req.Initial)
	case req.Op == engine.OpUpdate:
		w.uint8(uint8(req.Change.Op))
		w.int32(int64(req.Change.At))
		w.short(req.Change.Bytes)
	default:
		w.bkey(req.To.Bytes(), req.To.Hex())
		w.int32(int64(req.Offset))
		w.int32(int64(req.Count))
		if filter := req.Filter; filter != nil {
			w.int32(int64(filter.At))
			w.uint8(uint8(filter.Length))
			w.uint8(uint8(filter.Op))
			w.uint8(uint8(filter.Comparison))
			if filter.Op != engine.NoBitOp {
				w.short(filter.Operand)
			}
			w.long(filter.Values)
		}
	}
}

// operation is a decoded Operated record, whose request any engine can be given.
type operation struct {
	req    engine.CollectionRequest
	filter engine.Filter
	marks  uint8
	size   int
	value  []byte
}

func (f *fields) operation(o *operation) {
	req := &o.req
	*req = engine.CollectionRequest{Key: f.key(), Type: f.collectionType(), Names: req.Names[:0]}
	req.Op, o.marks = engine.Op(f.uint8()), f.upTo(2*markPartial-1)
	req.NewCAS, o.size = f.uint64(), f.count()
	req.Create, req.Remove = o.marks&markCreated != 0, req.Op == engine.OpRead
	if req.Create {
		f.attributes(&req.Attrs)
	}
	f.require(o.makesSense())
	switch {
	case req.Op == engine.OpCreate:
	case req.Type == engine.List:
		req.Index, req.LastIndex = int64(f.int32()), int64(f.int32())
	case req.Type == engine.BTree:
		f.treeOperands(o)
	default:
		f.names(req)
	}
	if o.marks&markValue != 0 {
		o.value = f.take(len(f.rest))
	}
}

// makesSense reports whether the type has the operation, and the marks suit it.
func (o *operation) makesSense() bool {
	req, hasValue := &o.req, o.marks&markValue != 0
	switch {
	case o.marks&markPartial != 0 && (req.Type != engine.Map || !removes(req.Op)):
		return false
	case req.Op == engine.OpCreate:
		return req.Create && !hasValue
	case inserts(req.Op):
		return hasValue
	case req.Create:
		return false
	case req.Op == engine.OpUpdate:
		return req.Type == engine.Map || req.Type == engine.BTree
	}
	return !hasValue && (removes(req.Op) || counts(req.Op) && req.Type == engine.BTree)
}

func (f *fields) names(req *engine.CollectionRequest) {
	count := f.uint16()
	switch {
	case req.Type == engine.Map && removes(req.Op):
		f.require(count <= maxNames)
	case req.Type == engine.Map || req.Op == engine.OpRemove:
		f.require(count == 1)
	default:
		f.require(count == 0)
	}
	for ; count > 0 && !f.bad; count-- {
		name := f.long()
		f.require(req.Type == engine.Set || len(name) <= engine.MaxFieldBytes)
		req.Names = append(req.Names, name)
	}
}

func (f *fields) treeOperands(o *operation) {
	req := &o.req
	req.From = f.bkey()
	req.To = req.From
	switch {
	case inserts(req.Op):
		req.Eflag = f.short(engine.MaxEflagBytes)
	case counts(req.Op):
		req.Eflag, req.Delta, req.Initial = f.short(engine.MaxEflagBytes), f.uint64(), f.uint64()
		req.HasInitial = o.marks&markInitial != 0
	case req.Op == engine.OpUpdate:
		req.Change = engine.EflagChange{
			Replace: o.marks&markReplacesEflag != 0, Op: f.bitOp(), At: f.count(), Bytes: f.short(engine.MaxEflagBytes),
		}
	default:
		req.To, req.Offset, req.Count = f.bkey(), f.count(), f.count()
		f.require(req.To.Hex() == req.From.Hex())
		if o.marks&markFilter != 0 {
			req.Filter = &o.filter
			f.filter(req.Filter)
		}
	}
}

func (f *fields) bitOp() engine.BitOp { return engine.BitOp(f.upTo(uint8(engine.Xor))) }

func (f *fields) filter(filter *engine.Filter) {
	*filter = engine.Filter{At: f.count(), Length: int(f.upTo(engine.MaxEflagBytes)), Op: f.bitOp()}
	filter.Comparison = engine.Comparison(f.upTo(uint8(engine.GreaterOrEqual)))
	if filter.Op != engine.NoBitOp {
		filter.Operand = f.short(engine.MaxEflagBytes)
		f.require(len(filter.Operand) == filter.Length)
	}
	filter.Values = f.long()
	f.require(filter.Length > 0 && len(filter.Values) > 0 && len(filter.Values)%filter.Length == 0)
}

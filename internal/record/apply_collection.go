package record

import (
	"bytes"

	"github.com/quiver-cache/quiver/engine"
)

// applyCollection makes the collection unreadable and unable to trim. It gets
// its own attributes with its last element.
func (a *Applier) applyCollection(f *fields) {
	key, kind, cas, count := f.key(), f.collectionType(), f.uint64(), f.count()
	f.attributes(&a.attrs)
	if !f.done() {
		return
	}
	a.attrs.Type, a.attrs.Count = kind, count
	open := &a.open
	*open = openItem{next: kindElements, key: append(open.key[:0], key...), left: count, cas: cas, attrs: a.attrs}
	open.lost = !a.begin(key, &open.attrs.Expiry, cas)
	if !open.lost {
		a.remove(key)
		a.widenForCount()
		req := a.openRequest(engine.OpCreate)
		req.Attrs, req.NewCAS = open.attrs, cas
		req.Attrs.Overflow, req.Attrs.Unreadable = engine.OverflowError, true
		switch status := a.handle.Collection(req, &a.result); {
		case status == engine.OK:
			open.created = true
		case status == engine.Exists && a.AddOnly:
			a.Kept++
			open.lost = true
		default:
			a.lose()
		}
	}
	a.finishCollection()
}

func (a *Applier) openRequest(op engine.Op) *engine.CollectionRequest {
	req := &a.operation.req
	*req = engine.CollectionRequest{Key: a.open.key, Type: a.open.attrs.Type, Op: op, Index: -1, Names: req.Names[:0]}
	return req
}

func (a *Applier) applyElements(f *fields) {
	open, req := &a.open, a.openRequest(engine.OpInsert)
	f.require(open.next == kindElements)
	if !f.bad && a.replaced() {
		a.Kept++
		open.lost = true
	}
	for len(f.rest) > 0 {
		rest := len(f.rest)
		switch req.Type {
		case engine.Map:
			req.Names = append(req.Names[:0], f.short(engine.MaxFieldBytes))
		case engine.BTree:
			req.From, req.Eflag = f.bkey(), f.short(engine.MaxEflagBytes)
		}
		value := f.long()
		f.require(open.left > 0)
		if f.bad {
			return
		}
		if !open.lost && !a.widenForBytes(rest-len(f.rest)) {
			a.lose()
		}
		if !open.lost {
			a.insert(req, value)
		}
		open.left--
	}
	if !f.bad {
		a.finishCollection()
	}
}

// insert adds the next element to the open collection.
func (a *Applier) insert(req *engine.CollectionRequest, value []byte) {
	open := &a.open
	status := a.runWith(req, value)
	switch {
	case status == engine.OK && a.replaced() && a.item.Type == req.Type:
		// An insert cannot name a CAS value. A client has made a new collection since the
		// last check, which may now have our element, and it must not be served like that.
		a.lose()
		a.delete(open.key)
	case status != engine.OK || a.result.Size != open.attrs.Count-open.left: // Another size means that a client has been at the key.
		a.lose()
	}
}

// replaced reports whether a client has put an item that AddOnly protects in place of the open collection.
func (a *Applier) replaced() bool {
	return a.AddOnly && !a.open.lost && a.find(a.open.key, a.open.attrs.Type, a.open.cas) == engine.Exists
}

func (a *Applier) finishCollection() {
	const last = engine.AttrOverflow | engine.AttrUnreadable | engine.AttrMaxBkeyRange | engine.AttrTrimmed
	open := &a.open
	if open.left > 0 {
		return
	}
	defer a.narrow()
	open.next = 0
	if open.lost {
		return
	}
	whole := a.find(open.key, open.attrs.Type, open.cas) == engine.OK && a.hasSize(open.key, open.attrs.Count) &&
		(open.attrs.MaxCount < 0 || open.attrs.MaxCount == a.attrs.MaxCount)
	if !whole || a.handle.SetAttributes(open.key, &open.attrs, last) != engine.OK {
		a.lose()
	}
}

// find gives OK for the very collection that is meant, NotFound, or Exists.
func (a *Applier) find(key []byte, kind engine.Type, cas uint64) engine.Status {
	a.req = engine.Request{Key: key, Options: engine.Peek | engine.NoValue | engine.AnyType}
	status := a.handle.Get(&a.req, &a.item)
	if status == engine.OK && (a.item.Type != kind || a.item.CAS != cas) {
		return engine.Exists
	}
	return status
}

// hasSize leaves the collection's attributes in a.attrs.
func (a *Applier) hasSize(key []byte, size int) bool {
	return a.handle.Attributes(key, &a.attrs) == engine.OK && a.attrs.Count == size
}

func (a *Applier) run(req *engine.CollectionRequest) engine.Status {
	status := a.handle.Collection(req, &a.result)
	if status == engine.OK && a.result.Elements != nil {
		a.result.Elements.Release()
	}
	return status
}

func (a *Applier) runWith(req *engine.CollectionRequest, value []byte) engine.Status {
	status := a.handle.AllocateElement(req.Key, len(value), &a.draft)
	if status == engine.OK {
		status = a.draft.Fill(a.handle, value)
	}
	if status != engine.OK {
		a.handle.Discard(&a.draft)
		return status
	}
	req.Value = &a.draft
	return a.run(req)
}

func (a *Applier) applyAltered(f *fields) {
	key, which := f.key(), engine.AttributeSet(f.upTo(uint8(2*engine.AttrTrimmed-1)))
	f.attributes(&a.attrs)
	if !f.done() {
		return
	}
	a.shift(&a.attrs.Expiry)
	switch a.handle.SetAttributes(key, &a.attrs, which) {
	case engine.OK:
	case engine.NotFound:
		a.miss(key)
	default:
		a.drop(key)
	}
}

func (a *Applier) applyOperated(f *fields) {
	o := &a.operation
	f.operation(o)
	if !f.done() {
		return
	}
	key := o.req.Key
	if a.InItem() && !bytes.Equal(key, a.open.key) {
		a.Abandon()
	}
	a.open.next = 0
	status := engine.OK
	if o.req.Create {
		a.noteCAS(o.req.NewCAS)
		a.shift(&o.req.Attrs.Expiry)
		a.remove(key)
	} else {
		status = a.find(key, o.req.Type, o.req.NewCAS)
	}
	switch {
	case status == engine.NotFound:
		a.miss(key)
	case status != engine.OK || !a.operate(o):
		a.drop(key)
	case o.marks&markPartial != 0:
		a.open = openItem{next: kindOperated, key: append(a.open.key[:0], key...)}
	}
}

// operate reports whether the operation had the effect that it had at its source.
func (a *Applier) operate(o *operation) bool {
	var status engine.Status
	if o.marks&markValue != 0 {
		status = a.runWith(&o.req, o.value)
	} else {
		status = a.run(&o.req)
	}
	// A refusal may mark a b+tree trimmed, and a part of a removal may find nothing.
	if status != engine.OK && status != engine.OutOfRange && (status != engine.NoElement || o.req.Type != engine.Map || !removes(o.req.Op)) {
		return false
	}
	return o.marks&markPartial != 0 || a.hasSize(o.req.Key, o.size)
}

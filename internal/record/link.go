package record

import "github.com/quiver-cache/quiver/engine"

// This file has the records that only a master sends to its replicas.

// minJoinedBytes is the length from which a value's append is worth a record of its own kind.
const minJoinedBytes = 256

// joins reports whether a change travels as the bytes that it has added.
func joins(change *engine.Change) bool {
	added := change.Joined.Bytes
	return added > 0 && added <= maxValueBytes && lengthOf(change.Value)-added >= minJoinedBytes
}

func (w *writer) joined(change *engine.Change) {
	join, size := &change.Joined, lengthOf(change.Value)
	start := w.beginKeyed(kindJoined, change.Key)
	w.uint8(bit(join.Front, 1))
	w.uint64(join.PriorCAS)
	w.uint64(change.Item.CAS)
	w.int32(int64(size - join.Bytes))
	skip, left := size-join.Bytes, join.Bytes
	if join.Front {
		skip = 0
	}
	for _, chunk := range change.Value {
		skipped := min(skip, len(chunk))
		chunk, skip = chunk[skipped:], skip-skipped
		chunk = chunk[:min(left, len(chunk))]
		w.raw(chunk)
		left -= len(chunk)
	}
	w.end(start)
}

func (a *Applier) applyJoined(f *fields) {
	key, front, priorCAS, cas, priorSize := f.key(), f.upTo(1) != 0, f.uint64(), f.uint64(), f.count()
	added := f.take(len(f.rest))
	if !f.done() {
		return
	}
	a.noteCAS(cas)
	status := a.find(key, engine.KV, priorCAS)
	switch {
	case status == engine.NotFound:
		a.miss(key)
	case status != engine.OK || a.item.Value.Len != priorSize:
		if !a.Copying { // A copy may have the item from after this change.
			a.drop(key)
		}
	case !a.allocate(key, 0, engine.Never, len(added)) || a.draft.Fill(a.handle, added) != engine.OK:
		a.handle.Discard(&a.draft)
		a.drop(key)
	default:
		a.req.Mode = engine.ModeAppend
		if front {
			a.req.Mode = engine.ModePrepend
		}
		if a.store(key, cas, false) != engine.OK {
			a.drop(key)
		}
	}
}

// UsedSize returns how many bytes AppendUsed adds.
func UsedSize(key []byte) int { return HeadBytes + 2 + len(key) }

// AppendUsed appends a note that a key has been read, so that a copy ranks it as its source does.
func AppendUsed(dst, key []byte) []byte { return appendKeyOnly(dst, kindUsed, key) }

func appendKeyOnly(dst []byte, kind Kind, key []byte) []byte {
	return append(le.AppendUint16(appendHead(dst, kind, 2+len(key)), uint16(len(key))), key...)
}

func (a *Applier) applyRenewed(f *fields) {
	key := f.key()
	if f.done() {
		a.handle.Renew(key)
	}
}

func (a *Applier) applyUsed(f *fields) {
	key := f.key()
	if f.done() {
		a.req = engine.Request{Key: key, Options: engine.NoValue | engine.AnyType}
		a.handle.Get(&a.req, &a.item)
	}
}

// WholeChanges returns the length of the whole changes that records begins with. A
// change may take several records, and to apply only some of them would cost its key.
func WholeChanges(records []byte) (n int) {
	owed := 0 // The bytes of a value that are still to come.
	for at := 0; len(records)-at >= HeadBytes && Size(records[at:]) <= len(records)-at; {
		size, partial := Size(records[at:]), false
		f := fields{rest: records[at+HeadBytes : at+size]}
		switch Kind(records[at]) {
		case kindItem:
			f.key()
			f.take(itemFieldBytes - 2 - 4)
			owed = f.count()
			owed -= len(f.rest)
		case kindPiece:
			owed -= len(f.rest)
		case kindOperated:
			f.key()
			f.take(2)
			owed, partial = 0, f.uint8()&markPartial != 0
		default:
			owed = 0
		}
		at += size
		if owed <= 0 && !partial {
			n = at
		}
	}
	return n
}

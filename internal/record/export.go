package record

import "github.com/quiver-cache/quiver/engine"

const (
	// One step looks at scanItems items, scanSlice at a time, so that it can stop
	// early where the keys that it must keep are long.
	scanItems, scanSlice = 256, 16
	// stepBytes is about the most that one step appends.
	stepBytes = 64 << 10
	// inlineBytes is the longest value that is copied under that lock.
	inlineBytes = 4 << 10
	// cheapBytes is the longest value that costs less to copy than to ask Wanted about.
	cheapBytes = 512
)

// Order says what an exporter does about the ages of the items. A scan meets them in
// no order, so a plain copy of a full cache would evict recent ones first.
type Order uint8

const (
	// AnyOrder does nothing about them.
	AnyOrder Order = iota
	// OldestFirst exports one band of ages after another. The engine must not be in use.
	OldestFirst
	// ThenRenewals follows the items with a record for each recent one, oldest first.
	ThenRenewals
)

// For returns AnyOrder for an engine so empty that its copy keeps every item long enough anyway.
func (o Order) For(store engine.Engine) Order {
	if memory := store.Memory(); memory.Free > memory.Limit/2 {
		return AnyOrder
	}
	return o
}

// Exporter turns an engine's contents into records, in bounded steps, while the
// engine is in use. Every key that exists throughout comes out once, whole, as
// it was at one moment.
//
// To merge its records with those of the feed: send, before a step's records, no
// change that was told after that step began, and none at all while InItem. The
// exception is a step for which the feed got a change that the exporter Owns.
// That change is the exact place of the step's records among the others.
type Exporter struct {
	// Wanted, if set, leaves out the collections and long values whose keys it refuses. It
	// runs under the engine's lock. Short values all come out, to be sorted with no lock held.
	Wanted func(key []byte) bool
	// Flash reads the values that are not in memory. Without it, their items come out as stubs.
	Flash Flash

	handle engine.Handle
	visit  func(*engine.Item)
	order  Order
	// band is that of the pass under way, unless this pass takes every item.
	band    int
	cursor  uint64
	scanned bool
	items   uint64
	skipped uint64

	// dst and limit are the step's, during a scan.
	dst   []byte
	limit int
	// later holds the keys that the scan left for steps of their own.
	later fields
	keys  []byte

	// The value that is under way.
	get    engine.Request
	item   engine.Item
	pieces cutter
	// tries counts the fetches of the next value, and fetched has the keys of the latest.
	tries   int
	fetched [lookahead][]byte

	// The collection that is under way.
	export   engine.CollectionRequest
	result   engine.CollectionResult
	element  engine.Element
	elements int
}

// NewExporter starts at the first item. The handle may be used between steps.
func NewExporter(handle engine.Handle, order Order) *Exporter {
	x := &Exporter{handle: handle, order: order}
	x.visit = x.visitItem
	return x
}

// Items returns how many items and collections have been begun.
func (x *Exporter) Items() uint64 { return x.items }

// Skipped returns how many were not Wanted.
func (x *Exporter) Skipped() uint64 { return x.skipped }

// InItem reports whether the next step continues a value or a collection.
func (x *Exporter) InItem() bool { return x.pieces.left > 0 || x.elements > 0 }

// Held returns how much of the cache the exporter pins, and the heap bytes of its selection.
func (x *Exporter) Held() (pinned, heap int) {
	switch {
	case x.result.Elements != nil:
		return x.result.Elements.PinnedBytes(), x.result.Elements.HeapBytes()
	case x.item.Pin != 0:
		return x.item.Value.Len, 0
	}
	return 0, 0
}

// Done reports whether everything has been exported.
func (x *Exporter) Done() bool { return x.scanned && len(x.later.rest) == 0 && !x.InItem() }

// Owns reports whether a change is this exporter's export of a collection. Any
// goroutine may call it.
func (x *Exporter) Owns(change *engine.Change) bool {
	return change.Kind == engine.Exported && change.Request == &x.export
}

// Step appends the next whole records, of which there may be none before Done.
func (x *Exporter) Step(dst []byte) []byte {
	switch {
	case x.pieces.left > 0:
		return x.appendPieces(dst)
	case x.elements > 0:
		return x.appendElements(dst)
	case len(x.later.rest) > 0:
		return x.beginItem(dst)
	case x.scanned:
		return dst
	}
	x.dst, x.limit, x.keys = dst, len(dst)+stepBytes, x.keys[:0]
	for range scanItems / scanSlice {
		if x.order == OldestFirst || x.band > 0 {
			x.cursor = x.handle.ScanBand(x.band, x.cursor, scanSlice, x.visit)
		} else {
			x.cursor, _ = x.handle.Scan(x.cursor, scanSlice, x.visit)
		}
		if x.cursor == 0 || len(x.keys) >= stepBytes || x.renews() && len(x.dst) >= x.limit {
			break
		}
	}
	if x.cursor == 0 {
		x.band++
		x.scanned = x.order == AnyOrder || x.band == engine.AgeBands
	}
	dst, x.dst, x.later.rest = x.dst, nil, x.keys
	return dst
}

func (x *Exporter) renews() bool { return x.order == ThenRenewals && x.band > 0 }

// Close gives back what is pinned. An exporter that is Done holds nothing.
func (x *Exporter) Close() {
	x.release()
	if x.Flash != nil {
		x.Flash.Drop()
	}
	x.scanned, x.later.rest = true, nil
}

func (x *Exporter) release() {
	x.handle.Release(x.item.Pin)
	if x.result.Elements != nil {
		x.result.Elements.Release()
	}
	x.item.Pin, x.pieces, x.result.Elements, x.elements = 0, cutter{}, nil, 0
}

func (x *Exporter) visitItem(item *engine.Item) {
	if x.renews() {
		x.dst = appendKeyOnly(x.dst, kindRenewed, item.Key)
		return
	}
	if x.Wanted != nil && (item.Type != engine.KV || item.Value.Len > cheapBytes || item.At != 0) && !x.Wanted(item.Key) {
		x.skipped++
		return
	}
	if item.At != 0 && x.Flash == nil && len(x.dst) < x.limit {
		x.items++
		x.dst = appendStub(x.dst, item.Key, item)
		return
	}
	if item.Type != engine.KV || item.At != 0 || item.Value.Len > inlineBytes || len(x.dst) >= x.limit {
		x.keys = append(le.AppendUint16(x.keys, uint16(len(item.Key))), item.Key...)
		return
	}
	x.items++
	x.dst, _ = appendItem(x.dst, item.Key, item, item.Value.Len)
	x.dst = item.Value.AppendTo(x.handle, x.dst)
}

// beginItem looks a key up again, since it may have changed since the scan.
func (x *Exporter) beginItem(dst []byte) []byte {
	later := x.later
	key := x.later.key()
	x.get = engine.Request{Key: key, Options: engine.Peek}
	var status engine.Status
	if x.Flash == nil {
		status = x.handle.Get(&x.get, &x.item)
	} else if status = x.Flash.Try(&x.get, &x.item); status == engine.OnFlash || status == engine.NoMemory {
		x.fetch(later)
		return dst
	}
	x.tries = 0
	switch status {
	case engine.OnFlash:
		x.items++
		return appendStub(dst, key, &x.item)
	case engine.OK:
		x.items++
		dst, x.pieces = appendItem(dst, key, &x.item, x.item.Value.Len)
		return x.appendPieces(dst)
	case engine.TypeMismatch:
		return x.beginCollection(dst, key)
	}
	return dst
}

// appendPieces stops only between records, and only in a value that is pinned.
func (x *Exporter) appendPieces(dst []byte) []byte {
	value, limit := &x.item.Value, len(dst)+stepBytes
	for x.pieces.left > 0 {
		room := x.pieces.room
		if room == 0 {
			room = pieceBytes
			if len(dst) >= limit && x.item.Pin != 0 {
				return dst
			}
		}
		if len(value.Chunk) == 0 {
			x.handle.NextChunk(value)
		}
		n := min(len(value.Chunk), room)
		dst, value.Chunk = x.pieces.append(dst, value.Chunk[:n]), value.Chunk[n:]
	}
	x.release()
	return dst
}

func (x *Exporter) beginCollection(dst, key []byte) []byte {
	x.export = engine.CollectionRequest{Key: key, Op: engine.OpExport}
	if x.handle.Collection(&x.export, &x.result) != engine.OK {
		return dst
	}
	attrs := &x.result.Attrs
	maxCount := attrs.MaxCount
	if attrs.FollowsLimit {
		maxCount = -1
	}
	w := writer{dst: dst}
	start := w.beginKeyed(kindCollection, key)
	w.uint8(uint8(attrs.Type))
	w.uint64(x.result.CAS)
	w.int32(int64(attrs.Count))
	w.attributes(attrs, maxCount)
	w.end(start)
	x.items++
	x.elements = attrs.Count
	if x.elements == 0 {
		return w.dst
	}
	return x.appendElements(w.dst)
}

func (x *Exporter) appendElements(dst []byte) []byte {
	w, e := writer{dst: dst}, &x.element
	start := w.begin(kindElements)
	for ; x.elements > 0 && w.size < pieceBytes && x.result.Elements.Next(e); x.elements-- {
		switch x.result.Attrs.Type {
		case engine.Map:
			w.short(e.Field)
		case engine.BTree:
			w.bkey(e.Bkey, e.Hex)
			w.short(e.Eflag)
		}
		w.uint32(uint32(e.Value.Len))
		w.size += e.Value.Len
		w.dst = e.Value.AppendTo(x.handle, w.dst)
	}
	if !w.end(start) {
		w.removed(x.export.Key)
		x.elements = 0
	}
	if x.elements == 0 {
		x.release()
	}
	return w.dst
}

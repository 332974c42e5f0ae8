package record

import "github.com/quiver-cache/quiver/engine"

// itemFieldBytes is an item record's body without key and value.
const itemFieldBytes = 2 + 1 + 4 + 4 + 8 + 4

// The bits of an item's marks, and of a collection's.
const (
	markStale = 1

	markUnreadable = 1
	markTrimmed    = 2
)

// ChangeSize returns how many bytes AppendChange adds, which for Exported is none.
func ChangeSize(change *engine.Change) int {
	if change.Kind == engine.Stored && !joins(change) {
		size := lengthOf(change.Value)
		return HeadBytes + itemFieldBytes + len(change.Key) + size + max(size-1, 0)/pieceBytes*HeadBytes
	}
	w := writer{measuring: true}
	w.change(change)
	return w.size
}

// AppendChange appends the records of a change. It allocates nothing, and
// touches nothing past them, if dst has room for ChangeSize more bytes.
func AppendChange(dst []byte, change *engine.Change) []byte {
	if change.Kind != engine.Stored || joins(change) {
		w := writer{dst: dst}
		w.change(change)
		return w.dst
	}
	dst, pieces := appendItem(dst, change.Key, &change.Item, lengthOf(change.Value))
	for _, chunk := range change.Value {
		dst = pieces.append(dst, chunk)
	}
	return dst
}

func lengthOf(chunks [][]byte) int {
	size := 0
	for _, chunk := range chunks {
		size += len(chunk)
	}
	return size
}

// cutter cuts a value into records, however the engine has cut it into chunks.
type cutter struct {
	// room is what the open record still lacks, and left what the value does.
	room, left int
}

// appendItem opens an item's record, which the cutter completes.
func appendItem(dst, key []byte, item *engine.Item, size int) ([]byte, cutter) {
	first := min(size, pieceBytes)
	dst = appendHead(dst, kindItem, itemFieldBytes+len(key)+first)
	dst = append(le.AppendUint16(dst, uint16(len(key))), key...)
	dst = append(dst, bit(item.Marks&engine.Stale != 0, markStale))
	dst = le.AppendUint32(le.AppendUint32(dst, item.Flags), uint32(item.Expiry))
	return le.AppendUint32(le.AppendUint64(dst, item.CAS), uint32(size)), cutter{room: first, left: size}
}

func (c *cutter) append(dst, chunk []byte) []byte {
	for len(chunk) > 0 {
		if c.room == 0 {
			c.room = min(c.left, pieceBytes)
			dst = appendHead(dst, kindPiece, c.room)
		}
		n := min(len(chunk), c.room)
		dst, chunk, c.room, c.left = append(dst, chunk[:n]...), chunk[n:], c.room-n, c.left-n
	}
	return dst
}

func (w *writer) change(change *engine.Change) {
	switch change.Kind {
	case engine.Stored:
		w.joined(change)
	case engine.Removed:
		w.removed(change.Key)
	case engine.Altered:
		start := w.beginKeyed(kindAltered, change.Key)
		w.uint8(uint8(change.Which))
		w.attributes(&change.Attrs, change.Attrs.MaxCount)
		w.end(start)
	case engine.Operated:
		w.operated(change)
	case engine.Flushed:
		w.end(w.begin(kindFlushed))
	case engine.PrefixFlushed:
		if len(change.Key) <= engine.MaxKeyBytes { // No key has a longer prefix.
			w.end(w.beginKeyed(kindPrefixFlushed, change.Key))
		}
	}
}

func (w *writer) removed(key []byte) { w.end(w.beginKeyed(kindRemoved, key)) }

// attributes takes maxCount as it is set: negative to follow the limit.
func (w *writer) attributes(attrs *engine.Attributes, maxCount int) {
	w.uint32(attrs.Flags)
	w.uint32(uint32(attrs.Expiry))
	w.int32(int64(maxCount))
	w.uint8(uint8(attrs.Overflow))
	w.uint8(bit(attrs.Unreadable, markUnreadable) | bit(attrs.Trimmed, markTrimmed))
	w.bkey(attrs.MaxBkeyRange.Bytes(), attrs.MaxBkeyRange.Hex())
}

func (f *fields) attributes(attrs *engine.Attributes) {
	*attrs = engine.Attributes{Flags: f.uint32(), Expiry: f.time(), MaxCount: f.int32()}
	attrs.Overflow = engine.Overflow(f.upTo(uint8(engine.LargestSilentTrim)))
	marks := f.upTo(markUnreadable | markTrimmed)
	attrs.Unreadable, attrs.Trimmed = marks&markUnreadable != 0, marks&markTrimmed != 0
	attrs.MaxBkeyRange = f.optionalBkey()
}

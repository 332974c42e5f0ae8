package record

import (
	"math"

	"github.com/quiver-cache/quiver/engine"
)

// hexBkey is added to the length of a bkey of that kind.
const hexBkey = 0x80

// writer appends fields, or only measures them, so that a record's size and its
// bytes come from the same code.
type writer struct {
	dst       []byte
	measuring bool
	size      int
}

func (w *writer) uint8(n uint8) {
	w.size++
	if !w.measuring {
		w.dst = append(w.dst, n)
	}
}

func (w *writer) uint16(n int) {
	w.size += 2
	if !w.measuring {
		w.dst = le.AppendUint16(w.dst, uint16(n))
	}
}

func (w *writer) uint32(n uint32) {
	w.size += 4
	if !w.measuring {
		w.dst = le.AppendUint32(w.dst, n)
	}
}

func (w *writer) uint64(n uint64) {
	w.size += 8
	if !w.measuring {
		w.dst = le.AppendUint64(w.dst, n)
	}
}

// int32 saturates, which changes nothing for a count or an index: no collection is that large.
func (w *writer) int32(n int64) { w.uint32(uint32(min(max(n, math.MinInt32), math.MaxInt32))) }

func (w *writer) raw(b []byte) {
	w.size += len(b)
	if !w.measuring {
		w.dst = append(w.dst, b...)
	}
}

func (w *writer) short(b []byte) {
	w.uint8(uint8(len(b)))
	w.raw(b)
}

func (w *writer) long(b []byte) {
	w.uint32(uint32(len(b)))
	w.raw(b)
}

func (w *writer) bkey(raw []byte, hex bool) {
	w.uint8(uint8(len(raw)) | bit(hex, hexBkey))
	w.raw(raw)
}

// begin starts a record, and returns what end needs.
func (w *writer) begin(kind Kind) int {
	w.uint32(uint32(kind))
	return w.size
}

func (w *writer) beginKeyed(kind Kind, key []byte) int {
	start := w.begin(kind)
	w.uint16(len(key))
	w.raw(key)
	return start
}

// end gives a record its size, or takes it back if no frame could hold it.
func (w *writer) end(start int) (fits bool) {
	body := w.size - start
	fits = HeadBytes+body <= MaxFrameBytes
	if !fits {
		w.size = start - HeadBytes
	}
	switch at := len(w.dst) - body - HeadBytes; {
	case w.measuring:
	case fits:
		le.PutUint32(w.dst[at:], uint32(w.dst[at])|uint32(body)<<8)
	default:
		w.dst = w.dst[:at]
	}
	return fits
}

func bit(set bool, value uint8) uint8 {
	if set {
		return value
	}
	return 0
}

// fields reads a record's body. After a fault it stays bad and yields zeros, so
// a parser checks once, at its end.
type fields struct {
	rest []byte
	bad  bool
}

var zeros [8]byte

func (f *fields) require(ok bool) { f.bad = f.bad || !ok }

// done reports whether the body was well formed and has been read to its end.
func (f *fields) done() bool { return !f.bad && len(f.rest) == 0 }

func (f *fields) take(n int) []byte {
	if n < 0 || n > len(f.rest) {
		f.bad, f.rest = true, nil
		return nil
	}
	b := f.rest[:n:n]
	f.rest = f.rest[n:]
	return b
}

func (f *fields) fixed(n int) []byte {
	if b := f.take(n); b != nil {
		return b
	}
	return zeros[:]
}

func (f *fields) uint8() uint8      { return f.fixed(1)[0] }
func (f *fields) uint16() int       { return int(le.Uint16(f.fixed(2))) }
func (f *fields) uint32() uint32    { return le.Uint32(f.fixed(4)) }
func (f *fields) uint64() uint64    { return le.Uint64(f.fixed(8)) }
func (f *fields) int32() int        { return int(int32(f.uint32())) }
func (f *fields) time() engine.Time { return engine.Time(f.uint32()) }
func (f *fields) long() []byte      { return f.take(f.count()) }

func (f *fields) count() int {
	n := f.int32()
	f.require(n >= 0)
	return n
}

func (f *fields) upTo(most uint8) uint8 {
	n := f.uint8()
	f.require(n <= most)
	return min(n, most)
}

func (f *fields) short(most uint8) []byte { return f.take(int(f.upTo(most))) }

func (f *fields) prefix() []byte {
	prefix := f.take(f.uint16())
	f.require(len(prefix) <= engine.MaxKeyBytes)
	return prefix
}

func (f *fields) key() []byte {
	key := f.prefix()
	f.require(len(key) > 0)
	return key
}

func (f *fields) collectionType() engine.Type {
	t := engine.Type(f.upTo(uint8(engine.BTree)))
	f.require(t != engine.KV)
	return t
}

func (f *fields) optionalBkey() engine.Bkey {
	head := f.uint8()
	if head == 0 {
		return engine.Bkey{}
	}
	hex, raw := head&hexBkey != 0, f.take(int(head&^hexBkey))
	f.require(len(raw) == 8 || hex && len(raw) > 0 && len(raw) <= engine.MaxBkeyBytes)
	return engine.BkeyOf(raw, hex)
}

func (f *fields) bkey() engine.Bkey {
	b := f.optionalBkey()
	f.require(!b.IsZero())
	return b
}

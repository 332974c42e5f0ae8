package wire

import "github.com/quiver-cache/quiver/engine"

const (
	// A reply is full, and should be sent, when it passes any of these.
	fullTextBytes   = 30 << 10
	fullPieces      = 192
	fullPinnedBytes = 1 << 20

	// textBytes leaves room for the longest single addition to a reply that is
	// not yet full: an element or a key, with its line.
	textBytes   = 64 << 10
	vectorBytes = textBytes + 8<<10

	// Values up to this size are copied: another piece would cost more.
	copyBytes = 1 << 10
)

// vector is the memory behind a Reply.
type vector struct {
	text   []byte
	pieces [][]byte
	pins   []engine.Pin
}

func newVector() *vector {
	return &vector{
		text:   make([]byte, 0, textBytes),
		pieces: make([][]byte, 0, fullPieces+64),
		pins:   make([]engine.Pin, 0, fullPieces),
	}
}

// Reply collects a connection's replies as a vector of pieces: runs of text
// that it holds, and values that stay in the engine, pinned until they are sent.
// Nothing may be added between a Pending and the Sent that empties it.
type Reply struct {
	pool   *Pool
	values engine.ValueReader
	vector *vector

	// text is the run that is still growing; the earlier ones are pieces.
	text        []byte
	sealedBytes int
	pinnedBytes int
	sentPieces  int
	// expecting and due are set by Expect.
	expecting, due bool
}

// NewReply returns an empty reply that borrows from pool and releases pins to values.
func NewReply(pool *Pool, values engine.ValueReader) Reply { return Reply{pool: pool, values: values} }

// Text returns the growing run of text, to be appended to and passed to SetText.
func (r *Reply) Text() []byte {
	if r.vector == nil {
		r.vector = r.pool.getVector()
		r.text = r.vector.text
	}
	return r.text
}

// SetText takes back the result of appending to Text.
func (r *Reply) SetText(text []byte) { r.text = text }

// String adds text.
func (r *Reply) String(s string) { r.text = append(r.Text(), s...) }

// Write adds a copy of b. It never fails.
func (r *Reply) Write(b []byte) (int, error) {
	r.text = append(r.Text(), b...)
	return len(b), nil
}

// Value adds an item's value and takes over its pin.
func (r *Reply) Value(item *engine.Item) {
	if item.Pin == 0 && item.Value.More == 0 {
		r.text = append(r.Text(), item.Value.Chunk...)
		return
	}
	if item.Pin == 0 || item.Value.Len <= copyBytes {
		r.text = item.Value.AppendTo(r.values, r.Text())
		r.values.Release(item.Pin)
		return
	}
	r.text = r.Text()
	r.seal()
	v := r.vector
	for v.add(item.Value.Chunk); item.Value.More != 0; v.add(item.Value.Chunk) {
		r.values.NextChunk(&item.Value)
	}
	v.pins = append(v.pins, item.Pin)
	r.pinnedBytes += item.Value.Len
}

func (v *vector) add(piece []byte) {
	if len(piece) > 0 {
		v.pieces = append(v.pieces, piece)
	}
}

// seal turns the growing run into a piece, and starts another behind it.
func (r *Reply) seal() {
	r.vector.add(r.text)
	r.sealedBytes += len(r.text)
	r.text = r.text[len(r.text):]
}

// Empty reports whether there is nothing to send.
func (r *Reply) Empty() bool { return r.sealedBytes+len(r.text)+r.pinnedBytes == 0 && !r.expecting }

// Expect says that replies from elsewhere belong among these. Until Reset the reply is
// not Empty, and with due it is Full.
func (r *Reply) Expect(due bool) { r.expecting, r.due = true, r.due || due }

// Cut removes the last n bytes, which must be in the growing run.
func (r *Reply) Cut(n int) { r.text = r.text[:len(r.text)-n] }

// Patch overwrites text that was added in one call, when Len was offset.
func (r *Reply) Patch(offset int, text []byte) {
	if earlier := r.sealedBytes + r.pinnedBytes; offset >= earlier {
		copy(r.text[offset-earlier:], text)
		return
	}
	for _, piece := range r.vector.pieces {
		if offset < len(piece) {
			copy(piece[offset:], text)
			return
		}
		offset -= len(piece)
	}
}

// Len returns the length of a reply of which nothing has been sent.
func (r *Reply) Len() int { return r.sealedBytes + len(r.text) + r.pinnedBytes }

// Truncate keeps the first n bytes of a reply of which nothing has been sent. The
// caller must add to it, and the pins last until that has been sent too.
func (r *Reply) Truncate(n int) {
	r.text = r.Text()
	r.seal()
	pieces := r.vector.pieces
	r.vector.pieces = pieces[:0]
	for _, piece := range pieces {
		piece = piece[:min(len(piece), n)]
		r.vector.add(piece)
		n -= len(piece)
	}
	clear(pieces[len(r.vector.pieces):])
}

// PinnedBytes returns the length of the values that stay pinned until all is sent.
func (r *Reply) PinnedBytes() int { return r.pinnedBytes }

// Full reports whether the reply should be sent before more is added.
func (r *Reply) Full() bool {
	return r.sealedBytes+len(r.text) >= fullTextBytes || r.due ||
		r.pinnedBytes > 0 && (r.pinnedBytes >= fullPinnedBytes || len(r.vector.pieces) >= fullPieces)
}

// Pending returns the pieces that remain to be sent, of a reply that is not Empty.
func (r *Reply) Pending() [][]byte {
	r.seal()
	return r.vector.pieces[r.sentPieces:]
}

// Own is Pending for a reply that expects others, and so may have no bytes of its own. The
// caller sends the pieces, may change them, and then calls Reset.
func (r *Reply) Own() [][]byte {
	if r.vector == nil {
		return nil
	}
	return r.Pending()
}

// Sent drops the first n bytes of Pending. After the last, the reply is Empty.
func (r *Reply) Sent(n int) {
	for pieces := r.vector.pieces; r.sentPieces < len(pieces); r.sentPieces++ {
		piece := &pieces[r.sentPieces]
		if n < len(*piece) {
			*piece = (*piece)[n:]
			return
		}
		n -= len(*piece)
	}
	r.Reset()
}

// Reset drops everything, and releases the pins.
func (r *Reply) Reset() {
	r.expecting, r.due = false, false
	v := r.vector
	if v == nil {
		return
	}
	for _, pin := range v.pins {
		r.values.Release(pin)
	}
	clear(v.pieces)
	v.pieces, v.pins = v.pieces[:0], v.pins[:0]
	r.pool.putVector(v)
	r.vector, r.text, r.sealedBytes, r.pinnedBytes, r.sentPieces = nil, nil, 0, 0, 0
}

// Piece adds as much of text as a reply that is not yet full has room for, and returns the rest.
func (r *Reply) Piece(text []byte) []byte {
	n := min(len(text), fullTextBytes)
	r.text = append(r.Text(), text[:n]...)
	return text[n:]
}

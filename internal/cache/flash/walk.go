package flash

import (
	"errors"

	"github.com/quiver-cache/quiver/engine"
)

const (
	// windowBytes is how much of a region is read at once, and about how much one step of a walk covers.
	windowBytes = 256 << 10
	// recordsPerStep bounds a step too.
	recordsPerStep = 1024
)

var errBadHead = errors.New("a record has impossible lengths")

// walk goes through a region's records. Their heads have no checksum of their own: a
// damaged one names no stub, and at worst ends the walk early.
type walk struct {
	// region is nil between two walks.
	region *region
	offset int

	// window has the region's bytes from windowAt on.
	window   []byte
	windowAt int
	pieces   [1][]byte
}

// stub is an item whose value is, or was, in the region.
type stub struct {
	key      []byte
	at       engine.Location
	valueLen int
}

func (s *stub) recordBytes() int { return overheadBytes + len(s.key) + s.valueLen }

func (w *walk) start(r *region) {
	if w.window == nil {
		w.window = make([]byte, 0, windowBytes)
	}
	w.region, w.offset, w.window = r, headerBytes, w.window[:0]
}

func (w *walk) ended() bool { return w.offset >= int(w.region.filled.Load()) }

// bytesAt returns n bytes, up to windowBytes, which last until its next call.
func (w *walk) bytesAt(offset, n int) (data []byte, err error) {
	if offset < w.windowAt || offset+n > w.windowAt+len(w.window) {
		ahead := min(windowBytes, int(w.region.filled.Load())-offset)
		if ahead < n {
			return nil, errBadHead
		}
		if w.load(offset, ahead) != nil { // The bad block may lie further on.
			if err := w.load(offset, n); err != nil {
				return nil, err
			}
		}
	}
	return w.window[offset-w.windowAt:][:n], nil
}

func (w *walk) load(offset, n int) error {
	w.window, w.windowAt = w.window[:n], offset
	w.pieces[0] = w.window
	err := w.region.file.Read(w.pieces[:], w.region.start+int64(offset), true)
	if err != nil {
		w.window = w.window[:0]
	}
	return err
}

// step visits the next few records, until visit reports false. It leaves that record for the next step.
func (w *walk) step(visit func(*stub) bool) error {
	for end, left := w.offset+windowBytes, recordsPerStep; w.offset < end && left > 0 && !w.ended(); left-- {
		head, err := w.bytesAt(w.offset, headBytes)
		if err != nil {
			return err
		}
		keyLen, valueLen := parseHead(head)
		if keyLen == 0 || keyLen > engine.MaxKeyBytes {
			return errBadHead
		}
		s := stub{at: locationOf(w.region, w.offset), valueLen: valueLen}
		if s.key, err = w.bytesAt(w.offset+headBytes, keyLen); err != nil {
			return err
		}
		if !visit(&s) {
			break
		}
		w.offset += overheadBytes + keyLen + valueLen
	}
	return nil
}

package record

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
)

const (
	// Version is the newest format that this package reads. It writes that only for a
	// snapshot that refers to flash, so that every other stream suits older servers too.
	Version, plainVersion = 2, 1
	// MaxFrameBytes bounds the records of one frame.
	MaxFrameBytes = 256 << 10

	// The line ends in the magic show a file that was copied as text.
	magic          = "\x89QUIVER\r\n\x1a\n\x00"
	preambleBytes  = len(magic) + 4
	frameHeadBytes = 8
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Encoder frames one stream. The zero value is ready.
type Encoder struct {
	// Stubs says that the stream may refer to flash.
	Stubs bool

	started bool
	// sum runs over all frames, so that one that is lost or out of place shows.
	sum uint32
}

// Append appends whole records to dst in as many frames as they need, after the
// preamble if this is the first call.
func (e *Encoder) Append(dst, records []byte) []byte {
	if !e.started {
		version := uint32(plainVersion)
		if e.Stubs {
			version = Version
		}
		dst, e.started = le.AppendUint32(append(dst, magic...), version), true
	}
	for len(records) > 0 {
		n := len(records)
		if n > MaxFrameBytes {
			n = Whole(records[:MaxFrameBytes])
			if n == 0 {
				panic("record: Append of bytes that are not records")
			}
		}
		e.sum = crc32.Update(e.sum, castagnoli, records[:n])
		dst = append(le.AppendUint32(le.AppendUint32(dst, uint32(n)), e.sum), records[:n]...)
		records = records[n:]
	}
	return dst
}

// Decoder checks one stream as it arrives, holding one frame at most. The zero
// value is ready. After an error it must not be used.
type Decoder struct {
	stage  stage
	buffer []byte
	filled int
	// length and claimed come from the head of the frame that is arriving.
	length       int
	claimed, sum uint32
}

type stage uint8

const (
	inPreamble stage = iota
	inHead
	inRecords
)

// NewDecoder returns a decoder that allocates nothing if buffer holds MaxFrameBytes.
func NewDecoder(buffer []byte) *Decoder { return &Decoder{buffer: buffer} }

// Space returns where the next bytes of the stream go. It is never empty.
func (d *Decoder) Space() []byte {
	wanted := [...]int{inPreamble: preambleBytes, inHead: frameHeadBytes, inRecords: d.length}[d.stage]
	d.buffer = slices.Grow(d.buffer[:d.filled], wanted-d.filled)[:wanted]
	return d.buffer[d.filled:]
}

// Advance says that n bytes of Space were filled. If they complete a frame it
// returns the records, which last until Space is next called.
func (d *Decoder) Advance(n int) (records []byte, err error) {
	d.filled += n
	if d.stage == inPreamble {
		if known := min(d.filled, len(magic)); string(d.buffer[:known]) != magic[:known] {
			return nil, ErrForeign
		}
	}
	if d.filled < len(d.buffer) {
		return nil, nil
	}
	d.filled = 0
	switch d.stage {
	case inPreamble:
		d.stage = inHead
		return nil, checkVersion(le.Uint32(d.buffer[len(magic):]))
	case inHead:
		length := le.Uint32(d.buffer)
		if length == 0 || length > MaxFrameBytes {
			return nil, fmt.Errorf("%w: a frame of %d bytes", ErrDamaged, length)
		}
		d.stage, d.length, d.claimed = inRecords, int(length), le.Uint32(d.buffer[4:])
		return nil, nil
	}
	d.stage = inHead
	d.sum = crc32.Update(d.sum, castagnoli, d.buffer)
	if d.sum != d.claimed {
		return nil, fmt.Errorf("%w: wrong checksum", ErrDamaged)
	}
	return d.buffer, nil
}

// BetweenFrames reports whether the stream could end here.
func (d *Decoder) BetweenFrames() bool { return d.stage == inHead && d.filled == 0 }

func checkVersion(version uint32) error {
	switch {
	case version > Version:
		return fmt.Errorf("%w: it has format %d, and this one reads up to %d", ErrNewer, version, Version)
	case version == 0:
		return fmt.Errorf("%w: format 0", ErrDamaged)
	}
	return nil
}

// Reader is a Decoder that waits for its input, and reads no further than it must.
type Reader struct {
	source  io.Reader
	decoder Decoder
}

// NewReader reads the stream in source.
func NewReader(source io.Reader) *Reader { return &Reader{source: source} }

// Next returns the records of the next frame, which last until the next call.
// It returns io.EOF if the source ends between frames.
func (r *Reader) Next() ([]byte, error) {
	for {
		n, readErr := r.source.Read(r.decoder.Space())
		records, err := r.decoder.Advance(n)
		switch {
		case records != nil || err != nil:
			return records, err
		case errors.Is(readErr, io.EOF) && !r.decoder.BetweenFrames():
			return nil, ErrCutShort
		case readErr != nil:
			return nil, readErr
		}
	}
}

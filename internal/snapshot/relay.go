package snapshot

import (
	"io"

	"github.com/quiver-cache/quiver/internal/record"
)

// Relay copies one stream, checking each frame before it is passed on, and reads
// nothing past its end. It tells progress of the items so far, and of about how
// many there are. It returns their number.
func Relay(dst io.Writer, source io.Reader, progress func(items, of uint64)) (items uint64, err error) {
	var (
		o       outline
		encoder record.Encoder
		frame   []byte
	)
	for reader := record.NewReader(source); !o.ended; progress(o.items, o.expected) {
		records, err := o.next(reader)
		if err == nil {
			frame = encoder.Append(frame[:0], records)
			_, err = dst.Write(frame)
		}
		if err != nil {
			return o.items, err
		}
	}
	return o.items, nil
}

// Verify reads a whole file as Relay would, and refuses anything after the stream.
func Verify(source io.Reader, progress func(items, of uint64)) error {
	if _, err := Relay(io.Discard, source, progress); err != nil {
		return err
	}
	return requireEnd(source)
}

func requireEnd(source io.Reader) error {
	if n, _ := source.Read(make([]byte, 1)); n > 0 {
		return errTrailing
	}
	return nil
}

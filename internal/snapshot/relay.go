package snapshot

import (
	"errors"
	"io"

	"github.com/quiver-cache/quiver/internal/record"
)

// Relay copies one stream, checking each frame before it is passed on, and reads
// nothing past its end. It tells progress of the items so far, and of about how
// many there are. It returns their number.
func Relay(dst io.Writer, source io.Reader, progress func(items, of uint64)) (items uint64, err error) {
	var (
		reader  = record.NewReader(source)
		encoder record.Encoder
		frame   []byte
		// claimed is what the header expects, and then what the end counted.
		claimed uint64
		ended   bool
	)
	control := func(c *record.Control) error {
		if c.Kind == record.Header || c.Kind == record.End {
			claimed, ended = c.Items, c.Kind == record.End
		}
		return nil
	}
	for !ended {
		records, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return items, record.ErrCutShort
		}
		if err != nil {
			return items, err
		}
		begun, err := record.Survey(records, control)
		if items += begun; err != nil {
			return items, err
		}
		if ended && items != claimed {
			return items, miscounted(items, claimed)
		}
		frame = encoder.Append(frame[:0], records)
		if _, err := dst.Write(frame); err != nil {
			return items, err
		}
		progress(items, claimed)
	}
	return items, nil
}

// Verify reads a whole file as Relay would, and refuses anything after the stream.
func Verify(source io.Reader, progress func(items, of uint64)) error {
	if _, err := Relay(io.Discard, source, progress); err != nil {
		return err
	}
	if n, _ := source.Read(make([]byte, 1)); n > 0 {
		return errTrailing
	}
	return nil
}

package snapshot

import (
	"io"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/record"
)

// Writer makes a dump of items that come from somewhere other than an engine.
type Writer struct {
	dst            io.Writer
	now            engine.Time
	encoder        record.Encoder
	records, frame []byte
	items          uint64
}

// NewWriter begins a dump of about so many items. Their expiry times are on a clock that shows now.
func NewWriter(dst io.Writer, now engine.Time, expected uint64) *Writer {
	return &Writer{dst: dst, now: now, records: record.AppendControl(nil, &record.Control{Kind: record.Header, Time: now, Items: expected})}
}

// Add takes the Key, Flags, Expiry and CAS of an item, and keeps neither it nor the value.
func (w *Writer) Add(item *engine.Item, value []byte) error {
	w.items++
	w.records = record.AppendChange(w.records, &engine.Change{Kind: engine.Stored, Key: item.Key, Item: *item, Value: [][]byte{value}})
	if len(w.records) < frameBytes {
		return nil
	}
	return w.flush()
}

// End completes the dump. Without it, a reader finds the stream cut short.
func (w *Writer) End() error {
	w.records = record.AppendControl(w.records, &record.Control{Kind: record.End, Time: w.now, Items: w.items})
	return w.flush()
}

func (w *Writer) flush() error {
	w.frame, w.records = w.encoder.Append(w.frame[:0], w.records), w.records[:0]
	_, err := w.dst.Write(w.frame)
	return err
}

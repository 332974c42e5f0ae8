package snapshot

import (
	"errors"
	"fmt"
	"io"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/record"
)

// maxPrefixBytes bounds what a stream can make a server remember. A server writes no more.
const maxPrefixBytes = 250

// outline checks that frames make up one whole dump, and keeps what its control
// records say. What expiry reads is settled before the first item.
type outline struct {
	// expected is about how many items there are, and items how many have begun.
	expected, items uint64
	started, ended  bool
	origin          origin

	// now is our time at the start, and ahead how far the source's was past it.
	// No item may gain life by that.
	now, ahead engine.Time
	// keepsFlushes says that the caller schedules the delayed flushes. Otherwise
	// they become expiry times, and so spare the items that the engine had.
	keepsFlushes bool
	flushes      record.FlushSchedule

	// flash, if set, is where the stream's stubs may have their values. NoFlash says why they have not.
	flash   Flash
	noFlash error
}

func (o *outline) newApplier(store engine.Engine, handle engine.Handle) *record.Applier {
	applier := record.NewApplier(store, handle)
	applier.Now, applier.Expiry, applier.WholeOnly = o.now, o.expiry, true
	if o.flash != nil {
		applier.Holds = o.flash.Holds
	}
	return applier
}

// next reads a frame and takes it in.
func (o *outline) next(reader *record.Reader) ([]byte, error) {
	records, err := reader.Next()
	if errors.Is(err, io.EOF) {
		return nil, record.ErrCutShort
	}
	if err != nil {
		return nil, err
	}
	return records, o.take(records)
}

func (o *outline) take(records []byte) error {
	if !o.started && record.Kind(records[0]) != record.Header {
		return damaged("it has no header")
	}
	if err := record.Survey(records, &o.items, o.control); err != nil || !o.ended {
		return err
	}
	for record.Size(records) < len(records) {
		records = records[record.Size(records):]
	}
	if record.Kind(records[0]) != record.End {
		return errTrailing
	}
	return nil
}

func damaged(why string) error { return fmt.Errorf("%w: %s", record.ErrDamaged, why) }

var errTrailing = damaged("something follows its end")

func (o *outline) control(c *record.Control) error {
	switch {
	case o.ended || c.Kind == record.Header && o.started:
		return damaged("it holds more than one stream")
	case c.Kind == record.Header:
		o.started, o.expected, o.ahead = true, c.Items, c.Time-min(c.Time, o.now)
		o.origin = originIn(c)
	case c.Kind == record.End && c.Items != o.items:
		return damaged(fmt.Sprintf("it has %d items, but says %d", o.items, c.Items))
	case c.Kind == record.End:
		o.ended = true
	case c.Kind == record.CASBound:
	case c.Kind == record.Position:
		return damaged("it belongs to replication")
	case c.Kind == record.FlashRegions && o.items > 0:
		return damaged("its flash is described too late")
	case c.Kind == record.FlashRegions:
		o.resumeFlash(c)
	case o.items > 0 || c.Time == engine.Never || len(c.Data) > maxPrefixBytes:
		return damaged("a delayed flush is malformed or out of place")
	case c.Kind == record.DelayedFlush:
		o.flushes.All = o.shift(c.Time)
	case !o.flushes.AddPrefix(c.Data, o.shift(c.Time)):
		return damaged("it has too many delayed flushes")
	}
	return nil
}

func (o *outline) resumeFlash(c *record.Control) {
	switch {
	case o.flash == nil:
		o.noFlash = errors.New("this server has no flash")
	case o.noFlash == nil:
		o.noFlash = o.flash.Resume(c)
	}
}

// shift turns a time of the source's into one of ours.
func (o *outline) shift(t engine.Time) engine.Time {
	if t == engine.Never || t == engine.Sticky {
		return t
	}
	return max(t-min(t, o.ahead), engine.Expired)
}

func (o *outline) expiry(key []byte, expiry engine.Time) engine.Time {
	expiry = o.shift(expiry)
	if o.flushes.All == engine.Never && len(o.flushes.Prefixes) == 0 {
		return expiry
	}
	for _, flush := range [...]engine.Time{o.flushes.All, o.flushes.Prefixes[string(engine.PrefixOf(key))]} {
		switch {
		case flush == engine.Never || o.keepsFlushes && !flush.Passed(o.now):
		case expiry == engine.Never || flush < expiry: // A sticky item too.
			expiry = flush
		}
	}
	return expiry
}

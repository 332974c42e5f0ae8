package snapshot

import (
	"fmt"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/record"
)

// These bound what a stream can make a server remember. A server writes no more.
const (
	maxDelayedPrefixes = 16384
	maxPrefixBytes     = 250
)

// Restore applies the frames of a dump to an engine.
type Restore struct {
	// Expected is about how many items the stream has, once its header has come.
	Expected uint64

	applier *record.Applier
	// keepsFlushes says that the caller schedules the delayed flushes. Otherwise
	// they become expiry times, and so spare the items that the engine had.
	keepsFlushes bool
	flushAll     engine.Time
	flushPrefix  map[string]engine.Time
	// ahead is how far the source's clock was past ours. No item may gain life by that.
	ahead          engine.Time
	started, ended bool
}

// NewRestore writes through one of the engine's handles. The caller must Close it.
func NewRestore(store engine.Engine, handle engine.Handle) *Restore {
	r := &Restore{applier: record.NewApplier(store, handle), flushPrefix: map[string]engine.Time{}}
	r.applier.WholeOnly, r.applier.Control = true, r.control
	return r
}

// Counts says what has become of the items so far.
func (r *Restore) Counts() record.Counts { return r.applier.Counts }

// Done reports whether the stream has ended, with every item accounted for.
func (r *Restore) Done() bool { return r.ended }

// Close deletes an item that has come only in part.
func (r *Restore) Close() { r.applier.Abandon() }

// Apply applies the records of one frame.
func (r *Restore) Apply(records []byte, now engine.Time) error {
	if !r.started && record.Kind(records[0]) != record.Header {
		return damaged("it has no header")
	}
	r.applier.Now = now
	if err := r.applier.Apply(records); err != nil {
		return err
	}
	if r.ended && !endsWithEnd(records) {
		return errTrailing
	}
	return nil
}

func endsWithEnd(records []byte) bool {
	for record.Size(records) < len(records) {
		records = records[record.Size(records):]
	}
	return record.Kind(records[0]) == record.End
}

func damaged(why string) error { return fmt.Errorf("%w: %s", record.ErrDamaged, why) }

func (r *Restore) control(c *record.Control) error {
	switch items := r.applier.Items; {
	case r.ended || c.Kind == record.Header && r.started:
		return damaged("it holds more than one stream")
	case c.Kind == record.Header:
		r.started, r.Expected, r.ahead = true, c.Items, c.Time-min(c.Time, r.applier.Now)
	case c.Kind == record.End && c.Items != items:
		return miscounted(items, c.Items)
	case c.Kind == record.End:
		r.ended = true
	case c.Kind == record.CASBound:
	case items > 0 || c.Time == engine.Never || len(c.Data) > maxPrefixBytes:
		return damaged("a delayed flush is malformed or out of place")
	case c.Kind == record.DelayedFlush:
		r.flushAll = r.shift(c.Time)
	case len(r.flushPrefix) == maxDelayedPrefixes:
		return damaged("it has too many delayed flushes")
	default:
		r.flushPrefix[string(c.Data)] = r.shift(c.Time)
	}
	if r.ahead > 0 || r.flushAll != engine.Never || len(r.flushPrefix) > 0 {
		r.applier.Expiry = r.expiry
	}
	return nil
}

// shift turns a time of the source's into one of ours.
func (r *Restore) shift(t engine.Time) engine.Time {
	if t == engine.Never || t == engine.Sticky {
		return t
	}
	return max(t-min(t, r.ahead), engine.Expired)
}

func (r *Restore) expiry(key []byte, expiry engine.Time) engine.Time {
	expiry = r.shift(expiry)
	for _, flush := range [...]engine.Time{r.flushAll, r.flushPrefix[string(engine.PrefixOf(key))]} {
		switch {
		case flush == engine.Never || r.keepsFlushes && !flush.Passed(r.applier.Now):
		case expiry == engine.Never || flush < expiry: // A sticky item too.
			expiry = flush
		}
	}
	return expiry
}

// delayedFlushes returns all that the stream had. One may have come due after
// some of its items were stored.
func (r *Restore) delayedFlushes() (flushes []record.Control) {
	if r.flushAll != engine.Never {
		flushes = append(flushes, record.Control{Kind: record.DelayedFlush, Time: r.flushAll})
	}
	for prefix, at := range r.flushPrefix {
		flushes = append(flushes, record.Control{Kind: record.DelayedPrefixFlush, Time: at, Data: []byte(prefix)})
	}
	return flushes
}

var errTrailing = damaged("something follows its end")

func miscounted(items, claimed uint64) error {
	return damaged(fmt.Sprintf("it has %d items, but says %d", items, claimed))
}

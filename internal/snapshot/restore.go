package snapshot

import (
	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/record"
)

// Restore applies the frames of a dump to an engine that is in use.
type Restore struct {
	outline outline
	applier *record.Applier
}

// NewRestore writes through one of the engine's handles, and only the keys that are wanted.
// The caller must Close it.
func NewRestore(store engine.Engine, handle engine.Handle, now engine.Time, wanted func(key []byte) bool) *Restore {
	r := &Restore{outline: outline{now: now}}
	r.applier = r.outline.newApplier(store, handle)
	r.applier.Wanted = wanted
	return r
}

// AddOnly makes it leave alone the keys that the engine has. It must come before the first frame.
func (r *Restore) AddOnly() { r.applier.AddOnly = true }

// Apply applies the records of one frame.
func (r *Restore) Apply(records []byte) error {
	if err := r.outline.take(records); err != nil {
		return err
	}
	return r.applier.Apply(records)
}

// Counts says what has become of the items so far.
func (r *Restore) Counts() record.Counts { return r.applier.Counts }

// Done reports whether the stream has ended, with every item accounted for.
func (r *Restore) Done() bool { return r.outline.ended }

// Close deletes an item that has come only in part.
func (r *Restore) Close() { r.applier.Abandon() }

// DraftBytes is [record.Applier.DraftBytes].
func (r *Restore) DraftBytes() int { return r.applier.DraftBytes() }

package jobs

import "github.com/quiver-cache/quiver/engine"

// ScrubStatus counts the items that a scrub has met, and those that it removed.
type ScrubStatus struct {
	Visited, Cleaned int64
	// Stale says that it also removes keys which belong to other nodes.
	Stale bool
}

// StartScrub starts freeing expired and flushed items, or returns ErrBusy.
func (r *Runner) StartScrub() error {
	j := &r.scrub
	ctx, err := j.begin(r, ScrubStatus{})
	if err != nil {
		return err
	}
	j.background(r, "scrub", func() error {
		var live, dead int64
		return j.sweep(ctx, r.engine, int(r.ScrubCount.Load()), func(*engine.Item) { live++ }, func(reclaimed int) error {
			dead += int64(reclaimed)
			j.update(func(s *ScrubStatus) { *s = ScrubStatus{Visited: live + dead, Cleaned: dead} })
			return nil
		})
	})
	return nil
}

// Scrub describes the latest scrub.
func (r *Runner) Scrub() (Run, ScrubStatus) { return r.scrub.read() }

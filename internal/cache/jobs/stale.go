package jobs

import (
	"bytes"

	"github.com/quiver-cache/quiver/engine"
)

// StartStaleScrub is StartScrub that also deletes the keys for which stale is
// true. It asks outside the engine's locks.
func (r *Runner) StartStaleScrub(stale func(key []byte) bool) error {
	j := &r.scrub
	status := ScrubStatus{Stale: true}
	ctx, err := j.begin(r, status)
	if err != nil {
		return err
	}
	j.background(r, "scrub", func() error {
		var keys [][]byte
		var item engine.Item
		req := engine.Request{Options: engine.AnyType}
		err := j.sweep(ctx, r.engine, int(r.ScrubCount.Load()), func(item *engine.Item) { keys = append(keys, bytes.Clone(item.Key)) }, func(reclaimed int) error {
			status.Visited += int64(len(keys) + reclaimed)
			status.Cleaned += int64(reclaimed)
			for _, req.Key = range keys {
				if stale(req.Key) && j.handle.Delete(&req, &item) == engine.OK {
					status.Cleaned++
				}
			}
			keys = keys[:0]
			j.update(func(s *ScrubStatus) { *s = status })
			return nil
		})
		r.log.Info().Int64("visited", status.Visited).Int64("cleaned", status.Cleaned).Msg("scrubbed the keys that have moved")
		return err
	})
	return nil
}

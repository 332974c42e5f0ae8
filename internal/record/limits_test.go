package record

import (
	"errors"
	"testing"

	"github.com/quiver-cache/quiver/engine"
)

func TestRaiseGoesAsFarAsItCanAndSparesLaterChanges(t *testing.T) {
	const capacity = 150
	limits := engine.Limits{MemoryBytes: 100, StickyBytes: 10, MaxElementBytes: 5}
	change := ChangeLimits(func(edit func(*engine.Limits) error) error {
		edited := limits
		if edit(&edited) != nil || edited.MemoryBytes > capacity {
			return errors.New("refused")
		}
		limits = edited
		return nil
	})
	putBack := change.Raise(engine.Limits{MemoryBytes: 500, StickyBytes: 20, MaxElementBytes: 1})
	if want := (engine.Limits{MemoryBytes: capacity, LastingBytes: 100, StickyBytes: 20, MaxElementBytes: 5}); limits != want {
		t.Errorf("raised to %+v, want %+v", limits, want)
	}
	limits.StickyBytes = 30
	putBack()
	if want := (engine.Limits{MemoryBytes: 100, StickyBytes: 30, MaxElementBytes: 5}); limits != want {
		t.Errorf("put back %+v, want %+v", limits, want)
	}
}

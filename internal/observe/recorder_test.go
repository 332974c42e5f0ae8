package observe

import (
	"testing"

	"github.com/quiver-cache/quiver/internal/observe/events"
	"github.com/quiver-cache/quiver/internal/observe/stats"
)

func TestSampleIsBoundedAndUnbiased(t *testing.T) {
	const perSecond, seconds = 500_000, 8
	const now = 1000
	w := &Recorder{HotKeys: new(stats.HotKeys), events: new(events.Bus)}
	keys := [][]byte{[]byte("hot"), []byte("hot"), []byte("hot"), []byte("warm")}
	for second := range seconds {
		for i := range perSecond {
			if w.Observed(0) {
				w.Sample(keys[i%len(keys)], now)
			}
		}
		// Only the first second, which starts by taking everything, may take more.
		if limit := int64(samplesPerSecond * max(2, 12-12*second)); w.samples > limit {
			t.Errorf("%d samples in second %d", w.samples, second)
		}
		w.Tick()
	}
	hottest, total := stats.Hottest([]*stats.HotKeys{w.HotKeys}, 1, now)
	if ratio := float64(total) / (perSecond * seconds); ratio < 0.9 || ratio > 1.1 {
		t.Errorf("the estimate of all requests is %.2f of the truth", ratio)
	}
	if share := float64(hottest[0].Requests) / float64(total); share < 0.68 || share > 0.82 {
		t.Errorf("%s has a share of %.2f", hottest[0].Key, share)
	}
	w.Tick()
	if !w.Observed(0) {
		t.Error("after a quiet second the next operation is not sampled")
	}
}

package protocol

import (
	"testing"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/observe/stats"
	"github.com/quiver-cache/quiver/internal/security/auth"
)

func TestSampleIsBoundedAndUnbiased(t *testing.T) {
	const perSecond, seconds = 500_000, 8
	w := &Worker{Server: new(Server), HotKeys: new(stats.HotKeys), Now: 1000}
	keys := [][]byte{[]byte("hot"), []byte("hot"), []byte("hot"), []byte("warm")}
	for second := range seconds {
		for i := range perSecond {
			if w.observed(0) {
				w.sample(keys[i%len(keys)])
			}
		}
		// Only the first second, which starts by taking everything, may take more.
		if limit := int64(samplesPerSecond * max(2, 12-12*second)); w.sampler.samples > limit {
			t.Errorf("%d samples in second %d", w.sampler.samples, second)
		}
		w.sampler.tick()
	}
	hottest, total := stats.Hottest([]*stats.HotKeys{w.HotKeys}, 1, w.Now)
	if ratio := float64(total) / (perSecond * seconds); ratio < 0.9 || ratio > 1.1 {
		t.Errorf("the estimate of all requests is %.2f of the truth", ratio)
	}
	if share := float64(hottest[0].Requests) / float64(total); share < 0.68 || share > 0.82 {
		t.Errorf("%s has a share of %.2f", hottest[0].Key, share)
	}
	w.sampler.tick()
	if !w.observed(0) {
		t.Error("after a quiet second the next operation is not sampled")
	}
}

type idleHandle struct{ engine.Handle }

func (idleHandle) Get(*engine.Request, *engine.Item) engine.Status { return engine.OK }

// BenchmarkGet measures what a session adds to an engine that does nothing.
func BenchmarkGet(b *testing.B) {
	server := &Server{Config: new(config.Default())}
	s := &Session{Worker: &Worker{Server: server, Engine: idleHandle{}, HotKeys: new(stats.HotKeys)}, Role: auth.Full}
	req, item := &engine.Request{Key: []byte("key")}, new(engine.Item)
	for b.Loop() {
		s.Get(req, item)
	}
}

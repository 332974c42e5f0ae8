//go:build !race

package sizing

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/engine/slab"
	"github.com/quiver-cache/quiver/internal/tests/must"
)

// lookAside runs a Zipf load that stores what it misses, and returns the real hit ratio.
func lookAside(t *testing.T, r *rig) float64 {
	const requests = 400_000
	store, err := slab.New(engine.Config{Limits: r.model.limits, Now: start, Workers: 1})
	must.Succeed(t, err)
	defer store.Close()
	h, value, hits := store.NewHandle(), make([]byte, 1000), 0
	ids := rand.NewZipf(rand.New(rand.NewPCG(1, 1)), 1.01, 100, 200_000)
	for range requests {
		id := int(ids.Uint64())
		req, item, draft := engine.Request{Key: keyOf(id)}, engine.Item{}, engine.Draft{}
		if h.Get(&req, &item) == engine.OK {
			hits++
			r.note(Hit, id, item.Bytes, engine.Never)
			continue
		}
		r.note(Miss, id, 0, 0)
		size := 250 << (id % 3)
		if h.Allocate(&req, size, &draft) != engine.OK || draft.Fill(h, value[:size]) != engine.OK || h.Store(&req, &draft, &item) != engine.OK {
			t.Fatal("a store has failed")
		}
		r.note(Stored, id, item.Bytes, engine.Never)
	}
	return float64(hits) / requests
}

func TestEstimatesAreNearRealRuns(t *testing.T) {
	const memoryBytes = 12 << 20
	r := newRig(memoryBytes)
	present := lookAside(t, r)
	estimate := r.estimate()
	for size, factor := range Factors[:sizes-1] {
		want := present
		if factor != 1 {
			want = lookAside(t, newRig(int64(factor*memoryBytes)))
		}
		if got := estimate.HitRatios[size]; math.Abs(got-want) > 0.03 {
			t.Errorf("with %v times the memory: estimated %.3f, and it is %.3f", factor, got, want)
		}
	}
}

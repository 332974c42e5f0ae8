package sizing

import (
	"fmt"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/quiver-cache/quiver/engine"
)

const start engine.Time = 1_000_000

// rig feeds an estimator. Its hashes are the same in every run.
type rig struct {
	*Estimator
	sampler Sampler
	now     engine.Time
}

func newRig(memoryBytes int64) *rig {
	e := New(engine.DefaultLimits(memoryBytes), start)
	return &rig{e, e.NewSampler(), start}
}

func keyOf(id int) []byte { return fmt.Appendf(nil, "key:%d", id) }

func (r *rig) note(kind Kind, id, bytes int, expiry engine.Time) {
	key := keyOf(id)
	if kind == Hit || kind == Miss {
		r.sampler.Count(kind == Hit)
	}
	if hash := crc32.ChecksumIEEE(key) * 0x9e3779b1; r.sampler.Wants(hash) {
		r.sampler.Add(kind, key, &engine.Item{Hash: hash, Bytes: bytes, Expiry: expiry}, r.now)
	}
}

func (r *rig) estimate() Estimate {
	r.sampler.Flush(r.now)
	return r.Estimate()
}

// The keys take 1.5 times the memory, and the real cache misses all of them each time.
func TestOnlyEvictionsAreBlamedOnMemory(t *testing.T) {
	const keys = 24 << 10
	for name, c := range map[string]struct {
		lifetime engine.Time
		between  func(*rig)
		want     float64
	}{
		"evicted": {0, func(*rig) {}, 1},
		"expired": {5, func(*rig) {}, 0},
		"flushed": {0, func(r *rig) { r.Flushed() }, 0},
		"prefix":  {0, func(r *rig) { r.PrefixFlushed([]byte("key"), r.now) }, 0},
		"deleted": {0, func(r *rig) {
			for id := range keys {
				r.note(Removed, id, 0, 0)
			}
		}, 0},
		"shortened by a touch": {0, func(r *rig) {
			for id := range keys {
				r.note(MissedTouch, id, 0, r.now+5)
			}
		}, 0},
		"lengthened by a touch": {5, func(r *rig) {
			for id := range keys {
				r.note(MissedTouch, id, 0, engine.Never)
			}
		}, 1},
		// A larger cache would have hit, so its items would not have been stored again.
		"expired after a refill": {15, func(r *rig) {
			r.now += 10
			for id := range keys {
				r.note(Miss, id, 0, 0)
				r.note(Stored, id, 1000, r.now+15)
			}
		}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			r, expiry := newRig(16<<20), engine.Never
			if c.lifetime != 0 {
				expiry = start + c.lifetime
			}
			for id := range keys {
				r.note(Stored, id, 1000, expiry)
			}
			c.between(r)
			r.now += 10
			r.estimate()
			r.Reset()
			for id := range keys {
				r.note(Miss, id, 0, 0)
				r.note(Stored, id, 1000, engine.Never)
			}
			if got := r.estimate(); !got.Ready || math.Abs(got.HitRatios[sizes-1]-c.want) > 0.05 {
				t.Errorf("got %+v, want %v with the most memory", got, c.want)
			}
		})
	}
}

func TestNoEstimateFromTooLittle(t *testing.T) {
	r := newRig(16 << 20)
	read := func(keys, times int) {
		for i := range keys * times {
			r.note(Hit, i%keys, 100, engine.Never)
		}
	}
	for _, step := range []struct {
		name  string
		do    func()
		ready bool
	}{
		{"at the start", func() {}, false},
		{"after many reads of few keys", func() { read(200, 200) }, false},
		{"after many keys", func() { read(20_000, 1) }, true},
		{"after a reset", r.Reset, false},
		{"after more reads", func() { read(20_000, 1) }, true},
		{"after a change of the limit", func() { r.SetLimits(engine.DefaultLimits(32 << 20)) }, false},
		{"after more reads", func() { read(20_000, 1) }, true},
		{"after an idle hour", func() { r.now += halfLifeSeconds }, false},
	} {
		step.do()
		if got := r.estimate(); got.Ready != step.ready {
			t.Errorf("%s: got %+v", step.name, got)
		}
	}
}

func TestTheRateFollowsTheNumberOfKeys(t *testing.T) {
	r := newRig(1 << 30)
	for id := range 400_000 {
		r.note(Stored, id, 100, engine.Never)
	}
	if m := &r.model; m.threshold > maxThreshold/2 || m.keys.count < maxKeys*3/4 {
		t.Errorf("one key in %.0f is sampled, and there are %d", m.weight, m.keys.count)
	}
	r.Flushed()
	for range 3 {
		r.now += sparseSeconds
		r.estimate()
	}
	if r.model.threshold != maxThreshold {
		t.Errorf("one key in %.0f is sampled in an empty cache", r.model.weight)
	}
}

func TestABusyEstimatorCostsEventsOnly(t *testing.T) {
	r := newRig(16 << 20)
	r.mu.Lock()
	for id := range 100 * maxEvents {
		r.note(Miss, id, 0, 0)
	}
	r.mu.Unlock()
	if got := r.estimate(); got.SampledReads != maxEvents {
		t.Errorf("got %+v, want %d reads", got, maxEvents)
	}
}

func TestRandomEventsKeepTheModelWhole(t *testing.T) {
	for seed := range uint64(4) {
		random := rand.New(rand.NewPCG(seed, 0))
		r := newRig(1 << (20 + 4*seed))
		for step := range 60_000 {
			item := engine.Item{Bytes: 1 << random.IntN(22)}
			if random.IntN(4) == 0 {
				item.Expiry = r.now + engine.Time(random.IntN(5))
			}
			id := random.IntN(30_000)
			item.Hash = uint32(id) * (maxThreshold / 30_000)
			r.sampler.Add(Kind(random.IntN(int(Removed)+1)), keyOf(id), &item, r.now)
			if step%5000 == 0 {
				r.now++
				r.model.check(t)
			}
		}
	}
}

func (m *model) check(t *testing.T) {
	t.Helper()
	for size := range m.caches {
		c := &m.caches[size]
		var queued, held, bytes int64
		for _, q := range []queue{c.probation, c.main} {
			for k := q.first; k != 0; k = c.links[k].next {
				queued++
			}
		}
		m.keys.each(func(k ref) {
			key := m.keys.at(k)
			if m.keys.find(key.id) != k {
				t.Fatalf("key %d cannot be found", k)
			}
			if key.places[size].held() {
				held, bytes = held+1, bytes+int64(key.bytes)
			}
		})
		if queued != held || int(held) != c.probation.length+c.main.length || bytes != c.bytes {
			t.Fatalf("miniature %d has queued %d of %d keys, and counts %d of %d bytes", size, queued, held, c.bytes, bytes)
		}
	}
}

package slab

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/quiver-cache/quiver/engine"
)

// BenchmarkWorkers runs batches of 16 requests, as workers do for
// pipelining clients. Its time is per request, over all goroutines.
func BenchmarkWorkers(b *testing.B) {
	const batch, keyBytes = 16, 20
	for _, c := range []struct{ keys, setPercent int }{{1_000_000, 10}, {1, 0}, {1, 10}} {
		f, keyCount := newFixture(b, 1<<30, 2), c.keys
		var keys []byte
		for id := range keyCount {
			keys = append(keys, keyOf(id)...)
			f.set(keyOf(id), 100)
		}
		for _, workers := range []int{1, 2} {
			b.Run(fmt.Sprintf("keys=%d/sets=%d%%/workers=%d", keyCount, c.setPercent, workers), func(b *testing.B) {
				var group sync.WaitGroup
				for range workers {
					group.Go(func() {
						own := &fixture{TB: b, handle: f.NewHandle().(*handle)}
						var chosen [batch][]byte
						for range b.N / batch / workers {
							for i := range chosen {
								chosen[i] = keys[rand.IntN(keyCount)*keyBytes:][:keyBytes]
							}
							own.serve(chosen[:], c.setPercent)
						}
					})
				}
				group.Wait()
			})
		}
	}
}

func (f *fixture) serve(keys [][]byte, setPercent int) {
	f.Prefetch(keys)
	for _, key := range keys {
		if rand.IntN(100) < setPercent {
			f.set(key, 100)
		} else if f.req = (engine.Request{Key: key}); f.Get(&f.req, &f.item) != engine.OK {
			f.Error("a key is lost")
		}
	}
}

// BenchmarkEviction stores new keys in a full cache.
func BenchmarkEviction(b *testing.B) {
	f := newFixture(b, 256<<20, 1)
	key := keyOf(0)
	store := func() {
		for i := len(key) - 1; ; i-- {
			key[i]++
			if key[i] <= '9' {
				break
			}
			key[i] = '0'
		}
		f.set(key, 32+rand.IntN(200))
	}
	for range 2_000_000 {
		store()
	}
	for b.Loop() {
		store()
	}
}

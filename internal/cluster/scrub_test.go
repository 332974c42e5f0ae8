package cluster

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/quiver-cache/quiver/internal/cache/jobs"
	"github.com/quiver-cache/quiver/internal/cluster/ring"
)

func TestWhenAScrubStarts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const delay = 10 * time.Second
		var mu sync.Mutex
		var starts []int
		began, busy := time.Now(), 0
		s := &scrubber{start: func(func([]byte) bool) error {
			mu.Lock()
			defer mu.Unlock()
			if busy > 0 {
				busy--
				return jobs.ErrBusy
			}
			starts = append(starts, int(time.Since(began).Seconds()))
			return nil
		}}
		at := func(second int, members ...string) {
			time.Sleep(time.Until(began.Add(time.Duration(second) * time.Second)))
			s.setRing("a", members, delay)
		}
		at(0, "a")
		at(100, "a", "b")
		at(105, "a", "b", "c") // The latest join counts.
		at(200, "a", "c")      // A departure moves no key away.
		at(300, "a", "d")      // The size is the same, but d is new.
		at(305, "d", "a")
		at(400, "a", "d", "e")
		at(405, "d", "e") // Off the ring, every key would go.
		at(500, "a", "d", "e")
		mu.Lock()
		busy = 2
		mu.Unlock()
		at(600, "a")
		mu.Lock()
		defer mu.Unlock()
		if want := []int{115, 310, 512}; !slices.Equal(starts, want) {
			t.Errorf("scrubs started at %v, want %v", starts, want)
		}
	})
}

func TestWhichKeysAreStale(t *testing.T) {
	members := []string{"a", "b", "c"}
	for _, shardKey := range []bool{false, true} {
		s := &scrubber{shardKey: shardKey}
		s.setRing("a", members, time.Hour)
		plain := ring.New(members, false)
		for i := range 200 {
			key, placed := fmt.Sprintf("user:{%d}:cart", i), fmt.Sprint(i)
			if !shardKey {
				placed = key
			}
			if got, want := s.stale([]byte(key)), plain.Owner(placed) != "a"; got != want {
				t.Errorf("shard key %v: %s is stale: %v", shardKey, key, got)
			}
			if s.stale([]byte("arcus:" + key)) {
				t.Errorf("arcus:%s is not spared", key)
			}
		}
		s.suspend()
		for i := range 200 {
			if s.stale(fmt.Append(nil, i)) {
				t.Fatal("a node that is off the ring finds a key stale")
			}
		}
	}
}

package replication

import (
	"fmt"
	"testing"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/record/recordtest"
)

func TestAFirstCopyHoldsAllThatItsMasterDoes(t *testing.T) {
	for name, c := range map[string]struct {
		noEviction bool
		fill       func(store engine.Engine, seed uint64)
	}{
		"-M": {true, func(store engine.Engine, seed uint64) { recordtest.FillUp(store, seed, engine.Never) }},
		"-g": {false, func(store engine.Engine, seed uint64) { recordtest.FillUp(store, seed, engine.Sticky) }},
		// A master has such a collection after loading a snapshot.
		"a collection beyond the limits": {false, func(store engine.Engine, seed uint64) {
			flags := store.Limits()
			_ = store.SetLimits(engine.DefaultLimits(32 << 20))
			recordtest.Fill(store.NewHandle(), "large", engine.Type(1+seed%4), 1500, 2000)
			_ = store.SetLimits(flags)
		}},
	} {
		for seed := range uint64(5) {
			t.Run(fmt.Sprint(name, "/", seed), func(t *testing.T) {
				flags := func(cfg *config.Config) {
					cfg.Limits.MemoryBytes, cfg.Limits.StickyBytes, cfg.NoEviction = 6<<20, 2<<20, c.noEviction
					if name != "-M" && name != "-g" {
						cfg.Limits.MaxElementBytes, cfg.Limits.MaxElements = 1000, [engine.Types]int{0, 100, 100, 100, 100}
					}
				}
				master, replica := startNode(t, flags), startNode(t, flags)
				c.fill(master.Engine, seed)
				master.lead(1, lineage{}, nil)
				replica.follow(master, 1)
				master.settle(1)
				want := master.contents()
				if len(want) == 0 {
					t.Fatal("the master holds nothing")
				}
				want.RequireEqual(t, replica.contents())
				if got, want := replica.Engine.Limits(), master.Engine.Limits(); got != want {
					t.Errorf("the copy left the limits %+v, want %+v", got, want)
				}
			})
		}
	}
}

func TestASmallerReplicaLeavesOutACollectionLargerThanItself(t *testing.T) {
	master := startNode(t)
	replica := startNode(t, func(cfg *config.Config) { cfg.Limits.MemoryBytes, cfg.Limits.StickyBytes = 3<<20, 0 })
	recordtest.Fill(master.handle(), "large", engine.List, 2000, 2000)
	master.lead(1, lineage{}, nil)
	replica.follow(master, 1)
	master.settle(1)
	if held, limit := len(replica.contents()), replica.Engine.Limits().MemoryBytes; held != 0 || limit != 3<<20 {
		t.Errorf("the replica holds %d keys under a limit of %d bytes", held, limit)
	}
}

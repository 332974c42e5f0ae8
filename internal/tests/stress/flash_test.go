package stress

import (
	"testing"

	"github.com/anishathalye/porcupine"

	"github.com/quiver-cache/quiver/internal/cache/flash/flashtest"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/server"
	"github.com/quiver-cache/quiver/internal/tests/servertest"
)

// lossy is the model of a cache whose disk loses data: an item may go at any time, and is then gone for every command.
var lossy = (&porcupine.NondeterministicModel{
	Partition: sequential.Partition,
	Init:      func() []any { return []any{sequential.Init()} },
	Step: func(state, input, output any) (next []any) {
		for _, from := range []any{state, sequential.Init()} {
			if ok, to := sequential.Step(from, input, output); ok {
				next = append(next, to)
			}
		}
		return next
	},
	Equal: sequential.Equal,
}).ToModel()

func TestHistoriesAreLinearizableOnFlash(t *testing.T) {
	const enoughReads, mostRounds = 500, 300
	for name, c := range map[string]struct {
		faults flashtest.Faults
		model  porcupine.Model
	}{
		"a disk that reports its failures": {flashtest.Faults{Uncached: 2, Slow: 20, FailedWrites: 300}, sequential},
		"a disk that loses data":           {flashtest.Faults{Uncached: 2, Slow: 20, FailedWrites: 300, TornWrites: 10, FailedReads: 20}, lossy},
	} {
		t.Run(name, func(t *testing.T) {
			s := servertest.Start(t, func(cfg *config.Config, opts *server.Options) {
				cfg.Workers, cfg.Flash.RestoreRate = 4, 2
				servertest.UseRestlessFlash(cfg, opts, flashtest.NewDisk(c.faults, *seed), 256<<10)
			})
			tier := s.Cache.Flash()
			for round := 0; round < *rounds || tier.Stats().Hits < enoughReads; round++ {
				if history := record(t, s.Addr(), plainKey, *seed+uint64(round)); !porcupine.CheckOperations(c.model, history) {
					t.Fatalf("seed %d:\n%s", *seed+uint64(round), impasse(history))
				}
				if round == *rounds+mostRounds {
					t.Fatalf("too little has been read from flash: %+v", tier.Stats())
				}
				s.Engine.Flush()
			}
			if lost := tier.Stats().ReadMisses; (lost > 0) != (c.faults.FailedReads > 0) {
				t.Errorf("%d values were lost", lost)
			}
		})
	}
}

package study

import (
	"context"
	"errors"
	"time"

	"github.com/quiver-cache/quiver/bench/internal/load"
	"github.com/quiver-cache/quiver/bench/internal/server"
	"github.com/quiver-cache/quiver/bench/internal/workload"
)

const evictingMiB = 64

// A server's clock is rounded to a second and updated once a second, so it may
// reach a moment this much early or late.
const early, late = time.Second, 2 * time.Second

// A scenario is a workload, and the state of the cache in which it runs.
type scenario struct {
	spec workload.Spec
	mib  int
	plan load.Plan
}

func (lab *Lab) scenario(name string, rate float64) scenario {
	s := scenario{spec: lab.Mix, plan: load.Plan{Rate: rate, Duration: lab.Latency.Window}}
	room := lab.Mix
	switch name {
	case "evicting": // The cache starts overfull, and every set adds a key.
		s.spec.Keys = evictingMiB << 20 / (workload.KeyBytes + s.spec.Sizes.Max())
		s.spec.SetPercent, s.spec.NewKeys, s.spec.MayMiss, s.mib = 50, true, true, evictingMiB
		return s
	case "growing": // The items more than double, so an index that doubles must grow.
		s.spec.Keys = max(1, int(0.8*rate*s.plan.Duration.Seconds()))
		s.spec.SetPercent, s.spec.NewKeys = 90, true
		room.Keys = 3 * s.spec.Keys
	case "expiring":
		room.Keys += lab.Latency.Expiring
	}
	s.mib = max(1024, room.MiB())
	return s
}

// runScenario uses a fresh server, since a scenario changes the state that it needs.
func (lab *Lab) runScenario(ctx context.Context, c server.Command, name string, rate float64) (result load.Result, err error) {
	s := lab.scenario(name, rate)
	err = lab.withServer(ctx, c, server.Settings{MiB: s.mib, Connections: s.spec.Connections}, func(p *server.Process) error {
		fill, err := p.Send(ctx, s.spec.Fill())
		if err != nil {
			return err
		}
		pool, err := p.Open(ctx, s.spec.Connections, len(lab.ClientCPUs), s.spec.Mix)
		if err != nil {
			return err
		}
		defer pool.Close()
		if name == "expiring" {
			result, err = lab.runExpiring(ctx, p, pool, s, fill.Elapsed)
			return err
		}
		if err := warmUp(ctx, pool, s, lab.RoundTime/2); err != nil {
			return err
		}
		result, err = pool.Run(ctx, s.plan)
		return err
	})
	return result, err
}

// warmUp makes the server accept the connections and give them buffers, with too
// few requests to change the state of the cache.
func warmUp(ctx context.Context, pool *load.Pool, s scenario, d time.Duration) error {
	rate := min(s.plan.Rate, float64(4*s.spec.Connections)/d.Seconds())
	_, err := pool.Run(ctx, load.Plan{Rate: rate, Duration: d})
	return err
}

// storeExpiring stores items that expire shortly after the last is stored. It must
// choose that moment beforehand, so it starts again if its estimate was too low.
func storeExpiring(ctx context.Context, p *server.Process, items workload.Items, estimate time.Duration) (time.Time, error) {
	const margin = 200 * time.Millisecond
	for range 3 {
		moment := time.Now().Add(estimate*5/4 + margin + early).Truncate(time.Second).Add(time.Second)
		items.Exptime = int(moment.Unix())
		stored, err := p.Send(ctx, items.Store())
		if err != nil || time.Until(moment) >= early {
			return moment, err
		}
		estimate = stored.Elapsed * 3 / 2
	}
	return time.Time{}, errors.New("storing the items took longer at each attempt: the machine is too busy")
}

// runExpiring stores items that share a moment of expiry, and measures across it.
// The mix never touches them: it is the server's own reclaiming that is felt.
func (lab *Lab) runExpiring(ctx context.Context, p *server.Process, pool *load.Pool, s scenario, fillTime time.Duration) (load.Result, error) {
	const samples = 100
	items := workload.Items{First: workload.MaxKeys, Count: lab.Latency.Expiring, Sizes: s.spec.Sizes}
	estimate := time.Duration(float64(fillTime) * float64(items.Count) / float64(s.spec.Keys))
	moment, err := storeExpiring(ctx, p, items, estimate)
	if err != nil {
		return load.Result{}, err
	}
	before, err := p.Send(ctx, items.Sample(1+items.Count/samples))
	if err != nil {
		return load.Result{}, err
	}
	if before.Misses > 0 {
		return load.Result{}, errors.New("items were gone before the run began: the server dropped them, or its clock is wrong")
	}
	if err := warmUp(ctx, pool, s, max(time.Until(moment)-early, time.Millisecond)); err != nil {
		return load.Result{}, err
	}
	s.plan.Duration += early + late
	result, err := pool.Run(ctx, s.plan)
	if err != nil {
		return result, err
	}
	after, err := p.Send(ctx, items.Sample(1+items.Count/samples))
	if err == nil && after.Hits > 0 {
		err = errors.New("items had not expired when the run ended")
	}
	return result, err
}

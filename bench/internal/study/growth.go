package study

import (
	"context"

	"github.com/quiver-cache/quiver/bench/internal/load"
	"github.com/quiver-cache/quiver/bench/internal/report"
	"github.com/quiver-cache/quiver/bench/internal/server"
	"github.com/quiver-cache/quiver/bench/internal/workload"
)

// GrowthOptions are the sizes at which to price a request, smallest first.
type GrowthOptions struct{ Items, Connections []int }

// Grow measures what a request costs as the items, and then the connections, multiply.
func (lab *Lab) Grow(ctx context.Context) ([]*report.Table, error) {
	items, err := lab.grow(ctx, "items", lab.Growth.Items, func(n int) workload.Spec {
		spec := lab.Mix
		spec.Keys, spec.Sizes = n, workload.Size(32)
		return spec
	})
	if err != nil {
		return nil, err
	}
	connections, err := lab.grow(ctx, "connections", lab.Growth.Connections, func(n int) workload.Spec {
		spec := lab.Mix
		spec.Connections, spec.Depth = n, 1
		return spec
	})
	return append(items, connections...), err
}

func (lab *Lab) grow(ctx context.Context, what string, counts []int, specAt func(int) workload.Spec) ([]*report.Table, error) {
	cost := newTable(lab.Servers, report.Table{
		Name: "growth-" + what, Title: "Cost of a request by " + what, Unit: "nanoseconds of server CPU", RowName: what,
		Better: report.Lower, Chart: report.Chart{Bars: true},
	})
	rise := newTable(lab.Servers, report.Table{
		Name: "growth-" + what + "-ratio", Title: "Rise in cost by " + what, RowName: what,
		Unit: "times the cost at " + report.Short(float64(counts[0])),
	})
	for _, c := range lab.Servers {
		costs, err := lab.costs(ctx, c, counts, specAt)
		if err != nil {
			return nil, err
		}
		for i, count := range counts {
			for n, nanos := range costs[i] {
				label := report.Short(float64(count))
				cost.Add(label, float64(count), c.Name, nanos)
				if i > 0 {
					rise.Add(label, float64(count), c.Name, nanos/costs[0][n])
				}
			}
		}
	}
	cost.Notef("The first row: %v.", specAt(counts[0]))
	cost.Notef("Rounds interleave one server's sizes, so a server's own rise is more exact than a ratio between servers.")
	if len(counts) == 1 {
		return []*report.Table{cost}, nil
	}
	return []*report.Table{cost, rise}, nil
}

// costs returns nanoseconds per request by count and round. It takes one
// server at a time, since all servers at their largest may not fit in memory.
func (lab *Lab) costs(ctx context.Context, c server.Command, counts []int, specAt func(int) workload.Spec) ([][]float64, error) {
	var all subjects
	defer all.stop()
	for _, count := range counts {
		if err := lab.prepare(ctx, &all, c, specAt(count), 0); err != nil {
			return nil, err
		}
	}
	// Longer rounds let each of many connections be used more than once.
	costs, plan := make([][]float64, len(counts)), load.Plan{Depth: specAt(counts[0]).Depth, Duration: 2 * lab.RoundTime}
	return costs, lab.interleave(ctx, c.Name, all, lab.fewerRounds(), plan, func(i int, r round) {
		costs[i] = append(costs[i], 1e9/r.perCPUSecond())
	})
}

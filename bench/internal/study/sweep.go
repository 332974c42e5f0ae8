package study

import (
	"context"
	"slices"
	"strconv"

	"github.com/quiver-cache/quiver/bench/internal/load"
	"github.com/quiver-cache/quiver/bench/internal/report"
	"github.com/quiver-cache/quiver/bench/internal/server"
)

// goodEnough is the share of the best throughput for which more workers are not worth having.
const goodEnough = 0.95

// Sweep measures throughput at each number of workers, and recommends one.
func (lab *Lab) Sweep(ctx context.Context) ([]*report.Table, error) {
	if err := lab.require("{threads}"); err != nil {
		return nil, err
	}
	t := newTable(lab.Servers, report.Table{
		Name: "sweep", Title: "Throughput by workers", Unit: perSecond, RowName: "workers",
		Better: report.Higher, Chart: report.Chart{Lines: true, LogX: true},
	})
	counts := lab.Workers
	if len(counts) == 0 {
		counts = workerCounts(len(lab.ServerCPUs))
	}
	for _, count := range counts {
		t.Row(strconv.Itoa(count), float64(count))
	}
	for _, c := range lab.Servers {
		if err := lab.sweep(ctx, t, c, counts); err != nil {
			return nil, err
		}
	}
	t.Notef("%v.", lab.Mix)
	lab.notePlacement(t)
	if slices.Max(counts) > len(lab.ServerCPUs) {
		t.Notef("Counts above %d shared the servers' CPUs, so they are not recommended, and say nothing of a larger machine.", len(lab.ServerCPUs))
	}
	return []*report.Table{t}, nil
}

// workerCounts doubles up to the CPUs, and adds twice as many to show the plateau.
func workerCounts(cpus int) (counts []int) {
	for n := 1; n < cpus; n *= 2 {
		counts = append(counts, n)
	}
	return append(counts, cpus, 2*cpus)
}

func (lab *Lab) sweep(ctx context.Context, t *report.Table, c server.Command, counts []int) error {
	var all subjects
	defer all.stop()
	for _, count := range counts {
		if err := lab.prepare(ctx, &all, c, lab.Mix, count); err != nil {
			return err
		}
	}
	busy, plan := make([][]float64, len(counts)), load.Plan{Depth: lab.Mix.Depth, Duration: lab.RoundTime}
	err := lab.interleave(ctx, c.Name, all, lab.Rounds, plan, func(i int, r round) {
		t.Add(strconv.Itoa(counts[i]), float64(counts[i]), c.Name, r.PerSecond())
		busy[i] = append(busy[i], r.cpu.Seconds()/r.Elapsed.Seconds()/float64(min(counts[i], len(lab.ServerCPUs))))
	})
	if err != nil {
		return err
	}
	rates := make([]float64, len(counts))
	for i, row := range t.Rows {
		rates[i] = row.Cells[c.Name].Median
	}
	best := recommend(counts, rates, len(lab.ServerCPUs))
	t.Notef("Recommended for %s: -t %d, the fewest workers within %.0f%% of its best throughput.", c.Name, counts[best], 100*(1-goodEnough))
	if use := report.Summarise(busy[best]).Median; use < 0.8 {
		t.Notef("Those workers were only %.0f%% busy: more connections or generator CPUs might favour a higher count.", 100*use)
	}
	return nil
}

// recommend returns the index of the first rate that is good enough. Counts above
// the CPUs are passed over: they win only by taking time from other processes.
func recommend(counts []int, rates []float64, cpus int) int {
	fitting, _ := slices.BinarySearch(counts, cpus+1)
	rates = rates[:max(1, fitting)]
	bar := goodEnough * slices.Max(rates)
	return slices.IndexFunc(rates, func(rate float64) bool { return rate >= bar })
}

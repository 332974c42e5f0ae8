package study

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/quiver-cache/quiver/bench/internal/load"
	"github.com/quiver-cache/quiver/bench/internal/report"
	"github.com/quiver-cache/quiver/bench/internal/server"
	"github.com/quiver-cache/quiver/bench/internal/workload"
)

const (
	perCPUSecond = "requests per server CPU-second"
	perSecond    = "requests per second"
	microseconds = "microseconds"
)

// Compare measures each workload at the highest rate that its connections reach.
func (lab *Lab) Compare(ctx context.Context) ([]*report.Table, error) {
	table := func(name, title, unit string, better report.Better) *report.Table {
		return newTable(lab.Servers, report.Table{Name: name, Title: title, Unit: unit, RowName: "workload", Better: better})
	}
	speed := table("speed", "Speed", perCPUSecond, report.Higher)
	rate := table("throughput", "Throughput", perSecond, report.Higher)
	tail := table("saturated-p99", "p99 latency at that throughput", microseconds, "")
	busy := table("busy", "Server CPU use", "% of one CPU", "")
	speed.Chart.Bars = true
	for _, spec := range lab.Workloads {
		speed.Notef("%s: %v.", spec.Name, spec)
		commands, err := lab.serversFor(ctx, spec, speed)
		if err != nil {
			return nil, err
		}
		err = lab.saturate(ctx, commands, spec, func(name string, r round) {
			speed.Add(spec.Name, 0, name, r.perCPUSecond())
			rate.Add(spec.Name, 0, name, r.PerSecond())
			tail.Add(spec.Name, 0, name, load.Micros(r.Latency, 99))
			busy.Add(spec.Name, 0, name, 100*r.cpu.Seconds()/r.Elapsed.Seconds())
		})
		if err != nil {
			return nil, err
		}
	}
	if len(speed.Rows) == 0 {
		return nil, fmt.Errorf("none of the servers can run the workloads: %s", strings.Join(speed.Notes, " "))
	}
	lab.notePlacement(speed)
	busy.Notef("Well under 100 for each worker, the generator or another process set the throughput.")
	return []*report.Table{speed, rate, tail, busy}, nil
}

// serversFor returns the servers that can run a workload, and notes the others in t.
func (lab *Lab) serversFor(ctx context.Context, spec workload.Spec, t *report.Table) (able []server.Command, err error) {
	if spec.Needs != "" {
		return lab.serversWith(ctx, spec.Needs, t)
	}
	for _, c := range lab.Servers {
		if spec.CacheMiB > 0 && c.Require("{memory}") != nil {
			t.Notef("%s has no {memory} in its command, so its cache cannot be made small.", c.Name)
			continue
		}
		able = append(able, c)
	}
	return able, nil
}

func (lab *Lab) saturate(ctx context.Context, commands []server.Command, spec workload.Spec, record func(name string, r round)) error {
	var all subjects
	defer all.stop()
	if err := lab.prepareEach(ctx, &all, commands, spec); err != nil {
		return err
	}
	plan := load.Plan{Depth: spec.Depth, Duration: lab.RoundTime}
	return lab.interleave(ctx, spec.Name, all, lab.Rounds, plan, func(i int, r round) { record(all[i].Name, r) })
}

// ByDepth measures speed at each pipeline depth.
func (lab *Lab) ByDepth(ctx context.Context) ([]*report.Table, error) {
	t := newTable(lab.Servers, report.Table{
		Name: "depth", Title: "Throughput by pipeline depth", Unit: perCPUSecond, RowName: "pipeline depth",
		Better: report.Higher, Chart: report.Chart{Lines: true, LogX: true},
	})
	var all subjects
	defer all.stop()
	if err := lab.prepareEach(ctx, &all, lab.Servers, lab.Mix); err != nil {
		return nil, err
	}
	for _, depth := range lab.Depths {
		label, plan := strconv.Itoa(depth), load.Plan{Depth: depth, Duration: lab.RoundTime}
		err := lab.interleave(ctx, "depth "+label, all, lab.fewerRounds(), plan, func(i int, r round) {
			t.Add(label, float64(depth), all[i].Name, r.perCPUSecond())
		})
		if err != nil {
			return nil, err
		}
	}
	t.Notef("Apart from the depth: %v.", lab.Mix)
	return []*report.Table{t}, nil
}

// fewerRounds is for the points of a curve, where neighbours reveal an outlier.
func (lab *Lab) fewerRounds() int { return (lab.Rounds + 1) / 2 }

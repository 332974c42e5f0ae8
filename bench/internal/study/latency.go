package study

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/quiver-cache/quiver/bench/internal/load"
	"github.com/quiver-cache/quiver/bench/internal/report"
	"github.com/quiver-cache/quiver/bench/internal/server"
)

// LatencyOptions set up the measurements at a fixed rate.
type LatencyOptions struct {
	Scenarios []string // Of Scenarios.
	Rounds    int
	Window    time.Duration
	// Rate, if zero, is half of the peak of the server named Peer.
	Rate     int
	Peer     string
	Expiring int
}

// Scenarios are the states in which latency is measured. "load" is steady, at several rates.
var Scenarios = []string{"steady", "evicting", "growing", "expiring", "load"}

var (
	percentiles  = []float64{50, 99, 99.9}
	loadPercents = []int{10, 30, 50, 70, 90}
)

// MeasureLatency sends at a fixed rate, and times each reply from when its request was due.
func (lab *Lab) MeasureLatency(ctx context.Context) ([]*report.Table, error) {
	o := lab.Latency
	if slices.Contains(o.Scenarios, "evicting") {
		if err := lab.require("{memory}"); err != nil {
			return nil, err
		}
	}
	rate, basis := float64(o.Rate), "as given"
	if o.Rate == 0 {
		peak, err := lab.peak(ctx)
		if err != nil {
			return nil, err
		}
		rate, basis = peak/2, fmt.Sprintf("half of %s's peak", o.Peer)
	}
	tables, err := lab.scenarioTables(ctx, rate)
	if len(tables) > 0 {
		tables[0].Notef("%.0f requests per second, %s, for %v on %d connections.", rate, basis, o.Window, lab.Mix.Connections)
		lab.notePlacement(tables[0])
	}
	if err != nil || !slices.Contains(o.Scenarios, "load") {
		return tables, err
	}
	curve, err := lab.byLoad(ctx, 2*rate)
	if err != nil {
		return tables, err
	}
	curve.Notef("The middle rate is %s.", basis)
	return append(tables, curve), nil
}

// peak returns the peer's throughput with one request in flight on each connection.
func (lab *Lab) peak(ctx context.Context) (float64, error) {
	peer := lab.Servers[slices.IndexFunc(lab.Servers, func(c server.Command) bool { return c.Name == lab.Latency.Peer })]
	spec := lab.Mix
	spec.Name, spec.Depth = "peak of "+peer.Name, 1
	var rates []float64
	if err := lab.saturate(ctx, []server.Command{peer}, spec, func(_ string, r round) { rates = append(rates, r.PerSecond()) }); err != nil {
		return 0, err
	}
	return report.Summarise(rates).Median, nil
}

// scenarioTables returns a table for each percentile, and one for the generator's own lateness.
func (lab *Lab) scenarioTables(ctx context.Context, rate float64) (tables []*report.Table, err error) {
	for _, p := range percentiles {
		tables = append(tables, newTable(lab.Servers, report.Table{
			Name: fmt.Sprintf("latency-p%g", p), Title: fmt.Sprintf("p%g latency at a fixed rate", p), Unit: microseconds,
			RowName: "scenario", Better: report.Lower, Chart: report.Chart{Bars: p > 50},
		}))
	}
	lag := newTable(lab.Servers, report.Table{Name: "lag", Title: "p99.9 of the generator's lateness", Unit: microseconds, RowName: "scenario"})
	lag.Notef("Lateness is part of the latencies above. Where it comes close to them, the machine set the tail, not the server.")
	err = lab.eachScenario(ctx, rate, func(scenario, server string, result load.Result) {
		for i, p := range percentiles {
			tables[i].Add(scenario, 0, server, load.Micros(result.Latency, p))
		}
		lag.Add(scenario, 0, server, load.Micros(result.Lag, 99.9))
	})
	if len(lag.Rows) == 0 {
		return nil, err
	}
	return append(tables, lag), err
}

func (lab *Lab) eachScenario(ctx context.Context, rate float64, record func(scenario, server string, result load.Result)) error {
	for _, name := range lab.Latency.Scenarios {
		if name == "load" {
			continue
		}
		for n := range lab.Latency.Rounds * len(lab.Servers) {
			c := lab.Servers[n%len(lab.Servers)]
			lab.stepf("%s, %s, round %d of %d", name, c.Name, 1+n/len(lab.Servers), lab.Latency.Rounds)
			result, err := lab.runScenario(ctx, c, name, rate)
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			record(name, c.Name, result)
		}
	}
	return nil
}

func (lab *Lab) byLoad(ctx context.Context, peak float64) (*report.Table, error) {
	t := newTable(lab.Servers, report.Table{
		Name: "load", Title: "p99 latency against load", Unit: microseconds, RowName: perSecond,
		Better: report.Lower, Chart: report.Chart{Lines: true, LogY: true},
	})
	var all subjects
	defer all.stop()
	if err := lab.prepareEach(ctx, &all, lab.Servers, lab.Mix); err != nil {
		return nil, err
	}
	for _, percent := range loadPercents {
		plan := load.Plan{Rate: peak * float64(percent) / 100, Duration: lab.RoundTime}
		label := report.Number(plan.Rate)
		err := lab.interleave(ctx, label+" a second", all, lab.fewerRounds(), plan, func(i int, r round) {
			t.Add(label, plan.Rate, all[i].Name, load.Micros(r.Latency, 99))
		})
		if err != nil {
			return nil, err
		}
	}
	return t, nil
}

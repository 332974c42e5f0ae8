package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/quiver-cache/quiver/bench/internal/report"
	"github.com/quiver-cache/quiver/bench/internal/server"
	"github.com/quiver-cache/quiver/bench/internal/study"
	"github.com/quiver-cache/quiver/bench/internal/workload"
)

// A part is a measurement: a subcommand of its own, and a section of the report.
type part struct {
	name, summary string
	measure       func(*study.Lab, context.Context) ([]*report.Table, error)
	declare       func(*flags, *setup)
	example       string // The arguments in its help, unless they are the usual two servers.
	timed         bool   // It runs a workload in rounds, and takes the flags for both.
	wide          bool   // It uses all CPUs, not one for each side.
}

var parts = []part{
	{name: "compare", summary: "Compare requests per server CPU-second", measure: (*study.Lab).Compare, declare: compareFlags, timed: true},
	{name: "depth", summary: "Compare speed at several pipeline depths", measure: (*study.Lab).ByDepth, declare: depthFlags, timed: true},
	{name: "density", summary: "Compare memory per item and per collection element", measure: (*study.Lab).MeasureDensity, declare: densityFlags},
	{name: "misses", summary: "Compare miss ratios on synthetic and recorded traces", measure: (*study.Lab).MeasureMisses, declare: missFlags},
	{name: "latency", summary: "Compare tail latency at a fixed rate", measure: (*study.Lab).MeasureLatency, declare: latencyFlags, timed: true},
	{name: "growth", summary: "Compare the cost of a request as items and connections multiply", measure: (*study.Lab).Grow, declare: growthFlags, timed: true},
	{name: "sweep", summary: "Try several numbers of workers and recommend one", measure: (*study.Lab).Sweep, declare: sweepFlags, timed: true, wide: true},
}

// allParts adds those that the report leaves out.
var allParts = slices.Concat(parts, []part{replicationPart, clusterPart, snapshotPart, flashPart})

// byCommand picks a default. The report's are mostly smaller, so that it ends in about ten minutes.
func byCommand[T any](s *setup, alone, inReport T) T {
	if s.isReport {
		return inReport
	}
	return alone
}

func compareFlags(f *flags, s *setup) {
	var names []string
	f.choices(&names, "workload", byCommand(s, []string{"pipelined"}, workload.Names()), workload.Names(), "workloads to compare")
	f.then(func() error {
		for _, name := range names {
			spec, err := s.shape(name)
			if err != nil {
				return err
			}
			s.lab.Workloads = append(s.lab.Workloads, spec)
		}
		return nil
	})
}

func depthFlags(f *flags, s *setup) {
	f.numbers(&s.lab.Depths, "depths", []int{1, 4, 16, 64}, maxDepth, "pipeline depths")
	f.then(func() error {
		deepest := s.lab.Mix
		deepest.Depth = slices.Max(s.lab.Depths)
		return deepest.Check()
	})
}

func densityFlags(f *flags, s *setup) {
	o := &s.lab.Density
	f.numbers(&o.ValueSizes, "value-sizes", []int{32, 100, 300, 1000}, workload.MaxValueBytes/2, "bytes in a value, for density")
	f.number(&o.MiB, "density-memory", byCommand(s, 256, 128), 0, maxMiB, "`MiB` of the cache that is overfilled; 0 leaves items out")
	f.number(&o.Collections, "collections", 250, 0, 100_000, "collections of each type to fill; 0 leaves them out")
	f.then(func() error {
		if o.MiB == 0 && o.Collections == 0 {
			return errors.New("--density-memory and --collections are both 0, which leaves nothing to measure")
		}
		return nil
	})
}

func missFlags(f *flags, s *setup) {
	o := &s.lab.Misses
	f.choices(&o.Patterns, "patterns", study.Patterns, study.Patterns, "synthetic traces")
	f.numbers(&o.MiB, "memory", byCommand(s, []int{32, 64, 128}, []int{16, 32, 64}), maxMiB,
		"cache sizes in `MiB`, for synthetic traces")
	f.number(&o.Keys, "trace-keys", 2_000_000, 1, workload.MaxKeys, "distinct keys in a synthetic trace")
	f.number(&o.Requests, "trace-requests", byCommand(s, 6_000_000, 1_000_000), 100, workload.MaxTraceRequests,
		"requests in a synthetic trace")
	paths := f.StringArray("trace", nil, "`path` of an xz stream of big-endian 32-bit keys, or of a directory of them; may be repeated")
	f.then(func() (err error) {
		if len(*paths) > 0 && !s.isReport && !f.Changed("patterns") {
			o.Patterns = nil
		}
		o.Traces, err = study.LoadTraces(*paths)
		return err
	})
}

func latencyFlags(f *flags, s *setup) {
	o := &s.lab.Latency
	f.choices(&o.Scenarios, "scenarios", study.Scenarios, study.Scenarios, "states in which to measure latency")
	f.number(&o.Rate, "rate", 0, 0, maxRate, "requests a second (default: half of the peer's peak)")
	f.StringVar(&o.Peer, "peer", "", "`name` of the server whose peak sets the rate (default: the second)")
	f.duration(&o.Window, "window", 1500*time.Millisecond, "how long each round of a scenario sends")
	f.number(&o.Rounds, "scenario-rounds", byCommand(s, 5, 2), 1, 1000, "rounds of each scenario, each on a fresh server")
	f.number(&o.Expiring, "expiring", 1_000_000, 1, workload.MaxKeys, "items that expire together")
	f.then(func() error {
		if o.Peer == "" {
			o.Peer = s.lab.Servers[min(1, len(s.lab.Servers)-1)].Name
		}
		if !slices.ContainsFunc(s.lab.Servers, func(c server.Command) bool { return c.Name == o.Peer }) {
			return fmt.Errorf("--peer %q names none of the servers", o.Peer)
		}
		return nil
	})
}

func growthFlags(f *flags, s *setup) {
	o := &s.lab.Growth
	f.numbers(&o.Items, "item-counts", byCommand(s, []int{4_000_000, 40_000_000}, []int{400_000, 4_000_000}), workload.MaxKeys,
		"items at which to price a request")
	f.numbers(&o.Connections, "connection-counts", []int{50, 10_000}, maxConnections, "connections at which to price a request")
}

func sweepFlags(f *flags, s *setup) {
	f.numbers(&s.lab.Workers, "workers", nil, maxThreads, "numbers of workers (default: doubling, up to twice the server's CPUs)")
}

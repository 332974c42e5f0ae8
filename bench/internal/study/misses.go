package study

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/quiver-cache/quiver/bench/internal/report"
	"github.com/quiver-cache/quiver/bench/internal/server"
	"github.com/quiver-cache/quiver/bench/internal/workload"
)

// MissOptions choose the traces and the cache sizes.
type MissOptions struct {
	Patterns       []string // Of Patterns.
	Keys, Requests int
	MiB            []int
	Traces         []NamedTrace
}

// Patterns are the synthetic traces.
var Patterns = []string{"zipf", "scan"}

// A NamedTrace is a trace from a file.
type NamedTrace struct {
	Name string
	workload.Trace
}

const (
	traceValueBytes = 4 << 10
	leastCacheBytes = 32 << 20
)

var tracePercents = []int{10, 25, 50}

// LoadTraces reads trace files, and the .xz files in directories.
func LoadTraces(paths []string) (traces []NamedTrace, err error) {
	for _, path := range paths {
		files := []string{path}
		if entries, err := os.ReadDir(path); err == nil {
			files = nil
			for _, entry := range entries {
				if filepath.Ext(entry.Name()) == ".xz" {
					files = append(files, filepath.Join(path, entry.Name()))
				}
			}
		}
		if len(files) == 0 {
			return nil, fmt.Errorf("%s holds no .xz file", path)
		}
		for _, name := range files {
			trace, err := loadTrace(name)
			if err != nil {
				return nil, err
			}
			traces = append(traces, NamedTrace{filepath.Base(name), trace})
		}
	}
	return traces, nil
}

func loadTrace(name string) (workload.Trace, error) {
	file, err := os.Open(name)
	if err != nil {
		return workload.Trace{}, err
	}
	defer file.Close()
	trace, err := workload.ReadTrace(file)
	if err != nil {
		return trace, fmt.Errorf("%s: %w", name, err)
	}
	if size, _ := traceCache(trace.Keys, tracePercents[0]); size > workload.MaxValueBytes/4 {
		return trace, fmt.Errorf("%s: %d distinct keys are too few to fill a cache", name, trace.Keys)
	}
	return trace, nil
}

// traceCache sizes a cache to a share of a trace's distinct bytes. Values grow
// where the cache would be too small for a server to manage well.
func traceCache(keys, percent int) (valueBytes, mib int) {
	valueBytes = max(traceValueBytes, (leastCacheBytes*100+keys*percent-1)/(keys*percent))
	return valueBytes, keys * valueBytes * percent / 100 >> 20
}

// MeasureMisses replays each trace on fresh servers of several sizes.
func (lab *Lab) MeasureMisses(ctx context.Context) (tables []*report.Table, err error) {
	if err := lab.require("{memory}"); err != nil {
		return nil, err
	}
	for _, pattern := range lab.Misses.Patterns {
		t, err := lab.patternMisses(ctx, pattern)
		if err != nil {
			return tables, err
		}
		tables = append(tables, t)
	}
	for i, trace := range lab.Misses.Traces {
		t := lab.missTable("trace-"+strconv.Itoa(i+1), trace.Name, "cache, % of distinct bytes")
		t.Notef("%d requests for %d keys, all counted.", len(trace.Requests), trace.Keys)
		for _, percent := range tracePercents {
			size, mib := traceCache(trace.Keys, percent)
			t.Notef("%d%%: %d MiB, %d-byte values.", percent, mib, size)
			if err := lab.replay(ctx, t, percent, mib, workload.LookAside{Trace: trace.Trace, Sizes: workload.Size(size)}); err != nil {
				return tables, err
			}
		}
		tables = append(tables, t)
	}
	return tables, nil
}

func (lab *Lab) missTable(name, title, rowName string) *report.Table {
	return newTable(lab.Servers, report.Table{
		Name: "misses-" + name, Title: "Miss ratio by memory, " + title, Unit: "misses per request", RowName: rowName,
		Better: report.Lower, Chart: report.Chart{Lines: true, LogX: true},
	})
}

func (lab *Lab) patternMisses(ctx context.Context, pattern string) (*report.Table, error) {
	o, t := lab.Misses, lab.missTable(pattern, pattern, "cache MiB")
	replay := workload.LookAside{Trace: workload.ZipfTrace(o.Keys, o.Requests, pattern == "scan"), Sizes: workload.SizeRange(32, 1024)}
	t.Notef("%d requests for %d keys, Zipf 1, %v-byte values; the second half is counted.", o.Requests, o.Keys, replay.Sizes)
	if pattern == "scan" {
		t.Notef("Every fifth request is for a key that never returns, and is not counted.")
	}
	for _, mib := range o.MiB {
		if err := lab.replay(ctx, t, mib, mib, replay); err != nil {
			return nil, err
		}
	}
	return t, nil
}

// replay fills row x of t. It notes each RSS, since servers differ in what their limit covers.
func (lab *Lab) replay(ctx context.Context, t *report.Table, x, mib int, unused workload.LookAside) error {
	note := fmt.Sprintf("RSS in MiB at a limit of %d", mib)
	for _, c := range lab.Servers {
		lab.stepf("%s, %s in %d MiB", t.Name, c.Name, mib)
		err := lab.withServer(ctx, c, server.Settings{MiB: mib}, func(p *server.Process) error {
			replay := unused
			if _, err := p.Send(ctx, replay.Next); err != nil {
				return err
			}
			t.Add(strconv.Itoa(x), float64(x), c.Name, replay.MissRatio())
			rss, err := p.RSS()
			note += fmt.Sprintf("; %s %.0f", c.Name, rss/(1<<20))
			return err
		})
		if err != nil {
			return err
		}
	}
	t.Notef("%s.", note)
	return nil
}

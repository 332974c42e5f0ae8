package bench

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
	"github.com/spf13/cobra"

	"github.com/quiver-cache/quiver/bench/internal/load"
	"github.com/quiver-cache/quiver/bench/internal/report"
	"github.com/quiver-cache/quiver/bench/internal/workload"
)

// A run is one workload sent to a server that someone else started.
type run struct {
	target        load.Target
	spec          workload.Spec
	duration      time.Duration
	rate, threads int
	noFill, json  bool
}

func runCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "run",
		Short:   "Load a server that is already running",
		Example: "  quiver-bench run --workload pipelined --zipf 0.99\n  quiver-bench run --server 127.0.0.1:11311 --rate 50000",
		Args:    cobra.NoArgs,
	}
	var r run
	f := &flags{FlagSet: cmd.Flags()}
	f.SortFlags = false
	f.StringVar(&r.target.Address, "server", "127.0.0.1:11211", "`host:port`, or the path of a unix socket")
	name := f.String("workload", "single", "`name`: "+strings.Join(workload.Names(), ", "))
	shape := f.shape()
	f.number(&r.rate, "rate", 0, 0, maxRate, "send so many requests a second, answered or not (default: wait for replies)")
	f.duration(&r.duration, "duration", 5*time.Second, "how long to send")
	f.number(&r.threads, "threads", 1, 1, maxThreads, "generator threads; each keeps a CPU busy")
	f.BoolVar(&r.noFill, "no-fill", false, "do not store the keys first")
	f.BoolVar(&r.json, "json", false, "print the result as JSON")
	f.duration(&r.target.Timeout, "timeout", 10*time.Second, "how long to wait for a reply")
	f.then(func() (err error) {
		if r.rate > 0 && f.Changed("depth") {
			return errors.New("--rate sends without waiting for replies, so it takes no --depth")
		}
		r.spec, err = shape(*name)
		r.spec.MayMiss = true // The server is already running, so its memory limit cannot be chosen here.
		return err
	})
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := f.check(); err != nil {
			return err
		}
		step, done := showProgress(cmd.ErrOrStderr(), "")
		result, err := r.measure(cmd.Context(), step)
		done()
		if err != nil {
			return err
		}
		if r.json {
			return json.NewEncoder(cmd.OutOrStdout()).Encode(result)
		}
		_, err = io.WriteString(cmd.OutOrStdout(), result.text())
		return err
	}
	return cmd
}

func (r *run) fill(ctx context.Context) error {
	if r.spec.Needs != "" {
		if has, err := r.target.Has(ctx, r.spec.Needs); err != nil {
			return err
		} else if !has {
			return fmt.Errorf("%s has no %s, which the %s workload needs", r.target.Address, r.spec.Needs, r.spec.Name)
		}
	}
	if r.noFill {
		return nil
	}
	_, err := r.target.Send(ctx, r.spec.Fill())
	return err
}

func (r *run) measure(ctx context.Context, step func(string)) (*runResult, error) {
	step(fmt.Sprintf("storing %d keys", r.spec.Keys))
	if err := r.fill(ctx); err != nil {
		return nil, err
	}
	pool, err := r.target.Open(ctx, r.spec.Connections, r.threads, r.spec.Mix)
	if err != nil {
		return nil, err
	}
	defer pool.Close()
	step(fmt.Sprintf("sending for %v", r.duration))
	before, err := r.target.ReportedCPU(ctx)
	if err != nil {
		return nil, err
	}
	result, err := pool.Run(ctx, load.Plan{Depth: r.spec.Depth, Rate: float64(r.rate), Duration: r.duration})
	if err != nil {
		return nil, err
	}
	after, err := r.target.ReportedCPU(ctx)
	return r.summarise(result, after-before), err
}

// runResult is the JSON that run prints.
type runResult struct {
	Version          int        `json:"version"`
	Workload         string     `json:"workload"`
	Requests         int64      `json:"requests"`
	Hits             int64      `json:"hits"`
	Misses           int64      `json:"misses"`
	Seconds          float64    `json:"seconds"`
	PerSecond        float64    `json:"requests_per_second"`
	ServerCPUSeconds float64    `json:"server_cpu_seconds,omitempty"`
	PerCPUSecond     float64    `json:"requests_per_server_cpu_second,omitempty"`
	Latency          *quantiles `json:"latency_microseconds"`
	Lag              *quantiles `json:"generator_lateness_microseconds,omitempty"`
}

type quantiles struct {
	P50  float64 `json:"p50"`
	P90  float64 `json:"p90"`
	P99  float64 `json:"p99"`
	P999 float64 `json:"p99.9"`
	Max  float64 `json:"max"`
}

func quantilesOf(h *hdrhistogram.Histogram) *quantiles {
	return &quantiles{load.Micros(h, 50), load.Micros(h, 90), load.Micros(h, 99), load.Micros(h, 99.9), load.Micros(h, 100)}
}

func (q *quantiles) String() string {
	return fmt.Sprintf("p50 %.1f, p90 %.1f, p99 %.1f, p99.9 %.1f, max %.1f microseconds", q.P50, q.P90, q.P99, q.P999, q.Max)
}

func (r *run) summarise(result load.Result, cpu time.Duration) *runResult {
	s := &runResult{
		Version: report.Version, Workload: r.spec.String(), Requests: result.Requests, Hits: result.Hits, Misses: result.Misses,
		Seconds: result.Elapsed.Seconds(), PerSecond: result.PerSecond(), Latency: quantilesOf(result.Latency),
	}
	if cpu > 0 {
		s.ServerCPUSeconds, s.PerCPUSecond = cpu.Seconds(), float64(result.Requests)/cpu.Seconds()
	}
	if r.rate > 0 {
		s.Workload = strings.Replace(s.Workload, fmt.Sprintf("depth %d", r.spec.Depth), fmt.Sprintf("%d a second", r.rate), 1)
		s.Lag = quantilesOf(result.Lag)
	}
	return s
}

func (s *runResult) text() string {
	var b strings.Builder
	fmt.Fprintf(&b, "workload    %s\n", s.Workload)
	fmt.Fprintf(&b, "verified    %d requests in %.2f s, %d hits, %d misses\n", s.Requests, s.Seconds, s.Hits, s.Misses)
	fmt.Fprintf(&b, "throughput  %s requests per second\n", report.Number(s.PerSecond))
	if s.PerCPUSecond > 0 {
		fmt.Fprintf(&b, "server      %s requests per CPU-second, at %.0f%% of one CPU\n", report.Number(s.PerCPUSecond), 100*s.ServerCPUSeconds/s.Seconds)
	}
	fmt.Fprintf(&b, "latency     %v\n", s.Latency)
	if s.Lag != nil {
		fmt.Fprintf(&b, "sent late   %v\n", s.Lag)
	}
	return b.String()
}

// Package study holds the measurements that start servers and compare them.
//
// Timed measurements run in short rounds that take the servers in turn, so that
// a change in the machine's speed falls on all of them alike.
package study

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/quiver-cache/quiver/bench/internal/load"
	"github.com/quiver-cache/quiver/bench/internal/report"
	"github.com/quiver-cache/quiver/bench/internal/server"
	"github.com/quiver-cache/quiver/bench/internal/workload"
)

// A Lab holds the servers to compare and the settings of every measurement.
type Lab struct {
	Servers []server.Command
	// ServerCPUs and ClientCPUs are chosen by Place where they are empty.
	ServerCPUs, ClientCPUs server.CPUs
	Timeout                time.Duration
	// Progress is told of each step as it begins.
	Progress func(step string)

	Rounds    int
	RoundTime time.Duration
	Workloads []workload.Spec
	Depths    []int
	// Mix is the workload of the measurements that vary something else.
	Mix workload.Spec

	Density  DensityOptions
	Misses   MissOptions
	Latency  LatencyOptions
	Growth   GrowthOptions
	Snapshot SnapshotOptions
	Flash    FlashOptions
	Cluster  ClusterOptions
	Workers  []int
	// ZooKeeper is the ensemble for a replication group or a cluster.
	ZooKeeper string

	// ready, if set, waits until a server that answers can also be filled.
	ready func(*server.Process) error
}

// Place returns a copy of the lab with its CPUs chosen, and moves this process
// to the generator's. Each side gets one CPU or, if wide, half of those allowed.
func (lab Lab) Place(allowed server.CPUs, wide bool) (*Lab, error) {
	for _, cpu := range slices.Concat(lab.ServerCPUs, lab.ClientCPUs) {
		if !slices.Contains(allowed, cpu) {
			return nil, fmt.Errorf("CPU %d is not among those allowed: %v", cpu, allowed)
		}
	}
	share := 1
	if wide {
		share = max(1, len(allowed)/2)
	}
	if len(lab.ServerCPUs) == 0 {
		free := without(allowed, lab.ClientCPUs)
		lab.ServerCPUs = free[:min(share, len(free))]
	}
	if len(lab.ClientCPUs) == 0 {
		free := without(allowed, lab.ServerCPUs)
		lab.ClientCPUs = free[max(0, len(free)-share):]
	}
	return &lab, lab.ClientCPUs.PinSelf()
}

// without returns the CPUs that are not taken, or all if none is free.
func without(all, taken server.CPUs) server.CPUs {
	free := slices.DeleteFunc(slices.Clone(all), func(cpu int) bool { return slices.Contains(taken, cpu) })
	if len(free) == 0 {
		return all
	}
	return free
}

func (lab *Lab) notePlacement(t *report.Table) {
	t.Notef("Servers ran on CPU %v and the generator on CPU %v.", lab.ServerCPUs, lab.ClientCPUs)
	if slices.ContainsFunc(lab.ServerCPUs, func(cpu int) bool { return slices.Contains(lab.ClientCPUs, cpu) }) {
		t.Notef("The two shared a CPU, so throughput and latency understate the servers.")
	}
}

func (lab *Lab) stepf(format string, args ...any) { lab.Progress(fmt.Sprintf(format, args...)) }

// start runs a server, by default with a worker for each of its CPUs.
func (lab *Lab) start(ctx context.Context, c server.Command, s server.Settings) (*server.Process, error) {
	s.CPUs = lab.ServerCPUs
	if s.Threads == 0 {
		s.Threads = len(s.CPUs)
	}
	return c.Start(ctx, s, lab.Timeout)
}

// withServer lends a fresh server to one measurement.
func (lab *Lab) withServer(ctx context.Context, c server.Command, s server.Settings, use func(*server.Process) error) error {
	p, err := lab.start(ctx, c, s)
	if err != nil {
		return err
	}
	defer p.Stop()
	return p.Annotate(use(p))
}

func (lab *Lab) require(placeholder string) error {
	for _, c := range lab.Servers {
		if err := c.Require(placeholder); err != nil {
			return err
		}
	}
	return nil
}

// serversWith returns the servers that have a feature, and notes the others in t.
func (lab *Lab) serversWith(ctx context.Context, feature workload.Feature, t *report.Table) (able []server.Command, err error) {
	for _, c := range lab.Servers {
		var has bool
		err := lab.withServer(ctx, c, server.Settings{MiB: 64}, func(p *server.Process) (err error) {
			has, err = p.Has(ctx, feature)
			return err
		})
		switch {
		case err != nil:
			return nil, err
		case has:
			able = append(able, c)
		default:
			t.Notef("%s has no %s.", c.Name, feature)
		}
	}
	return able, nil
}

// A subject is a filled server, with connections ready to send it a workload.
type subject struct {
	*server.Process
	pool *load.Pool
}

type subjects []subject

func (all *subjects) stop() {
	for _, s := range *all {
		s.pool.Close()
		s.Stop()
	}
}

// prepare adds a subject to all. With threads 0 it has the usual number of workers.
func (lab *Lab) prepare(ctx context.Context, all *subjects, c server.Command, spec workload.Spec, threads int) error {
	lab.stepf("filling %s with %d keys", c.Name, spec.Keys)
	p, err := lab.start(ctx, c, server.Settings{Threads: threads, MiB: cmp.Or(spec.CacheMiB, max(1024, spec.MiB())), Connections: spec.Connections})
	if err != nil {
		return err
	}
	var pool *load.Pool
	if lab.ready != nil {
		err = lab.ready(p)
	}
	if err == nil {
		_, err = p.Send(ctx, spec.Fill())
	}
	if err == nil {
		pool, err = p.Open(ctx, spec.Connections, len(lab.ClientCPUs), spec.Mix)
	}
	if err != nil {
		defer p.Stop()
		return p.Annotate(err)
	}
	*all = append(*all, subject{p, pool})
	return nil
}

// prepareEach adds a subject for each command.
func (lab *Lab) prepareEach(ctx context.Context, all *subjects, commands []server.Command, spec workload.Spec) error {
	for _, c := range commands {
		if err := lab.prepare(ctx, all, c, spec, 0); err != nil {
			return err
		}
	}
	return nil
}

// A round is a run, and the CPU time that the server spent on it.
type round struct {
	load.Result
	cpu time.Duration
}

func (r round) perCPUSecond() float64 { return float64(r.Requests) / r.cpu.Seconds() }

func (s subject) measure(ctx context.Context, plan load.Plan) (round, error) {
	before, err := s.CPU()
	if err != nil {
		return round{}, err
	}
	result, err := s.pool.Run(ctx, plan)
	if err != nil {
		return round{}, err
	}
	after, err := s.CPU()
	if err == nil && after == before {
		err = errors.New("the process used no CPU: the command must be the server itself, or exec it")
	}
	return round{result, after - before}, err
}

// interleave runs a plan on each subject in turn, once to warm up and then for the given rounds.
func (lab *Lab) interleave(ctx context.Context, what string, all subjects, rounds int, plan load.Plan, record func(i int, r round)) error {
	for n := range rounds + 1 {
		if n == 0 {
			lab.stepf("%s, warming up", what)
		} else {
			lab.stepf("%s, round %d of %d", what, n, rounds)
		}
		for turn := range all {
			i := (turn + n) % len(all) // The order rotates, so that no server always goes first.
			r, err := all[i].measure(ctx, plan)
			if err != nil {
				return all[i].Annotate(err)
			}
			if n > 0 {
				record(i, r)
			}
		}
	}
	return nil
}

// newTable fixes the order of the columns, which the order of the rounds must not decide.
func newTable(commands []server.Command, t report.Table) *report.Table {
	for _, c := range commands {
		t.Servers = append(t.Servers, c.Name)
	}
	return &t
}

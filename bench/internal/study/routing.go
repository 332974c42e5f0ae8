package study

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/quiver-cache/quiver/bench/internal/load"
	"github.com/quiver-cache/quiver/bench/internal/report"
	"github.com/quiver-cache/quiver/bench/internal/server"
	"github.com/quiver-cache/quiver/bench/internal/workload"
)

// measureRouting loads one node of three, first with its own keys and then with the others'.
func (lab *Lab) measureRouting(ctx context.Context) ([]*report.Table, error) {
	const size = 3
	c, err := lab.newCluster(size, server.Settings{MiB: max(1024, lab.Mix.MiB()), Connections: lab.Mix.Connections})
	if err != nil {
		return nil, err
	}
	defer c.stop()
	lab.stepf("starting %d nodes", size)
	// No node of three has less than a fifth of a ketama ring.
	shares, err := c.shares(ctx, size, 1000+5*lab.Mix.Keys)
	if err == nil {
		err = c.grow(ctx, shares)
	}
	if err != nil {
		return nil, err
	}
	own, err := lab.measureOwnKeys(ctx, c.nodes[2], lab.mixOf(shares[2]))
	if err != nil {
		return nil, err
	}
	others := slices.Concat(shares[:2]...)
	slices.Sort(others)
	forwarding, err := lab.measureForwarding(ctx, c.nodes[2], c.nodes[:2], lab.mixOf(others))
	if err != nil {
		return []*report.Table{own}, err
	}
	return []*report.Table{own, forwarding}, nil
}

// mixOf returns the workload on the first of these keys.
func (lab *Lab) mixOf(numbers []int32) workload.Spec {
	spec := lab.Mix
	spec.Keys = min(spec.Keys, len(numbers))
	spec.Numbers = numbers[:spec.Keys]
	return spec
}

func (lab *Lab) measureOwnKeys(ctx context.Context, node *server.Process, spec workload.Spec) (*report.Table, error) {
	alone := lab.Servers[0]
	alone.Name = "no cluster"
	var started subjects
	defer started.stop()
	if err := lab.prepare(ctx, &started, alone, spec, 0); err != nil {
		return nil, err
	}
	if _, err := node.Send(ctx, spec.Fill()); err != nil {
		return nil, node.Annotate(err)
	}
	t := &report.Table{
		Name: "cluster-own", Title: "The cost of a node's own keys", Unit: "nanoseconds of server CPU per request", RowName: "workload",
		Servers: []string{alone.Name, "one of three"}, Better: report.Lower, Chart: report.Chart{Bars: true},
	}
	return t, withoutForwarding(ctx, []*server.Process{node}, func() error {
		return lab.compareOn(ctx, t, spec, []*server.Process{started[0].Process, node}, func(r round) float64 { return 1e9 / r.perCPUSecond() })
	})
}

func (lab *Lab) measureForwarding(ctx context.Context, entry *server.Process, owners []*server.Process, spec workload.Spec) (*report.Table, error) {
	if _, err := entry.Send(ctx, spec.Fill()); err != nil {
		return nil, entry.Annotate(err)
	}
	t := &report.Table{
		Name: "cluster-forwarding", Title: "Forwarding to two other nodes", Unit: "requests per CPU-second of the entry", RowName: "workload",
		Servers: []string{entry.Name}, Better: report.Higher, Chart: report.Chart{Bars: true},
	}
	entries := []*server.Process{entry}
	if lab.Cluster.Twemproxy != "" {
		proxy, err := lab.startTwemproxy(ctx, owners)
		if err != nil {
			return nil, err
		}
		defer proxy.Stop()
		entries, t.Servers = append(entries, proxy), append(t.Servers, proxy.Name)
	}
	err := withoutForwarding(ctx, owners, func() error { return lab.compareOn(ctx, t, spec, entries, round.perCPUSecond) })
	t.Notef("The two owners ran on the generator's CPU, and forwarded nothing.")
	if len(entries) == 1 {
		t.Notef("twemproxy is not installed.")
	}
	return t, err
}

// compareOn fills in a table that has a column for each of the servers, which hold the workload's keys.
func (lab *Lab) compareOn(ctx context.Context, t *report.Table, spec workload.Spec, servers []*server.Process, figure func(round) float64) error {
	var all subjects
	for _, p := range servers {
		pool, err := p.Open(ctx, spec.Connections, len(lab.ClientCPUs), spec.Mix)
		if err != nil {
			return p.Annotate(err)
		}
		defer pool.Close()
		all = append(all, subject{p, pool})
	}
	t.Notef("%v.", spec)
	lab.notePlacement(t)
	return lab.interleave(ctx, t.Name, all, lab.Rounds, load.Plan{Depth: spec.Depth, Duration: lab.RoundTime}, func(i int, r round) {
		t.Add(spec.Name, 0, t.Servers[i], figure(r))
	})
}

// withoutForwarding fails a measurement in which one of the nodes got a key that it does not own.
func withoutForwarding(ctx context.Context, nodes []*server.Process, measure func() error) error {
	total := func() (sum int, err error) {
		for _, p := range nodes {
			n, err := counter(ctx, p, "forwarded")
			if err != nil {
				return 0, p.Annotate(err)
			}
			sum += n
		}
		return sum, nil
	}
	before, err := total()
	if err != nil {
		return err
	}
	if err := measure(); err != nil {
		return err
	}
	after, err := total()
	if err == nil && after != before {
		err = errors.New("a node forwarded keys that should be its own, so the figures do not count")
	}
	return err
}

// startTwemproxy puts twemproxy in front of the nodes. With MD5, and their addresses for names,
// its ring is theirs. All else is as it comes, with one connection to each node.
func (lab *Lab) startTwemproxy(ctx context.Context, nodes []*server.Process) (*server.Process, error) {
	dir, err := os.MkdirTemp("", "quiver-bench")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	address, err := server.FreeAddress()
	if err != nil {
		return nil, err
	}
	stats, err := server.FreeAddress()
	if err != nil {
		return nil, err
	}
	config := fmt.Sprintf("bench:\n  listen: %v\n  hash: md5\n  distribution: ketama\n  servers:\n", address)
	for _, p := range nodes {
		config += fmt.Sprintf("    - %s:1 %s\n", p.Address, p.Address)
	}
	path := filepath.Join(dir, "nutcracker.yml")
	if err := os.WriteFile(path, []byte(config), 0o600); err != nil {
		return nil, err
	}
	command := server.Program("twemproxy", lab.Cluster.Twemproxy, "--conf-file", path, "--output", "/dev/stderr", "--pid-file", filepath.Join(dir, "pid"),
		"--stats-addr", stats.Addr().String(), "--stats-port", strconv.Itoa(int(stats.Port())))
	return lab.start(ctx, command, server.Settings{Address: address})
}

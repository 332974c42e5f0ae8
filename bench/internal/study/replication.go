package study

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/quiver-cache/quiver/bench/internal/load"
	"github.com/quiver-cache/quiver/bench/internal/report"
	"github.com/quiver-cache/quiver/bench/internal/server"
)

// MeasureReplication compares a server outside any group with a master that has
// no replica, and with one that has one.
func (lab *Lab) MeasureReplication(ctx context.Context) ([]*report.Table, error) {
	// Two groups in one service would forward to each other.
	alone, pair := newService(), newService()
	defer lab.removeService(alone)
	defer lab.removeService(pair)
	inGroup := func(s *service, name string) server.Command {
		c := lab.commandIn(s).With("--group", "g", "--dialect", "memcached")
		c.Name = name
		return c
	}
	plain, lone, master := lab.Servers[0], inGroup(alone, "no replica"), inGroup(pair, "one replica")
	plain.Name = "no group"
	commands := []server.Command{plain, lone, master}

	var all subjects
	defer all.stop()
	if err := lab.prepare(ctx, &all, plain, lab.Mix, 0); err != nil {
		return nil, err
	}
	patient := *lab
	patient.ready = func(p *server.Process) error {
		s := map[string]*service{lone.Name: alone, master.Name: pair}[p.Name]
		s.addresses = append(s.addresses, p.Address)
		return lab.awaitStat(ctx, p, "repl_writable", "1")
	}
	if err := patient.prepareEach(ctx, &all, commands[1:], lab.Mix); err != nil {
		return nil, err
	}
	lab.stepf("copying to the replica")
	replica, err := master.Start(ctx, server.Settings{Threads: 1, MiB: max(1024, lab.Mix.MiB()), CPUs: lab.ClientCPUs}, lab.Timeout)
	if err != nil {
		return nil, err
	}
	defer replica.Stop()
	pair.addresses = append(pair.addresses, replica.Address)
	measured := all[len(all)-1].Process
	if err := lab.awaitStat(ctx, measured, "repl_replicas", "1"); err != nil {
		return nil, replica.Annotate(err)
	}

	t := newTable(commands, report.Table{
		Name: "replication", Title: "The master's cost of a replica", Unit: "nanoseconds of server CPU per request", RowName: "workload",
		Better: report.Lower, Chart: report.Chart{Bars: true},
	})
	err = lab.interleave(ctx, lab.Mix.Name, all, lab.Rounds, load.Plan{Depth: lab.Mix.Depth, Duration: lab.RoundTime}, func(i int, r round) {
		t.Add(lab.Mix.Name, 0, all[i].Name, 1e9/r.perCPUSecond())
	})
	if err != nil {
		return nil, err
	}
	t.Notef("%v.", lab.Mix)
	lab.notePlacement(t)
	t.Notef("The replica ran on the generator's CPU, and stayed in sync throughout.")
	latency, err := lab.measureLoneWrites(ctx, all, commands)
	if err != nil {
		return nil, err
	}
	return []*report.Table{t, latency}, requireOneCopy(ctx, measured)
}

// measureLoneWrites times writes on one connection, each after the last has been answered.
func (lab *Lab) measureLoneWrites(ctx context.Context, all subjects, commands []server.Command) (*report.Table, error) {
	const name = "a lone write"
	spec := lab.Mix
	spec.SetPercent = 100
	var lone subjects
	for _, s := range all {
		pool, err := s.Open(ctx, 1, 1, spec.Mix)
		if err != nil {
			return nil, s.Annotate(err)
		}
		defer pool.Close()
		lone = append(lone, subject{s.Process, pool})
	}
	t := newTable(commands, report.Table{
		Name: "replication-latency", Title: "The wait for a replica", Unit: "microseconds, the median", RowName: "workload",
		Better: report.Lower, Chart: report.Chart{Bars: true},
	})
	return t, lab.interleave(ctx, name, lone, lab.Rounds, load.Plan{Depth: 1, Duration: lab.RoundTime}, func(i int, r round) {
		t.Add(name, 0, lone[i].Name, load.Micros(r.Latency, 50))
	})
}

// requireOneCopy fails a measurement in which the replica fell behind and was
// copied again, since the master then skipped some of the work.
func requireOneCopy(ctx context.Context, master *server.Process) error {
	for _, name := range []string{"repl_replicas", "repl_full_copies"} {
		if value, err := master.Stat(ctx, name); err != nil {
			return err
		} else if value != "1" {
			return errors.New("the replica fell behind and was cut off, so the figures do not count")
		}
	}
	return nil
}

func (lab *Lab) awaitStat(ctx context.Context, p *server.Process, name, want string) error {
	for deadline := time.Now().Add(lab.Timeout); ; time.Sleep(20 * time.Millisecond) {
		switch value, err := p.Stat(ctx, name); {
		case err != nil || value == want:
			return err
		case time.Now().After(deadline):
			return fmt.Errorf("%s is still %q after %v; is ZooKeeper at %s?", name, value, lab.Timeout, lab.ZooKeeper)
		}
	}
}

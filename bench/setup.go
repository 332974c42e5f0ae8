package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/quiver-cache/quiver/bench/internal/report"
	"github.com/quiver-cache/quiver/bench/internal/server"
	"github.com/quiver-cache/quiver/bench/internal/study"
	"github.com/quiver-cache/quiver/bench/internal/workload"
)

const serverHelp = `Each SERVER is a quoted command line, with an optional name: 'arcus=memcached -E default_engine.so'.
It may hold {host}, {port}, {threads}, {memory} (MiB) and {connections}. If it holds none,
memcached's -l, -p, -U, -t, -m and -c are appended. Ratios say how much better the first server is.`

// A setup gathers the flags of a subcommand that starts servers.
type setup struct {
	lab      study.Lab
	shape    func(name string) (workload.Spec, error)
	isReport bool
	chosen   []string // The parts to run.
	out      string
}

func partCommand(p part, line string) *cobra.Command {
	cmd := (&setup{chosen: []string{p.name}}).command(p.name, p.summary, line, []part{p})
	if p.example != "" {
		cmd.Example = "  quiver-bench " + p.name + " " + p.example
	}
	return cmd
}

func reportCommand(line string) *cobra.Command {
	s := &setup{isReport: true, out: "bench-report"}
	return s.command("report", "Run every comparison, and write JSON, Markdown and SVG charts", line, parts)
}

func (s *setup) command(name, summary, line string, offered []part) *cobra.Command {
	cmd := &cobra.Command{
		Use: name + " [flags] SERVER...", Short: summary, Long: summary + ".\n\n" + serverHelp,
		Example: "  quiver-bench " + name + " ./quiver memcached",
	}
	f := &flags{FlagSet: cmd.Flags()}
	s.declare(f, offered)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if len(args) == 0 {
			return fmt.Errorf("name the servers' command lines, as in: %s", strings.TrimSpace(cmd.Example))
		}
		if s.lab.Servers, err = server.ParseCommands(args); err != nil {
			return err
		}
		if err := f.check(); err != nil {
			return err
		}
		return s.run(cmd, line)
	}
	return cmd
}

func (s *setup) declare(f *flags, offered []part) {
	f.SortFlags = false
	if s.isReport {
		var names []string
		for _, p := range offered {
			names = append(names, p.name)
		}
		f.choices(&s.chosen, "parts", names, names, "parts to run")
	}
	f.StringVar(&s.out, "out", s.out, "`directory` for report.json, report.md and the charts")
	f.Var(&s.lab.ServerCPUs, "server-cpus", "CPUs for the servers, as in 0-3 (default: the first; in a sweep, the first half)")
	f.Var(&s.lab.ClientCPUs, "client-cpus", "CPUs for the generator (default: the last; in a sweep, the last half)")
	f.duration(&s.lab.Timeout, "timeout", 10*time.Second, "how long to wait for a server to start or reply")
	if slices.ContainsFunc(offered, func(p part) bool { return p.timed }) {
		f.number(&s.lab.Rounds, "rounds", byCommand(s, 21, 9), 1, 1000, "interleaved rounds; the points of a curve get half as many")
		f.duration(&s.lab.RoundTime, "round-time", 200*time.Millisecond, "length of a round")
		s.shape = f.shape()
		f.then(func() (err error) {
			s.lab.Mix, err = s.shape("pipelined")
			return err
		})
	}
	for _, p := range offered {
		p.declare(f, s)
	}
}

// run measures the chosen parts. One that fails does not cost the others their results.
func (s *setup) run(cmd *cobra.Command, line string) error {
	allowed, err := server.AllowedCPUs()
	if err != nil {
		return err
	}
	r, err := s.newReport(line)
	if err != nil {
		return err
	}
	if err := s.save(r); err != nil { // Fail before measuring if the results cannot be saved.
		return err
	}
	for _, p := range allParts {
		if !slices.Contains(s.chosen, p.name) {
			continue
		}
		tables, err := s.measure(cmd.Context(), p, allowed, cmd.ErrOrStderr())
		if cmd.Context().Err() != nil {
			return cmd.Context().Err()
		}
		r.Tables = append(r.Tables, tables...)
		if err != nil {
			r.Failures = append(r.Failures, p.name+": "+err.Error())
		}
		for _, t := range tables {
			fmt.Fprint(cmd.OutOrStdout(), t.Markdown())
		}
		if err := s.save(r); err != nil {
			return err
		}
	}
	if s.out != "" {
		fmt.Fprintf(cmd.OutOrStdout(), "The report is in %s.\n", s.out)
	}
	if len(r.Failures) > 0 {
		return errors.New(strings.Join(r.Failures, "; "))
	}
	return nil
}

func (s *setup) measure(ctx context.Context, p part, allowed server.CPUs, stderr io.Writer) ([]*report.Table, error) {
	lab, err := s.lab.Place(allowed, p.wide)
	if err != nil {
		return nil, err
	}
	prefix := p.name + ": "
	if len(s.chosen) > 1 {
		prefix = fmt.Sprintf("[%d/%d] %s", 1+slices.Index(s.chosen, p.name), len(s.chosen), prefix)
	}
	step, done := showProgress(stderr, prefix)
	defer done()
	lab.Progress = step
	tables, err := p.measure(lab, ctx)
	return tables, cmp.Or(err, allowed.PinSelf())
}

func (s *setup) save(r *report.Report) error {
	if s.out == "" {
		return nil
	}
	if err := os.MkdirAll(s.out, 0o777); err != nil {
		return err
	}
	return r.Write(s.out)
}

func (s *setup) newReport(line string) (r *report.Report, err error) {
	r = &report.Report{Version: report.Version, Started: time.Now().UTC().Truncate(time.Second), Command: line, Tables: []*report.Table{}}
	for _, c := range s.lab.Servers {
		r.Servers = append(r.Servers, report.Server{Name: c.Name, Command: c.Line})
	}
	r.Machine, err = describeMachine()
	return r, err
}

func describeMachine() (m report.Machine, err error) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return m, err
	}
	cpus, err := proc.CPUInfo()
	if err != nil {
		return m, err
	}
	var system unix.Utsname
	var memory unix.Sysinfo_t
	if err := errors.Join(unix.Uname(&system), unix.Sysinfo(&memory)); err != nil {
		return m, err
	}
	return report.Machine{
		Processor: strings.TrimSpace(cpus[0].ModelName + " " + unix.ByteSliceToString(system.Machine[:])), CPUs: len(cpus),
		MemoryMiB: int(memory.Totalram) * int(memory.Unit) >> 20, Kernel: unix.ByteSliceToString(system.Release[:]),
	}, nil
}

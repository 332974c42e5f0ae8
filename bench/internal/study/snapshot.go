package study

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/quiver-cache/quiver/bench/internal/report"
	"github.com/quiver-cache/quiver/bench/internal/server"
	"github.com/quiver-cache/quiver/bench/internal/workload"
)

// restartTimeout bounds a save and a load, which Lab.Timeout is too short for.
const restartTimeout = 10 * time.Minute

// SnapshotOptions size the measurement of a warm restart.
type SnapshotOptions struct {
	// MiB counts keys and values.
	MiB, ValueBytes, Rounds int
	// Dir is where the snapshot goes; empty means the temporary directory.
	Dir string
}

// A restart is the seconds that each phase took, and the size of the file.
type restart struct {
	refill, save, load float64
	fileBytes          int64
}

// MeasureSnapshot times a fill by pipelined sets, a save and a load of the same items.
func (lab *Lab) MeasureSnapshot(ctx context.Context) ([]*report.Table, error) {
	o := lab.Snapshot
	if err := lab.require("{memory}"); err != nil {
		return nil, err
	}
	spec := workload.Spec{Keys: o.MiB << 20 / (workload.KeyBytes + o.ValueBytes), Sizes: workload.Size(o.ValueBytes)}
	times := newTable(lab.Servers, report.Table{
		Name: "snapshot", Title: "Warm restart", Unit: "seconds", RowName: "phase", Better: report.Lower, Chart: report.Chart{Bars: true},
	})
	gains := newTable(lab.Servers, report.Table{Name: "snapshot-ratio", Title: "Speed against a refill", Unit: "times as fast", RowName: "phase"})
	times.Notef("%d items with %d-byte keys and %d-byte values: %d MiB.", spec.Keys, workload.KeyBytes, o.ValueBytes, o.MiB)
	for round := range o.Rounds {
		for _, c := range lab.Servers {
			r, err := lab.restart(ctx, c, spec)
			if err != nil {
				return nil, err
			}
			times.Add("refill", 0, c.Name, r.refill)
			times.Add("save", 0, c.Name, r.save)
			times.Add("load", 0, c.Name, r.load)
			gains.Add("save", 0, c.Name, r.refill/r.save)
			gains.Add("load", 0, c.Name, r.refill/r.load)
			if round == 0 {
				times.Notef("The file of %s has %d MiB.", c.Name, r.fileBytes>>20)
			}
		}
	}
	times.Notef("The refill is noreply sets on one connection. The save runs from SIGTERM to the exit, " +
		"and the load from the start to the first reply, with the file still in the page cache.")
	lab.notePlacement(times)
	return []*report.Table{times, gains}, nil
}

func (lab *Lab) restart(ctx context.Context, c server.Command, spec workload.Spec) (r restart, err error) {
	dir, err := os.MkdirTemp(lab.Snapshot.Dir, "quiver-bench")
	if err != nil {
		return r, err
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "snapshot")
	c, settings := c.With("--snapshot", path), server.Settings{MiB: spec.MiB()}
	items := workload.Items{Count: spec.Keys, Sizes: spec.Sizes}

	err = lab.withServer(ctx, c, settings, func(p *server.Process) error {
		lab.stepf("filling %s", c.Name)
		began := time.Now()
		if _, err := p.Send(ctx, items.Store()); err != nil {
			return err
		}
		r.refill = time.Since(began).Seconds()
		lab.stepf("saving %s", c.Name)
		began = time.Now()
		err := p.Terminate(restartTimeout)
		r.save = time.Since(began).Seconds()
		return err
	})
	if err != nil {
		return r, err
	}
	file, err := os.Stat(path)
	if err != nil {
		return r, fmt.Errorf("%s saved nothing: %w", c.Name, err)
	}
	r.fileBytes = file.Size()

	lab.stepf("loading %s", c.Name)
	patient, began := *lab, time.Now()
	patient.Timeout = restartTimeout
	err = patient.withServer(ctx, c, settings, func(p *server.Process) error {
		r.load, p.Timeout = time.Since(began).Seconds(), lab.Timeout
		return requireAll(ctx, p, items, "restart")
	})
	return r, err
}

func requireAll(ctx context.Context, p *server.Process, items workload.Items, event string) error {
	const sampleKeys = 200_000
	sample, err := p.Send(ctx, items.Sample(1+items.Count/sampleKeys))
	if err == nil && sample.Misses > 0 {
		err = fmt.Errorf("%d of %d sampled items are missing after the %s", sample.Misses, sample.Hits+sample.Misses, event)
	}
	return err
}

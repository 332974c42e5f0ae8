package study

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/quiver-cache/quiver/bench/internal/load"
	"github.com/quiver-cache/quiver/bench/internal/report"
	"github.com/quiver-cache/quiver/bench/internal/server"
	"github.com/quiver-cache/quiver/bench/internal/workload"
)

const (
	// SmallKeys have values that are too short for any server to move.
	SmallKeys = 1000
	// diskConnections keep the disk busy, each with one read at a time.
	diskConnections = 4
	// A refill sends 1/refillShare of the memory at a time. The pause doubles until enoughKept of the items stay.
	refillShare, enoughKept = 32, 0.99
	firstPause, lastPause   = 10 * time.Millisecond, 160 * time.Millisecond
)

// FlashOptions size the measurements of a flash tier.
type FlashOptions struct {
	// MiB counts keys and values.
	MemoryMiB, MiB, ValueBytes int
	// Dir is where the files go; empty means the temporary directory.
	Dir string
}

// MeasureFlash fills each server far beyond its memory, and reads the items at random.
func (lab *Lab) MeasureFlash(ctx context.Context) ([]*report.Table, error) {
	o := lab.Flash
	if err := lab.require("{memory}"); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(o.Dir, "quiver-bench")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	large := workload.Spec{Keys: o.MiB << 20 / (workload.KeyBytes + o.ValueBytes), Sizes: workload.Size(o.ValueBytes), MayMiss: true}
	kept := newTable(lab.Servers, report.Table{Name: "flash-kept", Title: "Items kept", Unit: "%", RowName: "after", Better: report.Higher})
	kept.Notef("%d values of %d bytes, sent as fast as one connection can to %d MiB of memory and a file with room for them all.",
		large.Keys, o.ValueBytes, o.MemoryMiB)

	var servers []*server.Process
	var files []string
	for i, c := range lab.Servers {
		lab.stepf("filling %s", c.Name)
		files = append(files, filepath.Join(dir, fmt.Sprint(i)))
		// memcached needs several pages of 64 MiB.
		p, err := lab.start(ctx, c.With("-o", fmt.Sprintf("ext_path=%s:%dm", files[i], 2*o.MiB+512)), server.Settings{MiB: o.MemoryMiB})
		if err != nil {
			return nil, err
		}
		defer p.Stop()
		items := workload.Items{Count: large.Keys, Sizes: large.Sizes}
		share, err := fillFlash(ctx, p, items, items.Count, 0)
		kept.Add("a burst", 0, c.Name, 100*share)
		// A server that has lost items would be timed on its misses.
		batch := max(large.Keys*o.MemoryMiB/o.MiB/refillShare, 1)
		for pause := firstPause; err == nil && share < enoughKept && pause <= lastPause; pause *= 2 {
			lab.stepf("refilling %s, with pauses of %v", c.Name, pause)
			share, err = fillFlash(ctx, p, items, batch, pause)
		}
		if err == nil { // Otherwise the system would write the file out during the rounds.
			err = withFile(files[i], (*os.File).Sync)
		}
		if err != nil {
			return nil, p.Annotate(err)
		}
		kept.Add("slower refills, if needed", 0, c.Name, 100*share)
		servers = append(servers, p)
	}
	cpu, err := lab.flashHits(ctx, servers, large)
	if err != nil {
		return nil, err
	}
	latency, err := lab.memoryHits(ctx, servers, files, large)
	return []*report.Table{kept, cpu, latency}, err
}

// fillFlash stores the items in batches, and returns the part of them that the server has kept.
func fillFlash(ctx context.Context, p *server.Process, items workload.Items, batch int, pause time.Duration) (share float64, err error) {
	for part := items; part.First < items.Count; part.First += batch {
		part.Count = min(batch, items.Count-part.First)
		if _, err := p.Send(ctx, part.Store()); err != nil {
			return 0, err
		}
		time.Sleep(pause)
	}
	sample, err := p.Send(ctx, items.Sample(1+items.Count/20_000))
	if err != nil {
		return 0, err
	}
	if reads, err := p.Stat(ctx, "get_extstore"); err != nil || reads == "" || reads == "0" {
		return 0, errors.Join(err, errors.New("the server has read nothing from flash; raise --data"))
	}
	return float64(sample.Hits) / float64(sample.Hits+sample.Misses), nil
}

func withFile(path string, use func(*os.File) error) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(use(file), file.Close())
}

// connect opens connections to each server. The caller must closePools.
func connect(ctx context.Context, servers []*server.Process, connections int, spec workload.Spec) (all subjects, err error) {
	for _, p := range servers {
		pool, err := p.Open(ctx, connections, 1, spec.Mix)
		if err != nil {
			all.closePools()
			return nil, p.Annotate(err)
		}
		all = append(all, subject{p, pool})
	}
	return all, nil
}

func (all subjects) closePools() {
	for _, s := range all {
		s.pool.Close()
	}
}

func (lab *Lab) flashHits(ctx context.Context, servers []*server.Process, spec workload.Spec) (*report.Table, error) {
	t := newTable(lab.Servers, report.Table{
		Name: "flash-cpu", Title: "The cost of a hit on flash", Unit: "microseconds of server CPU per hit", RowName: "workload",
		Better: report.Lower, Chart: report.Chart{Bars: true},
	})
	t.Notef("50 connections read at random. The files are in the page cache, as far as that has room.")
	lab.notePlacement(t)
	for _, name := range []string{"single", "pipelined", "multiget"} {
		shape, err := workload.Named(name)
		if err != nil {
			return nil, err
		}
		spec.KeysPerGet = shape.KeysPerGet
		all, err := connect(ctx, servers, shape.Connections, spec)
		if err != nil {
			return nil, err
		}
		err = lab.interleave(ctx, name, all, lab.Rounds, load.Plan{Depth: shape.Depth, Duration: lab.RoundTime}, func(i int, r round) {
			t.Add(name, 0, all[i].Name, 1e6*r.cpu.Seconds()/float64(max(r.Hits, 1)))
		})
		all.closePools()
		if err != nil {
			return nil, err
		}
	}
	return t, nil
}

// memoryHits times gets of small items on one connection, alone and beside reads that wait for the disk.
func (lab *Lab) memoryHits(ctx context.Context, servers []*server.Process, files []string, large workload.Spec) (*report.Table, error) {
	t := newTable(lab.Servers, report.Table{
		Name: "flash-latency", Title: "Hits in memory beside reads from the disk", Unit: microseconds, RowName: "latency", Better: report.Lower,
	})
	t.Notef("The disk is kept busy by %d more connections, while the file is dropped from the page cache again and again.", diskConnections)
	small := workload.Spec{Keys: SmallKeys, Sizes: workload.Size(32), KeysPerGet: 1}
	for n := range SmallKeys {
		small.Numbers = append(small.Numbers, int32(large.Keys+n))
	}
	for _, p := range servers {
		if _, err := p.Send(ctx, small.Fill()); err != nil {
			return nil, p.Annotate(err)
		}
	}
	inMemory, err := connect(ctx, servers, 1, small)
	if err != nil {
		return nil, err
	}
	defer inMemory.closePools()
	large.KeysPerGet = 1
	onDisk, err := connect(ctx, servers, diskConnections, large)
	if err != nil {
		return nil, err
	}
	defer onDisk.closePools()

	plan := load.Plan{Depth: 1, Duration: lab.RoundTime}
	for n := range lab.Rounds * len(servers) {
		i := n % len(servers)
		lab.stepf("hits in memory, round %d of %d", 1+n/len(servers), lab.Rounds)
		var busy, disk load.Result
		var together errgroup.Group
		idle, err := inMemory[i].pool.Run(ctx, plan)
		if err == nil {
			together.Go(func() error {
				return withFile(files[i], func(f *os.File) error { return keepUncached(f, plan.Duration) })
			})
			together.Go(func() (err error) { disk, err = onDisk[i].pool.Run(ctx, plan); return err })
			busy, err = inMemory[i].pool.Run(ctx, plan)
		}
		if err = errors.Join(err, together.Wait()); err != nil {
			return nil, servers[i].Annotate(err)
		}
		for _, p := range []float64{50, 99} {
			t.Add(fmt.Sprintf("p%g, the disk idle", p), 0, servers[i].Name, load.Micros(idle.Latency, p))
			t.Add(fmt.Sprintf("p%g, the disk busy", p), 0, servers[i].Name, load.Micros(busy.Latency, p))
		}
		t.Add("p50 of the reads from the disk", 0, servers[i].Name, load.Micros(disk.Latency, 50))
	}
	return t, nil
}

func keepUncached(file *os.File, d time.Duration) error {
	const interval = 100 * time.Millisecond
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(min(interval, d)) {
		if err := unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED); err != nil {
			return err
		}
	}
	return nil
}

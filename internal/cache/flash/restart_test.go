//go:build !race

package flash

import (
	"bytes"
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/rs/zerolog"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/cache/flash/flashtest"
	"github.com/quiver-cache/quiver/internal/snapshot"
	"github.com/quiver-cache/quiver/internal/tests/must"
)

var update = flag.Bool("update", false, "write the golden files of a new format")

func (r *rig) snapshot(path string) (*snapshot.File, snapshot.Cache) {
	file := must.Get(snapshot.Open(r.t.Context(), path, snapshot.Options{Log: zerolog.New(&r.logged).Level(zerolog.WarnLevel)}))
	return file, snapshot.Cache{Engine: r.engine, Now: func() engine.Time { return engine.Time(r.now().Unix()) }, Workers: 2, Flash: r.Tier}
}

func (r *rig) save() []byte {
	path := filepath.Join(r.t.TempDir(), "snapshot")
	file, cache := r.snapshot(path)
	defer file.Close()
	must.Succeed(r.t, file.Save(cache))
	return must.Get(os.ReadFile(path))
}

// restart returns another tier on a disk, which has loaded a snapshot.
func restart(t *testing.T, disk *flashtest.Disk, bytes int64, saved []byte) *rig {
	return restartWith(t, saved, func(s *settings) { s.disk, s.bytes, s.IdleSeconds = disk, bytes, 0 })
}

func restartWith(t *testing.T, saved []byte, configure func(*settings)) *rig {
	r := build(t, configure)
	path := filepath.Join(t.TempDir(), "snapshot")
	must.Succeed(t, os.WriteFile(path, saved, 0o600))
	file, cache := r.snapshot(path)
	defer file.Close()
	must.Succeed(t, file.Load(t.Context(), &cache))
	t.Cleanup(r.finish)
	return r.start()
}

func TestARestartKeepsTheValuesOnFlashWithoutCopyingThem(t *testing.T) {
	t.Parallel()
	r := newRig(t, nil)
	r.fill(0, 20_000, 4000)
	for generation := 1; generation <= 3; generation++ {
		end := 20_000 + (generation-1)*3000
		kept := r.count(0, end, 4000, engine.Peek)
		saved := r.save()
		if len(saved) > 8*mib {
			t.Errorf("the snapshot has %d bytes", len(saved))
		}
		r = restart(t, r.disk, 32*mib, saved)
		if after := r.count(0, end, 4000, engine.Peek); after != kept {
			t.Fatalf("of %d items, %d are left after restart %d", kept, after, generation)
		}
		r.fill(end, end+3000, 4000)
		r.requireAll(end-2000, end+3000, 4000)
	}
}

func TestASnapshotIsOfNoUseWithOtherFiles(t *testing.T) {
	for name, change := range map[string]func(r *rig, saved []byte) (bytes int64){
		"used since":   func(r *rig, saved []byte) int64 { restart(t, r.disk, 32*mib, saved); return 32 * mib },
		"saved since":  func(r *rig, saved []byte) int64 { restart(t, r.disk, 32*mib, saved).save(); return 32 * mib },
		"emptied":      func(r *rig, _ []byte) int64 { must.Succeed(t, r.disk.Truncate(0)); return 32 * mib },
		"another size": func(*rig, []byte) int64 { return 33 * mib },
	} {
		r := newRig(t, atOnce)
		r.fill(0, 100, 1000)
		r.moveAll()
		r.fill(100, 150, 1000)
		saved := r.save()
		next := restart(t, r.disk, change(r, saved), saved)
		if items := next.engine.Stats().Items; items != 50 {
			t.Errorf("%s: %d items", name, items)
		}
		next.requireAll(100, 150, 1000)
		next.requireLog("values on flash are not kept")
	}
}

// Reading a value that the memory cannot hold would evict everything, and then fail.
func TestARestartLeavesOutValuesBeyondTheNewLimits(t *testing.T) {
	t.Parallel()
	r := newRig(t, atOnce)
	r.fill(0, 10, 1000)
	r.fill(10, 13, 500_000)
	r.moveAll()
	next := restartWith(t, r.save(), func(s *settings) { s.disk, s.MaxBytes = r.disk, 100_000 })
	next.requireAll(0, 10, 1000)
	if items := next.engine.Stats().Items; items != 10 {
		t.Errorf("%d items are left, want 10", items)
	}
}

// These files are format 1 of flash, and format 2 of a snapshot. They must load for ever.
func TestGoldenFiles(t *testing.T) {
	const filePath, snapshotPath, cas = "testdata/flash-1", "testdata/snapshot-2", 1<<60 + 5
	expiry := engine.Time(1_900_000_000)
	if *update {
		r := newRig(t, func(s *settings) { s.IdleSeconds, s.bytes = 0, mib })
		r.fill(0, 20, 200)
		r.fill(20, 22, 40_000)
		r.store([]byte("marked"), valueOf(0, 300), engine.Request{Flags: 77, Expiry: expiry})
		r.handle.Delete(&engine.Request{Key: []byte("marked"), Options: engine.Invalidate | engine.SetCAS, NewCAS: cas}, new(engine.Item))
		r.moveAll()
		r.fill(22, 25, 200)
		r.passed.Store(0) // Otherwise the load would take this clock to be ahead of its own.
		must.Succeed(t, os.WriteFile(snapshotPath, r.save(), 0o644))
		r.disk.Change(func(data []byte) { must.Succeed(t, os.WriteFile(filePath, data, 0o644)) })
	}
	disk := flashtest.NewDisk(flashtest.Faults{}, 1)
	must.Get(disk.WriteAt(must.Get(os.ReadFile(filePath)), 0))
	r := restart(t, disk, mib, must.Get(os.ReadFile(snapshotPath)))
	r.requireAll(0, 20, 200)
	r.requireAll(20, 22, 40_000)
	r.requireAll(22, 25, 200)
	item, _ := r.peek([]byte("marked"))
	value, _ := r.get([]byte("marked"), 0)
	if item.At == 0 || item.Flags != 77 || item.Expiry != expiry || item.CAS != cas || item.Marks != engine.Stale || !bytes.Equal(value, valueOf(0, 300)) {
		t.Errorf("%+v", item)
	}
	if s := r.Stats(); s.Items != 23 {
		t.Errorf("%+v", s)
	}
}

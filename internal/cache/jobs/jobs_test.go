package jobs

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sys/unix"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/engine/simple"
	"github.com/quiver-cache/quiver/internal/tests/must"
)

func newRunner(t *testing.T, dir string) *Runner {
	r := New(endlessEngine{}, dir, zerolog.Nop(), time.Now)
	t.Cleanup(r.Stop)
	return r
}

func TestFilesStayInsideTheDirectory(t *testing.T) {
	outside := t.TempDir()
	dir := filepath.Join(outside, "dumps")
	if err := errors.Join(os.MkdirAll(dir+"/sub", 0o700), os.Symlink(outside, dir+"/up"),
		os.Symlink("../escaped", dir+"/link"), unix.Mkfifo(dir+"/fifo", 0o600)); err != nil {
		t.Fatal(err)
	}
	r := newRunner(t, dir)
	for path, want := range map[string]bool{
		"plain": true, "sub/a": true, dir + "/absolute": true,
		"../escaped": false, outside + "/escaped": false, dir + "2": false, "up/escaped": false, "link": false,
		"fifo": false, "sub": false, "missing/a": false, "a\x00b": false,
	} {
		file, err := r.create(path, dumpStart)
		if (err == nil) != want {
			t.Errorf("%q: %v", path, err)
		}
		_ = file.Close()
	}
	if entries, _ := os.ReadDir(outside); len(entries) != 1 {
		t.Errorf("outside there are %v", entries)
	}
}

func TestCommandLogSplitsAtLinesAndEnds(t *testing.T) {
	dir := t.TempDir()
	l := &commandLog{Runner: newRunner(t, dir), status: CommandLogStatus{Stem: "log", Files: commandLogFiles - 2}}
	must.Succeed(t, l.nextFile())
	l.room = len("one\ntw")
	must.Succeed(t, l.write([]byte("one\ntwo\n")))
	defer l.file.Close()
	l.room = len("three\n")
	if err := l.write([]byte("three\nfour\n")); !errors.Is(err, errLogFull) || l.status.Logged != 3 {
		t.Errorf("%v after %d lines", err, l.status.Logged)
	}
	for name, want := range map[string]string{"log8.log": "one\n", "log9.log": "two\nthree\n"} {
		if got, err := os.ReadFile(filepath.Join(dir, name)); string(got) != want {
			t.Errorf("%s has %q, %v", name, got, err)
		}
	}
}

// endlessEngine has a scan that never ends.
type endlessEngine struct{ engine.Engine }

type endlessHandle struct{ engine.Handle }

func (endlessEngine) NewHandle() engine.Handle { return endlessHandle{} }

func (endlessHandle) Scan(uint64, int, func(*engine.Item)) (uint64, int) { return 1, 0 }

func TestOneRunAtATimeAndStop(t *testing.T) {
	dir := t.TempDir()
	r := newRunner(t, dir)
	must.Succeed(t, errors.Join(r.StartScrub(), r.StartDump(AllPrefixes, "keys")))
	if scrub, dump := r.StartScrub(), r.StartDump(AllPrefixes, "other"); !errors.Is(scrub, ErrBusy) || !errors.Is(dump, ErrBusy) {
		t.Errorf("second starts gave %v and %v", scrub, dump)
	}
	r.StopDump()
	content, err := os.ReadFile(filepath.Join(dir, "keys"))
	if run, _ := r.Dump(); run.Running || run.Err == nil || err != nil || len(content) > 0 {
		t.Errorf("a stopped dump is %+v and wrote %q, %v", run, content, err)
	}
}

func TestScrubCountsWhatItFrees(t *testing.T) {
	e, err := simple.New(engine.Config{Limits: engine.DefaultLimits(1 << 20), Now: 100})
	must.Succeed(t, err)
	h := e.NewHandle()
	for i := range byte(100) {
		req, draft := engine.Request{Key: []byte{i}, Expiry: 101 + engine.Time(i%4)}, engine.Draft{}
		if h.Allocate(&req, 0, &draft) != engine.OK || h.Store(&req, &draft, new(engine.Item)) != engine.OK {
			t.Fatal("cannot store")
		}
	}
	e.Tick(101)
	r := newRunner(t, "")
	r.engine = e
	must.Succeed(t, r.StartScrub())
	_ = r.longs.Wait()
	if _, status := r.Scrub(); status != (ScrubStatus{Visited: 100, Cleaned: 25}) || e.Stats().Items != 75 {
		t.Errorf("%+v, and %d items are left", status, e.Stats().Items)
	}
}

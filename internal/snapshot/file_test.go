package snapshot

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/engine/engines"
	"github.com/quiver-cache/quiver/internal/record"
	"github.com/quiver-cache/quiver/internal/record/recordtest"
	"github.com/quiver-cache/quiver/internal/tests/must"
)

const epoch = recordtest.Epoch

func cacheAt(store engine.Engine, now engine.Time, flushes ...record.Control) Cache {
	cache := Cache{Engine: store, Workers: 3, Now: func() engine.Time { return now }}
	for _, flush := range flushes {
		if flush.Kind == record.DelayedFlush {
			cache.Flushes.All = flush.Time
		} else {
			cache.Flushes.AddPrefix(flush.Data, flush.Time)
		}
	}
	return cache
}

// flushesOf lists a cache's schedule as records.
func flushesOf(cache Cache) (flushes []record.Control) {
	schedule := cache.Flushes.Clone()
	for flush := new(record.Control); schedule.Pop(flush); {
		flushes = append(flushes, *flush)
	}
	return flushes
}

func quiet() *meter { return (&Options{Log: zerolog.Nop(), Interval: time.Hour}).meter("") }

func streamOf(cache Cache) []byte {
	var stream bytes.Buffer
	must.Get(write(&stream, cache, quiet()))
	return stream.Bytes()
}

// filled has enough for a file of several writes.
func filled(t testing.TB, items int) engine.Engine {
	store := recordtest.New(t, "default")
	h := store.NewHandle()
	for n := range items {
		recordtest.Set(h, fmt.Sprint("key:", n), strings.Repeat("v", 1000), engine.Never)
	}
	return store
}

// place is a File in a directory of its own, which reports progress at every chance.
type place struct {
	*File
	t   *testing.T
	log strings.Builder
}

func open(t *testing.T, path string) *place {
	t.Helper()
	p := &place{t: t}
	var err error
	p.File, err = Open(t.Context(), path, Options{Log: zerolog.New(&p.log)})
	must.Succeed(t, err)
	t.Cleanup(p.Close)
	return p
}

func fresh(t *testing.T) *place { return open(t, filepath.Join(t.TempDir(), "cache")) }

func (p *place) load(configure ...func(*engine.Config)) Cache {
	p.t.Helper()
	cache := cacheAt(recordtest.New(p.t, "default", configure...), epoch)
	must.Succeed(p.t, p.Load(p.t.Context(), &cache))
	return cache
}

func (p *place) requireFiles(want ...string) {
	p.t.Helper()
	var names []string
	for _, entry := range must.Get(os.ReadDir(filepath.Dir(p.path))) {
		names = append(names, entry.Name())
	}
	if !slices.Equal(names, want) {
		p.t.Fatalf("the directory has %q, want %q", names, want)
	}
}

func (p *place) requireLog(texts ...string) {
	p.t.Helper()
	for _, text := range texts {
		if !strings.Contains(p.log.String(), text) {
			p.t.Fatalf("the log lacks %s:\n%.2000s", text, &p.log)
		}
	}
}

func TestSaveThenLoadChangesNothing(t *testing.T) {
	for seed := range 4 {
		source, p := recordtest.New(t, engines.Names()[seed%2]), fresh(t)
		w := recordtest.NewWorkload(source, uint64(seed))
		w.Keys = 60
		w.Run(4000)
		recordtest.Fill(source.NewHandle(), "long", engine.BTree, 3000, 200)
		must.Succeed(t, p.Save(cacheAt(source, w.Now)))
		loaded := cacheAt(recordtest.New(t, engines.Names()[seed/2], func(c *engine.Config) { c.Workers = 1 }), w.Now)
		must.Succeed(t, p.Load(t.Context(), &loaded))
		recordtest.Read(source).RequireEqual(t, recordtest.Read(loaded.Engine))
		if bound := source.ReserveCAS(0); loaded.Engine.ReserveCAS(0) < bound {
			t.Errorf("seed %d: new CAS values start below %d", seed, bound)
		}
	}
}

func TestASnapshotIsPrivateAndLoadsOnce(t *testing.T) {
	p := fresh(t)
	must.Succeed(t, p.Save(cacheAt(filled(t, 2000), epoch)))
	if mode := must.Get(os.Stat(p.path)).Mode(); mode != 0o600 {
		t.Errorf("the mode is %v", mode)
	}
	first, second := p.load(), p.load()
	if first.Engine.Stats().Items != 2000 || second.Engine.Stats().Items != 0 {
		t.Errorf("loaded %d items, then %d", first.Engine.Stats().Items, second.Engine.Stats().Items)
	}
	p.requireFiles("cache.loaded", "cache.lock")
	p.requireLog(`"of":2000,"message":"saving the cache"`, `"of":2000,"message":"loading the cache"`, "saved the cache", `"items":2000,"expired":0`)
	must.Succeed(t, p.Save(first))
	p.requireFiles("cache", "cache.lock")
}

func TestALoadedSnapshotIsRemovedAfterAWhile(t *testing.T) {
	for _, crashed := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			p := fresh(t)
			must.Succeed(t, p.Save(cacheAt(filled(t, 10), epoch)))
			if crashed {
				must.Succeed(t, os.Rename(p.path, p.path+loadedSuffix))
			}
			p.load()
			time.Sleep(keepLoadedFor - time.Second)
			p.requireFiles("cache.loaded", "cache.lock")
			time.Sleep(2 * time.Second)
			p.requireFiles("cache.lock")
		})
	}
}

func TestAFileThatCannotBeTrustedIsSetAsideUnchanged(t *testing.T) {
	good := streamOf(cacheAt(filled(t, 200), epoch, record.Control{Kind: record.DelayedFlush, Time: epoch + 9}))
	changed := func(at int, to byte) []byte { return slices.Replace(slices.Clone(good), at, at+1, to) }
	framed := func(controls ...record.Control) []byte {
		var records []byte
		for _, c := range controls {
			records = record.AppendControl(records, &c)
		}
		return new(record.Encoder).Append(nil, records)
	}
	header, end := record.Control{Kind: record.Header}, record.Control{Kind: record.End}
	cases := []struct {
		content []byte
		reason  string
	}{
		{nil, "cut short"},
		{[]byte("notes\n"), "not a Quiver snapshot"},
		{make([]byte, 1<<20), "not a Quiver snapshot"},
		{changed(12, 3), "format 3"},
		{changed(len(good)-200, '!'), "wrong checksum"},
		{good[:len(good)-1], "cut short"},
		{append(slices.Clone(good), 0), "follows its end"},
		{framed(end), "no header"},
		{framed(header), "cut short"},
		{framed(header, header, end), "more than one stream"},
		{framed(header, record.Control{Kind: record.End, Items: 1}), "says 1"},
		{framed(header, record.Control{Kind: record.Position}, end), "replication"},
		{framed(header, record.Control{Kind: record.DelayedFlush}, end), "delayed flush"},
		{framed(header, record.Control{Kind: record.CASBound, CAS: 1 << 63}, end), "malformed"},
	}
	p := fresh(t)
	for i, c := range cases {
		p.log.Reset()
		must.Succeed(t, os.WriteFile(p.path, c.content, 0o600))
		if cache := p.load(); cache.Engine.Stats().Items != 0 || flushesOf(cache) != nil {
			t.Errorf("%s: something was loaded", c.reason)
		}
		p.requireLog(c.reason, fmt.Sprintf(`"renamed":"%s.refused.%d"`, p.path, i+1))
	}
	for i, c := range cases {
		if !bytes.Equal(must.Get(os.ReadFile(fmt.Sprint(p.path, ".refused.", i+1))), c.content) {
			t.Errorf("%s: the file has changed", c.reason)
		}
	}
}

func TestASmallerCacheKeepsWhatFits(t *testing.T) {
	source := filled(t, 6000)
	want := recordtest.Read(source)
	for _, noEviction := range []bool{false, true} {
		p := fresh(t)
		must.Succeed(t, p.Save(cacheAt(source, epoch)))
		got := recordtest.Read(p.load(func(c *engine.Config) { c.MemoryBytes, c.NoEviction = 3<<20, noEviction }).Engine)
		if want.RequireRightOrAbsent(t, got); len(got) < 2000 {
			t.Errorf("3 MiB kept only %d items", len(got))
		}
		p.requireLog(fmt.Sprintf(`"did_not_fit":%d`, len(want)-len(got)))
	}
}

func expiries(store engine.Engine) (found []string) {
	for _, key := range []string{"short", "long", "never", "sticky", "p:never"} {
		var attrs engine.Attributes
		switch {
		case store.NewHandle().Attributes([]byte(key), &attrs) != engine.OK:
			found = append(found, "-")
		case attrs.Expiry == engine.Never || attrs.Expiry == engine.Sticky:
			found = append(found, "ever")
		default:
			found = append(found, fmt.Sprint(attrs.Expiry-epoch))
		}
	}
	return found
}

func TestTimePassesForASavedCache(t *testing.T) {
	const saved = epoch + 100
	source := recordtest.New(t, "simple")
	for key, expiry := range map[string]engine.Time{"short": saved + 10, "long": saved + 90, "never": 0, "sticky": engine.Sticky, "p:never": 0} {
		recordtest.Set(source.NewHandle(), key, "v", expiry)
	}
	all := []record.Control{{Kind: record.DelayedFlush, Time: saved + 50}}
	prefix := []record.Control{{Kind: record.DelayedPrefixFlush, Time: saved + 50, Data: []byte("p")}}
	for _, c := range []struct {
		name             string
		flushes          []record.Control
		now              engine.Time
		loaded, restored string
	}{
		{"at once", nil, saved, "110 190 ever ever ever", "110 190 ever ever ever"},
		{"after a downtime", nil, saved + 10, "- 190 ever ever ever", "- 190 ever ever ever"},
		{"with the clock set back", nil, saved - 100, "10 90 ever ever ever", "10 90 ever ever ever"},
		{"before a flush", all, saved + 49, "- 190 ever ever ever", "- 150 150 150 150"},
		{"after a flush", all, saved + 50, "- - - - -", "- - - - -"},
		{"before a prefix's flush", prefix, saved, "110 190 ever ever ever", "110 190 ever ever 150"},
		{"after a prefix's flush", prefix, saved + 50, "- 190 ever ever -", "- 190 ever ever -"},
	} {
		stream, loaded := streamOf(cacheAt(source, saved, c.flushes...)), cacheAt(recordtest.New(t, "default"), c.now)
		must.Get(read(t.Context(), bytes.NewReader(stream), &loaded, quiet()))
		if got := strings.Join(expiries(loaded.Engine), " "); got != c.loaded || fmt.Sprint(flushesOf(loaded)) != fmt.Sprint(c.flushes) {
			t.Errorf("loaded %s: %s and %v, want %s", c.name, got, flushesOf(loaded), c.loaded)
		}
		live := recordtest.New(t, "default")
		restore := NewRestore(live, live.NewHandle(), c.now, nil)
		for reader := record.NewReader(bytes.NewReader(stream)); !restore.Done(); {
			must.Succeed(t, restore.Apply(must.Get(reader.Next())))
		}
		if got := strings.Join(expiries(live), " "); got != c.restored {
			t.Errorf("restored %s: %s, want %s", c.name, got, c.restored)
		}
	}
}

// A kill leaves the directory as it is at that moment, so each moment is copied and started from.
func TestNoMomentOfASaveLoadsWrongly(t *testing.T) {
	p, moments := fresh(t), 0
	must.Succeed(t, p.Save(cacheAt(filled(t, 1), epoch)))
	p.load()
	p.Busy = func() {
		moments++
		dir := t.TempDir()
		must.Succeed(t, os.CopyFS(dir, os.DirFS(filepath.Dir(p.path))))
		next := open(t, filepath.Join(dir, "cache"))
		if next.requireFiles("cache.lock"); next.load().Engine.Stats().Items != 0 {
			t.Errorf("moment %d loads items", moments)
		}
	}
	if must.Succeed(t, p.Save(cacheAt(filled(t, 3000), epoch))); moments < 5 {
		t.Errorf("only %d moments", moments)
	}
}

func TestAStoppedLoadLeavesTheFile(t *testing.T) {
	p := fresh(t)
	must.Succeed(t, p.Save(cacheAt(filled(t, 2000), epoch)))
	ctx, cancel := context.WithCancel(t.Context())
	p.Busy = cancel
	if err := p.Load(ctx, new(cacheAt(recordtest.New(t, "default"), epoch))); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	if p.requireFiles("cache", "cache.lock"); p.load().Engine.Stats().Items != 2000 {
		t.Error("the next start is not warm")
	}
}

func TestAFullDiskFailsTheSave(t *testing.T) {
	full := must.Get(os.OpenFile("/dev/full", os.O_WRONLY, 0))
	defer full.Close()
	store := filled(t, 10)
	recordtest.Fill(store.NewHandle(), "pinned", engine.List, 2000, 1000)
	if _, err := write(full, cacheAt(store, epoch), quiet()); !errors.Is(err, syscall.ENOSPC) {
		t.Error(err)
	}
}

func TestAPlaceThatCannotBeUsedIsRefused(t *testing.T) {
	dir := t.TempDir()
	must.Succeed(t, errors.Join(syscall.Mkfifo(dir+"/pipe", 0o600), os.Symlink("loop", dir+"/loop")))
	open(t, dir+"/taken")
	for path, want := range map[string]string{
		dir: "not a regular file", dir + "/": "not a regular file", dir + "/pipe": "not a regular file", dir + "/loop": "too many levels",
		dir + "/no/cache": "no such file", dir + "/taken": "another server", dir + "/" + strings.Repeat("n", 249): "too long",
	} {
		if _, err := Open(t.Context(), path, Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %s", path, err, want)
		}
	}
}

func TestALinkKeepsPointingAtTheSnapshot(t *testing.T) {
	dir := t.TempDir()
	must.Succeed(t, errors.Join(os.Mkdir(dir+"/disk", 0o700), os.Symlink("disk/real", dir+"/link")))
	p := open(t, dir+"/link")
	must.Succeed(t, p.Save(cacheAt(filled(t, 1), epoch)))
	if p.requireFiles("real", "real.lock"); must.Get(os.Readlink(dir+"/link")) != "disk/real" {
		t.Error("the link was replaced")
	}
}

func TestASuccessorWaitsForTheSave(t *testing.T) {
	old := fresh(t)
	old.Stopping()
	saveOnce := func() {
		if old.lock != nil {
			must.Succeed(t, old.Save(cacheAt(filled(t, 3), epoch)))
			old.Close()
			old.lock = nil
		}
	}
	next := &place{t: t, File: must.Get(Open(t.Context(), old.path, Options{Busy: saveOnce}))}
	defer next.Close()
	if next.load().Engine.Stats().Items != 3 {
		t.Error("the successor is cold")
	}
}

func BenchmarkSmallItems(b *testing.B) {
	const items = 2_000_000
	roomy := func(c *engine.Config) { c.MemoryBytes = 1 << 30 }
	source := recordtest.New(b, "default", roomy)
	h, value := source.NewHandle(), strings.Repeat("v", 100)
	for n := range items {
		recordtest.Set(h, fmt.Sprintf("bench:%014d", n), value, engine.Never)
	}
	stream := streamOf(cacheAt(source, epoch))
	b.Run("save", func(b *testing.B) {
		for b.SetBytes(int64(len(stream))); b.Loop(); {
			must.Get(write(io.Discard, cacheAt(source, epoch), quiet()))
		}
	})
	b.Run("load", func(b *testing.B) {
		for b.SetBytes(int64(len(stream))); b.Loop(); {
			must.Get(read(b.Context(), bytes.NewReader(stream), new(cacheAt(recordtest.New(b, "default", roomy), epoch)), quiet()))
		}
	})
}

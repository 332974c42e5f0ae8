package snapshot

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/quiver-cache/quiver/internal/record"
)

// What is added to a snapshot's name for the files beside it.
const (
	lockSuffix      = ".lock"
	temporarySuffix = ".saving."
	loadedSuffix    = ".loaded"
	refusedSuffix   = ".refused."
)

// ioBytes is how much is read or written at once.
const ioBytes = 512 << 10

// keepLoadedFor is how long a snapshot stays on the disk after its load. That gives an operator
// time to restore it, if the limits were too small. It has values that clients have deleted since.
const keepLoadedFor = time.Hour

// Options say how a File tells of its work.
type Options struct {
	Log zerolog.Logger
	// Interval is the time between reports of progress. Busy, if set, is called with each.
	Interval time.Duration
	Busy     func()
}

// File is the place where a server keeps its cache while it is not running.
type File struct {
	Options
	path string
	lock *os.File
	// removal, unless nil, will remove the snapshot that was loaded.
	removal *time.Timer
}

// Open takes the place for this process, and makes sure that it could save there.
// The caller must Close it.
func Open(ctx context.Context, path string, opts Options) (*File, error) {
	path, err := resolve(path)
	if err != nil {
		return nil, err
	}
	f := &File{Options: opts, path: path}
	f.Log = f.Log.With().Str("file", path).Logger()
	if err = f.acquire(ctx); err == nil {
		err = f.prepare()
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// prepare removes what an interrupted save has left, and tries the directory.
func (f *File) prepare() error {
	dir := filepath.Dir(f.path)
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		number, ours := strings.CutPrefix(entry.Name(), filepath.Base(f.path)+temporarySuffix)
		if ours && strings.Trim(number, "0123456789") == "" {
			_ = os.Remove(filepath.Join(dir, entry.Name())) // If it stays, it only wastes disk space.
		}
	}
	trial, err := Replace(f.path)
	if err == nil {
		trial.Discard()
	}
	return err
}

// Save writes a cache that nothing is changing any more.
func (f *File) Save(cache Cache) error {
	f.removeLoaded()
	out, err := Replace(f.path)
	if err != nil {
		return err
	}
	defer out.Discard()
	meter := f.meter("saving the cache")
	items, err := write(out, cache, meter)
	if err == nil {
		err = out.Commit()
	}
	if err == nil {
		f.Log.Info().Uint64("items", items).Int64("bytes", out.written).Float64("seconds", meter.seconds()).Msg("saved the cache")
	}
	return err
}

func (f *File) removeLoaded() {
	if err := os.Remove(f.path + loadedSuffix); err != nil && !errors.Is(err, os.ErrNotExist) {
		f.Log.Warn().Err(err).Msg("cannot remove the snapshot that was loaded")
	}
}

func write(out io.Writer, cache Cache, meter *meter) (items uint64, err error) {
	dump := NewDump(cache, cache.Engine.NewHandle(), record.OldestFirst.For(cache.Engine))
	defer dump.Close()
	if cache.Flash != nil {
		dump.encoder.Stubs = true
		if dump.regions, err = cache.Flash.Seal(); err != nil {
			meter.Log.Error().Err(err).Msg("the values on flash will not be kept")
		}
	}
	for buffer := make([]byte, 0, 2*ioBytes); !dump.Done(); {
		buffer = dump.Step(buffer)
		if len(buffer) >= ioBytes || dump.Done() {
			if _, err := out.Write(buffer); err != nil {
				return 0, err
			}
			buffer = buffer[:0]
			meter.report(dump.Items(), dump.Expected)
		}
	}
	return dump.Items(), nil
}

// Load fills an empty cache, its Flushes too, and sets the file aside. A
// file that cannot be trusted leaves the cache empty, and is no error. After an
// error, which may be that of ctx, the cache must be neither served nor saved.
func (f *File) Load(ctx context.Context, cache *Cache) error {
	// Even without a snapshot, since a server that crashed may have left the one that it loaded.
	defer func() { f.removal = time.AfterFunc(keepLoadedFor, f.removeLoaded) }()
	file, err := os.Open(f.path)
	if errors.Is(err, os.ErrNotExist) {
		f.Log.Info().Msg("there is no snapshot, so the cache starts empty")
		return nil
	}
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	meter := f.meter("loading the cache")
	counts, err := read(ctx, io.NewSectionReader(file, 0, info.Size()), cache, meter)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil:
		return f.refuse(err)
	}
	if err := rename(f.path, f.path+loadedSuffix); err != nil {
		return err
	}
	kept, level := uint64(cache.Engine.Stats().Items), zerolog.InfoLevel
	lost := counts.Items - min(counts.Expired+kept, counts.Items)
	if lost > 0 {
		level = zerolog.WarnLevel
	}
	f.Log.WithLevel(level).Uint64("items", kept).Uint64("expired", counts.Expired).Uint64("did_not_fit", lost).
		Float64("seconds", meter.seconds()).Msg("loaded the cache")
	return nil
}

// refuse renames the file aside, under a name that no earlier one has.
func (f *File) refuse(reason error) error {
	for n := 1; ; n++ {
		aside := fmt.Sprint(f.path, refusedSuffix, n)
		_, err := os.Lstat(aside)
		if err == nil {
			continue
		}
		if errors.Is(err, os.ErrNotExist) {
			err = rename(f.path, aside)
		}
		if err != nil {
			return fmt.Errorf("the file is refused (%w), but cannot be set aside: %w", reason, err)
		}
		f.Log.Warn().Err(reason).Str("renamed", aside).Msg("refused the snapshot, so the cache starts empty")
		return nil
	}
}

// meter logs the progress of a job that takes long.
type meter struct {
	*Options
	doing       string
	began, last time.Time
}

func (o *Options) meter(doing string) *meter {
	now := time.Now()
	return &meter{Options: o, doing: doing, began: now, last: now}
}

func (m *meter) report(items, of uint64) {
	if time.Since(m.last) < m.Interval {
		return
	}
	m.last = time.Now()
	event := m.Log.Info().Float64("seconds", m.seconds())
	if of > 0 {
		event.Uint64("items", items).Uint64("of", of)
	}
	event.Msg(m.doing)
	if m.Busy != nil {
		m.Busy()
	}
}

func (m *meter) seconds() float64 { return float64(time.Since(m.began).Milliseconds()) / 1000 }

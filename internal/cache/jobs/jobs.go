// Package jobs runs what a command starts but a worker must not wait for: sweeps
// of the whole cache, and anything that touches the disk.
//
// Each job is a goroutine that lives only while it has work. A client names a
// file only inside the operator's directory, which os.Root enforces.
package jobs

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/quiver-cache/quiver/engine"
)

const defaultScrubCount = 96

// maxTasks bounds the short tasks under way, however slow the disk is.
const maxTasks = 16

// The reasons for which a job does not start, besides those of the file system.
var (
	ErrBusy        = errors.New("already running")
	ErrNoDirectory = errors.New("files are written only if the server has a --dump-dir")
)

// Runner runs one server's jobs. It is safe for concurrent use.
type Runner struct {
	// ScrubCount is how many items a scrub visits at a time.
	ScrubCount atomic.Int64

	engine engine.Engine
	dir    string
	log    zerolog.Logger
	clock  func() time.Time

	ctx          context.Context
	cancel       context.CancelFunc
	tasks, longs errgroup.Group

	scrub      job[ScrubStatus]
	dump       job[DumpStatus]
	commandLog job[CommandLogStatus]
}

// New returns a runner that writes files inside dir, or none if that is empty.
func New(store engine.Engine, dir string, log zerolog.Logger, clock func() time.Time) *Runner {
	r := &Runner{engine: store, dir: dir, log: log, clock: clock}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	r.ScrubCount.Store(defaultScrubCount)
	r.tasks.SetLimit(maxTasks)
	return r
}

// Go runs a short task that may wait for the disk, or reports false if too many are waiting.
func (r *Runner) Go(task func()) bool {
	return r.tasks.TryGo(func() error { task(); return nil })
}

// Stop ends every job and waits for it. The workers must have stopped.
func (r *Runner) Stop() {
	r.cancel()
	_, _ = r.tasks.Wait(), r.longs.Wait()
}

// Run is the latest run of a job. Its times are zero until they come.
type Run struct {
	Running      bool
	Began, Ended time.Time
	// Err is why it ended early: context.Canceled if it was stopped.
	Err error
}

// Seconds returns how long the run took, or has taken by now.
func (r *Run) Seconds(now time.Time) int64 {
	if !r.Running {
		now = r.Ended
	}
	return int64(now.Sub(r.Began).Seconds())
}

// job is a kind of work of which one runs at a time, with the figures of the latest.
type job[Status any] struct {
	mu     sync.Mutex
	run    Run
	status Status
	cancel context.CancelFunc
	done   chan struct{}

	// handle belongs to the run. It is kept because handles are never closed.
	handle engine.Handle
}

// begin claims the job. The caller then owes one call of end.
func (j *job[Status]) begin(r *Runner, status Status) (context.Context, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.run.Running {
		return nil, ErrBusy
	}
	ctx, cancel := context.WithCancel(r.ctx)
	j.run, j.status, j.cancel, j.done = Run{Running: true, Began: r.clock()}, status, cancel, make(chan struct{})
	return ctx, nil
}

func (j *job[Status]) end(r *Runner, err error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.run.Running, j.run.Ended, j.run.Err = false, r.clock(), err
	j.cancel()
	close(j.done)
}

// background does the work of a job that has begun, and ends it.
func (j *job[Status]) background(r *Runner, name string, work func() error) {
	r.longs.Go(func() error {
		err := work()
		if err != nil && !errors.Is(err, context.Canceled) {
			r.log.Error().Err(err).Str("job", name).Msg("background job failed")
		}
		j.end(r, err)
		return nil
	})
}

// stop ends the run and waits for that, or reports false if there is none.
func (j *job[Status]) stop() bool {
	j.mu.Lock()
	running, cancel, done := j.run.Running, j.cancel, j.done
	j.mu.Unlock()
	if running {
		cancel()
		<-done
	}
	return running
}

func (j *job[Status]) update(change func(*Status)) {
	j.mu.Lock()
	defer j.mu.Unlock()
	change(&j.status)
}

func (j *job[Status]) read() (Run, Status) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.run, j.status
}

// sweep visits every item in slices of about count. Between two it calls after,
// outside the engine's locks, with the number of dead items that it reclaimed.
func (j *job[Status]) sweep(ctx context.Context, e engine.Engine, count int, visit func(*engine.Item), after func(reclaimed int) error) error {
	if j.handle == nil {
		j.handle = e.NewHandle()
	}
	for cursor := uint64(0); ctx.Err() == nil; runtime.Gosched() {
		var reclaimed int
		cursor, reclaimed = j.handle.Scan(cursor, count, visit)
		if err := after(reclaimed); err != nil || cursor == 0 {
			return err
		}
	}
	return ctx.Err()
}

// create opens a file for writing from its start. The path is relative to the
// runner's directory, or is absolute and begins with it. An existing file must match start.
func (r *Runner) create(path string, start *regexp.Regexp) (*os.File, error) {
	if filepath.IsAbs(path) {
		dir, err := filepath.Abs(r.dir)
		if err != nil {
			return nil, err
		}
		if path, err = filepath.Rel(dir, path); err != nil {
			return nil, err
		}
	}
	root, err := os.OpenRoot(r.dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	// Without O_NONBLOCK, opening a FIFO or a device could wait.
	file, err := root.OpenFile(path, os.O_RDWR|os.O_CREATE|unix.O_NONBLOCK, 0o600)
	if err != nil {
		return nil, err
	}
	if err := truncateOwn(file, start); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

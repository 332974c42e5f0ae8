package client

import (
	"context"
	"errors"
	"sync"
	"time"
)

const maxFlights = 1 << 16

var errTooManyLoads = notExecuted(errors.New("too many keys are being loaded"))

// A flight is this process's work on one lease, which all its callers share. It
// runs the loader, or watches for another process to finish. A flight that
// watches may become one that loads, but not the reverse.
type flight struct {
	awaited chan struct{} // Holds a token once a caller waits for it.
	done    chan struct{}

	// Callers may read these once done is closed.
	loads bool // Guarded by flights.mu until then.
	value []byte
	err   error
}

// wait reports whether the flight finished before ctx did.
func (f *flight) wait(ctx context.Context) bool {
	select {
	case f.awaited <- struct{}{}:
	default:
	}
	select {
	case <-ctx.Done():
		return false
	case <-f.done:
		return true
	}
}

type flightID struct {
	key string
	cas uint64
}

// flights owns the goroutines of GetOrLoad, other than the loaders' own.
type flights struct {
	closing context.Context // Ends when Close begins.
	cancel  context.CancelFunc
	second  time.Duration // The unit of the waits for a lease and in close. Tests change it.
	running sync.WaitGroup

	mu     sync.Mutex
	active map[flightID]*flight
}

func newFlights() *flights {
	fs := &flights{second: time.Second, active: map[flightID]*flight{}}
	fs.closing, fs.cancel = context.WithCancel(context.Background())
	return fs
}

// join returns the lease's flight, and adds one if there is none. The caller holds mu.
func (fs *flights) join(l lease) (f *flight, added bool, err error) {
	id := flightID{l.key, l.cas}
	switch {
	case fs.closing.Err() != nil:
		return nil, false, notExecuted(ErrClosed)
	case fs.active[id] != nil:
		return fs.active[id], false, nil
	case len(fs.active) >= maxFlights:
		return nil, false, errTooManyLoads
	}
	f = &flight{awaited: make(chan struct{}, 1), done: make(chan struct{})}
	fs.active[id] = f
	return f, true, nil
}

// finish wakes the flight's callers. The caller holds mu.
func (fs *flights) finish(l lease, f *flight) {
	delete(fs.active, flightID{l.key, l.cas})
	close(f.done)
}

// load returns the lease's flight, which runs work unless it is loading already.
func (fs *flights) load(l lease, work func(closing context.Context) ([]byte, error)) (*flight, error) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	f, _, err := fs.join(l)
	if err != nil || f.loads {
		return f, err
	}
	f.loads = true
	fs.running.Go(func() {
		f.value, f.err = work(fs.closing)
		fs.mu.Lock()
		defer fs.mu.Unlock()
		fs.finish(l, f)
	})
	return f, nil
}

// watch returns the lease's flight, which starts to watch if it is new.
func (fs *flights) watch(l lease) (*flight, error) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	f, added, err := fs.join(l)
	if !added {
		return f, err
	}
	fs.running.Go(func() {
		l.watch(fs.closing, f)
		fs.mu.Lock()
		defer fs.mu.Unlock()
		if !f.loads {
			fs.finish(l, f)
		}
	})
	return f, nil
}

func (fs *flights) isLoading(f *flight) bool {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	return f.loads
}

// close stops the flights, and gives them a second to release their leases.
func (fs *flights) close() {
	fs.mu.Lock()
	fs.cancel() // Under the lock, so that no flight starts during the wait.
	fs.mu.Unlock()
	finished := make(chan struct{})
	go func() {
		fs.running.Wait()
		close(finished)
	}()
	select {
	case <-finished:
	case <-time.After(fs.second):
	}
}

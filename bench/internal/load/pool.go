// Package load sends workloads to a server and times the replies.
//
// Each thread spins on an epoll set of its own, so it sends on time and the
// server never pays to wake it. netpoll's connections hand each reply to another
// goroutine: from one core they reach a lower rate, and the hand-over and Go's
// timers add more delay than the latencies that are being measured.
package load

import (
	"context"
	"fmt"
	"net"
	"strings"
	"syscall"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/quiver-cache/quiver/bench/internal/workload"
)

// A Target is a server, and how long to wait for it.
type Target struct {
	Address string // host:port, or the path of a unix socket.
	Timeout time.Duration
}

// A Plan says how fast and for how long to send.
type Plan struct {
	// Depth is how many requests a connection sends before it waits for their replies.
	Depth int
	// Rate, if set, replaces Depth: so many requests leave each second, answered or not.
	Rate float64
	// Duration, if zero, lasts until the sources run out. A Rate needs one.
	Duration time.Duration
}

// A Result is what a run measured.
type Result struct {
	workload.Tally
	Elapsed time.Duration
	// Lag holds the nanoseconds by which requests at a fixed rate left late.
	Lag *hdrhistogram.Histogram
}

func newResult() Result {
	return Result{Tally: workload.Tally{Latency: workload.NewHistogram()}, Lag: workload.NewHistogram()}
}

// PerSecond returns the throughput.
func (r Result) PerSecond() float64 { return float64(r.Requests) / r.Elapsed.Seconds() }

// Micros returns a percentile of a histogram of nanoseconds, in microseconds.
func Micros(h *hdrhistogram.Histogram, percentile float64) float64 {
	return float64(h.ValueAtPercentile(percentile)) / 1e3
}

// A Pool is a set of connections, shared out among threads. After a failed Run
// they are out of step, and the pool can only be closed.
type Pool struct{ loops []*loop }

// Open connects to the target. source gives each thread its requests.
func (t Target) Open(ctx context.Context, connections, threads int, source func(thread, threads int) workload.Source) (*Pool, error) {
	p := &Pool{}
	threads = min(threads, connections)
	for thread := range threads {
		l, err := newLoop(source(thread, threads), t.Timeout)
		if err != nil {
			p.Close()
			return nil, err
		}
		p.loops = append(p.loops, l)
	}
	for i := range connections {
		fd, err := t.dialRaw(ctx)
		if err == nil {
			err = p.loops[i%threads].add(fd)
		}
		if err != nil {
			p.Close()
			return nil, err
		}
	}
	return p, nil
}

// Send sends all of a finite source in order, on a connection of its own.
func (t Target) Send(ctx context.Context, source workload.Source) (Result, error) {
	p, err := t.Open(ctx, 1, 1, func(int, int) workload.Source { return source })
	if err != nil {
		return Result{}, err
	}
	defer p.Close()
	return p.Run(ctx, Plan{Depth: 1})
}

func (t Target) dial(ctx context.Context) (net.Conn, error) {
	network := "tcp"
	if strings.Contains(t.Address, "/") {
		network = "unix"
	}
	return (&net.Dialer{Timeout: t.Timeout, KeepAlive: -1}).DialContext(ctx, network, t.Address)
}

// dialRaw returns a non-blocking socket that Go's own poller no longer watches.
func (t Target) dialRaw(ctx context.Context) (fd int, err error) {
	conn, err := t.dial(ctx)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	raw, err := conn.(syscall.Conn).SyscallConn()
	if err != nil {
		return 0, err
	}
	if err := raw.Control(func(owned uintptr) { fd, err = unix.FcntlInt(owned, unix.F_DUPFD_CLOEXEC, 0) }); err != nil {
		return 0, err
	}
	if err != nil {
		return 0, fmt.Errorf("open a connection: %w", err)
	}
	return fd, nil
}

// Run follows the plan, and returns once every request has been answered.
func (p *Pool) Run(ctx context.Context, plan Plan) (Result, error) {
	plan.Rate /= float64(len(p.loops))
	group, ctx := errgroup.WithContext(ctx)
	for _, l := range p.loops {
		group.Go(func() error { return l.run(ctx, plan) })
	}
	if err := group.Wait(); err != nil {
		return Result{}, err
	}
	total := newResult()
	for _, l := range p.loops {
		total.Requests += l.result.Requests
		total.Hits += l.result.Hits
		total.Misses += l.result.Misses
		total.Elapsed = max(total.Elapsed, l.result.Elapsed)
		total.Latency.Merge(l.result.Latency)
		total.Lag.Merge(l.result.Lag)
	}
	return total, nil
}

// Close closes the connections.
func (p *Pool) Close() {
	for _, l := range p.loops {
		for _, c := range l.conns {
			_ = unix.Close(c.fd)
		}
		_ = unix.Close(l.epoll)
	}
	p.loops = nil
}

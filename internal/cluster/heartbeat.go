package cluster

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/quiver-cache/quiver/internal/cache"
)

// The heartbeat's period and the bounds of its settings are Arcus's.
const (
	beatInterval = 3 * time.Second

	minBeatTimeout, maxBeatTimeout   = 50 * time.Millisecond, 10 * time.Second
	minBeatFailStop, maxBeatFailStop = 3 * time.Second, 5 * time.Minute
	defaultBeatFailStop              = time.Minute

	pingKey = "arcus:zk-ping"
)

// heartbeat takes a stuck server out of the cluster. ZooKeeper would not: the
// session lives as long as the library's goroutines do.
type heartbeat struct {
	log   zerolog.Logger
	pulse func()

	mu sync.Mutex
	// A heartbeat fails if it takes longer than timeout. The node stops when failures
	// in a row add up to more than failStop, unless that is 0.
	timeout, failStop time.Duration
}

func newHeartbeat(log zerolog.Logger, pulse func()) *heartbeat {
	return &heartbeat{log: log, pulse: pulse, timeout: maxBeatTimeout, failStop: defaultBeatFailStop}
}

func (h *heartbeat) limits() (timeout, failStop time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.timeout, h.failStop
}

// change edits the limits, unless that would put them out of bounds.
func (h *heartbeat) change(edit func(timeout, failStop *time.Duration)) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	timeout, failStop := h.timeout, h.failStop
	edit(&timeout, &failStop)
	if timeout < minBeatTimeout || timeout > maxBeatTimeout ||
		failStop != 0 && (failStop < max(minBeatFailStop, timeout) || failStop > maxBeatFailStop) {
		return false
	}
	h.timeout, h.failStop = timeout, failStop
	return true
}

// run returns ErrStuck, or the cause of ctx. Heartbeats never overlap.
func (h *heartbeat) run(ctx context.Context) error {
	for failed := time.Duration(0); ; {
		late, err := h.beat(ctx, failed)
		if err != nil {
			return err
		}
		failed += late
		if late == 0 {
			failed = 0
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(beatInterval):
		}
	}
}

// beat counts lateness in whole timeouts, so that a process that was suspended
// is not taken for a stuck one.
func (h *heartbeat) beat(ctx context.Context, failed time.Duration) (late time.Duration, err error) {
	answered := make(chan struct{})
	go func() {
		h.pulse()
		close(answered)
	}()
	for {
		timeout, failStop := h.limits()
		select {
		case <-answered:
			return late, nil
		case <-ctx.Done():
			return late, context.Cause(ctx)
		case <-time.After(timeout):
		}
		if late == 0 {
			h.log.Warn().Int64("hbtimeout_ms", timeout.Milliseconds()).Msg("a heartbeat is late")
		}
		late += timeout
		if failStop != 0 && failed+late > failStop {
			return late, fmt.Errorf("%w for %v", ErrStuck, failed+late)
		}
	}
}

// pulse has every worker store the ping item. It goes through their queues and
// not a socket, so it needs no certificate, login or free connection.
func pulse(c *cache.Cache) { c.OnWorkers(func(h *cache.Handle) { h.Ping(pingKey) }) }

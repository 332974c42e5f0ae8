package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"
)

const (
	minPollDelay = 2 * time.Millisecond
	maxPollDelay = 50 * time.Millisecond
)

// A lease is the right to replace one version of a key: a placeholder, or a value
// that is stale. Any write to the key changes the CAS value, and so ends the lease.
type lease struct {
	*loading
	cas   uint64
	empty bool // There is no stale value to keep.
}

// fill loads the value and stores it, or gives the lease up.
func (l lease) fill(closing context.Context) (value []byte, err error) {
	ctx, end := l.client.begin(context.WithoutCancel(l.ctx), callOn("Load", l.key))
	value, err = l.runLoader(ctx, closing)
	failure := err
	if err == nil {
		failure = l.store(ctx, value)
	}
	if failure != nil {
		l.release(ctx)
		if err == nil || !l.empty { // Its callers may have been given a value.
			l.client.router.cfg.Logger.Warn("cannot refill a cache key", "key", l.key, "error", failure)
		}
	}
	end(failure)
	return value, err
}

// loadOnly loads the value for callers that have stopped waiting for other processes.
func (l lease) loadOnly(closing context.Context) ([]byte, error) {
	ctx, end := l.client.begin(context.WithoutCancel(l.ctx), callOn("Load", l.key))
	value, err := l.runLoader(ctx, closing)
	end(err)
	return value, err
}

// discard removes a placeholder that nothing can replace, for want of CAS values.
func (l lease) discard(closing context.Context) ([]byte, error) {
	return nil, l.client.send(closing, deletion(l.key))
}

// runLoader returns on time even if the loader ignores its context.
func (l lease) runLoader(ctx, closing context.Context) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, l.options.Timeout)
	defer cancel()
	type result struct {
		value []byte
		err   error
	}
	finished := make(chan result, 1)
	go func() {
		var r result
		returned := false
		defer func() {
			if !returned {
				r.err = &PanicError{Value: recover(), Stack: debug.Stack()}
			}
			finished <- r
		}()
		r.value, r.err = l.load(ctx)
		returned = true
	}()
	select {
	case r := <-finished:
		if r.err != nil {
			return nil, r.err
		}
		return bytes.Clone(r.value), nil // The loader may reuse its buffer.
	case <-ctx.Done():
		return nil, fmt.Errorf("quiver: the loader took over %v: %w", l.options.Timeout, ctx.Err())
	case <-closing.Done():
		return nil, ErrClosed
	}
}

// store uses cas, because an ms that is too large deletes the key whatever its version.
func (l lease) store(ctx context.Context, value []byte) error {
	item := Item{Key: l.key, Value: value, Flags: l.options.Flags, TTL: l.options.storedTTL(), CAS: l.cas}
	err := l.client.send(ctx, swap(item))
	if errors.Is(err, ErrExists) || errors.Is(err, ErrNotFound) || errors.Is(err, ErrTypeMismatch) {
		return nil // A later write has won, as it should.
	}
	return err
}

// release lets the next caller load, unless the key has changed. If this fails,
// the watchers release the lease when it is overdue.
func (l lease) release(ctx context.Context) {
	cmd := keyed("md", l.key, replyMeta).flag("C", l.cas).wordIf(!l.empty, "I")
	if !l.empty && isLeaseCAS(l.cas) {
		cmd.flag("E", newLeaseCAS())
	}
	_ = l.client.send(ctx, cmd.end())
}

// watch returns when another process's lease has ended, or this one has begun to
// load. It ends a lease that is overdue, because the server never takes back the
// claim on a stale value, and a touch can prolong a placeholder.
func (l lease) watch(closing context.Context, f *flight) {
	flights := l.client.router.flights
	ctx, cancel := context.WithTimeout(closing, time.Duration(l.options.leaseSeconds())*flights.second)
	defer cancel()
	select {
	case <-f.awaited: // Callers that took the stale value need no polling.
	case <-f.done:
	case <-ctx.Done():
	}
	// Unlike mg, gets cannot win the next lease, which this goroutine would not use.
	get := keyed("gets", l.key, replyBlock).read().end()
	for delay := minPollDelay; sleep(ctx, delay) == nil && !flights.isLoading(f); delay = min(2*delay, maxPollDelay) {
		if item, err := doOn(closing, l.client, "", get, get.parseItemOrLease); err != nil || item.CAS != l.cas {
			return // The callers look again, and meet any error themselves.
		}
	}
	if !flights.isLoading(f) {
		l.release(closing) // It sends nothing if the client is closing.
	}
}

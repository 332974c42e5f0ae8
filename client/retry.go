package client

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/quiver-cache/quiver/internal/cluster/ring"
)

// Retries are immediate at first, since a refusal or redirect usually says where
// to go. Later ones wait for ZooKeeper to catch up, about three seconds in all.
// Attempts that wait for a failover are bounded by time instead.
const (
	maxAttempts       = 40
	immediateAttempts = 3
	maxRetryDelay     = 100 * time.Millisecond
)

// The next four errors mean that the command did not run and may be sent again.
// They go from a connection to judge, unwrapped, and no further.

// A refusal is SWITCHOVER or REPL_SLAVE: the node is not the master.
type refusal struct{ successor string }

func (e *refusal) Error() string {
	return strings.TrimSpace("refused a write, as it is not the master " + e.successor)
}

func isRefusal(err error) bool {
	_, ok := errors.AsType[*refusal](err)
	return ok
}

// A redirect is NOT_MY_KEY: the key has migrated.
type redirect struct {
	moved ring.Span
	owner string // A ring name, or empty.
}

func (e *redirect) Error() string { return strings.TrimSpace("the key has moved " + e.owner) }

// An unsent call never left, or was behind a refused one.
type unsent struct{ cause error }

func (e *unsent) Error() string { return e.cause.Error() }

// An unreachable is the state of a node that is down, and the error of its calls.
type unreachable struct {
	cause error
	since time.Time
}

func (e *unreachable) Error() string { return e.cause.Error() }

// A retry decides whether and when the commands of one method call are sent again.
type retry struct {
	router     *router
	readOnly   bool
	preference ReadPreference

	view      *view // Routes the current attempt.
	attempt   int
	lostAt    int   // The attempt that first lost a connection, or 0.
	lastCause error // Why there is another attempt.

	waiting      bool // The current attempt met a failover.
	waits        int  // How many earlier attempts did.
	waitingSince time.Time
}

func (c *Client) newRetry(readOnly bool) retry {
	r := retry{router: c.router, readOnly: readOnly}
	if readOnly {
		r.preference = c.preference
	}
	return r
}

// begin starts an attempt, after any back-off, or says why there will be none.
func (r *retry) begin(ctx context.Context) error {
	r.attempt++
	if r.waiting {
		r.waiting = false
		r.waits++
	}
	if r.attempt-r.waits > r.router.attempts {
		return unavailable(fmt.Errorf("%d attempts failed", r.attempt-1))
	}
	if delayed := r.attempt - immediateAttempts; delayed > 0 {
		if err := sleep(ctx, min(time.Millisecond<<min(delayed-1, 10), maxRetryDelay)); err != nil {
			return err
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if r.router.life.Err() != nil {
		return ErrClosed
	}
	r.view = r.router.view.Load()
	return nil
}

// giveUp returns the error of a command that gets no further attempt. lastCause is
// nil if it had none.
func giveUp(reason, lastCause error) error {
	if lastCause == nil {
		return notExecuted(reason)
	}
	return notExecuted(fmt.Errorf("%w, after %w", reason, lastCause))
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

// judge returns nil if the command on key, to which n answered err, should be sent
// again, and otherwise the error to report. A redirect sets named to its owner.
func (r *retry) judge(n *node, key string, named *string, err error) error {
	switch e := err.(type) { //nolint:errorlint // These are never wrapped.
	case *unsent:
		r.lastCause = e.cause
		return nil
	case *unreachable:
		return r.judgeUnreachable(n, key, *named, e)
	case *ServerError:
		return r.judgeServerError(n, key, *named, e)
	case *refusal:
		r.awaitFailover(n.writes.note()) // A refusal is followed in any case, within the limit on attempts.
		return r.followIf(r.view.replicated, n.blame(e))
	case *redirect:
		r.router.redirected(r.view, e.moved)
		*named = e.owner
		// Without ZooKeeper the list of nodes is fixed, so waiting cannot help.
		hopeful := r.router.watched || r.view.groups[e.owner] != nil
		return r.followIf(hopeful, n.blame(e))
	}
	if r.readOnly && connectionFailed(err) && (r.rereads(n, key, *named) || r.mayRepeatRead(err)) {
		r.lastCause = unavailable(n.blame(errors.New("the connection failed")))
		return nil
	}
	if !errors.Is(err, ErrOutcomeUnknown) && !errors.Is(err, ErrNotExecuted) {
		r.served(n) // An ordinary answer, such as a miss.
	}
	return err
}

func (r *retry) followIf(hopeful bool, cause error) error {
	if !hopeful {
		return notExecuted(unavailable(cause))
	}
	r.lastCause = cause
	return nil
}

// connectionFailed reports whether a call was sent, and then lost through no doing
// of the caller's. A node that sent a malformed reply is not asked twice.
func connectionFailed(err error) bool {
	return errors.Is(err, ErrOutcomeUnknown) && !errors.Is(err, ErrProtocol) && !errors.Is(err, ErrClosed) &&
		!errors.Is(err, context.Canceled) && !errors.Is(err, context.DeadlineExceeded)
}

// mayRepeatRead allows a read one more attempt after a broken connection, unless
// the node timed out.
func (r *retry) mayRepeatRead(err error) bool {
	if r.lostAt == 0 {
		r.lostAt = r.attempt
	}
	return r.lostAt == r.attempt && !errors.Is(err, os.ErrDeadlineExceeded)
}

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
const (
	maxAttempts       = 40
	immediateAttempts = 3
	maxRetryDelay     = 100 * time.Millisecond
)

// The next three errors mean that the command did not run and may be sent again.
// They go from a connection to judge, unwrapped, and no further.

// A refusal is SWITCHOVER or REPL_SLAVE: the node is not the master.
type refusal struct{ successor string }

func (e *refusal) Error() string {
	return strings.TrimSpace("refused a write, as it is not the master " + e.successor)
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

// A retry decides whether and when the commands of one method call are sent again.
type retry struct {
	router     *router
	readOnly   bool
	preference ReadPreference

	view      *view // Routes the current attempt.
	attempt   int
	lostAt    int   // The attempt that first lost a connection, or 0.
	lastCause error // Why there is another attempt.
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
	if r.attempt > r.router.attempts {
		return notExecuted(unavailable(fmt.Errorf("after %d attempts: %w", r.router.attempts, r.lastCause)))
	}
	if delayed := r.attempt - immediateAttempts; delayed > 0 {
		if err := sleep(ctx, min(time.Millisecond<<min(delayed-1, 10), maxRetryDelay)); err != nil {
			return notExecuted(fmt.Errorf("%w, after %w", err, r.lastCause))
		}
	}
	if err := ctx.Err(); err != nil {
		return notExecuted(err)
	}
	if r.router.life.Err() != nil {
		return notExecuted(ErrClosed)
	}
	r.view = r.router.view.Load()
	return nil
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
	switch e := err.(type) { //nolint:errorlint // These three are never wrapped.
	case *unsent:
		r.lastCause = e.cause
		return nil
	case *refusal:
		return r.followIf(r.view.replicated, n.blame(e))
	case *redirect:
		r.router.redirected(r.view, e.moved)
		*named = e.owner
		// Without ZooKeeper the list of nodes is fixed, so waiting cannot help.
		hopeful := r.router.watched || r.view.groups[e.owner] != nil
		return r.followIf(hopeful, n.blame(e))
	}
	if errors.Is(err, ErrUnavailable) && r.hasAlternative(n, key, *named) ||
		r.readOnly && errors.Is(err, ErrOutcomeUnknown) && r.mayRepeatRead(err) {
		r.lastCause = n.blame(errors.New("the connection failed"))
		return nil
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

// hasAlternative reports whether a node other than n, which cannot be reached,
// would now get the command. A listed owner's keys are never rehashed.
func (r *retry) hasAlternative(n *node, key, named string) bool {
	if r.view.replicated {
		r.router.unreachable(n)
	}
	g := r.router.view.Load().groupOf(key, named)
	return g != nil && g.choose(r.preference) != n
}

// mayRepeatRead allows a read one more attempt after a broken connection. A node
// that timed out or sent a malformed reply is not asked twice.
func (r *retry) mayRepeatRead(err error) bool {
	if r.lostAt == 0 {
		r.lostAt = r.attempt
	}
	return r.lostAt == r.attempt && !errors.Is(err, ErrProtocol) && !errors.Is(err, os.ErrDeadlineExceeded)
}

package load

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/quiver-cache/quiver/bench/internal/workload"
)

const (
	// burstRequests is how many overdue requests a turn sends before it reads again.
	burstRequests = 128
	// At a fixed rate, a connection this far behind holds up the schedule. The
	// requests held keep their due times, so the wait still counts as latency.
	backlogParts = 4096
	backlogBytes = 64 << 10
)

type conn struct {
	workload.Exchange
	fd      int
	sent    int    // Out[:sent] has been written to the socket.
	partial []byte // The start of a part of a reply.
	queued  bool   // The connection is in its loop's unsent list.
}

// A loop drives its connections from one goroutine. Times count from start.
type loop struct {
	epoll   int
	conns   []*conn
	unsent  []*conn
	events  []unix.EpollEvent
	buffer  []byte
	source  workload.Source
	timeout time.Duration

	plan      Plan
	start     time.Time
	result    Result
	waiting   int           // Connections that are owed a reply.
	scheduled int           // Requests issued at the fixed rate.
	finished  bool          // No more requests will be issued.
	heard     time.Duration // When a request was last answered, or none was owed.
}

func newLoop(source workload.Source, timeout time.Duration) (*loop, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("epoll_create1: %w", err)
	}
	return &loop{
		epoll: epoll, source: source, timeout: timeout, result: newResult(),
		events: make([]unix.EpollEvent, 64), buffer: make([]byte, 256<<10),
	}, nil
}

// add takes ownership of a socket.
func (l *loop) add(fd int) error {
	event := unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(len(l.conns))}
	l.conns = append(l.conns, &conn{fd: fd})
	if err := unix.EpollCtl(l.epoll, unix.EPOLL_CTL_ADD, fd, &event); err != nil {
		return fmt.Errorf("epoll_ctl: %w", err)
	}
	return nil
}

func (l *loop) now() time.Duration { return time.Since(l.start) }

func (l *loop) run(ctx context.Context, plan Plan) error {
	l.result.Latency.Reset()
	l.result.Lag.Reset()
	l.result.Tally = workload.Tally{Latency: l.result.Latency}
	l.plan, l.scheduled, l.finished, l.heard, l.start = plan, 0, false, 0, time.Now()
	if plan.Rate == 0 {
		for _, c := range l.conns {
			if err := l.sendBatch(c, l.now()); err != nil {
				return err
			}
		}
	}
	for !l.finished || l.waiting > 0 {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := l.turn(); err != nil {
			return err
		}
	}
	l.result.Elapsed = l.now()
	if plan.Rate > 0 {
		l.result.Elapsed = max(l.result.Elapsed, plan.Duration)
	}
	return nil
}

func (l *loop) turn() error {
	now := l.now()
	if l.waiting == 0 {
		l.heard = now
	}
	if now-l.heard > l.timeout {
		return fmt.Errorf("no reply for %v", l.timeout)
	}
	if l.plan.Duration > 0 && now > l.plan.Duration+l.timeout {
		return fmt.Errorf("the server cannot keep up: requests were unanswered %v after the run's end", l.timeout)
	}
	if l.plan.Rate > 0 {
		l.issueDue(now)
	}
	if err := l.flush(); err != nil {
		return err
	}
	events, err := poll(l.epoll, l.events)
	if err != nil {
		return fmt.Errorf("epoll_pwait: %w", err)
	}
	for _, event := range events {
		if err := l.receive(l.conns[event.Fd]); err != nil {
			return err
		}
	}
	return nil
}

// issue adds one request to a connection, unless the source has run out.
func (l *loop) issue(c *conn, due time.Duration) {
	idle := c.Owed() == 0
	c.Due = due
	if !l.source(&c.Exchange) {
		l.finished = true
	} else if idle {
		l.waiting++
	}
}

// sendBatch gives an idle connection its next requests.
func (l *loop) sendBatch(c *conn, now time.Duration) error {
	for i := 0; i < l.plan.Depth && !l.finished; i++ {
		l.issue(c, now)
	}
	err := c.send()
	l.queue(c)
	return err
}

// issueDue deals the requests whose time has come to the connections in turn.
func (l *loop) issueDue(now time.Duration) {
	for range burstRequests {
		due := time.Duration(float64(l.scheduled) / l.plan.Rate * float64(time.Second))
		l.finished = l.finished || due >= l.plan.Duration
		c := l.conns[l.scheduled%len(l.conns)]
		if l.finished || due > now || c.Owed() >= backlogParts || len(c.Out) >= backlogBytes {
			return
		}
		l.issue(c, due)
		l.queue(c)
		l.scheduled++
		_ = l.result.Lag.RecordValue(int64(now - due)) // No run outlasts the histogram's range.
	}
}

func (l *loop) queue(c *conn) {
	if len(c.Out) > 0 && !c.queued {
		c.queued = true
		l.unsent = append(l.unsent, c)
	}
}

// flush tries each connection that has bytes to send. Since the loop spins, a
// full socket is simply tried again on the next turn.
func (l *loop) flush() error {
	still := l.unsent[:0]
	for _, c := range l.unsent {
		if err := c.send(); err != nil {
			return err
		}
		c.queued = len(c.Out) > 0
		if c.queued {
			still = append(still, c)
		}
	}
	l.unsent = still
	return nil
}

func (c *conn) send() error {
	if len(c.Out) == 0 {
		return nil
	}
	n, err := transfer(unix.SYS_WRITE, c.fd, c.Out[c.sent:])
	if err != nil {
		return fmt.Errorf("send a request: %w", err)
	}
	c.sent += max(n, 0)
	if c.sent == len(c.Out) {
		c.Out, c.sent = c.Out[:0], 0
	}
	return nil
}

func (l *loop) receive(c *conn) error {
	n, err := transfer(unix.SYS_READ, c.fd, l.buffer)
	switch {
	case err != nil:
		return fmt.Errorf("read a reply: %w", err)
	case n == 0:
		return errors.New("the server closed a connection")
	case n < 0:
		return nil
	}
	now, answered := l.now(), l.result.Requests
	if err := c.verify(l.buffer[:n], now, &l.result.Tally); err != nil {
		return err
	}
	if l.result.Requests > answered {
		l.heard = now
	}
	if c.Owed() > 0 {
		return nil
	}
	l.waiting--
	if l.plan.Rate > 0 {
		return nil
	}
	l.finished = l.finished || l.plan.Duration > 0 && now >= l.plan.Duration
	return l.sendBatch(c, now)
}

// verify checks fresh bytes where they lie, and keeps only an unfinished part.
func (c *conn) verify(data []byte, now time.Duration, tally *workload.Tally) error {
	joined := len(c.partial) > 0
	if joined {
		c.partial = append(c.partial, data...)
		data = c.partial
	}
	used, err := c.Verify(data, now, tally)
	if used > 0 || !joined {
		c.partial = append(c.partial[:0], data[used:]...)
	}
	return err
}

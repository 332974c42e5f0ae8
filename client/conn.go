package client

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"time"
)

const (
	// maxCallsPerConn bounds what cancelled calls can pile up behind a slow node.
	maxCallsPerConn = 1 << 14
	// writeBatchBytes ends a batch of requests that leave in one write.
	writeBatchBytes = 64 << 10
	// stallChecks is how often in each Timeout a connection is checked for silence.
	stallChecks = 4
)

// A conn multiplexes calls over one connection, and is never reconnected.
//
// A call goes from queued, to sent, to finished, and finishes exactly once. Until
// it is sent it is known not to have run. Once sent, its reply is always parsed
// into the call's own storage, whether or not anyone still waits, so replies and
// calls cannot fall out of step.
type conn struct {
	node    *node
	wake    chan struct{} // Tells the writer of queued calls; wakeups merge.
	greeted chan struct{} // Closed when the handshake has succeeded.
	stopped chan struct{} // Closed when cause is set.

	mu       sync.Mutex
	queued   []*call
	sent     []*call // In the order of their replies. Only the reader removes them.
	draining error   // Why it takes no more calls, though replies may be due.
	cause    error   // Why the connection ended.
}

func newConn(n *node) *conn {
	c := &conn{node: n, wake: make(chan struct{}, 1), greeted: make(chan struct{}), stopped: make(chan struct{})}
	go c.run()
	return c
}

// submit takes charge of k, or reports false if the connection has ended.
func (c *conn) submit(k *call) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.cause != nil || c.draining != nil:
		return false
	case len(c.queued)+len(c.sent) >= maxCallsPerConn:
		k.finish(c.node.unsent(errors.New("too many calls are waiting")))
		return true
	}
	k.conn = c
	c.queued = append(c.queued, k)
	if len(c.queued) == 1 {
		c.wakeWriter()
	}
	return true
}

func (c *conn) wakeWriter() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

// abandon keeps k from being sent, and reports whether that came too late.
func (c *conn) abandon(k *call) (sent bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	k.abandoned = true
	return k.sent
}

func (c *conn) takesCalls() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.cause == nil && c.draining == nil
}

// stop ends the connection. The calls not yet sent may be tried elsewhere.
func (c *conn) stop(cause error) { c.stopWith(cause, c.node.unsent(cause)) }

func (c *conn) stopWith(cause, forQueued error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cause == nil {
		c.cause = cause
		close(c.stopped)
		finishAll(&c.queued, forQueued)
	}
}

// drain sends nothing more, and lets the connection end once the replies that
// are due have come.
func (c *conn) drain(cause error) {
	c.mu.Lock()
	c.draining = cause
	finishAll(&c.queued, c.node.unsent(cause))
	idle := len(c.sent) == 0
	c.mu.Unlock()
	if idle {
		c.stop(cause)
	}
}

func finishAll(calls *[]*call, err error) {
	for _, k := range *calls {
		k.finish(err)
	}
	*calls = nil
}

// run owns the socket from dial to release.
func (c *conn) run() {
	router := c.node.router
	defer context.AfterFunc(router.life, func() { c.stop(ErrClosed) })()
	began := time.Now()
	sock, err := dialSocket(c.node.addr, router.cfg.Timeout)
	if err != nil {
		c.connectFailed(err, time.Since(began) >= router.cfg.Timeout)
		return
	}
	var users sync.WaitGroup
	users.Go(func() {
		s, err := handshake(sock, c.node.addr, router.cfg, &router.loginKeys)
		if err != nil {
			c.connectFailed(err, false)
			return
		}
		close(c.greeted)
		users.Go(func() { c.writeLoop(s) })
		c.readLoop(s.in)
	})
	c.awaitGreeting()
	c.watchForSilence(sock)
	sock.Close()
	users.Wait()
	sock.release()
}

func (c *conn) awaitGreeting() {
	select {
	case <-c.greeted:
	case <-c.stopped:
	case <-time.After(c.node.router.cfg.Timeout):
		c.connectFailed(c.silence(), true)
	}
}

// connectFailed takes the node down, unless the connection was already given up.
func (c *conn) connectFailed(cause error, timedOut bool) {
	if !isClosed(c.stopped) {
		c.stopWith(cause, c.node.markDown(cause, timedOut))
	}
}

// watchForSilence returns when the connection has ended, and ends it if a reply
// is overdue. One ticker here spares every call a timer of its own.
func (c *conn) watchForSilence(sock *socket) {
	ticker := time.NewTicker(c.node.router.cfg.Timeout / stallChecks)
	defer ticker.Stop()
	var lastReads uint64
	for silentChecks := 0; silentChecks <= stallChecks; {
		select {
		case <-c.stopped:
			return
		case <-ticker.C:
		}
		switch reads := sock.reads.Load(); {
		case reads != lastReads:
			lastReads, silentChecks = reads, 0
			c.node.heardAt.Store(new(time.Now()))
		case c.oldest() == nil:
			silentChecks = 0
		default:
			silentChecks++
		}
	}
	if c.takesCalls() { // A draining connection's silence is old news.
		c.node.fellSilent(c.silence())
	}
	c.stop(c.silence())
}

func (c *conn) silence() error {
	return fmt.Errorf("silent for %v: %w", c.node.router.cfg.Timeout, os.ErrDeadlineExceeded)
}

func (c *conn) writeLoop(s *stream) {
	var batch []byte
	for {
		select {
		case <-c.stopped:
			return
		case <-c.wake:
		}
		runtime.Gosched() // Let callers that are ready to run add their requests to this write.
		batch = c.takeBatch(batch[:0], s.features)
		if len(batch) == 0 {
			continue
		}
		if _, err := s.out.Write(batch); err != nil {
			c.stop(err) // The reader still delivers the replies that came.
			return
		}
		if cap(batch) > 4*writeBatchBytes {
			batch = nil
		}
	}
}

// takeBatch moves calls from queued to sent, and appends their bytes to batch.
func (c *conn) takeBatch(batch []byte, server features) []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.queued) > 0 && len(batch) < writeBatchBytes {
		k := pop(&c.queued)
		if k.abandoned {
			continue
		}
		if err := server.lacks(k.needs); err != nil {
			k.finish(notExecuted(c.node.blame(err)))
			continue
		}
		k.sent = true
		c.sent = append(c.sent, k)
		batch = append(batch, k.wire...)
	}
	if len(c.queued) > 0 {
		c.wakeWriter()
	}
	return batch
}

func pop(calls *[]*call) *call {
	k := (*calls)[0]
	(*calls)[0], *calls = nil, (*calls)[1:]
	return k
}

func (c *conn) oldest() *call {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.sent) == 0 {
		return nil
	}
	return c.sent[0]
}

func (c *conn) readLoop(in *reader) {
	for in.err == nil {
		if in.await() {
			c.readReply(in)
		}
	}
	c.stop(in.err)
	c.mu.Lock()
	defer c.mu.Unlock()
	var refused *refusal
	if errors.As(in.err, &refused) {
		// After a refusal a server executes nothing more from that connection.
		finishAll(&c.sent, c.node.unsent(refused))
	} else {
		finishAll(&c.sent, outcomeUnknown(c.node.blame(c.cause)))
	}
}

// readReply finishes the oldest call, unless the stream breaks within its reply.
func (c *conn) readReply(in *reader) {
	k := c.oldest()
	if k == nil {
		in.malformed("a reply to no command", in.line())
		return
	}
	err := k.parse(in)
	switch answer := err.(type) { //nolint:errorlint // Parsers return unwrapped errors.
	case *refusal:
		// Update the route before any caller wakes, even if this caller has stopped waiting.
		c.node.router.refused(c.node, answer.successor)
		in.err = answer
	case *ServerError:
		if k.losesStep(answer) {
			in.fail(errOutOfStep)
		}
	default:
		if in.err != nil {
			return
		}
	}
	if in.err != nil {
		c.stop(in.err) // Before the caller can send anything more this way.
	}
	c.mu.Lock()
	pop(&c.sent).finish(err)
	draining, idle := c.draining, len(c.sent) == 0
	c.mu.Unlock()
	if draining != nil && idle {
		c.stop(draining)
	}
}

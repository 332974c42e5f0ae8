package logging

import (
	"io"
	"sync"
	"sync/atomic"
	"time"
)

// maxQueuedBytes bounds the lines that wait; as many again may be being written.
const maxQueuedBytes = 1 << 20

// queue carries whole lines to one goroutine, which alone touches the output
// and sleeps while there are none.
type queue struct {
	out     io.Writer
	wake    chan struct{}
	flushes chan chan struct{}
	dropped atomic.Uint64

	// mu is held only to copy a line or swap buffers, never across output.
	mu      sync.Mutex
	pending []byte

	// These belong to the goroutine.
	spare    []byte
	reported uint64
}

func newQueue(out io.Writer) *queue {
	q := &queue{out: out, wake: make(chan struct{}, 1), flushes: make(chan chan struct{})}
	go q.run()
	return q
}

// Write queues one line, or drops it if the queue is full.
func (q *queue) Write(line []byte) (int, error) {
	q.mu.Lock()
	if len(q.pending)+len(line) <= maxQueuedBytes {
		q.pending = append(q.pending, line...)
	} else {
		q.dropped.Add(1)
	}
	q.mu.Unlock()
	select {
	case q.wake <- struct{}{}:
	default:
	}
	return len(line), nil
}

func (q *queue) flush(giveUp <-chan time.Time) {
	done := make(chan struct{})
	select {
	case q.flushes <- done:
	case <-giveUp:
		return
	}
	select {
	case <-done:
	case <-giveUp:
	}
}

func (q *queue) run() {
	for {
		select {
		case <-q.wake:
			q.drain()
		case done := <-q.flushes:
			q.drain()
			close(done)
		}
	}
}

func (q *queue) drain() {
	q.mu.Lock()
	batch, dropped := q.pending, q.dropped.Load()
	q.pending = q.spare[:0]
	q.mu.Unlock()
	q.spare = batch
	if len(batch) > 0 {
		_, _ = q.out.Write(batch) // There is nowhere to report that the log is broken.
	}
	if dropped > q.reported {
		direct := newLogger(q.out)
		direct.Warn().Uint64("lines", dropped-q.reported).Msg("the log was read too slowly, so lines were dropped")
		q.reported = dropped
	}
}

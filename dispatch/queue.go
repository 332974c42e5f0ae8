package dispatch

import (
	"net/netip"
	"sync"

	"github.com/quiver-cache/quiver/reactor"
)

// Job is an entry in a worker's queue: a function to run or, if Run is nil, a
// new connection, which the worker must end with [Job.Release] or [Job.Drop].
type Job struct {
	Run func()

	Socket   reactor.Socket
	Endpoint *Endpoint
	// Peer is not valid for a unix socket.
	Peer netip.AddrPort
	// Refusal, if set, is all that a client may be sent before it is closed. Only an
	// encrypted endpoint has such jobs, or a dispatcher that expects peers.
	Refusal string

	// dispatcher counts the connection.
	dispatcher *Dispatcher
}

// Queue carries jobs from any goroutine to one worker. Its length is bounded by
// its callers: the connection limit bounds sockets, and a connection has at most
// a few functions outstanding.
type Queue struct {
	wake func()

	mu     sync.Mutex
	jobs   []Job
	closed bool

	// taken belongs to the worker, and swaps with jobs so that neither is reallocated.
	taken []Job
}

// NewQueue returns a queue that calls wake after each Push.
func NewQueue(wake func()) *Queue { return &Queue{wake: wake} }

// Push queues a job, or reports false if the queue is closed.
func (q *Queue) Push(job Job) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return false
	}
	q.jobs = append(q.jobs, job)
	q.wake() // Under the lock, so that none is under way once Close returns.
	return true
}

// Drain hands the queued jobs to do, in order. Only the worker calls it.
func (q *Queue) Drain(do func(Job)) {
	q.mu.Lock()
	q.jobs, q.taken = q.taken[:0], q.jobs
	q.mu.Unlock()
	for _, job := range q.taken {
		do(job)
	}
	clear(q.taken)
}

// Close refuses later jobs. Those already queued are left for a last Drain.
func (q *Queue) Close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
}

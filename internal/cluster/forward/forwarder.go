// Package forward carries a worker's calls to other nodes, and brings back their replies.
//
//	session's outbox ─► Batch ─► runs ═══ link ═══► relay ─► codec
//	client ◄─ Batch.Pending ◄─ runs ◄═══ chunks ═══
//
// A client executes all that it has read, and then waits for its [Batch]. The calls of a
// round share one write to each node, on a link that all the worker's clients use.
//
// # Ownership
//
// Everything belongs to the worker, but for the goroutine that dials a link.
//
// # Invariants
//
//   - A call of which any byte has been written is sent again only if its node says that it has not executed it.
//   - A client's calls for one key are executed in their order.
//   - A shared link is always read, so no client can hold up another. What a batch holds is
//     bounded instead by the node that answers, and a reply without a bound gets a link to itself.
package forward

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/observe"
	"github.com/quiver-cache/quiver/internal/observe/stats"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/wire"
	"github.com/quiver-cache/quiver/reactor"
)

const (
	// A link fails if it is silent for replyTimeout while calls wait. A group gets the time
	// that it takes to go on without a replica.
	replyTimeout, replicatedTimeout = time.Second, 3 * time.Second
	// A call whose key is on its way is tried for moveTimeout, with pauses that grow to maxPause.
	moveTimeout = 2 * time.Second
	maxPause    = 20 * time.Millisecond
	// reviewInterval is how often links are looked at for timeouts.
	reviewInterval = 100 * time.Millisecond

	// bufferBytes is the most that one read or write of a link moves.
	bufferBytes = 64 << 10
	// A worker keeps so many batches and runs for reuse.
	keptBatches, keptRuns = 256, 1024
)

// Config is what a worker gives its forwarder.
type Config struct {
	Handle  *cache.Handle
	Hub     *observe.Hub
	Loop    *reactor.Loop
	Buffers *wire.Pool
	// Post runs a job on the worker, or reports false if that has stopped.
	Post func(job func()) bool
}

// Forwarder is one worker's way to the other nodes.
type Forwarder struct {
	// Outboxes are for the worker's sessions.
	Outboxes protocol.Outboxes

	config   Config
	counters *stats.Counters
	peers    Peers
	dialect  string
	// clock is monotonic, and now is its time as of this round, or 0 if nobody has asked.
	clock func() time.Duration
	now   time.Duration

	nodes map[string]*node
	// byRoute has the nodes of the placement's routes, as far as they have been used since epoch.
	byRoute []*node
	epoch   uint32
	// unwritten links have calls to send, and pausing batches wait to try theirs again.
	unwritten      []*link
	pausing, woken []*Batch
	nextReview     time.Duration
	// busy says that some link has calls, or some node is being tried again.
	busy bool

	batches []*Batch
	runs    []*run
	large   [][]byte
	buffer  []byte

	life    context.Context
	end     context.CancelFunc
	dialing sync.WaitGroup
}

// New returns a forwarder without links. The worker must Close it.
func New(config Config) *Forwarder {
	f := &Forwarder{config: config, counters: &config.Handle.Recorder().Counters, clock: cache.LeaseClock, nodes: map[string]*node{}}
	f.life, f.end = context.WithCancel(context.Background())
	return f
}

// UsePeers says how to reach the nodes of a cluster, which must all have the dialect of this name.
func (f *Forwarder) UsePeers(peers Peers, dialect string) { f.peers, f.dialect = peers, dialect }

// Close ends every link. The worker's queue and its connections must be closed.
func (f *Forwarder) Close() {
	f.end()
	f.dialing.Wait()
	for _, n := range f.nodes {
		n.close()
	}
}

func (f *Forwarder) time() time.Duration {
	if f.now == 0 {
		f.now = f.clock()
	}
	return f.now
}

// Timeout returns how long the worker may wait for events, if that is less than limit.
func (f *Forwarder) Timeout(limit time.Duration) time.Duration {
	f.now = 0
	switch {
	case len(f.woken)+len(f.unwritten) > 0:
		return 0
	case len(f.pausing) > 0:
		return min(limit, time.Millisecond)
	case f.busy:
		return min(limit, reviewInterval)
	}
	return limit
}

// EndRound resumes the clients whose batches can go on, and sends what the round has gathered.
func (f *Forwarder) EndRound() {
	if len(f.nodes)+len(f.pausing)+len(f.woken) == 0 {
		return
	}
	f.endPauses()
	if now := f.time(); now >= f.nextReview {
		f.nextReview = now + reviewInterval
		f.review()
	}
	f.write() // The other nodes work while the replies are sent.
	count := len(f.woken)
	for i := range count { // Those that are added meanwhile wait for the next round.
		f.woken[i].resume()
	}
	f.woken = slices.Delete(f.woken, 0, count)
	f.write()
}

func (f *Forwarder) write() {
	for _, l := range f.unwritten {
		l.queued = false
		l.write()
	}
	clear(f.unwritten)
	f.unwritten = f.unwritten[:0]
}

func (f *Forwarder) endPauses() {
	f.pausing = slices.DeleteFunc(f.pausing, func(b *Batch) bool {
		over := f.time() >= b.pauseEnd || b.epoch != f.config.Handle.Epoch()
		if over {
			b.pausing = false
			b.wake()
		}
		return over
	})
}

func (f *Forwarder) review() {
	f.busy = false
	for addr, n := range f.nodes {
		if !n.review() {
			n.close()
			delete(f.nodes, addr)
			clear(f.byRoute)
		}
	}
}

// nodeOf returns the node that a route leads to, which is that of the given index.
func (f *Forwarder) nodeOf(index int32, route *cache.Route) *node {
	if epoch := f.config.Handle.Epoch(); epoch != f.epoch || f.byRoute == nil {
		f.epoch, f.byRoute = epoch, make([]*node, len(f.config.Handle.Routes()))
	}
	n := f.byRoute[index]
	if n == nil {
		if n = f.nodes[route.Addr]; n == nil {
			n = &node{forwarder: f}
			f.nodes[route.Addr] = n
		}
		n.route, f.byRoute[index] = *route, n
	}
	return n
}

// routesTo reports whether commands may be sent to an address under the placement in force.
func (f *Forwarder) routesTo(addr string) bool {
	for i := range f.config.Handle.Routes() {
		if f.config.Handle.Resolve(int32(i)).Addr == addr {
			return true
		}
	}
	return false
}

func (f *Forwarder) scratch() []byte {
	if f.buffer == nil {
		f.buffer = make([]byte, bufferBytes)
	}
	return f.buffer
}

func take[T any](free *[]*T) *T {
	last := len(*free) - 1
	if last < 0 {
		return new(T)
	}
	value := (*free)[last]
	(*free)[last], *free = nil, (*free)[:last]
	return value
}

// Package statemachine drives non-blocking connections through ten states, on
// worker loops that never block.
//
//	state      does                                  next
//	listening  accepts, on the listener thread       new_cmd
//	new_cmd    yields once the turn is spent         parse_cmd, mwrite
//	waiting    waits for input                       read
//	read       reads once                            parse_cmd, waiting
//	parse_cmd  has the codec take one command        new_cmd, waiting, nread, swallow, write, mwrite
//	nread      receives a value into its item        as parse_cmd
//	swallow    discards the value of a refusal       new_cmd, mwrite
//	write      queues a one-line reply               new_cmd, swallow
//	mwrite     sends the replies, releases pins      new_cmd, waiting, nread, swallow
//	closing    releases everything
//
// Any state that uses the socket may also go to closing. Replies are sent when
// they fill the vector, and before any wait or orderly close. In a replication
// group, mwrite first waits until the replicas have what the replies rest on, and
// in a cluster for the replies that come from other nodes.
//
// A state does one job and names its successor. What the bytes mean is left to
// a codec. A connection stays with its worker for life.
//
// A connection that ends a turn with pins, a draft or large buffers is a holder.
// Its worker surveys its holders: it resumes those that wait for memory and, when
// memory is needed, closes the one that has stalled longest in the whole server.
// Readers are bounded in pins.go, uploads in uploads.go and input in readahead.go.
package statemachine

import (
	"sync/atomic"

	"github.com/quiver-cache/quiver/internal/cluster/forward"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/wire"
	"github.com/quiver-cache/quiver/reactor"
)

type state uint8

const (
	// stateListening is the listener's only state, and where every connection comes from.
	stateListening state = iota
	stateNewCmd
	stateWaiting
	stateRead
	stateParseCmd
	stateNread
	stateSwallow
	stateWrite
	stateMwrite
	stateClosing
)

var stateNames = [...]string{
	"listening", "new_cmd", "waiting", "read", "parse_cmd", "nread", "swallow", "write", "mwrite", "closing",
}

func (s state) String() string { return stateNames[s] }

// conn is one connection. Only Wake may be called from outside its worker.
type conn struct {
	state state
	// afterFlush is where mwrite goes once everything is sent.
	afterFlush state

	// bytes is how many more may move in this turn.
	bytes int
	// drained says that the socket had no more to give in this turn.
	drained bool
	// yielded says that the connection is in its worker's list of those to resume.
	yielded bool
	// early says that its turn has begun with a read, and is about to go on.
	early bool
	// parked says that the codec waits for Wake.
	parked bool
	// confirming says that the connection is in its worker's list of those whose replies wait.
	confirming  bool
	unconfirmed unconfirmed
	// batch has the calls that are out, for which batchBytes of the buffer budget are charged.
	// With forwarding the connection waits to be resumed by it.
	batch      *forward.Batch
	batchBytes int
	forwarding bool
	// fetching says that it waits for reads from flash.
	fetching bool
	// sent is how many bytes have been written in this turn.
	sent int
	// need is what the connection waits for, other than its peer.
	need need
	// heldBack says that a store waits until its worker stops holding stores.
	heldBack bool
	// extraBytes is how much of the buffer budget it has.
	extraBytes int
	// The tickets are its turns, or its places in the queues for them.
	uploadTicket, readAheadTicket *ticket

	sock  socket
	codec protocol.Codec
	// accepted is behind sock, except for a UDP request.
	accepted acceptedSocket

	session *protocol.Session
	codecs  protocol.Codecs

	// backlog is input that comes after In's. Nothing more will join it once backlogEnded.
	backlog      wire.Backlog
	backlogEnded bool
	holder       holder

	worker *Worker
	// listener is the tag of the endpoint that the connection came in by.
	listener int
	// place is the connection's index among its worker's open ones, or -1.
	place int
	// lingerTicks counts down the seconds that a closing connection still waits for its peer.
	lingerTicks int

	wakePending atomic.Bool
}

func newConn(w *Worker) *conn {
	c := &conn{worker: w}
	c.session, c.codecs = w.factory(w.handle, w.buffers, c)
	c.session.Outboxes = &w.forwarder.Outboxes
	c.session.Cache.OnFetched(c.fetched)
	c.backlog = wire.NewBacklog(w.buffers)
	return c
}

// turnBytes is how much a connection may move before its neighbours run.
const turnBytes = 1 << 20

// Ready implements [reactor.Handler].
func (c *conn) Ready(events reactor.Events) {
	if events&reactor.Broken != 0 && c.session.Cache.Relayed {
		// The other node has failed these calls, and its clients may have written the same keys since.
		c.closeNow()
		return
	}
	if c.yielded || c.early {
		return
	}
	if c.waitsForOthers() {
		c.ignoreWhileWaiting(events)
		return
	}
	// Any other state learns of it from its next read or write.
	if events&reactor.Broken != 0 && (c.parked || c.need.suspends()) {
		c.state = c.abort(nil)
	}
	if !c.readEarly(events) {
		c.drive()
	}
}

// waitsForServer reports whether the connection will be resumed whatever its peer does.
func (c *conn) waitsForServer() bool { return c.yielded || c.parked || c.waitsForOthers() }

// waitsForOthers reports whether it waits for replicas, for other nodes or for the disk.
func (c *conn) waitsForOthers() bool { return c.confirming || c.forwarding || c.fetching }

// Wake implements [cache.Waker]. Connections are recycled, so it may reach a
// later one, which does no harm.
func (c *conn) Wake() {
	if c.wakePending.CompareAndSwap(false, true) {
		c.worker.Post(func() {
			c.wakePending.Store(false)
			if c.parked || c.need != needNothing {
				c.Ready(0)
			}
		})
	}
}

// drive gives the connection a turn: it runs states until one has to wait.
func (c *conn) drive() {
	steps := c.worker.turnSteps
	if c.worker.roundSteps <= 0 && c.session.Stream != nil {
		steps = 0 // A long command sends what it has, and yields.
	}
	c.session.Cache.BeginTurn(steps)
	if !c.early {
		c.bytes, c.drained = turnBytes, false
	}
	c.early, c.sent, c.need = false, 0, needNothing
	if box := c.session.Outbox; box != nil && box.Epoch != c.worker.handle.Epoch() { // A later command must not overtake its calls by another way.
		c.session.AwaitCalls()
	}
	lentBefore := c.worker.buffers.ExtraBytes()
	tracing := c.worker.hub.Verbose(3)
	for wait := false; !wait; {
		var next state
		switch c.state {
		case stateListening:
			next = stateNewCmd
		case stateNewCmd:
			next, wait = c.newCmd()
		case stateWaiting:
			next, wait = c.waiting()
		case stateRead:
			next = c.read()
		case stateParseCmd:
			next, wait = c.parseCmd()
		case stateNread:
			next, wait = c.nread()
		case stateSwallow:
			next, wait = c.swallow()
		case stateWrite:
			next = c.write()
		case stateMwrite:
			next, wait = c.mwrite()
		case stateClosing:
			next, wait = stateClosing, true
			c.closing()
		}
		if tracing && next != c.state {
			c.worker.hub.Log.Debug().Int("conn", c.session.Cache.ID).Str("from", c.state.String()).Str("to", next.String()).Msg("state")
		}
		c.state = next
	}
	c.worker.roundSteps -= steps - c.session.Cache.StepsLeft()
	c.extraBytes += c.worker.buffers.ExtraBytes() - lentBefore
	c.session.Cache.CloseDependency()
	c.endTurn()
}

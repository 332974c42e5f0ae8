package statemachine

import (
	"errors"
	"io"
	"math"

	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/observe/stats"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/reactor"
)

// newCmd stands between two steps of work, and sees that neither the reply nor
// the turn grows without bound.
func (c *conn) newCmd() (next state, wait bool) {
	switch {
	case c.session.Out.Full():
		return c.flushThen(stateNewCmd), false
	case c.session.Cache.StepsLeft() <= 0 || c.bytes <= 0:
		c.worker.counters.Inc(stats.ConnYields)
		c.worker.yield(c)
		return stateNewCmd, true
	}
	c.session.Cache.Charge(1)
	return stateParseCmd, false
}

// waiting waits for input, keeping only the unparsed bytes.
func (c *conn) waiting() (next state, wait bool) {
	if (c.backlog.Len() > 0 || c.dismissed()) && c.bytes > 0 {
		return stateRead, false
	}
	c.session.Cache.DropFetched()
	return c.await(reactor.Readable, stateRead)
}

// read takes what the socket has, once: the next event will say if there is more.
func (c *conn) read() state {
	space := c.session.In.Space(math.MaxInt)
	if len(space) == 0 {
		return c.abort(errNoBuffer)
	}
	switch _, err := c.receive(nil, space); {
	case err == nil:
		return stateParseCmd
	case !errors.Is(err, reactor.ErrWouldBlock):
		return c.abort(err)
	case c.dismissed():
		return c.seeOff()
	default:
		return stateWaiting
	}
}

// parseCmd has the codec take one command. For a store, that allocates the item.
func (c *conn) parseCmd() (next state, wait bool) {
	if c.parked {
		c.parked = false
		if _, err := c.readAhead(); err != nil {
			return c.abort(err), false
		}
	}
	if c.session.Cache.InGroup() {
		if c.session.Held() {
			return c.park()
		}
		c.markCommand()
		if c.session.Cache.CongestedAfterWrite() {
			c.afterFlush = stateNewCmd
			return stateMwrite, false
		}
	}
	if stream := c.session.Stream; stream != nil {
		return c.follow(stream.Step())
	}
	if c.codec == nil {
		if c.session.In.Len() == 0 {
			return stateWaiting, false
		}
		first := c.session.In.Bytes()[0]
		if c.beyondLimit() && first != protocol.PeerMagic {
			return c.refuse(), false
		}
		c.codec = c.codecs.Choose(c.listener, first)
	}
	return c.follow(c.codec.Parse())
}

// follow turns a codec's step into a state.
func (c *conn) follow(step protocol.Step) (next state, wait bool) {
	switch step {
	case protocol.Next:
		return c.afterReply(), false
	case protocol.Line:
		return stateWrite, false
	case protocol.Relay:
		c.accepted.releasePlace()
		return stateNewCmd, false
	case protocol.NeedInput:
		return c.flushThen(stateWaiting), false
	case protocol.Receive:
		c.session.KeepRequest()
		c.worker.noteWritten(len(c.session.Cache.Upload.Draft.Space) + cache.ItemOverheadBytes)
		if c.worker.holdsStores() && c.session.Cache.Upload.Draft.Pin != 0 {
			c.heldBack = true
		}
		return stateNread, false
	case protocol.Park:
		return c.park()
	case protocol.NeedBuffers:
		c.session.KeepRequest()
		if !c.session.CanWait() {
			c.session.WaitedInVain = true
			return stateNewCmd, false
		}
		return c.suspend(needBuffers, stateNewCmd)
	case protocol.NeedFlash:
		return c.awaitFlash()
	case protocol.Detach:
		c.session.End(protocol.EndedNormally)
		return c.flushThen(stateClosing), false
	default:
		c.session.End(protocol.EndedInError)
		c.lingerTicks = lingerTicks
		return c.flushThen(stateClosing), false
	}
}

// nread receives a value straight into the draft that parseCmd allocated. If the
// peer leaves midway, closing discards the draft and no reader ever sees it.
func (c *conn) nread() (next state, wait bool) {
	if c.heldBack {
		if c.mustHold() {
			return c.suspend(needStores, stateNread)
		}
		c.heldBack = false
	}
	draft := &c.session.Cache.Upload.Draft
	for {
		// Some of the value may have come with the command.
		n := copy(draft.Space, c.session.In.Bytes())
		c.session.In.Consume(n)
		draft.Space = draft.Space[n:]

		filled := len(draft.Space) == 0
		if filled && (draft.Unreserved > 0 || c.session.Cache.Upload.Postponed()) {
			if need := c.extend(); need != needNothing {
				return c.awaitMemory(need)
			}
			continue
		}
		if filled && c.session.In.Len() >= c.session.Buffered {
			return c.finish()
		}
		if c.drained || c.bytes <= 0 {
			return c.flushAndAwaitInput(stateNread)
		}
		space := c.session.In.Space(math.MaxInt)
		if len(space) == 0 {
			if c.session.CanWait() && c.session.AwaitBuffers(2*c.session.In.Cap()) && 3*int64(c.session.In.Cap()) <= c.worker.buffers.Budget().Limit() {
				return c.suspend(needBuffers, stateNread)
			}
			return c.outOfMemory()
		}
		n, err := c.receive(draft.Space, space)
		if err != nil && !errors.Is(err, reactor.ErrWouldBlock) {
			return c.endInput(err), false
		}
		draft.Space = draft.Space[n:]
	}
}

// finish has the codec end a command whose body has come, unless its group makes it wait.
func (c *conn) finish() (next state, wait bool) {
	c.parked = false
	leaveQueue(&c.uploadTicket)
	switch {
	case !c.session.Cache.InGroup():
		return c.follow(c.codec.Finish(true))
	case c.session.Cache.Congested():
		c.afterFlush = stateNread
		return stateMwrite, false
	case !c.session.Held():
		return c.follow(c.codec.Finish(true))
	case !c.session.Out.Empty():
		return c.flushThen(stateNread), false
	}
	c.parked = true
	return c.await(0, stateNread)
}

// outOfMemory gives up a body for lack of memory, and swallows what remains of it.
func (c *conn) outOfMemory() (next state, wait bool) {
	leaveQueue(&c.uploadTicket)
	c.session.Skip = int64(c.session.Cache.Upload.Abandon() + c.session.Buffered)
	return c.follow(c.codec.Finish(false))
}

// swallow discards the value of a store that was refused.
func (c *conn) swallow() (next state, wait bool) {
	for {
		n := min(c.session.Skip, int64(c.session.In.Len()))
		c.session.In.Consume(int(n))
		c.session.Skip -= n
		if c.session.Skip == 0 {
			return stateNewCmd, false
		}
		if c.drained || c.bytes <= 0 {
			return c.flushAndAwaitInput(stateSwallow)
		}
		if _, err := c.receive(nil, c.session.In.Space(math.MaxInt)); err != nil && !errors.Is(err, reactor.ErrWouldBlock) {
			return c.endInput(err), false
		}
	}
}

// write queues a one-line reply.
func (c *conn) write() state {
	c.session.Out.String(c.session.Line)
	return c.afterReply()
}

// mwrite sends the reply vector, which releases its pins after the last byte.
// While the peer is not reading, nothing more is executed for it.
func (c *conn) mwrite() (next state, wait bool) {
	if c.session.Outbox != nil {
		c.batch = c.worker.forwarder.Start(c.session, c)
	}
	if c.session.Cache.Unconfirmed() && c.confirm() {
		return stateMwrite, true
	}
	c.unconfirmed.restart(0)
	if c.batch != nil {
		return c.relay()
	}
	for !c.session.Out.Empty() {
		n, err := c.send(c.session.Out.Pending())
		if errors.Is(err, reactor.ErrWouldBlock) {
			return c.awaitReader()
		}
		if err != nil {
			return c.abort(err), false
		}
		c.session.Out.Sent(n)
	}
	return c.afterFlush, false
}

// send writes as much as the socket and the turn allow.
func (c *conn) send(pieces [][]byte) (int, error) {
	if c.bytes <= 0 {
		return 0, reactor.ErrWouldBlock
	}
	n, err := c.sock.Write(pieces)
	if err == nil {
		c.account(stats.BytesWritten, n)
		c.sent += n
	}
	return n, err
}

// awaitReader waits for room in the socket, and reads ahead meanwhile.
func (c *conn) awaitReader() (next state, wait bool) {
	if c.afterFlush == stateWaiting {
		c.afterFlush = stateNewCmd // No event will announce what is read ahead.
	}
	interest, err := c.readAheadOfReplies()
	if err != nil {
		return c.abort(err), false
	}
	return c.await(interest|reactor.Writable, stateMwrite)
}

// park waits until the codec is woken, or its peer sends something or leaves.
func (c *conn) park() (next state, wait bool) {
	if !c.session.Out.Empty() {
		return c.flushThen(stateNewCmd), false
	}
	buffered, ended := c.session.In.Len(), c.session.InputEnded
	interest, err := c.readAhead()
	if err != nil {
		return c.abort(err), false
	}
	if c.session.In.Len() > buffered || c.session.InputEnded != ended {
		return stateNewCmd, false
	}
	c.parked = true
	return c.await(interest, stateParseCmd)
}

func (c *conn) afterReply() state {
	if c.session.Stream == nil {
		c.session.ReleaseRequest()
	}
	if c.session.Skip > 0 {
		return stateSwallow
	}
	return stateNewCmd
}

// flushThen goes to next by way of mwrite, if there is anything to send.
func (c *conn) flushThen(next state) state {
	if c.session.Out.Empty() {
		return next
	}
	c.afterFlush = next
	return stateMwrite
}

func (c *conn) flushAndAwaitInput(resume state) (next state, wait bool) {
	next = c.flushThen(resume)
	if next != resume {
		return next, false
	}
	return c.await(reactor.Readable, resume)
}

// await ends the turn until one of the events, which resumes in the given state.
func (c *conn) await(events reactor.Events, resume state) (next state, wait bool) {
	c.session.In.Shrink()
	if c.session.Out.Empty() {
		c.session.Out.Reset()
	}
	if err := c.sock.Want(events); err != nil {
		return c.abort(err), false
	}
	// No event will announce what is in the backlog.
	if c.backlog.Len() > 0 && events == reactor.Readable {
		c.worker.yield(c)
	}
	return resume, true
}

// receive reads into direct and then into space, which is the input's. It
// returns how much went into direct.
func (c *conn) receive(direct, space []byte) (int, error) {
	if c.backlog.Len() > 0 {
		return c.receiveBacklog(direct, space), nil
	}
	n, err := c.sock.Read(direct, space)
	c.drained = n < len(direct)+len(space)
	if err != nil {
		c.session.InputEnded = errors.Is(err, io.EOF)
		return 0, err
	}
	c.account(stats.BytesRead, n)
	c.session.In.Commit(max(n-len(direct), 0))
	return min(n, len(direct)), nil
}

func (c *conn) account(counter stats.Counter, n int) {
	c.worker.counters.Add(counter, n)
	c.bytes -= n
	c.session.Cache.Received()
	c.session.LastActive = c.worker.handle.Now
}

// Package binary is the codec of memcached's binary protocol.
//
// An opcode is a row in a table, which says what its request consists of, and a
// function that translates it. A request is taken once its header, extras and
// key have arrived; a value is received afterwards, straight into its item.
package binary

import (
	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/observe/report"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/security/auth"
	"github.com/quiver-cache/quiver/internal/wire"
)

// keysAhead is how many keys are prefetched together.
const keysAhead = 32

// Scratch is memory that the codecs of one worker share. Nothing in it lasts
// from one call of Parse or Finish to the next.
type Scratch struct {
	keys [keysAhead][]byte
	item engine.Item
}

// Codec speaks the binary protocol on one connection.
type Codec struct {
	session *protocol.Session
	// These are parts of the session that every command uses.
	in      *wire.Input
	out     *wire.Reply
	cache   *cache.Client
	dialect *protocol.Dialect

	scratch *Scratch
	reports *report.Source
	// commands is the table of that name, which its own functions cannot refer to.
	commands *[256]command
	// offersSASL says that clients log in through this protocol.
	offersSASL bool

	// command and echo are those of the request in progress.
	command *command
	echo
	// forwarding says that the value on its way is for another node.
	forwarding bool
	// ahead is how many of the coming requests have had their keys prefetched.
	ahead int

	// req is a field because it must outlast the wait for a value, and because a
	// local would escape through the engine's interface and be allocated.
	req engine.Request
}

// request is all of a request but its value. It lasts until the command's run returns.
type request struct {
	*header
	extras, key []byte
}

// New returns a codec for a session of the worker that owns scratch.
func New(s *protocol.Session, scratch *Scratch, reports *report.Source, offersSASL bool) Codec {
	return Codec{
		session: s, in: &s.In, out: &s.Out, cache: &s.Cache, dialect: s.Dialect,
		scratch: scratch, reports: reports, commands: &commands, offersSASL: offersSASL,
	}
}

// Reset implements [protocol.Codec].
func (c *Codec) Reset() { *c = New(c.session, c.scratch, c.reports, c.offersSASL) }

// Finish implements [protocol.Codec].
func (c *Codec) Finish(received bool) protocol.Step {
	if c.command.is(saslOnly) {
		return c.finishLogin(received)
	}
	if c.forwarding {
		return c.finishForward(received)
	}
	return c.finishStore(received)
}

// Parse implements [protocol.Codec]. It goes on with the next requests as far as the turn
// allows, except in a group or for another node, where each is a step of its own.
func (c *Codec) Parse() protocol.Step {
	s, step := c.session, c.parseRequest()
	if c.cache.InGroup() || c.cache.Relayed {
		return step
	}
	for step == protocol.Next && c.in.Len() > 0 && c.cache.StepsLeft() > 0 && s.Skip == 0 && s.Stream == nil && !c.out.Full() {
		c.cache.Charge(1)
		step = c.parseRequest()
	}
	return step
}

func (c *Codec) parseRequest() protocol.Step {
	input := c.in.Bytes()
	if len(input) > 0 && input[0] != Magic {
		return c.session.HangUp("not a binary request")
	}
	if len(input) < headerBytes {
		return protocol.NeedInput
	}
	h := (*header)(input)
	cmd := &commands[h.opcode()]
	c.command, c.echo = cmd, echo{h.opcode(), h.opaque()}
	switch {
	case h.valueBytes() < 0:
		return c.reject(unknownCommand, "key and extras are longer than the body")
	case c.cache.Role == auth.None && !cmd.is(beforeLogin):
		return c.reject(authFailure, "request before login")
	case cmd.run == nil || cmd.is(saslOnly) && !c.offersSASL:
		c.session.Skip = headerBytes + h.bodyBytes()
		return c.answer(unknownCommand)
	case !cmd.accepts(h, c.dialect.MaxKeyBytes):
		return c.reject(invalid, "lengths do not suit the opcode")
	}
	keyStart := headerBytes + h.extrasBytes()
	keyEnd := keyStart + h.keyBytes()
	if len(input) < keyEnd {
		return protocol.NeedInput
	}
	if c.ahead > 0 {
		c.ahead--
	} else if int64(len(input)) > headerBytes+h.bodyBytes() && c.cache.Role != auth.None {
		c.lookAhead(input)
	}
	r := request{header: h, extras: input[headerBytes:keyStart], key: input[keyStart:keyEnd]}
	if c.session.Hub.Verbose(2) {
		c.logRequest(r.key)
	}
	c.in.Consume(keyEnd)
	c.session.Request = input[:keyEnd]
	return cmd.run(c, r)
}

// lookAhead tells the engine the keys of the requests at the start of input, so
// that their cache misses overlap instead of coming one after another.
func (c *Codec) lookAhead(input []byte) {
	keys := c.scratch.keys[:0]
	for len(keys) < keysAhead {
		key := c.keyOf(input)
		if len(key) == 0 {
			break
		}
		keys = append(keys, key)
		input = input[min(headerBytes+(*header)(input).bodyBytes(), int64(len(input))):]
	}
	if len(keys) > 1 {
		c.cache.Prefetch(keys)
		c.ahead = len(keys) - 1
	}
}

// keyOf returns the key of the request at the start of input, if all of it has come.
func (c *Codec) keyOf(input []byte) []byte {
	if len(input) < headerBytes {
		return nil
	}
	h := (*header)(input)
	start := headerBytes + h.extrasBytes()
	if end := start + h.keyBytes(); end <= len(input) && h.keyBytes() <= c.dialect.MaxKeyBytes {
		return input[start:end]
	}
	return nil
}

// FirstKey implements [protocol.Codec].
func (c *Codec) FirstKey() []byte { return c.keyOf(c.in.Bytes()) }

// InPipe implements [protocol.Codec].
func (c *Codec) InPipe() bool { return false }

func (c *Codec) logRequest(key []byte) {
	c.session.Hub.Log.Debug().Int("conn", c.cache.ID).Str("opcode", c.command.name).Bytes("key", key[:min(len(key), 512)]).Msg("command")
}

// answer ends a request with a status and a text, even if it is quiet.
func (c *Codec) answer(o outcome) protocol.Step {
	c.out.SetText(c.appendOutcome(c.out.Text(), o))
	if o.status == notMaster.status { // Nothing behind a refused write may run.
		return protocol.Close
	}
	return protocol.Next
}

// conclude ends a request whose success is told by a bare header.
func (c *Codec) conclude(status engine.Status, cas uint64) protocol.Step {
	if status == cache.Elsewhere {
		return c.forward(0, nil)
	}
	if status != engine.OK {
		return c.answer(refusal(status))
	}
	if !c.command.is(quiet) {
		c.out.SetText(c.appendHeader(c.out.Text(), reply{cas: cas}))
	}
	return protocol.Next
}

// reject answers a request and ends the connection.
func (c *Codec) reject(o outcome, reason string) protocol.Step {
	c.answer(o)
	return c.session.HangUp(reason)
}

package text

import (
	"bytes"
	"strconv"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/wire"
)

// In a cluster a command is parsed and checked as on a single node, up to the point where
// the cache says that its key is elsewhere. It is then sent on as the client wrote it.

var (
	unanswered = []byte(statusReplies[cache.Elsewhere])
	end        = []byte(replyEnd)
)

// forward ends the command in progress, of which all has been received, with a call.
func (c *Codec) forward() protocol.Step { return c.forwardAs(0, unanswered) }

func (c *Codec) forwardAs(flags protocol.CallFlags, fallback []byte) protocol.Step {
	s := c.session
	if c.pipe.state != pipeOpen {
		if c.noreply {
			fallback = nil
		}
		s.EndCall(s.BeginCommand(flags, c.scratch.data), fallback)
		return protocol.Next
	}
	// An error ends a pipe, so each of its commands waits for the outcome of the last.
	s.CaptureCall(s.BeginCommand(flags|protocol.Answered, c.scratch.data), fallback, protocol.ByPosition)
	s.Stream = (*pipedCall)(c)
	return protocol.Next
}

// pipedCall is a codec that has forwarded a command of a pipe.
type pipedCall Codec

func (p *pipedCall) Close() { p.session.ForgetCaptured() }

func (p *pipedCall) Step() protocol.Step {
	c, reply := (*Codec)(p), p.session.Captured[0].Reply
	c.session.EndStream()
	switch end := bytes.IndexByte(reply, '\n') + 1; {
	case end < len(reply):
		out := c.LongReply()
		out.SetText(append(out.Text(), reply...))
	case end > 0:
		c.hold(append(c.pipe.held, reply...))
	}
	return c.settle(protocol.Next)
}

// forwardLong is forward for a command whose reply is no part of a pipe.
func (c *Codec) forwardLong(fallback []byte) protocol.Step {
	c.LongReply()
	return c.forwardAs(0, fallback)
}

// spareText returns room for a fallback, which lasts until the reply is next added to.
func (c *Codec) spareText() []byte {
	text := c.LongReply().Text()
	return text[len(text):]
}

// forwardData is forward for a command whose data is still to come. That is received whole
// first, since a client that stalls must not hold up others on the way to the owner.
func (c *Codec) forwardData(size, limit int) protocol.Step {
	if size > limit || c.cache.Relayed {
		return c.forwardRefused(size)
	}
	return c.receive(size, (*Codec).finishForward)
}

// forwardRefused has the owner refuse a write too, since that may cost the key its old value.
func (c *Codec) forwardRefused(size int) protocol.Step {
	c.skipData(size)
	c.scratch.data = nil
	return c.forwardAs(protocol.Withheld, unanswered)
}

func (c *Codec) finishForward(received bool) protocol.Step {
	if !received {
		return c.forwardAs(protocol.Withheld, unanswered)
	}
	c.takeData()
	return c.forward()
}

// forwardKey has one key of a get, gets, gat or gats looked up by its owner.
func (c *Codec) forwardKey(g *getStream, key []byte, whole bool) {
	flags := protocol.Part
	if whole {
		flags = 0
	}
	line := c.session.BeginCall(flags)
	if g.touch {
		line = append(line, "gat"...)
	} else {
		line = append(line, "get"...)
	}
	if g.withCAS {
		line = append(line, 's')
	}
	if g.touch {
		line = strconv.AppendInt(append(line, ' '), g.exptime, 10)
	}
	line = append(append(append(line, ' '), key...), crlf...)
	switch {
	case !whole:
		c.endPart(line, nil)
	case c.cache.MayMiss():
		c.session.EndCall(line, end)
	default:
		c.session.EndCall(line, unanswered)
	}
}

// endPart ends the call for one key of many.
func (c *Codec) endPart(frame, miss []byte) {
	c.session.EndCall(frame, miss)
	if !c.cache.MayMiss() {
		c.session.RequireAnswer()
	}
}

// appendListCall appends a command that takes a list of names, with the words of the one
// in progress that follow the length and the count of its own. The caller appends the list.
func (c *Codec) appendListCall(line []byte, nameWords, length, count int) []byte {
	rest := c.session.Request
	for i := range nameWords + 2 {
		var word []byte
		if word, rest = nextWord(rest); i < nameWords {
			line = append(append(line, word...), ' ')
		}
	}
	line = wire.AppendUint(append(wire.AppendUint(line, uint64(length)), ' '), uint64(count))
	if len(rest) == 0 { // The last word has taken the line end with it.
		return append(line, crlf...)
	}
	return append(line, rest...)
}

// forwardListed is forwardKey for an mget or a bop mget, whose keys may hold any byte.
func (c *Codec) forwardListed(nameWords int, key, fallback []byte) {
	line := c.appendListCall(c.session.BeginCall(protocol.Part), nameWords, len(key), 1)
	c.endPart(append(append(line, key...), crlf...), fallback)
}

// selects reports whether the reply to a request may have any number of elements.
func selects(req *engine.CollectionRequest) bool {
	return req.Op == engine.OpRead || req.Op == engine.OpReadPositions || req.Op == engine.OpReadAround
}

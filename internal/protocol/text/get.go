package text

import (
	"bytes"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/wire"
)

// keysPerStep is how many keys are prefetched together, and answered in one step.
const keysPerStep = 32

// getStream serves get, gets, gat and gats a few keys at a time, straight from
// the input, so that neither the line nor the reply is ever held whole.
type getStream struct {
	codec          *Codec
	withCAS, touch bool
	exptime        int64
	// failed says that an error has been sent, and the rest of the line is dropped.
	failed bool
	// resumed says that earlier steps may have taken keys.
	resumed bool
}

func getter(kind getStream) func(*Codec, int, []byte) protocol.Step {
	return func(c *Codec, offset int, rest []byte) protocol.Step { return c.startGet(kind, offset, rest) }
}

func (c *Codec) startGet(kind getStream, offset int, rest []byte) protocol.Step {
	c.get, c.req = kind, engine.Request{}
	c.get.codec = c
	c.in.Consume(offset)
	keys := rest
	if kind.touch {
		var word []byte
		word, keys = nextWord(rest)
		exptime, ok := c.ParseExptime(word)
		if !ok && len(keys) > 0 {
			return c.failGet(c.dialect.BadExptime)
		}
		c.req.Options, c.req.Expiry, c.get.exptime = engine.Touch, c.cache.Expiry(exptime), exptime
	}
	switch first, _ := nextWord(keys); {
	case len(first) == 0:
		return c.failGet(c.dialect.TooFewWords)
	case hasWordOver(keys, c.dialect.MaxKeyBytes):
		return c.failGet(replyBadFormat)
	}
	c.LongReply()
	c.in.Consume(len(rest) - len(keys))
	c.session.Stream = &c.get
	return c.get.Step()
}

// hasWordOver reports whether text has a word of more than limit bytes. It looks
// at few of them: only back from each point where such a word would have to reach.
func hasWordOver(text []byte, limit int) bool {
	for len(text) > limit {
		space := bytes.LastIndexByte(text[:limit+1], ' ')
		if space < 0 {
			return true
		}
		text = text[space+1:]
	}
	return false
}

func (c *Codec) failGet(line string) protocol.Step {
	c.get.failed, c.session.Stream = true, &c.get
	return c.Reply(line)
}

func (g *getStream) Close() {}

func (g *getStream) Step() protocol.Step {
	c := g.codec
	input := c.in.Bytes()
	// Twice the longest key always holds a whole one, or proves it too long.
	window := input[:min(len(input), 2*c.dialect.MaxKeyBytes+2048)]
	text, _, last := bytes.Cut(window, []byte("\n"))
	if g.failed {
		return g.dropLine(c, len(text), last)
	}
	lineEnd := len(text) + 1
	if last {
		text = withoutCR(text)
	} else {
		text = text[:bytes.LastIndexByte(text, ' ')+1]
		if len(text) == 0 && len(window) > c.dialect.MaxKeyBytes+len("\r") {
			return c.failGet(replyBadFormat)
		}
		if len(text) == 0 {
			return protocol.NeedInput
		}
	}
	var rest []byte
	if last {
		rest = input[lineEnd:]
	}
	done, status := g.answer(c, text, rest, last && !g.resumed)
	g.resumed = true
	switch {
	case status == cache.Elsewhere: // The owner ends the reply.
		c.in.Consume(lineEnd)
		c.session.EndStream()
	case status == engine.OnFlash:
		c.in.Consume(done)
		keys, _ := fillWords(c.scratch.keys[:0], text[done:])
		return c.awaitValues(keys, rest)
	case status != engine.OK:
		g.failed = true
		return c.ReplyStatus(status)
	case done < 0:
		return c.failGet(replyBadFormat)
	case last && done == len(text):
		c.in.Consume(lineEnd)
		c.out.String(replyEnd)
		c.session.EndStream()
	default:
		c.in.Consume(done)
	}
	return protocol.Next
}

func (g *getStream) dropLine(c *Codec, length int, last bool) protocol.Step {
	c.in.Consume(length)
	if last {
		c.in.Consume(1)
		c.session.EndStream()
	} else if length == 0 {
		return protocol.NeedInput
	}
	return protocol.Next
}

// answer serves keys from the start of text, and returns how many of its bytes
// are done with, or -1 at a key that is too long. If text is all of the command's
// keys and has only one, it may forward the whole command, and returns Elsewhere.
// Rest has the commands that follow.
func (g *getStream) answer(c *Codec, text, rest []byte, all bool) (int, engine.Status) {
	keys, passed := fillWords(c.scratch.keys[:0], text)
	whole := all && len(keys) == 1
	if len(keys) > 0 {
		c.lookAhead(keys, rest)
	}
	for _, key := range keys {
		if !c.keyFits(key) {
			return -1, engine.OK
		}
		if status := c.answerKey(key, g.withCAS); status == cache.Elsewhere {
			c.forwardKey(g, key, whole)
			if whole {
				return passed, status
			}
		} else if status != engine.OK {
			return cap(text) - cap(key), status // The offset of the key.
		}
		if c.out.Full() {
			return cap(text) - cap(key) + len(key), engine.OK // The offset of the key's end.
		}
	}
	return passed, engine.OK
}

// answerKey looks a key up with the codec's request, and adds it to the reply if
// it is found. A miss is OK.
func (c *Codec) answerKey(key []byte, withCAS bool) engine.Status {
	item := &c.scratch.item
	c.req.Key = key
	switch status := c.cache.Get(&c.req, item); status {
	case engine.OK:
	case engine.NotFound, engine.TypeMismatch:
		return engine.OK
	default:
		return status
	}
	line := append(append(c.out.Text(), "VALUE "...), key...)
	line = wire.AppendUint(append(line, ' '), uint64(item.Flags))
	line = wire.AppendUint(append(line, ' '), uint64(item.Value.Len))
	if withCAS {
		line = wire.AppendUint(append(line, ' '), item.CAS)
	}
	line = append(line, crlf...)
	if item.Pin == 0 && item.Value.More == 0 {
		line = append(line, item.Value.Chunk...)
	} else {
		c.out.SetText(line)
		c.out.Value(item)
		line = c.out.Text()
	}
	c.out.SetText(append(line, crlf...))
	return engine.OK
}

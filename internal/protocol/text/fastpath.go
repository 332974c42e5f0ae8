package text

import (
	"encoding/binary"
	"math"
	"math/bits"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/security/auth"
)

// Most traffic is gets and sets in their plain form: single spaces, one key
// without control bytes, and CRLF. Those are read in one pass, with no words and
// no table. Whatever is not recognised here takes the general way, which alone
// reports errors.

// undisturbed reports that a command needs no login, no pipe, no observer and no lease seen to.
func (c *Codec) undisturbed() bool {
	return c.cache.Role != auth.None && c.pipe.state == pipeClosed && !c.commandsObserved() && c.cache.MayRead()
}

// plainKeyEnd returns where the first space or control byte from start on is, or
// start if there is none before the last two bytes of input.
func plainKeyEnd(input []byte, start int) int {
	for at := start; at < len(input) && at+8 <= cap(input); at += 8 {
		if found := bytesBelow(binary.LittleEndian.Uint64(input[at:at+8]), ' '+1); found != 0 {
			if end := at + bits.TrailingZeros64(found)/8; end+2 <= len(input) {
				return end
			}
			break
		}
	}
	return start
}

// plainGet returns where the key of a plain get or gets lies, or zeros.
func plainGet(input []byte) (start, end int) {
	switch {
	case len(input) < len("get k\r\n"):
		return 0, 0
	case string(input[:4]) == "get ":
		start = 4
	case string(input[:5]) == "gets ":
		start = 5
	default:
		return 0, 0
	}
	end = plainKeyEnd(input, start)
	if end == start || input[end] != '\r' || input[end+1] != '\n' {
		return 0, 0
	}
	return start, end
}

// servePlainGets answers the get that plainGet has found, and those of its kind
// that follow it, as far as the turn allows.
func (c *Codec) servePlainGets(input []byte, start, end int) protocol.Step {
	keys := append(c.scratch.keys[:0], input[start:end])
	rest := input[end+len(crlf):]
	for most := min(keysPerStep, 1+c.cache.StepsLeft()); len(keys) < most; {
		nextStart, nextEnd := plainGet(rest)
		if nextStart != start || nextEnd-start > c.dialect.MaxKeyBytes {
			break
		}
		keys, rest = append(keys, rest[start:nextEnd]), rest[nextEnd+len(crlf):]
	}
	c.lookAhead(keys, rest)
	c.req.Options = 0
	withCAS := start == len("gets ")
	for i, key := range keys {
		c.in.Consume(start + len(key) + len(crlf))
		switch status := c.answerKey(key, withCAS); status {
		case engine.OK:
			c.out.String(replyEnd)
		case cache.Elsewhere:
			c.forwardKey(&getStream{withCAS: withCAS}, key, true)
		case engine.OnFlash:
			rest := c.in.Bytes()
			c.in.Unconsume(start + len(key) + len(crlf))
			c.cache.Charge(i)
			return c.awaitValues(keys[i:i+1], rest)
		default:
			c.out.String(statusReplies[status])
		}
		if c.out.Full() {
			keys = keys[:i+1]
			break
		}
	}
	c.cache.Charge(len(keys) - 1)
	return protocol.Next
}

// plainSet is the line of a plain set. Its key begins at plainSetKey.
type plainSet struct {
	keyEnd, lineEnd      int
	flags, exptime, size int
	noreply              bool
}

const plainSetKey = len("set ")

func (s *plainSet) parse(input []byte) bool {
	if len(input) < len("set k 0 0 0\r\n") || string(input[:plainSetKey]) != "set " {
		return false
	}
	s.keyEnd = plainKeyEnd(input, plainSetKey)
	at := s.keyEnd
	s.flags, at = plainNumber(input, at)
	s.exptime, at = plainNumber(input, at)
	s.size, at = plainNumber(input, at)
	const noreplyEnd = " noreply\r\n"
	rest := input[at:]
	s.noreply = len(rest) >= len(noreplyEnd) && string(rest[:len(noreplyEnd)]) == noreplyEnd
	if s.noreply {
		at += len(noreplyEnd) - len(crlf)
	}
	s.lineEnd = at + len(crlf)
	return s.keyEnd > plainSetKey && s.lineEnd <= len(input) && input[at] == '\r' && input[at+1] == '\n'
}

// plainNumber reads a space and a number that is valid as flags, exptime and
// length alike. If they are not there, end is that of the input.
func plainNumber(input []byte, at int) (n, end int) {
	const mostDigits = 10
	for end = at + 1; end < len(input) && input[end]-'0' <= 9 && end-at <= mostDigits; end++ {
		n = n*10 + int(input[end]-'0')
	}
	if end == at+1 || input[at] != ' ' || n > math.MaxInt32-len(crlf) {
		return 0, len(input)
	}
	return n, end
}

func (c *Codec) servePlainSet(input []byte, s *plainSet) protocol.Step {
	keys := append(c.scratch.keys[:0], input[plainSetKey:s.keyEnd])
	c.lookAhead(keys, input[min(len(input), s.lineEnd+s.size+len(crlf)):])
	c.in.Consume(s.lineEnd)
	c.session.Request, c.noreply = input[:s.lineEnd], s.noreply && !c.mustAnswer()
	c.req = engine.Request{}
	c.req.Key, c.req.Flags, c.req.Expiry = keys[0], uint32(s.flags), c.cache.Expiry(int64(s.exptime))
	return c.allocate(s.size, cache.DropOld, (*Codec).finishStore)
}

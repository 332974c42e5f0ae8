package text

import (
	"bytes"

	"github.com/quiver-cache/quiver/internal/protocol"
)

// A command whose value is on flash has done nothing. It puts back the input that it has
// taken, and runs again once the value has been read.

// awaitValues has the values of these keys read together, and then those of the reads that follow in rest.
func (c *Codec) awaitValues(keys [][]byte, rest []byte) protocol.Step {
	c.cache.Fetch(keys)
	c.cache.Fetch(comingReads(c.scratch.keys[:0], rest))
	return protocol.NeedFlash
}

// repeatLine is awaitValues for a command of one line and one key.
func (c *Codec) repeatLine() protocol.Step {
	rest := c.in.Bytes()
	c.in.Unconsume(len(c.session.Request))
	c.repeating = true
	return c.awaitValues(append(c.scratch.keys[:0], c.req.Key), rest)
}

// repeatFinish is awaitValues for an append or a prepend, whose draft is still there.
func (c *Codec) repeatFinish() protocol.Step {
	c.in.Unconsume(c.session.Buffered)
	return c.awaitValues(append(c.scratch.keys[:0], c.cache.Upload.Draft.Key), nil)
}

// comingReads adds the keys whose values the next commands will want. A wrong guess wastes a read.
func comingReads(keys [][]byte, input []byte) [][]byte {
	for commands := 0; commands < 2*keysPerStep && len(keys) < keysPerStep; commands++ {
		start, end, length := guessCommand(input)
		if start >= end {
			break
		}
		switch name, _ := nextWord(input[:start]); string(name) {
		case "get", "gets":
			for rest := input[start : length-len(crlf)]; len(rest) > 0 && len(keys) < keysPerStep; {
				var key []byte
				key, rest = nextWord(rest)
				keys = append(keys, key)
			}
		case "mg":
			if bytes.Contains(input[end:length], []byte(" v")) {
				keys = append(keys, input[start:end])
			}
		}
		input = input[min(length, len(input)):]
	}
	return keys
}

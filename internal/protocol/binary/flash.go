package binary

import "github.com/quiver-cache/quiver/internal/protocol"

// repeatGet puts back a get whose value is on flash. It runs again once that has been
// read, together with the values of the gets that follow it.
func (c *Codec) repeatGet() protocol.Step {
	c.in.Unconsume(len(c.session.Request))
	keys := c.scratch.keys[:0]
	for input, left := c.in.Bytes(), 2*keysAhead; len(keys) < keysAhead && left > 0 && len(input) >= headerBytes && input[0] == Magic; left-- {
		h := (*header)(input)
		keyStart := headerBytes + h.extrasBytes()
		keyEnd := keyStart + h.keyBytes()
		if keyEnd > len(input) {
			break
		}
		if c.commands[h.opcode()].is(returnsValue) {
			keys = append(keys, input[keyStart:keyEnd])
		}
		input = input[min(headerBytes+h.bodyBytes(), int64(len(input))):]
	}
	c.cache.Fetch(keys)
	return protocol.NeedFlash
}

// repeatStore is the like for an append or a prepend, whose draft is still there.
func (c *Codec) repeatStore() protocol.Step {
	c.cache.Fetch(append(c.scratch.keys[:0], c.cache.Upload.Draft.Key))
	return protocol.NeedFlash
}

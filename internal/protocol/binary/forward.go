package binary

import (
	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/protocol"
)

// forward ends a request whose key is elsewhere with a call.
func (c *Codec) forward(flags protocol.CallFlags, value []byte) protocol.Step {
	c.session.EndCall(c.session.BeginCommand(protocol.Binary|flags, value), c.appendOutcome(c.spareText(), refusal(cache.Elsewhere)))
	return protocol.Next
}

// spareText returns room for a fallback, which lasts until the reply is next added to.
func (c *Codec) spareText() []byte {
	text := c.out.Text()
	return text[len(text):]
}

// forwardValue is forward for a request whose value is still to come. The owner hears even
// of one that is too large, since that costs the key its old value.
func (c *Codec) forwardValue(size int64) protocol.Step {
	if size > int64(c.cache.Limits().MaxItemBytes) || c.cache.Relayed {
		c.session.Skip = size
		return c.forward(protocol.Withheld, nil)
	}
	c.forwarding, c.session.Buffered = true, int(size)
	return protocol.Receive
}

func (c *Codec) finishForward(received bool) protocol.Step {
	c.forwarding = false
	if !received {
		return c.forward(protocol.Withheld, nil)
	}
	value := c.in.Bytes()[:c.session.Buffered]
	c.in.Consume(len(value))
	return c.forward(0, value)
}

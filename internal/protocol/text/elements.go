package text

import (
	"encoding/binary"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/wire"
)

// mayRead is false for a request that may select many elements while the buffer
// budget has no room for that.
func (c *Codec) mayRead(req *engine.CollectionRequest) bool {
	if selectsFew(req) || c.session.RoomToSelect() {
		return true
	}
	return c.cache.Size(req.Key, &c.scratch.attrs) <= protocol.SmallSelection
}

func selectsFew(req *engine.CollectionRequest) bool {
	switch {
	case req.Op == engine.OpReadPositions, req.Op == engine.OpRead && req.Type == engine.List:
		span := max(req.Index-req.LastIndex, req.LastIndex-req.Index)
		return (req.Index < 0) == (req.LastIndex < 0) && span < protocol.SmallSelection
	case req.Op == engine.OpRead: // A read by name has reserved memory for its elements already.
		return len(req.Names) > 0 || req.Count > 0 && req.Count <= protocol.SmallSelection
	default:
		return true
	}
}

func (c *Codec) awaitRoomToSelect() protocol.Step {
	if !c.retryWithBuffers(c.session.SelectionHeadroom(), (*Codec).execute) {
		return c.ReplyStatus(engine.NoMemory)
	}
	if c.op.key == nil {
		c.keepKey()
	}
	return protocol.NeedBuffers
}

// replyElements answers with what an operation selected, and takes over the selection.
func (c *Codec) replyElements(result *engine.CollectionResult) protocol.Step {
	op, out := c.op, c.LongReply()
	op.elements, op.last = result.Elements, successLine(&op.req, result)
	around := op.req.Op == engine.OpReadAround
	line := append(out.Text(), "VALUE "...)
	if around {
		line = append(wire.AppendUint(line, uint64(result.Position)), ' ')
	}
	line = append(wire.AppendUint(line, uint64(result.Flags)), ' ')
	line = wire.AppendUint(line, uint64(result.Count))
	if around {
		line = wire.AppendUint(append(line, ' '), uint64(result.PositionInReply))
	}
	out.SetText(append(line, crlf...))
	return c.streamElements()
}

func (c *Codec) streamElements() protocol.Step {
	if !c.writeElements("") {
		return c.continueWith((*Codec).streamElements)
	}
	c.out.String(c.op.last)
	return protocol.Next
}

// writeElements adds the operation's elements to the reply, each after label,
// until that is full. After the last it releases them and reports true.
func (c *Codec) writeElements(label string) (done bool) {
	// The reply has room for this much beyond being full, and one more element.
	const runBytes = 1 << 10
	elements, element := c.op.elements, &c.scratch.element
	for !c.out.Full() {
		text := c.out.Text()
		for end := len(text) + runBytes; len(text) < end; {
			if !elements.Next(element) {
				c.out.SetText(text)
				c.op.releaseElements()
				return true
			}
			if label != "" {
				text = append(text, label...)
			}
			text = c.appendElement(text, element)
		}
		c.out.SetText(text)
	}
	return false
}

// appendElement appends the line of an element of any type, and uses up its Value.
func (c *Codec) appendElement(line []byte, element *engine.Element) []byte {
	switch {
	case len(element.Bkey) == 8 && !element.Hex && len(element.Eflag) == 0:
		line = append(wire.AppendUint(line, binary.BigEndian.Uint64(element.Bkey)), ' ')
	case len(element.Bkey) > 0:
		line = append(appendBkey(line, element.Bkey, element.Hex), ' ')
		if len(element.Eflag) > 0 {
			line = append(appendHex(line, element.Eflag), ' ')
		}
	case len(element.Field) > 0:
		line = append(append(line, element.Field...), ' ')
	}
	line = append(wire.AppendUint(line, uint64(element.Value.Len)), ' ')
	if element.Value.More == 0 {
		line = append(line, element.Value.Chunk...)
	} else {
		line = element.Value.AppendTo(c.cache.Values(), line)
	}
	return append(line, '\r', '\n')
}

func appendBkey(line, bkey []byte, hex bool) []byte {
	if hex {
		return appendHex(line, bkey)
	}
	return wire.AppendUint(line, binary.BigEndian.Uint64(bkey))
}

// appendHex writes upper case, which encoding/hex cannot.
func appendHex(line, raw []byte) []byte {
	const digits = "0123456789ABCDEF"
	line = append(line, "0x"...)
	for _, b := range raw {
		line = append(line, digits[b>>4], digits[b&15])
	}
	return line
}

package text

import (
	"bytes"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/protocol"
)

// The separators that a name list may use, in the order in which they are tried.
const (
	spacesOnly     = " "
	spacesOrCommas = " ,"
)

// nameList describes a data line of keys or fields. The line stays at the start
// of the input until it has been used, so it counts against the buffer budget
// and is never copied.
type nameList struct {
	// bytes and count are what is left, without the line end.
	bytes, count int
	maxNameBytes int
	separator    byte
}

// parseNames reads the two words that announce the operation's list.
func (c *Codec) parseNames(length, count []byte) {
	var countFaults faults
	l := &c.op.list
	l.bytes, l.count = c.faults.length(length), countFaults.count(count)
	c.faults |= countFaults
	c.faults.require(countFaults != 0 || (l.bytes == 0) == (l.count == 0))
}

// parseKeys is parseNames for a list that may not be empty.
func (c *Codec) parseKeys(length, count []byte) {
	c.parseNames(length, count)
	c.faults.require(c.op.list.bytes != 0)
}

// refuseNames is refuseFaults for a line that announces a list. An empty list has no data line.
func (c *Codec) refuseNames() protocol.Step {
	if c.op.list.bytes == 0 {
		return c.refuseFaults(noData)
	}
	return c.refuseFaults(c.op.list.bytes)
}

// receiveNames waits for the operation's list, unless its size shows that it is bad.
func (c *Codec) receiveNames(maxNames, maxNameBytes int, finish func(*Codec, bool) protocol.Step) protocol.Step {
	l := &c.op.list
	l.maxNameBytes = maxNameBytes
	switch {
	case l.count > maxNames || l.count > l.bytes/2+1 || l.bytes > l.count*(maxNameBytes+1)-1:
		return c.refuseData(l.bytes, replyBadValue)
	case c.dropping():
		c.skipData(l.bytes)
		return c.drop()
	default:
		return c.receive(l.bytes, finish)
	}
}

// checkNames finds the separator of a list that has arrived. If there is none,
// or no list, it ends the command with the step that it returns.
func (c *Codec) checkNames(received bool, separators string) (refusal protocol.Step, ok bool) {
	if !received {
		return c.ReplyStatus(engine.NoMemory), false
	}
	l := &c.op.list
	text, end := c.in.Bytes()[:l.bytes], c.in.Bytes()[l.bytes:][:len(crlf)]
	for _, l.separator = range []byte(separators) {
		if string(end) == crlf && l.splits(text) {
			return protocol.Next, true
		}
		if bytes.IndexByte(text, l.separator) >= 0 {
			break
		}
	}
	c.endNames()
	return c.Reply(replyBadChunk), false
}

// splits reports whether the separator cuts text into as many good names as were announced.
func (l *nameList) splits(text []byte) bool {
	for range l.count - 1 {
		end := bytes.IndexByte(text, l.separator)
		if end < 1 || end > l.maxNameBytes {
			return false
		}
		text = text[end+1:]
	}
	return len(text) > 0 && len(text) <= l.maxNameBytes && bytes.IndexByte(text, l.separator) < 0
}

// peek appends the next names of a checked list, n at most.
func (l *nameList) peek(names [][]byte, input []byte, n int) [][]byte {
	text := input[:l.bytes]
	for range min(n, l.count) {
		end := bytes.IndexByte(text, l.separator)
		if end < 0 {
			return append(names, text)
		}
		names, text = append(names, text[:end]), text[end+1:]
	}
	return names
}

// peekKeys returns the next few keys of the operation's list, and prefetches them.
func (c *Codec) peekKeys() [][]byte {
	keys := c.op.list.peek(c.scratch.keys[:0], c.in.Bytes(), keysPerStep)
	if len(keys) > 1 {
		c.cache.Prefetch(keys)
	}
	return keys
}

// consumeName takes the first name off the list.
func (c *Codec) consumeName(name []byte) {
	l := &c.op.list
	n := min(len(name)+1, l.bytes)
	c.in.Consume(n)
	l.bytes, l.count = l.bytes-n, l.count-1
}

// endNames consumes what is left of the list, and its line end.
func (c *Codec) endNames() { c.in.Consume(c.op.list.bytes + len(crlf)) }

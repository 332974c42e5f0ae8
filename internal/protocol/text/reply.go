package text

import (
	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/wire"
)

const (
	crlf = "\r\n"

	replyOK        = "OK\r\n"
	replyEnd       = "END\r\n"
	replyBadFormat = "CLIENT_ERROR bad command line format\r\n"
	replyBadValue  = "CLIENT_ERROR bad value\r\n"
	replyBadChunk  = "CLIENT_ERROR bad data chunk\r\n"
)

// statusReplies has the reply to each outcome, unless a command has a word of its own.
var statusReplies = [cache.Statuses]string{
	engine.OK:            replyOK,
	engine.NotFound:      "NOT_FOUND\r\n",
	engine.Exists:        "EXISTS\r\n",
	engine.NotStored:     "NOT_STORED\r\n",
	engine.TooLarge:      "CLIENT_ERROR too large value\r\n",
	engine.NoMemory:      "SERVER_ERROR out of memory\r\n",
	engine.NonNumeric:    "CLIENT_ERROR cannot increment or decrement non-numeric value\r\n",
	engine.TypeMismatch:  "TYPE_MISMATCH\r\n",
	engine.BadPrefix:     "CLIENT_ERROR invalid prefix name\r\n",
	engine.BadValue:      replyBadValue,
	engine.Unreadable:    "UNREADABLE\r\n",
	engine.NoElement:     "NOT_FOUND_ELEMENT\r\n",
	engine.ElementExists: "ELEMENT_EXISTS\r\n",
	engine.Overflowed:    "OVERFLOWED\r\n",
	engine.OutOfRange:    "OUT_OF_RANGE\r\n",
	engine.BkeyMismatch:  "BKEY_MISMATCH\r\n",
	engine.EflagMismatch: "EFLAG_MISMATCH\r\n",
	cache.Denied:         "CLIENT_ERROR permission denied\r\n",
	cache.Forbidden:      "CLIENT_ERROR flush_all not allowed\r\n",
	cache.NoMaster:       "SERVER_ERROR no master is taking writes\r\n",
	cache.NoLease:        "SERVER_ERROR this server is not in sync with its group\r\n",
	cache.Elsewhere:      "SERVER_ERROR the key's owner did not answer\r\n",
	cache.Incomplete:     "SERVER_ERROR the flush has not reached every node\r\n",
	cache.Unconfirmed:    "SERVER_ERROR the replicas did not confirm; the outcome is unknown\r\n",
}

// AppendRefusal appends the line for a status that every command answers alike.
func AppendRefusal(dst []byte, status engine.Status) []byte {
	return append(dst, statusReplies[status]...)
}

// Reply ends a command with one line, which includes its CRLF.
func (c *Codec) Reply(line string) protocol.Step {
	switch {
	case c.dropping():
		return c.drop()
	case c.pipe.state == pipeOpen:
		return c.hold(append(c.pipe.held, line...))
	case c.noreply:
		return protocol.Next
	}
	c.session.Line = line
	return protocol.Line
}

// beginLine returns text to which a command that has run appends its one-line
// reply, and which it then passes to endLine.
func (c *Codec) beginLine() []byte {
	if c.pipe.state == pipeOpen {
		return c.pipe.held
	}
	return c.out.Text()
}

// endLine adds the CRLF, and ends the command.
func (c *Codec) endLine(text []byte) protocol.Step {
	text = append(text, crlf...)
	if c.pipe.state == pipeOpen {
		return c.hold(text)
	}
	if !c.noreply {
		c.out.SetText(text)
	}
	return protocol.Next
}

// ReplyStatus ends a command with the usual line for its outcome. Every status
// for which a command has no word of its own is answered here and nowhere else,
// so this is the place for a refusal that must do more, such as cut a pipe.
func (c *Codec) ReplyStatus(status engine.Status) protocol.Step {
	switch status {
	case cache.Moved, cache.NoMaster:
		return c.refuseWrite(status)
	case cache.Elsewhere:
		return c.forward()
	case engine.OnFlash:
		return c.repeatLine()
	}
	return c.Reply(statusReplies[status])
}

// replyOutcome is ReplyStatus with the command's own line for success.
func (c *Codec) replyOutcome(status engine.Status, success string) protocol.Step {
	if status == engine.OK {
		return c.Reply(success)
	}
	return c.ReplyStatus(status)
}

// replyNumber ends a command with a line of a label, which may be empty, and a number.
func (c *Codec) replyNumber(label string, n uint64) protocol.Step {
	return c.endLine(wire.AppendUint(append(c.beginLine(), label...), n))
}

// LongReply returns where a command writes a reply that is not one plain line.
// Such a reply cannot be part of a pipe, so an open one is closed first.
func (c *Codec) LongReply() *wire.Reply {
	if c.pipe.state == pipeOpen {
		c.closePipe(c.pipe.held, replyEnd)
	}
	return c.out
}

// skipData has the command's data line swallowed once the command has ended.
func (c *Codec) skipData(size int) { c.session.Skip = int64(size + len(crlf)) }

// refuseData ends a command with one line, and swallows its data line.
func (c *Codec) refuseData(size int, line string) protocol.Step {
	c.skipData(size)
	return c.Reply(line)
}

// receive waits for the session's draft, if it has one, then for buffered more
// bytes and a line end, and goes on with finish.
func (c *Codec) receive(buffered int, finish func(c *Codec, received bool) protocol.Step) protocol.Step {
	c.session.Buffered, c.finish = buffered+len(crlf), finish
	return protocol.Receive
}

// takeData consumes the bytes that receive waited for. It returns them without
// their line end, and whether that was a CRLF.
func (c *Codec) takeData() ([]byte, bool) {
	data := c.in.Bytes()[:c.session.Buffered]
	c.in.Consume(len(data))
	c.scratch.data = data
	size := len(data) - len(crlf)
	return data[:size], string(data[size:]) == crlf
}

// refuseWrite answers a write that only the group's master could take. A client
// resends all that lies behind a refusal, so none of that may run here. One that
// said noreply must hear too, and is out of step from then on.
func (c *Codec) refuseWrite(status engine.Status) protocol.Step {
	line := statusReplies[cache.NoMaster]
	if status == cache.Moved {
		line = c.cache.Refusal()
	} else if !c.noreply || c.pipe.state != pipeClosed {
		return c.Reply(line)
	}
	if c.pipe.state == pipeOpen {
		c.pipe.replies++
		c.closePipe(append(c.pipe.held, line...), replyEnd)
	} else {
		c.out.String(line)
	}
	return protocol.Close
}

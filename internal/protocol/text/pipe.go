package text

import (
	"bytes"

	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/wire"
)

const (
	maxPipeCommands = 500
	maxHeldBytes    = 20000

	pipeBadError        = "PIPE_ERROR bad error\r\n"
	pipeCommandOverflow = "PIPE_ERROR command overflow\r\n"
	pipeMemoryOverflow  = "PIPE_ERROR memory overflow\r\n"
)

type pipeState uint8

const (
	pipeClosed pipeState = iota
	// pipeOpen holds each one-line reply until a command comes that does not say pipe.
	pipeOpen
	// pipeDropping follows a PIPE_ERROR. The rest of the pipe is parsed, so that
	// its data lines can be skipped, but neither run nor answered.
	pipeDropping
)

// pipe is a run of commands that are answered together. Inside one, the codec's
// noreply means that the current command is not the last.
type pipe struct {
	// held has the replies so far, in a buffer that is borrowed while the pipe is open.
	held    []byte
	replies uint16
	state   pipeState
}

// joinPipe notes that the current command says pipe.
func (c *Codec) joinPipe() {
	c.noreply = true
	if c.pipe.state == pipeClosed {
		c.pipe = pipe{state: pipeOpen, held: c.session.Buffers.Get(maxHeldBytes)[:0]}
	}
}

// InPipe implements [protocol.Codec].
func (c *Codec) InPipe() bool { return c.pipe.state != pipeClosed }

func (c *Codec) dropping() bool { return c.pipe.state == pipeDropping }

// stopDropping lets a command that cannot be part of a pipe run.
func (c *Codec) stopDropping() {
	if c.dropping() {
		c.pipe.state = pipeClosed
	}
}

// drop ends a command of a failed pipe.
func (c *Codec) drop() protocol.Step {
	if !c.noreply {
		c.stopDropping()
	}
	return protocol.Next
}

// hold takes the result of appending one more reply to those that are held.
func (c *Codec) hold(held []byte) protocol.Step {
	c.pipe.replies++
	last := c.pipeEnding(held[len(c.pipe.held):], len(held))
	if last == "" {
		c.pipe.held = held
		return protocol.Next
	}
	c.closePipe(held, last)
	if c.noreply {
		c.pipe.state = pipeDropping
	}
	return protocol.Next
}

// pipeEnding returns the line that ends the pipe after this reply, or nothing if it goes on.
func (c *Codec) pipeEnding(reply []byte, heldBytes int) string {
	switch {
	case isError(reply):
		return pipeBadError
	case !c.noreply:
		return replyEnd
	case c.pipe.replies == maxPipeCommands:
		return pipeCommandOverflow
	case heldBytes > maxHeldBytes:
		return pipeMemoryOverflow
	default:
		return ""
	}
}

func isError(reply []byte) bool {
	return bytes.HasPrefix(reply, []byte("ERROR")) ||
		bytes.HasPrefix(reply, []byte("CLIENT_ERROR")) ||
		bytes.HasPrefix(reply, []byte("SERVER_ERROR"))
}

// closePipe sends the replies of an open pipe, and its last line.
func (c *Codec) closePipe(held []byte, last string) {
	text := wire.AppendUint(append(c.out.Text(), "RESPONSE "...), uint64(c.pipe.replies))
	c.out.SetText(append(append(append(text, crlf...), held...), last...))
	c.session.Buffers.Put(c.pipe.held)
	c.pipe = pipe{}
}

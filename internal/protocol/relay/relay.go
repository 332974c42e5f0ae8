// Package relay serves the connections that other nodes of the cluster open. After the
// greeting it either gives one away, or runs the calls that it carries, each with the codec
// that a client's command would have met.
//
// A node never forwards a call again, and never makes one wait for a key. It says that
// the call has not been executed, and the node that the client has asked tries again.
package relay

import (
	"bytes"
	"encoding/binary"

	"github.com/quiver-cache/quiver/internal/observe/stats"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/security/auth"
)

// Scratch is memory that the codecs of one worker share.
type Scratch struct{ keys [32][]byte }

// Codec serves a connection from another node.
type Codec struct {
	session      *protocol.Session
	scratch      *Scratch
	peers        protocol.Peers
	text, binary protocol.Codec

	// codec is nil between two calls. Stream is the session's, kept here so that each step passes through.
	codec  protocol.Codec
	stream protocol.Stream
	// unparsed is the length of the call's request, until a step has taken some of it.
	unparsed int64
	// outcome is how the call will end.
	outcome protocol.Chunk
	// room is how many more bytes the run's replies may have, and halted says that it has a call that was not executed.
	room   int
	halted bool
	// ahead is how many of the coming calls have had their keys prefetched.
	ahead int
}

// New returns a codec for a session that has these others.
func New(s *protocol.Session, scratch *Scratch, peers protocol.Peers, text, binary protocol.Codec) Codec {
	return Codec{session: s, scratch: scratch, peers: peers, text: text, binary: binary, room: protocol.RunReplyBytes}
}

// Reset implements [protocol.Codec].
func (c *Codec) Reset() {
	c.session.Stream = c.stream
	c.session.EndStream()
	c.text.Reset()
	c.binary.Reset()
	*c = New(c.session, c.scratch, c.peers, c.text, c.binary)
}

// Parse implements [protocol.Codec].
func (c *Codec) Parse() protocol.Step {
	s := c.session
	if !s.Cache.Relayed {
		return c.greet()
	}
	if c.codec == nil {
		if step, run := c.beginCall(); !run {
			return step
		}
	}
	start := c.beginChunk()
	if stream := c.stream; stream != nil {
		s.Stream, c.stream = stream, nil
		return c.endChunk(start, stream.Step())
	}
	buffered := s.In.Len()
	step := c.codec.Parse()
	switch {
	case step == protocol.NeedInput && s.In.Len() == buffered:
		s.Out.Cut(protocol.ChunkHeadBytes)
		return step
	case step == protocol.NeedFlash && s.In.Len() == buffered:
		s.Out.Cut(protocol.ChunkHeadBytes)
		keys, _ := c.comingGets(s.In.Bytes()[min(c.unparsed, int64(buffered)):])
		s.Cache.Fetch(keys)
		return step
	case step == protocol.Receive && s.Call&protocol.Withheld != 0:
		s.Cache.Upload.Abandon()
		step = c.codec.Finish(false)
	}
	if step != protocol.Receive && s.Stream == nil { // Whatever the command has made of its frame, that is its end.
		s.Skip = c.unparsed - int64(buffered-s.In.Len())
		if s.Skip < 0 {
			return s.HangUp("a forwarded command runs past its frame")
		}
	}
	return c.endChunk(start, step)
}

// FirstKey implements [protocol.Codec]. Calls come in batches, which lookAhead sees to.
func (c *Codec) FirstKey() []byte { return nil }

// InPipe implements [protocol.Codec].
func (c *Codec) InPipe() bool { return false }

// Finish implements [protocol.Codec].
func (c *Codec) Finish(received bool) protocol.Step {
	start := c.beginChunk()
	return c.endChunk(start, c.codec.Finish(received))
}

// beginCall takes the head of a frame. It reports false if the step is over.
func (c *Codec) beginCall() (step protocol.Step, run bool) {
	const versionBytes = 8
	s := c.session
	input, head := s.In.Bytes(), protocol.CallHeadBytes
	if len(input) < head {
		return protocol.NeedInput, false
	}
	flags, length, ok := protocol.ParseCallHead(input)
	versioned := flags&protocol.Versioned != 0
	if versioned {
		head, length = head+versionBytes, length-versionBytes
	}
	switch {
	case !ok || length <= 0:
		return s.HangUp("not a forwarded command"), false
	case len(input) < head:
		return protocol.NeedInput, false
	case flags&protocol.First != 0:
		c.beginRun(flags)
	}
	c.lookAhead(input)
	s.In.Consume(head)
	s.Call, s.Cache.Role, s.Cache.TooLong = flags, auth.Full, false
	if flags&protocol.ReadOnly != 0 {
		s.Cache.Role = auth.ReadOnly
	}

	switch {
	case c.halted || c.room <= 0:
		c.outcome = protocol.Later
	case versioned && !s.Cache.TakesFlush(binary.LittleEndian.Uint64(input[protocol.CallHeadBytes:])):
		c.outcome = c.excuse()
	default:
		c.codec, c.outcome, c.unparsed = c.text, protocol.Done, length
		if flags&protocol.Binary != 0 {
			c.codec = c.binary
		}
		return protocol.Next, true
	}
	s.Skip = length
	return c.endChunk(c.beginChunk(), protocol.Next), false
}

func (c *Codec) beginRun(flags protocol.CallFlags) {
	room, longest := protocol.RunReplyBytes, protocol.SharedReplyBytes
	switch {
	case flags&protocol.Alone != 0:
		longest = 0
	case flags&protocol.Frugal != 0:
		room, longest = protocol.FrugalReplyBytes, protocol.FrugalReplyBytes
	}
	c.room, c.halted, c.session.Cache.LongestReply = room, false, longest
}

// lookAhead has the keys of the coming gets prefetched together.
func (c *Codec) lookAhead(input []byte) {
	if c.ahead > 0 {
		c.ahead--
		return
	}
	keys, calls := c.comingGets(input)
	c.ahead = calls - 1
	if len(keys) > 1 {
		c.session.Cache.Prefetch(keys)
	}
}

// comingGets returns the keys of the gets among the first few calls, and how many calls those are.
func (c *Codec) comingGets(input []byte) (keys [][]byte, calls int) {
	for keys = c.scratch.keys[:0]; calls < cap(keys) && len(input) > protocol.CallHeadBytes; calls++ {
		_, length, _ := protocol.ParseCallHead(input)
		end := min(protocol.CallHeadBytes+length, int64(len(input)))
		if key, ok := bytes.CutPrefix(input[protocol.CallHeadBytes:end], []byte("get ")); ok && len(key) > len("\r\n") {
			keys = append(keys, key[:len(key)-len("\r\n")])
		}
		input = input[end:]
	}
	return keys, calls
}

// excuse returns why the call cannot be executed here.
func (c *Codec) excuse() protocol.Chunk {
	switch cache := &c.session.Cache; {
	case cache.TooLong:
		return protocol.TooLong
	case cache.Unavailable():
		return protocol.Refused
	}
	return protocol.Misplaced
}

// beginChunk leaves room for a head, and returns where the chunk's bytes begin.
func (c *Codec) beginChunk() int {
	out := &c.session.Out
	out.SetText(append(out.Text(), make([]byte, protocol.ChunkHeadBytes)...))
	return out.Len()
}

// endChunk makes a chunk of what a step has added to the reply.
func (c *Codec) endChunk(start int, step protocol.Step) protocol.Step {
	s, out := c.session, &c.session.Out
	if step == protocol.Line {
		out.String(s.Line)
		step = protocol.Next
	}
	if s.Outbox != nil { // The codec would have forwarded it.
		s.Outboxes.Put(s.Outbox)
		s.Outbox, c.outcome = nil, c.excuse()
	}
	if c.outcome != protocol.Done {
		out.Cut(out.Len() - start)
	}
	c.stream, s.Stream = s.Stream, nil

	kind := protocol.More
	if step == protocol.Next && c.stream == nil {
		const end = "END\r\n"
		if s.Call&protocol.Part != 0 && out.Len()-start >= len(end) && bytes.HasSuffix(out.Text(), []byte(end)) {
			out.Cut(len(end))
		}
		kind, c.codec, c.halted = c.outcome, nil, c.outcome != protocol.Done
		if kind == protocol.Done {
			s.Cache.Counters.Inc(stats.Relayed)
		}
	}
	length := out.Len() - start
	if kind == protocol.More && length == 0 {
		out.Cut(protocol.ChunkHeadBytes)
		return step
	}
	c.room -= length
	head := protocol.ChunkHead(kind, length)
	out.Patch(start-len(head), head[:])
	return step
}

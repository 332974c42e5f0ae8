// Package text is the codec of the text protocol: memcached's classic and meta
// commands, and Arcus's collections. Package admin adds the other commands.
//
// A command is a row in a table of verbs and a function that translates it. One
// that has a data line leaves a continuation in finish; one whose request or
// reply has no bound installs a [protocol.Stream], which works in bounded steps.
package text

import (
	"bytes"
	"cmp"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/protocol/smget"
	"github.com/quiver-cache/quiver/internal/security/auth"
	"github.com/quiver-cache/quiver/internal/wire"
)

// maxWords bounds the words of a line that are kept. No command needs as many.
const maxWords = 128

// Scratch is memory that the codecs of one worker share. Apart from what the
// free lists lend, nothing in it lasts from one call of Parse or Finish to the next.
type Scratch struct {
	words [maxWords][]byte
	keys  [keysPerStep][]byte
	run   [keysPerStep]plainCommand
	item  engine.Item
	// data is the line that the command in progress has taken from the input after its own, with its end.
	data []byte
	// key holds a key that was decoded, or that must outlive its draft.
	key [engine.MaxKeyBytes]byte

	result  engine.CollectionResult
	element engine.Element
	attrs   engine.Attributes

	operations freeList[operation]
	merges     freeList[smget.Merge]
}

// Codec speaks the text protocol on one connection.
type Codec struct {
	session *protocol.Session
	// These are parts of the session that every command uses.
	in      *wire.Input
	out     *wire.Reply
	cache   *cache.Client
	dialect *protocol.Dialect

	scratch *Scratch
	verbs   *Verbs

	// noreply says that the command ends in that word, or in pipe.
	noreply bool
	// repeating says that the next line has been seen before, and has waited for flash.
	repeating bool
	// faults are those of the line that is being read.
	faults faults
	pipe   pipe
	// ahead is how many of the coming commands have had their keys prefetched.
	ahead int

	finish func(c *Codec, received bool) protocol.Step
	// op is set while a collection command or a multi-get is in progress.
	op *operation
	// sasl is set from the first "sasl auth" until one succeeds.
	sasl *saslLogin

	// req is a field because it must outlast the wait for a value, and because a
	// local would escape through the engine's interface and be allocated.
	req  engine.Request
	get  getStream
	meta metaEcho
}

// New returns a codec for a session of the worker that owns scratch.
func New(s *protocol.Session, scratch *Scratch, verbs *Verbs) Codec {
	return Codec{session: s, in: &s.In, out: &s.Out, cache: &s.Cache, dialect: s.Dialect, scratch: scratch, verbs: verbs}
}

// Session returns the codec's session, for the commands of other packages.
func (c *Codec) Session() *protocol.Session { return c.session }

// IgnoreNoreply has the command in progress answered, even if it ends in noreply.
func (c *Codec) IgnoreNoreply() { c.noreply = false }

// Reset implements [protocol.Codec].
func (c *Codec) Reset() {
	if c.op != nil {
		c.endOperation()
	}
	c.session.Buffers.Put(c.pipe.held)
	*c = New(c.session, c.scratch, c.verbs)
}

// Finish implements [protocol.Codec].
func (c *Codec) Finish(received bool) protocol.Step {
	c.scratch.data = nil
	return c.settle(c.finish(c, received))
}

// Parse implements [protocol.Codec].
func (c *Codec) Parse() protocol.Step {
	input := c.in.Bytes()
	if len(input) == 0 {
		return protocol.NeedInput
	}
	c.noreply = false
	if c.undisturbed() {
		if run := c.planRun(input); len(run) > 0 {
			return c.servePlain(run, input)
		}
	}
	return c.parseLine(input)
}

// parseLine takes any command by way of its words and its verb's row.
func (c *Codec) parseLine(input []byte) protocol.Step {
	end := bytes.IndexByte(input[:min(len(input), protocol.LongLineBytes+1)], '\n')
	if end < 0 {
		return c.unfinishedLine(input)
	}
	line := withoutCR(input[:end])
	c.session.Request, c.scratch.data = input[:end+1], nil
	if c.cache.Role == auth.None {
		c.in.Consume(end + 1)
		return c.login(splitWords(c.scratch.words[:0], line))
	}
	name, rest := nextWord(line)
	v := c.verbs.Find(name)
	if v != nil && !v.pipes {
		c.stopDropping()
		// No guess is made about collections. A get looks ahead once it has found its keys.
		if v.start == nil && (c.ahead > 0 || end+1 < len(input)) {
			c.lookAhead(c.scratch.keys[:0], input)
		}
	}
	if !c.repeating {
		c.observe(v, line)
	}
	c.repeating = false
	if v != nil && v.start != nil {
		return v.start(c, len(line)-len(rest), rest)
	}
	c.in.Consume(end + 1)
	if v == nil {
		return c.unknown(name, line)
	}
	return c.settle(c.run(v, splitWords(c.scratch.words[:0], rest)))
}

// run checks the words after a verb against its row, and calls its function.
func (c *Codec) run(v *Verb, args [][]byte) protocol.Step {
	if v.MaxArgs >= 0 && len(args) > v.MaxArgs && (v.Strict || c.dialect.TooManyWords != "") {
		if v.stores {
			return c.hangUpAfter(c.Reply(c.tooManyWords()))
		}
		return c.Reply(c.tooManyWords())
	}
	if len(args) < v.MinArgs {
		if v.stores && c.hasEmptyWord() {
			return c.hangUpAfter(c.Reply(c.dialect.TooFewWords))
		}
		return c.Reply(c.dialect.TooFewWords)
	}
	if last := len(args) - 1; v.Noreply && last >= 0 && string(args[last]) == "noreply" {
		c.noreply = !c.mustAnswer()
		if last >= v.MinArgs {
			args = args[:last]
		}
	}
	if v.Admin && c.cache.Role != auth.Full {
		return c.ReplyStatus(cache.Denied)
	}
	c.faults = 0
	return v.Run(c, args)
}

// mustAnswer reports whether the command has come from another node, which needs its reply whatever it says.
func (c *Codec) mustAnswer() bool { return c.session.Call&protocol.Answered != 0 }

// tooManyWords answers a command whose surplus words cannot be ignored.
func (c *Codec) tooManyWords() string { return cmp.Or(c.dialect.TooManyWords, replyBadFormat) }

// unfinishedLine decides about input that has no line end within the limit.
func (c *Codec) unfinishedLine(input []byte) protocol.Step {
	if len(input) <= c.dialect.MaxLineBytes {
		return protocol.NeedInput
	}
	head := input[:min(len(input), protocol.LongLineBytes)]
	name, rest := nextWord(head)
	if v := c.verbs.Find(name); v != nil && len(rest) > 0 && c.cache.Role != auth.None {
		switch {
		case len(input) <= protocol.LongLineBytes && (v.LongLine || v.start != nil):
			return protocol.NeedInput
		case v.start != nil:
			c.stopDropping()
			return v.start(c, len(head)-len(rest), rest)
		}
	}
	return c.session.HangUp("command line too long")
}

func (c *Codec) unknown(name, line []byte) protocol.Step {
	switch {
	case c.dropping():
		// This is most likely the data line of a malformed insert, not the pipe's last command.
		return protocol.Next
	case len(name) == 0 || len(line) == 1:
		return c.Reply(c.dialect.TooFewWords)
	case bytes.HasPrefix(line[bytes.LastIndexByte(line, ' ')+1:], []byte("HTTP/")):
		// A web page can make a browser send commands here, in a request's body.
		return c.session.HangUp("HTTP request")
	default:
		return c.Reply(c.dialect.UnknownCommand)
	}
}

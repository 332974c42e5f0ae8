package text

import (
	"strings"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/protocol"
)

// ending is the set of words that may close a subcommand's line.
type ending uint8

const (
	mayNoreply ending = 1 << iota
	mayPipe

	mayEnd = mayNoreply | mayPipe
)

// subcommand is a row under lop, sop, mop or bop.
type subcommand struct {
	name, usage string
	op          engine.Op
	ending      ending

	// run gets the words after the key, without a closing noreply or pipe. The
	// codec's operation has a request with Key, Type and Op.
	run func(c *Codec, args [][]byte) protocol.Step
}

func (s *subcommand) hasData() bool {
	return strings.Contains(s.usage, "<bytes>") || strings.Contains(s.usage, "<len")
}

// family is the verb of one type of collection.
type family struct {
	name string
	kind engine.Type
	// The number of words after the name, whatever the subcommand or the dialect.
	minArgs, maxArgs int
	// subcommands has the busiest first.
	subcommands []subcommand
}

const (
	attrsUsage = "<flags> <exptime> <maxcount> [<overflowaction>] [unreadable]"
	makeUsage  = "[create " + attrsUsage + "]"
	endUsage   = "[noreply|pipe]"
)

var createSubcommand = subcommand{
	name: "create", usage: "<key> " + attrsUsage + " [noreply]", op: engine.OpCreate, ending: mayNoreply, run: (*Codec).create,
}

func collectionVerbs() []Verb {
	var verbs []Verb
	for _, f := range []*family{listFamily(), setFamily(), mapFamily(), treeFamily()} {
		var usage []string
		for _, sub := range f.subcommands {
			usage = append(usage, sub.name+" "+sub.usage)
		}
		verbs = append(verbs, Verb{Name: f.name, Usage: strings.Join(usage, "\n"), MaxArgs: -1, LongLine: true, pipes: true, Run: f.run})
	}
	return verbs
}

func (f *family) find(args [][]byte) *subcommand {
	if len(args) > 0 {
		for i := range f.subcommands {
			if sub := &f.subcommands[i]; sub.name == string(args[0]) {
				return sub
			}
		}
	}
	return nil
}

// run does what is common to all subcommands, and calls the one that is named.
func (f *family) run(c *Codec, args [][]byte) protocol.Step {
	sub := f.find(args)
	if sub != nil && sub.ending&mayPipe == 0 {
		c.stopDropping()
	}
	switch {
	case len(args) < f.minArgs:
		return c.guardData(sub, c.refuseLine(args, c.dialect.TooFewWords))
	case len(args) > f.maxArgs:
		return c.guardData(sub, c.refuseLine(args, c.tooManyWords()))
	case sub == nil:
		return c.refuseLine(args, replyBadFormat)
	}
	args = c.cutEnding(args, sub.ending)
	c.faults.limit(c.keyFits(args[1]))
	req := &c.beginOperation().req
	req.Key, req.Type, req.Op = args[1], f.kind, sub.op
	step := sub.run(c, args[2:])
	if c.faults&misplaced != 0 {
		return c.guardData(sub, step)
	}
	return step
}

// guardData follows the refusal of a line of the wrong shape, and hangs up if data may
// follow. Arcus goes on instead, and so does its dialect. Sub may be nil.
func (c *Codec) guardData(sub *subcommand, refusal protocol.Step) protocol.Step {
	if sub == nil || !sub.hasData() || !c.dialect.SkipAfterMalformed {
		return refusal
	}
	return c.hangUpAfter(refusal)
}

// refuseLine answers a line that is no command, and so opens no pipe and is not
// silenced. In a failed pipe it is dropped like any other.
func (c *Codec) refuseLine(args [][]byte, line string) protocol.Step {
	if c.dropping() && len(args) > 0 {
		c.cutEnding(args, mayEnd)
	}
	return c.Reply(line)
}

// cutEnding obeys a last word of noreply or pipe, if it is allowed, and returns the others.
func (c *Codec) cutEnding(args [][]byte, allowed ending) [][]byte {
	last := len(args) - 1
	switch {
	case allowed&mayNoreply != 0 && string(args[last]) == "noreply":
		c.noreply = !c.mustAnswer()
	case allowed&mayPipe != 0 && string(args[last]) == "pipe":
		if !c.mustAnswer() {
			c.joinPipe()
		}
	default:
		return args
	}
	return args[:last]
}

func (c *Codec) create(args [][]byte) protocol.Step {
	if c.faults.require(len(args) >= 3) {
		c.parseAttrs(args)
	}
	return c.execute()
}

// receiveElement allocates an element, so that nread can receive its value
// straight into it. The request is otherwise complete.
func (c *Codec) receiveElement(size int) protocol.Step {
	if c.dropping() {
		c.skipData(size)
		return c.drop()
	}
	if status := c.cache.AllocateElement(c.op.req.Key, size); status == cache.Elsewhere {
		return c.forwardData(size, c.cache.Limits().MaxElementBytes)
	} else if status != engine.OK {
		c.skipData(size)
		return c.ReplyStatus(status)
	}
	c.keepKey()
	return c.receive(0, (*Codec).finishElement)
}

func (c *Codec) finishElement(received bool) protocol.Step {
	if !received {
		c.cache.OutOfMemory(nil)
		return c.ReplyStatus(engine.NoMemory)
	}
	if _, ok := c.takeData(); !ok {
		c.cache.Discard()
		return c.Reply(replyBadChunk)
	}
	c.op.req.Value = &c.cache.Upload.Draft
	return c.execute()
}

// insert serves the words that every insert ends in: a length, and how to make the collection.
func (c *Codec) insert(args [][]byte) protocol.Step {
	if len(args) == 0 {
		return c.refuseShortLine()
	}
	size := c.faults.length(args[0])
	if len(args) > 1 && c.faults.require(len(args) > 2 && string(args[1]) == "create") {
		c.op.req.Create = true
		c.parseAttrs(args[2:])
	}
	if c.faults != 0 {
		return c.refuseFaults(size)
	}
	return c.receiveElement(size)
}

// execute runs the operation's request, which is complete, and answers it. No
// data line is still to come.
func (c *Codec) execute() protocol.Step {
	if c.faults != 0 {
		return c.refuseFaults(noData)
	}
	if c.dropping() {
		return c.drop()
	}
	req, result := &c.op.req, &c.scratch.result
	if !c.mayRead(req) {
		return c.awaitRoomToSelect()
	}
	switch status := c.cache.Collection(req, result); {
	case status == engine.NoElement && req.Op == engine.OpExist:
		return c.Reply("NOT_EXIST\r\n")
	case status == cache.Elsewhere && selects(req):
		return c.forwardLong(unanswered)
	case status != engine.OK:
		return c.ReplyStatus(status)
	case result.Elements != nil:
		return c.replyElements(result)
	}
	switch req.Op {
	case engine.OpCount:
		return c.replyNumber("COUNT=", uint64(result.Count))
	case engine.OpPosition:
		return c.replyNumber("POSITION=", uint64(result.Position))
	case engine.OpIncrement, engine.OpDecrement:
		return c.replyNumber("", result.Number)
	default:
		return c.Reply(successLine(req, result))
	}
}

// successLine returns the whole reply of an operation that selected nothing, or
// the line after the elements of one that did.
func successLine(req *engine.CollectionRequest, result *engine.CollectionResult) string {
	switch inserts := req.Op == engine.OpInsert || req.Op == engine.OpUpsert; {
	case inserts && result.Elements != nil:
		return "TRIMMED\r\n"
	case inserts && result.Created:
		return "CREATED_STORED\r\n"
	case inserts && result.Replaced:
		return "REPLACED\r\n"
	case inserts:
		return "STORED\r\n"
	case result.Dropped:
		return "DELETED_DROPPED\r\n"
	case req.Op == engine.OpRemove || req.Remove:
		return "DELETED\r\n"
	case req.Op == engine.OpCreate:
		return "CREATED\r\n"
	case req.Op == engine.OpUpdate:
		return "UPDATED\r\n"
	case req.Op == engine.OpExist:
		return "EXIST\r\n"
	case result.Trimmed:
		return "TRIMMED\r\n"
	default:
		return replyEnd
	}
}

package text

import (
	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/protocol/smget"
	"github.com/quiver-cache/quiver/internal/wire"
)

// treesMerge serves both forms of bop smget. Its keys stay in the input until
// the last line of the reply has been written.
func (c *Codec) treesMerge(args [][]byte) protocol.Step {
	op := c.op
	op.form = smget.Old
	if rest, found := cutLast(args, "duplicate"); found {
		args, op.form = rest, smget.Duplicate
	} else if rest, found := cutLast(args, "unique"); found {
		args, op.form = rest, smget.Unique
	}
	c.parseTrees(args)
	if c.faults != 0 {
		return c.refuseNames()
	}
	if op.req.Count == 0 || op.req.Offset+op.req.Count > smget.MaxElements {
		return c.refuseData(op.list.bytes, replyBadValue)
	}
	return c.receiveNames(smget.MaxTrees, c.dialect.MaxKeyBytes, (*Codec).finishTreesMerge)
}

func (c *Codec) finishTreesMerge(received bool) protocol.Step {
	if step, ok := c.checkNames(received, spacesOrCommas); !ok {
		c.cache.CountTreesRead(true, false)
		return step
	}
	return c.startMerge()
}

func (c *Codec) startMerge() protocol.Step {
	op := c.op
	trees, elements := op.list.count, op.req.Offset+op.req.Count
	op.merge = c.takeMerge(trees, elements)
	if op.merge == nil {
		if c.retryWithBuffers(smget.Bytes(trees, elements), (*Codec).startMerge) {
			return protocol.NeedBuffers
		}
		c.cache.CountTreesRead(true, false)
		c.endNames()
		return c.ReplyStatus(engine.NoMemory)
	}
	op.merge.Start(&op.req, op.form, c.in.Bytes()[:op.list.bytes], op.list.separator)
	if c.cache.InCluster() && !c.cache.Relayed {
		return c.splitMerge()
	}
	return c.mergeTrees()
}

// takeMerge returns a merge whose memory is reserved, or nil. One that is kept
// from a larger request is given up if only a new one fits the budget.
func (c *Codec) takeMerge(trees, elements int) *smget.Merge {
	merge := c.scratch.merges.take()
	if c.reserve(merge.Bytes(trees, elements)) {
		return merge
	}
	*merge = (smget.Merge{})
	if c.reserve(merge.Bytes(trees, elements)) {
		return merge
	}
	return nil
}

func (c *Codec) mergeTrees() protocol.Step {
	merge := c.op.merge
	if !merge.Step(c.cache, c.in.Bytes()) {
		return c.continueWith((*Codec).mergeTrees)
	}
	status := merge.Status()
	switch {
	case status == cache.Elsewhere:
		return c.restartMerge()
	case c.session.Call&protocol.Partial != 0:
		return c.startPartial()
	}
	c.cache.CountTreesRead(true, status == engine.OK)
	if status != engine.OK {
		c.endNames()
		if status == smget.NamedTwice {
			return c.Reply(replyBadChunk)
		}
		return c.ReplyStatus(status)
	}
	c.LongReply()
	if c.op.form == smget.Old {
		c.beginPart("VALUE ", merge.Elements())
	} else {
		c.beginPart("ELEMENTS ", merge.Elements())
	}
	return c.streamMerged()
}

// beginPart writes the heading of a part of the reply, which has so many lines.
func (c *Codec) beginPart(heading string, lines int) {
	c.out.SetText(append(wire.AppendUint(append(c.out.Text(), heading...), uint64(lines)), crlf...))
	c.op.written = 0
}

func (c *Codec) streamMerged() protocol.Step {
	op := c.op
	for ; op.written < op.merge.Elements(); op.written++ {
		if c.out.Full() {
			return c.continueWith((*Codec).streamMerged)
		}
		key, flags, element := op.merge.Element(c.in.Bytes(), op.written)
		line := append(append(c.out.Text(), key...), ' ')
		line = append(wire.AppendUint(line, uint64(flags)), ' ')
		c.out.SetText(c.appendElement(line, element))
	}
	c.beginPart("MISSED_KEYS ", op.merge.MissedKeys())
	return c.streamMissed()
}

func (c *Codec) streamMissed() protocol.Step {
	op := c.op
	for ; op.written < op.merge.MissedKeys(); op.written++ {
		if c.out.Full() {
			return c.continueWith((*Codec).streamMissed)
		}
		key, cause := op.merge.MissedKey(c.in.Bytes(), op.written)
		if line := append(c.out.Text(), key...); op.form == smget.Old {
			c.out.SetText(append(line, crlf...))
		} else {
			c.out.SetText(append(append(line, ' '), statusReplies[cause]...))
		}
	}
	if op.form == smget.Old {
		return c.endMerged()
	}
	c.beginPart("TRIMMED_KEYS ", op.merge.TrimmedKeys())
	return c.streamTrimmed()
}

func (c *Codec) streamTrimmed() protocol.Step {
	op := c.op
	for ; op.written < op.merge.TrimmedKeys(); op.written++ {
		if c.out.Full() {
			return c.continueWith((*Codec).streamTrimmed)
		}
		key, edge := op.merge.TrimmedKey(c.in.Bytes(), op.written)
		line := append(append(c.out.Text(), key...), ' ')
		c.out.SetText(append(appendBkey(line, edge.Bytes(), edge.Hex()), crlf...))
	}
	return c.endMerged()
}

func (c *Codec) endMerged() protocol.Step {
	switch duplicated, short := c.op.merge.Duplicated(), c.op.merge.CutShort(); {
	case duplicated && short:
		c.out.String("DUPLICATED_TRIMMED\r\n")
	case duplicated:
		c.out.String("DUPLICATED\r\n")
	case short:
		c.out.String("TRIMMED\r\n")
	default:
		c.out.String(replyEnd)
	}
	c.endNames()
	return protocol.Next
}

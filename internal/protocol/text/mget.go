package text

import (
	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/wire"
)

const (
	// maxGetKeys bounds mget and mgets.
	maxGetKeys = 10000

	// The bounds of bop mget.
	maxTreesRead    = 200
	maxCountPerTree = 50
)

func multiGetVerbs() []Verb {
	mget := func(name string, withCAS bool) Verb {
		return Verb{Name: name, Usage: "<lenkeys> <numkeys>", MinArgs: 2, MaxArgs: 2,
			Run: func(c *Codec, args [][]byte) protocol.Step { return c.multiGet(args, withCAS) }}
	}
	return []Verb{mget("mget", false), mget("mgets", true)}
}

func (c *Codec) multiGet(args [][]byte, withCAS bool) protocol.Step {
	op := c.beginOperation()
	c.parseKeys(args[0], args[1])
	if c.faults != 0 {
		return c.refuseNames()
	}
	op.withCAS = withCAS
	return c.receiveNames(maxGetKeys, c.dialect.MaxKeyBytes, (*Codec).finishMultiGet)
}

func (c *Codec) finishMultiGet(received bool) protocol.Step {
	if step, ok := c.checkNames(received, spacesOnly); !ok {
		return step
	}
	c.LongReply()
	c.req = engine.Request{}
	return c.streamValues()
}

func (c *Codec) streamValues() protocol.Step {
	for _, key := range c.peekKeys() {
		if status := c.answerKey(key, c.op.withCAS); status == cache.Elsewhere {
			c.forwardListed(1, key, nil)
		} else if status == engine.OnFlash {
			c.continueWith((*Codec).streamValues)
			return c.awaitValues(c.peekKeys(), nil)
		} else if status != engine.OK {
			c.out.String(statusReplies[status])
			return protocol.Close
		}
		c.consumeName(key)
		if c.out.Full() {
			break
		}
	}
	if c.op.list.count > 0 {
		return c.continueWith((*Codec).streamValues)
	}
	c.endNames()
	c.out.String(replyEnd)
	return protocol.Next
}

// parseTrees reads the words of a bop mget or smget. The first, which is the
// length of the keys, has been taken for the request's key.
func (c *Codec) parseTrees(args [][]byte) {
	if !c.faults.require(len(args) > 0) {
		c.op.list.bytes = noData
		return
	}
	c.parseKeys(c.op.req.Key, args[0])
	window := c.parseScan(args[1:])
	c.faults.require(len(window) > 0)
	c.parseWindow(window)
}

// treesGet serves bop mget.
func (c *Codec) treesGet(args [][]byte) protocol.Step {
	op := c.op
	c.parseTrees(args)
	if c.faults != 0 {
		return c.refuseNames()
	}
	if op.req.Count == 0 || op.req.Count > maxCountPerTree {
		return c.refuseData(op.list.bytes, replyBadValue)
	}
	return c.receiveNames(maxTreesRead, c.dialect.MaxKeyBytes, (*Codec).finishTreesGet)
}

func (c *Codec) finishTreesGet(received bool) protocol.Step {
	step, ok := c.checkNames(received, spacesOrCommas)
	c.cache.CountTreesRead(false, ok)
	if !ok {
		return step
	}
	c.LongReply()
	return c.streamTrees()
}

func (c *Codec) streamTrees() protocol.Step {
	const label = "ELEMENT "
	op := c.op
	if op.elements != nil && !c.writeElements(label) {
		return c.continueWith((*Codec).streamTrees)
	}
	for _, key := range c.peekKeys() {
		if c.out.Full() {
			break
		}
		c.openTree(key)
		c.consumeName(key)
		if op.elements != nil && !c.writeElements(label) || c.cache.StepsLeft() <= 0 {
			break
		}
	}
	if op.list.count > 0 || op.elements != nil {
		return c.continueWith((*Codec).streamTrees)
	}
	c.endNames()
	c.out.String(replyEnd)
	return protocol.Next
}

// openTree reads one tree of a bop mget, writes its first line and leaves its
// elements with the operation.
func (c *Codec) openTree(key []byte) {
	op, result := c.op, &c.scratch.result
	op.req.Key = key
	status := c.cache.ReadTree(&op.req, result)
	if status == cache.Elsewhere {
		c.forwardListed(2, key, append(append(append(c.spareText(), "VALUE "...), key...), " NOT_FOUND\r\n"...))
		return
	}
	line := append(append(append(c.out.Text(), "VALUE "...), key...), ' ')
	if status != engine.OK {
		c.out.SetText(append(line, statusReplies[status]...))
		return
	}
	op.elements = result.Elements
	if result.Trimmed {
		line = append(line, "TRIMMED "...)
	} else {
		line = append(line, "OK "...)
	}
	line = append(wire.AppendUint(line, uint64(result.Flags)), ' ')
	c.out.SetText(append(wire.AppendUint(line, uint64(result.Count)), crlf...))
}

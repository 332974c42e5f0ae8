package text

import (
	"slices"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/protocol"
)

// maxRandomMembers bounds the count of a sop get.
const maxRandomMembers = 1000

// bytesPerField is the memory for each field that a request names: its slice, and
// its place in the engine's selection.
const bytesPerField = 24 + 16

func listFamily() *family {
	return &family{name: "lop", kind: engine.List, minArgs: 3, maxArgs: 11, subcommands: []subcommand{
		{"get", "<key> <index>[..<index>] [delete|drop]", engine.OpRead, 0, (*Codec).listRange},
		{"insert", "<key> <index> <bytes> " + makeUsage + " " + endUsage, engine.OpInsert, mayEnd, (*Codec).listInsert},
		{"delete", "<key> <index>[..<index>] [drop] " + endUsage, engine.OpRemove, mayEnd, (*Codec).listRange},
		createSubcommand,
	}}
}

func setFamily() *family {
	return &family{name: "sop", kind: engine.Set, minArgs: 3, maxArgs: 10, subcommands: []subcommand{
		{"exist", "<key> <bytes> [pipe]", engine.OpExist, mayPipe, (*Codec).setMember},
		{"get", "<key> <count> [delete|drop]", engine.OpRead, 0, (*Codec).setGet},
		{"insert", "<key> <bytes> " + makeUsage + " " + endUsage, engine.OpInsert, mayEnd, (*Codec).insert},
		{"delete", "<key> <bytes> [drop] " + endUsage, engine.OpRemove, mayEnd, (*Codec).setMember},
		createSubcommand,
	}}
}

func mapFamily() *family {
	const insertUsage = "<key> <field> <bytes> " + makeUsage + " " + endUsage
	return &family{name: "mop", kind: engine.Map, minArgs: 4, maxArgs: 11, subcommands: []subcommand{
		{"get", "<key> <lenfields> <numfields> [delete|drop]", engine.OpRead, 0, (*Codec).mapFields},
		{"insert", insertUsage, engine.OpInsert, mayEnd, (*Codec).mapWrite},
		{"upsert", insertUsage, engine.OpUpsert, mayEnd, (*Codec).mapWrite},
		{"update", "<key> <field> <bytes> " + endUsage, engine.OpUpdate, mayEnd, (*Codec).mapWrite},
		{"delete", "<key> <lenfields> <numfields> [drop] " + endUsage, engine.OpRemove, mayEnd, (*Codec).mapFields},
		createSubcommand,
	}}
}

func (c *Codec) listInsert(args [][]byte) protocol.Step {
	if len(args) == 0 {
		return c.refuseShortLine()
	}
	c.op.req.Index = c.faults.int32(args[0])
	return c.insert(args[1:])
}

// listRange serves get and delete.
func (c *Codec) listRange(args [][]byte) protocol.Step {
	req := &c.op.req
	args = cutRemoval(req, args)
	if c.faults.require(len(args) == 1) {
		first, last := cutRange(args[0])
		req.Index, req.LastIndex = c.faults.int32(first), c.faults.int32(last)
	}
	return c.execute()
}

func (c *Codec) setGet(args [][]byte) protocol.Step {
	req := &c.op.req
	args = cutRemoval(req, args)
	if c.faults.require(len(args) == 1) {
		req.Count = c.faults.count(args[0])
	}
	if c.faults == 0 && req.Count > maxRandomMembers {
		return c.Reply("CLIENT_ERROR invalid: too many count\r\n")
	}
	return c.execute()
}

// setMember serves exist and delete. The member stays in the input, so that
// both work when the engine has no memory to spare.
func (c *Codec) setMember(args [][]byte) protocol.Step {
	if req := &c.op.req; req.Op == engine.OpRemove {
		args = cutRemoval(req, args)
	}
	if len(args) == 0 {
		return c.refuseShortLine()
	}
	size := c.faults.length(args[0])
	c.faults.require(len(args) == 1)
	switch {
	case c.faults != 0:
		return c.refuseFaults(size)
	case size > c.cache.Limits().MaxElementBytes:
		c.skipData(size)
		return c.ReplyStatus(engine.TooLarge)
	case c.dropping():
		c.skipData(size)
		return c.drop()
	}
	c.keepKey()
	return c.receive(size, (*Codec).finishMember)
}

func (c *Codec) finishMember(received bool) protocol.Step {
	if !received {
		return c.ReplyStatus(engine.NoMemory)
	}
	member, ok := c.takeData()
	if !ok {
		return c.Reply(replyBadChunk)
	}
	c.op.setName(member)
	return c.execute()
}

// mapWrite serves insert, upsert and update.
func (c *Codec) mapWrite(args [][]byte) protocol.Step {
	op := c.op
	if len(args) < 2 {
		return c.refuseShortLine()
	}
	c.faults.require(len(args) == 2 || op.req.Op != engine.OpUpdate)
	if len(args[0]) <= engine.MaxFieldBytes {
		op.setName(append(op.field[:0], args[0]...))
	} else if c.faults == 0 {
		c.faults = longField
	}
	return c.insert(args[1:])
}

// mapFields serves get and delete.
func (c *Codec) mapFields(args [][]byte) protocol.Step {
	op := c.op
	args = cutRemoval(&op.req, args)
	if len(args) < 2 {
		return c.refuseShortLine()
	}
	c.faults.require(len(args) == 2)
	c.parseNames(args[0], args[1])
	switch {
	case op.list.bytes == 0:
		return c.execute()
	case c.faults != 0:
		return c.refuseNames()
	}
	c.keepKey()
	return c.receiveNames(c.cache.Limits().MaxElements[engine.Map], engine.MaxFieldBytes, (*Codec).finishFields)
}

func (c *Codec) finishFields(received bool) protocol.Step {
	if step, ok := c.checkNames(received, spacesOrCommas); !ok {
		return step
	}
	return c.executeWithFields()
}

func (c *Codec) executeWithFields() protocol.Step {
	op := c.op
	if size := op.list.count * bytesPerField; !c.reserve(size) {
		if c.retryWithBuffers(size, (*Codec).executeWithFields) {
			return protocol.NeedBuffers
		}
		c.endNames()
		return c.ReplyStatus(engine.NoMemory)
	}
	op.names = op.list.peek(slices.Grow(op.names[:0], op.list.count), c.in.Bytes(), op.list.count)
	op.req.Names, c.scratch.data = op.names, c.in.Bytes()[:op.list.bytes+len(crlf)]
	c.endNames()
	return c.execute()
}

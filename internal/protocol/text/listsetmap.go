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

const replyLongField = "CLIENT_ERROR too long field name\r\n"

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
	ok := len(args) > 0
	if ok {
		c.op.req.Index, ok = parseInt32(args[0])
	}
	if !ok {
		return c.reply(replyBadFormat)
	}
	return c.insert(args[1:])
}

// listRange serves get and delete.
func (c *Codec) listRange(args [][]byte) protocol.Step {
	req := &c.op.req
	if args = cutRemoval(req, args); len(args) != 1 {
		return c.reply(replyBadFormat)
	}
	first, last := cutRange(args[0])
	var firstOK, lastOK bool
	req.Index, firstOK = parseInt32(first)
	req.LastIndex, lastOK = parseInt32(last)
	if !firstOK || !lastOK {
		return c.reply(replyBadFormat)
	}
	return c.execute()
}

func (c *Codec) setGet(args [][]byte) protocol.Step {
	req := &c.op.req
	args = cutRemoval(req, args)
	ok := len(args) == 1
	if ok {
		req.Count, ok = parseCount(args[0])
	}
	switch {
	case !ok:
		return c.reply(replyBadFormat)
	case req.Count > maxRandomMembers:
		return c.reply("CLIENT_ERROR invalid: too many count\r\n")
	default:
		return c.execute()
	}
}

// setMember serves exist and delete. The member stays in the input, so that
// both work when the engine has no memory to spare.
func (c *Codec) setMember(args [][]byte) protocol.Step {
	if req := &c.op.req; req.Op == engine.OpRemove {
		args = cutRemoval(req, args)
	}
	size, ok := 0, len(args) == 1
	if ok {
		size, ok = parseLength(args[0])
	}
	switch {
	case !ok:
		return c.reply(replyBadFormat)
	case size > c.Server.Engine.Limits().MaxElementBytes:
		c.skipData(size)
		return c.replyStatus(engine.TooLarge)
	case c.dropping():
		c.skipData(size)
		return c.drop()
	}
	c.keepKey()
	return c.receive(size, (*Codec).finishMember)
}

func (c *Codec) finishMember(received bool) protocol.Step {
	if !received {
		return c.replyStatus(engine.NoMemory)
	}
	member, ok := c.takeData()
	if !ok {
		return c.reply(replyBadChunk)
	}
	c.op.setName(member)
	return c.execute()
}

// mapWrite serves insert, upsert and update.
func (c *Codec) mapWrite(args [][]byte) protocol.Step {
	op := c.op
	switch {
	case len(args) < 2 || len(args) > 2 && op.req.Op == engine.OpUpdate:
		return c.reply(replyBadFormat)
	case len(args[0]) > engine.MaxFieldBytes:
		return c.reply(replyLongField)
	}
	op.setName(append(op.field[:0], args[0]...))
	return c.insert(args[1:])
}

// mapFields serves get and delete.
func (c *Codec) mapFields(args [][]byte) protocol.Step {
	op := c.op
	args = cutRemoval(&op.req, args)
	if len(args) != 2 || !op.list.parse(args[0], args[1]) || (op.list.bytes == 0) != (op.list.count == 0) {
		return c.reply(replyBadFormat)
	}
	if op.list.count == 0 {
		return c.execute()
	}
	c.keepKey()
	return c.receiveNames(c.Server.Engine.Limits().MaxElements[engine.Map], engine.MaxFieldBytes, (*Codec).finishFields)
}

func (c *Codec) finishFields(received bool) protocol.Step {
	if step, ok := c.checkNames(received, spacesOrCommas); !ok {
		return step
	}
	op := c.op
	if !c.reserve(op.list.count * bytesPerField) {
		c.endNames()
		return c.replyStatus(engine.NoMemory)
	}
	op.names = op.list.peek(slices.Grow(op.names[:0], op.list.count), c.In.Bytes(), op.list.count)
	op.req.Names = op.names
	c.endNames()
	return c.execute()
}

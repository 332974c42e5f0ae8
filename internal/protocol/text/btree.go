package text

import (
	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/protocol"
)

// maxNeighbours bounds the count of a bop pwg.
const maxNeighbours = 100

func treeFamily() *family {
	const (
		scan        = "<bkey>[..<bkey>] [<at> [<bitop> <hex>] EQ|NE|LT|LE|GT|GE <hex>[,<hex>...]]"
		insertUsage = "<key> <bkey> [<eflag>] <bytes> " + makeUsage + " [noreply|pipe|getrim]"
		countUsage  = "<key> <bkey> <delta> [<initial> [<eflag>]] " + endUsage
	)
	return &family{name: "bop", kind: engine.BTree, minArgs: 3, maxArgs: 12, subcommands: []subcommand{
		{"get", "<key> " + scan + " [[<offset>] <count>] [delete|drop]", engine.OpRead, 0, (*Codec).treeGet},
		{"insert", insertUsage, engine.OpInsert, mayEnd, (*Codec).treeInsert},
		{"upsert", insertUsage, engine.OpUpsert, mayEnd, (*Codec).treeInsert},
		{"update", "<key> <bkey> [<eflag>|0|<at> <bitop> <hex>] <bytes>|-1 " + endUsage, engine.OpUpdate, mayEnd, (*Codec).treeUpdate},
		{"delete", "<key> " + scan + " [<count>] [drop] " + endUsage, engine.OpRemove, mayEnd, (*Codec).treeDelete},
		{"count", "<key> " + scan, engine.OpCount, 0, (*Codec).treeCount},
		{"incr", countUsage, engine.OpIncrement, mayEnd, (*Codec).treeCounter},
		{"decr", countUsage, engine.OpDecrement, mayEnd, (*Codec).treeCounter},
		{"mget", "<lenkeys> <numkeys> " + scan + " [<offset>] <count>", engine.OpRead, 0, (*Codec).treesGet},
		{"smget", "<lenkeys> <numkeys> " + scan + " [<offset>] <count> [duplicate|unique]", engine.OpRead, 0, (*Codec).treesMerge},
		{"position", "<key> <bkey> asc|desc", engine.OpPosition, 0, (*Codec).treeLocate},
		{"gbp", "<key> asc|desc <position>[..<position>]", engine.OpReadPositions, 0, (*Codec).treePositions},
		{"pwg", "<key> <bkey> asc|desc [<count>]", engine.OpReadAround, 0, (*Codec).treeLocate},
		createSubcommand,
	}}
}

func (c *Codec) treeGet(args [][]byte) protocol.Step {
	c.parseWindow(c.parseScan(cutRemoval(&c.op.req, args)))
	return c.execute()
}

func (c *Codec) treeDelete(args [][]byte) protocol.Step {
	window := c.parseScan(cutRemoval(&c.op.req, args))
	c.faults.require(len(window) <= 1)
	c.parseWindow(window)
	return c.execute()
}

func (c *Codec) treeCount(args [][]byte) protocol.Step {
	rest := c.parseScan(args)
	c.faults.require(len(rest) == 0)
	return c.execute()
}

// treeInsert serves insert and upsert.
func (c *Codec) treeInsert(args [][]byte) protocol.Step {
	req := &c.op.req
	if !c.noreply {
		args, req.GetTrimmed = cutLast(args, "getrim")
	}
	if len(args) < 2 {
		return c.refuseShortLine()
	}
	c.faults.bkey(&req.From, args[0])
	if isHex(args[1]) {
		args = args[1:]
		req.Eflag = c.faults.hex(c.op.eflag[:], args[0])
		// As in Arcus, half a byte makes the line malformed, unless the eflag is too long anyway.
		if len(args[0])%2 != 0 && c.faults&beyondLimit == 0 {
			c.faults |= malformed
		}
	}
	return c.insert(args[1:])
}

func (c *Codec) treeUpdate(args [][]byte) protocol.Step {
	last := len(args) - 1
	if last < 1 {
		return c.refuseShortLine()
	}
	c.faults.bkey(&c.op.req.From, args[0])
	c.parseEflagChange(args[1:last])
	switch {
	case string(args[last]) != "-1":
		return c.insert(args[last:])
	case last == 1 && c.faults == 0:
		return c.Reply("NOTHING_TO_UPDATE\r\n")
	default:
		return c.execute()
	}
}

// treeCounter serves incr and decr.
func (c *Codec) treeCounter(args [][]byte) protocol.Step {
	req := &c.op.req
	if len(args) < 2 || len(args) > 4 {
		return c.Reply(replyBadFormat)
	}
	c.faults.bkey(&req.From, args[0])
	req.Delta = c.faults.uint64(args[1])
	c.faults.limit(req.Delta != 0)
	if len(args) > 2 {
		req.Initial, req.HasInitial = c.faults.uint64(args[2]), true
	}
	if len(args) > 3 {
		req.Eflag = c.faults.hex(c.op.eflag[:], args[3])
	}
	return c.execute()
}

// treeLocate serves position and pwg.
func (c *Codec) treeLocate(args [][]byte) protocol.Step {
	req := &c.op.req
	if len(args) < 2 {
		return c.Reply(replyBadFormat)
	}
	c.faults.bkey(&req.From, args[0])
	c.parseOrder(args[1])
	if len(args) > 2 {
		req.Count = c.faults.count(args[2])
		c.faults.require(len(args) == 3 && req.Op == engine.OpReadAround)
	}
	if c.faults == 0 && req.Count > maxNeighbours {
		return c.Reply("CLIENT_ERROR too large count value\r\n")
	}
	return c.execute()
}

func (c *Codec) treePositions(args [][]byte) protocol.Step {
	req := &c.op.req
	if len(args) != 2 {
		return c.Reply(replyBadFormat)
	}
	c.parseOrder(args[0])
	first, last := cutRange(args[1])
	req.Index, req.LastIndex = int64(c.faults.count(first)), int64(c.faults.count(last))
	return c.execute()
}

func (c *Codec) parseOrder(word []byte) {
	c.op.req.Descending = string(word) == "desc"
	c.faults.require(c.op.req.Descending || string(word) == "asc")
}

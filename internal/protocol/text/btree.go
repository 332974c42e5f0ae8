package text

import (
	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/wire"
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

// executeIf runs a request whose line was well formed.
func (c *Codec) executeIf(wellFormed bool) protocol.Step {
	if !wellFormed {
		return c.reply(replyBadFormat)
	}
	return c.execute()
}

func (c *Codec) treeGet(args [][]byte) protocol.Step {
	args, ok := c.op.parseScan(cutRemoval(&c.op.req, args))
	return c.executeIf(ok && c.op.parseWindow(args))
}

func (c *Codec) treeDelete(args [][]byte) protocol.Step {
	args, ok := c.op.parseScan(cutRemoval(&c.op.req, args))
	return c.executeIf(ok && len(args) <= 1 && c.op.parseWindow(args))
}

func (c *Codec) treeCount(args [][]byte) protocol.Step {
	args, ok := c.op.parseScan(args)
	return c.executeIf(ok && len(args) == 0)
}

// treeInsert serves insert and upsert.
func (c *Codec) treeInsert(args [][]byte) protocol.Step {
	req := &c.op.req
	if !c.noreply {
		args, req.GetTrimmed = cutLast(args, "getrim")
	}
	ok := len(args) > 1 && parseBkey(&req.From, args[0])
	if ok && isHex(args[1]) {
		args = args[1:]
		req.Eflag, ok = parseHex(c.op.eflag[:], args[0])
	}
	if !ok {
		return c.reply(replyBadFormat)
	}
	return c.insert(args[1:])
}

func (c *Codec) treeUpdate(args [][]byte) protocol.Step {
	last := len(args) - 1
	switch {
	case last < 1 || !parseBkey(&c.op.req.From, args[0]) || !c.op.parseEflagChange(args[1:last]):
		return c.reply(replyBadFormat)
	case string(args[last]) != "-1":
		return c.insert(args[last:])
	case last == 1:
		return c.reply("NOTHING_TO_UPDATE\r\n")
	default:
		return c.execute()
	}
}

// treeCounter serves incr and decr.
func (c *Codec) treeCounter(args [][]byte) protocol.Step {
	req := &c.op.req
	ok := len(args) >= 2 && len(args) <= 4 && parseBkey(&req.From, args[0])
	if ok {
		req.Delta, ok = wire.ParseUint(args[1])
	}
	if req.HasInitial = len(args) > 2; ok && req.HasInitial {
		req.Initial, ok = wire.ParseUint(args[2])
	}
	if ok && len(args) > 3 {
		req.Eflag, ok = parseHex(c.op.eflag[:], args[3])
	}
	return c.executeIf(ok && req.Delta != 0)
}

// treeLocate serves position and pwg.
func (c *Codec) treeLocate(args [][]byte) protocol.Step {
	req := &c.op.req
	ok := len(args) >= 2 && parseBkey(&req.From, args[0]) && parseOrder(req, args[1])
	if ok && len(args) > 2 {
		req.Count, ok = parseCount(args[2])
		ok = ok && len(args) == 3 && req.Op == engine.OpReadAround
	}
	if ok && req.Count > maxNeighbours {
		return c.reply("CLIENT_ERROR too large count value\r\n")
	}
	return c.executeIf(ok)
}

func (c *Codec) treePositions(args [][]byte) protocol.Step {
	req := &c.op.req
	if len(args) != 2 || !parseOrder(req, args[0]) {
		return c.reply(replyBadFormat)
	}
	firstWord, lastWord := cutRange(args[1])
	first, firstOK := parseCount(firstWord)
	last, lastOK := parseCount(lastWord)
	req.Index, req.LastIndex = int64(first), int64(last)
	return c.executeIf(firstOK && lastOK)
}

func parseOrder(req *engine.CollectionRequest, word []byte) bool {
	req.Descending = string(word) == "desc"
	return req.Descending || string(word) == "asc"
}

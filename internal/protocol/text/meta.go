package text

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/observe/stats"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/wire"
)

func metaVerbs() []Verb {
	const usage = "<key> <flag>..."
	return []Verb{
		{Name: "mg", Usage: usage, MinArgs: 1, MaxArgs: -1, Run: (*Codec).metaGet},
		{Name: "ms", Usage: "<key> <bytes> <flag>...", MinArgs: 2, MaxArgs: -1, stores: true, Run: (*Codec).metaSet},
		{Name: "md", Usage: usage, MinArgs: 1, MaxArgs: -1, Run: (*Codec).metaDelete},
		{Name: "ma", Usage: usage, MinArgs: 1, MaxArgs: -1, Run: (*Codec).metaCount},
		{Name: "mn", Run: func(c *Codec, _ [][]byte) protocol.Step { return c.Reply("MN\r\n") }},
		{Name: "me", Usage: "<key> [b]", MinArgs: 1, MaxArgs: 2, Run: (*Codec).metaDebug},
	}
}

// The facts about an item that each command can return.
var (
	getFacts   = letter('c') | letter('f') | letter('h') | letter('l') | letter('s') | letter('t')
	setFacts   = letter('c') | letter('s')
	countFacts = letter('c') | letter('t')
)

// metaCodes has the outcomes that are answered with a code and flags, not an error.
var metaCodes = [cache.Statuses]string{
	engine.OK: "HD", engine.NotFound: "NF", engine.Exists: "EX", engine.NotStored: "NS",
}

// replyMeta ends a command that returns no value. The q flag hides success.
func (c *Codec) replyMeta(status engine.Status, key []byte, facts letters) protocol.Step {
	switch code := metaCodes[status]; {
	case code == "":
		return c.ReplyStatus(status)
	case status != engine.OK || !c.meta.given.has('q'):
		return c.endLine(c.appendEcho(append(c.beginLine(), code...), key, &c.scratch.item, facts))
	}
	return protocol.Next
}

func (c *Codec) metaGet(args [][]byte) protocol.Step {
	if fault := c.parseMeta(args[0], args[1:]); fault != "" {
		return c.Reply(fault)
	}
	return c.answerMetaGet()
}

func (c *Codec) answerMetaGet() protocol.Step {
	given, item := c.meta.given, &c.scratch.item
	c.req.Options |= engine.Claim
	if given.has('u') {
		c.req.Options |= engine.Peek
	}
	if !given.has('v') {
		c.req.Options |= engine.NoValue
	}
	switch status := c.cache.Get(&c.req, item); status {
	case engine.OK:
		c.replyMetaHit(item, given.has('v') && (!given.has('C') || item.CAS != c.req.CAS))
	case engine.NotFound, engine.TypeMismatch:
		if !given.has('q') {
			out := c.LongReply()
			out.SetText(c.appendMetaMiss(out.Text()))
		}
	case cache.Elsewhere:
		if !c.cache.MayMiss() {
			return c.forwardLong(unanswered)
		}
		if given.has('q') {
			return c.forwardLong(nil)
		}
		return c.forwardLong(c.appendMetaMiss(c.spareText()))
	default:
		return c.ReplyStatus(status)
	}
	return protocol.Next
}

func (c *Codec) appendMetaMiss(line []byte) []byte {
	return append(c.appendEcho(append(line, "EN"...), c.req.Key, &c.scratch.item, 0), crlf...)
}

func (c *Codec) replyMetaHit(item *engine.Item, withValue bool) {
	out := c.LongReply()
	line := out.Text()
	if withValue {
		line = wire.AppendUint(append(line, "VA "...), uint64(item.Value.Len))
	} else {
		line = append(line, "HD"...)
	}
	line = c.appendEcho(line, c.req.Key, item, getFacts)
	if item.Marks&engine.Claimed != 0 {
		line = append(line, " Z"...)
	}
	if item.Marks&engine.Stale != 0 {
		line = append(line, " X"...)
	}
	if item.Marks&engine.Won != 0 {
		line = append(line, " W"...)
	}
	out.SetText(append(line, crlf...))
	if withValue {
		out.Value(item)
		out.String(crlf)
	} else {
		c.cache.Values().Release(item.Pin)
	}
}

var metaSetModes = map[byte]engine.Mode{
	'S': engine.ModeSet, 'E': engine.ModeAdd, 'R': engine.ModeReplace, 'A': engine.ModeAppend, 'P': engine.ModePrepend,
}

func (c *Codec) metaSet(args [][]byte) protocol.Step {
	size := c.faults.length(args[1])
	if size == noData && (lengthIsAmong(args[2:]) || c.hasEmptyWord()) {
		return c.hangUpAfter(c.Reply(replyBadFormat))
	}
	if size == noData {
		return c.Reply(replyBadFormat)
	}
	fault := c.parseMeta(args[0], args[2:])
	if fault != "" && lengthIsAmong(args[2:]) {
		return c.hangUpAfter(c.Reply(replyBadFormat))
	}
	if c.meta.given.has('M') {
		mode, known := metaSetModes[c.meta.mode]
		if !c.faults.require(known) && fault == "" {
			fault = "CLIENT_ERROR invalid mode for ms M token\r\n"
		}
		c.req.Mode = mode
	}
	extends := c.req.Mode == engine.ModeAppend || c.req.Mode == engine.ModePrepend
	// C0 names no version of an item. It is not an older one, which I would
	// accept, and for an append it is no condition.
	if c.req.CAS == 0 {
		c.req.Options &^= engine.Invalidate
		if extends {
			c.req.Options &^= engine.CompareCAS
		}
	}
	// A long opaque is no fault of the item, and memcached keeps the old value.
	if c.faults == beyondLimit && c.keyFits(args[0]) && fault != replyLongOpaque && c.cache.DropOutdated(&c.req, c.req.Key) {
		return c.forwardRefused(size)
	}
	if c.faults != 0 { // Arcus has no ms, so even a malformed one has its data skipped in both dialects.
		return c.refuseData(size, cmp.Or(fault, replyBadFormat))
	}
	if extends {
		c.req.Expiry = c.appendExpiry(args[2:])
	}
	c.meta.valueBytes = uint32(size)
	if status, done := c.put(size); done {
		return c.replyMetaStored(status, c.req.Key)
	}
	return c.allocate(size, cache.DropOldInAnyMode, (*Codec).finishMetaSet)
}

// lengthIsAmong reports whether the flags of an ms include a number. No flag is one,
// so it is the length, which a space in the key has moved.
func lengthIsAmong(flags [][]byte) bool { return slices.ContainsFunc(flags, isDigits) }

// appendExpiry returns the life of an item that an append creates: N's alone.
func (c *Codec) appendExpiry(flags [][]byte) engine.Time {
	for _, flag := range flags {
		if flag[0] == 'N' {
			return c.cache.Expiry(c.exptime(flag[1:]))
		}
	}
	return engine.Never
}

func (c *Codec) finishMetaSet(received bool) protocol.Step {
	if step, ok := c.checkValue(received); !ok {
		return step
	}
	var key []byte
	if c.meta.given.has('k') {
		key = append(c.scratch.key[:0], c.cache.Upload.Draft.Key...)
	}
	return c.replyMetaStored(c.cache.Store(&c.req, &c.scratch.item), key)
}

func (c *Codec) replyMetaStored(status engine.Status, key []byte) protocol.Step {
	if status == engine.NoMemory || status == engine.OnFlash {
		return c.refuseStore(status)
	}
	if status != engine.OK {
		c.scratch.item = engine.Item{Value: engine.Value{Len: int(c.meta.valueBytes)}}
	}
	return c.replyMeta(status, key, setFacts)
}

func (c *Codec) metaDelete(args [][]byte) protocol.Step {
	if fault := c.parseMeta(args[0], args[1:]); fault != "" {
		return c.Reply(fault)
	}
	c.req.Options |= engine.AnyType
	if c.meta.given.has('x') {
		c.req.Options |= engine.DropValue
	}
	return c.replyMeta(c.cache.Delete(&c.req, &c.scratch.item), c.req.Key, 0)
}

func (c *Codec) metaCount(args [][]byte) protocol.Step {
	switch fault := c.parseMeta(args[0], args[1:]); {
	case fault == "":
	case !c.keyFits(args[0]), fault == replyLongOpaque:
		return c.Reply(fault)
	default:
		return c.Reply("CLIENT_ERROR invalid or duplicate flag\r\n")
	}
	switch mode := c.meta.mode; {
	case mode == 'D' || mode == '-':
		c.req.Options |= engine.Decrement
	case mode != 'I' && mode != '+' && c.meta.given.has('M'):
		return c.Reply("CLIENT_ERROR invalid mode for ma M token\r\n")
	}
	c.req.Flags = 0
	if c.req.CAS == 0 {
		c.req.Options &^= engine.CompareCAS // Unlike the other commands, ma reads C0 as no CAS value.
	}
	number, status := c.cache.Increment(&c.req, &c.scratch.item)
	if status != engine.OK {
		return c.replyMeta(status, c.req.Key, 0)
	}
	if !c.meta.given.has('v') || c.meta.given.has('q') {
		return c.replyMeta(status, c.req.Key, countFacts)
	}
	out := c.LongReply()
	line := wire.AppendUint(append(out.Text(), "VA "...), uint64(c.scratch.item.Value.Len))
	line = append(c.appendEcho(line, c.req.Key, &c.scratch.item, countFacts), crlf...)
	out.SetText(append(wire.AppendUint(line, number), crlf...))
	return protocol.Next
}

// metaDebug describes an item without counting as a use of it.
func (c *Codec) metaDebug(args [][]byte) protocol.Step {
	flags := args[1:min(len(args), 2)]
	if len(flags) == 1 && string(flags[0]) != "b" {
		flags = nil
	}
	if fault := c.parseMeta(args[0], flags); fault != "" {
		return c.Reply(fault)
	}
	c.cache.Counters.Inc(stats.CmdMeta)
	item := &c.scratch.item
	switch status := c.cache.Peek(c.req.Key, item); status {
	case engine.OK:
	case cache.Elsewhere:
		return c.forwardLong(unanswered)
	case cache.NoLease:
		return c.ReplyStatus(status)
	default:
		return c.Reply("EN\r\n")
	}
	fetched := " fetch=no"
	if item.Marks&engine.Fetched != 0 {
		fetched = " fetch=yes"
	}
	out := c.LongReply()
	line := append(append(out.Text(), "ME "...), args[0]...)
	line = strconv.AppendInt(append(line, " exp="...), c.cache.SecondsLeft(item.Expiry), 10)
	line = wire.AppendUint(append(line, " la="...), c.itemFact('l', item))
	line = append(wire.AppendUint(append(line, " cas="...), item.CAS), fetched...)
	line = wire.AppendUint(append(line, " cls="...), uint64(item.Class))
	line = wire.AppendUint(append(line, " size="...), uint64(item.Bytes))
	out.SetText(append(line, crlf...))
	return protocol.Next
}

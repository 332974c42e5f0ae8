package text

import (
	"bytes"
	"strconv"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/wire"
)

const (
	replyNoAttribute  = "ATTR_ERROR not found\r\n"
	replyBadAttribute = "ATTR_ERROR bad value\r\n"
)

func attributeVerbs() []Verb {
	return []Verb{
		{Name: "getattr", Usage: "<key> [<name>...]", MinArgs: 1, MaxArgs: 12, Strict: true, LongLine: true, Run: (*Codec).getAttributes},
		{Name: "setattr", Usage: "<key> <name>=<value>...", MinArgs: 2, MaxArgs: 6, Strict: true, LongLine: true, Run: (*Codec).setAttributes},
	}
}

// attribute is in the order of a getattr that names none. Each type has the
// attributes up to some point; see attributesOf.
type attribute uint8

const (
	attrType attribute = iota
	attrFlags
	attrExpireTime
	attrCount
	attrMaxCount
	attrOverflowAction
	attrReadable
	attrMaxBkeyRange
	attrMinBkey
	attrMaxBkey
	attrTrimmed
	noAttribute
)

var attributeNames = [noAttribute]string{
	"type", "flags", "expiretime", "count", "maxcount", "overflowaction", "readable",
	"maxbkeyrange", "minbkey", "maxbkey", "trimmed",
}

// attributesOf has the first attribute that each type lacks.
var attributesOf = [engine.Types]attribute{
	engine.KV: attrCount, engine.List: attrMaxBkeyRange, engine.Set: attrMaxBkeyRange, engine.Map: attrMaxBkeyRange,
	engine.BTree: noAttribute,
}

var typeAttributes = [engine.Types]string{
	engine.KV: "kv", engine.List: "list", engine.Set: "set", engine.Map: "map", engine.BTree: "b+tree",
}

func findAttribute(word []byte) attribute {
	for a := range noAttribute {
		if attributeNames[a] == string(word) {
			return a
		}
	}
	return noAttribute
}

func (c *Codec) getAttributes(args [][]byte) protocol.Step {
	if !c.keyFits(args[0]) {
		return c.Reply(replyBadFormat)
	}
	wanted, highest := make([]attribute, 0, noAttribute), attrType
	for _, name := range args[1:] {
		a := findAttribute(name)
		wanted, highest = append(wanted, a), max(highest, a)
	}
	if highest == noAttribute {
		return c.Reply(replyNoAttribute)
	}
	attrs := &c.scratch.attrs
	if status := c.cache.Attributes(args[0], attrs); status != engine.OK {
		return c.ReplyStatus(status)
	}
	if highest >= attributesOf[attrs.Type] {
		return c.Reply(replyNoAttribute)
	}
	if len(wanted) == 0 {
		for a := range attributesOf[attrs.Type] {
			wanted = append(wanted, a)
		}
	}
	out := c.LongReply()
	text := out.Text()
	for _, a := range wanted {
		text = append(append(append(text, "ATTR "...), attributeNames[a]...), '=')
		text = append(c.appendAttribute(text, a, attrs), crlf...)
	}
	out.SetText(append(text, replyEnd...))
	return protocol.Next
}

func (c *Codec) appendAttribute(line []byte, a attribute, attrs *engine.Attributes) []byte {
	switch a {
	case attrType:
		return append(line, typeAttributes[attrs.Type]...)
	case attrFlags:
		return wire.AppendUint(line, uint64(attrs.Flags))
	case attrExpireTime:
		if attrs.Expiry == engine.Never {
			return append(line, '0')
		}
		return strconv.AppendInt(line, c.cache.SecondsLeft(attrs.Expiry), 10)
	case attrCount:
		return wire.AppendUint(line, uint64(attrs.Count))
	case attrMaxCount:
		return wire.AppendUint(line, uint64(attrs.MaxCount))
	case attrOverflowAction:
		return append(line, overflowNames[attrs.Overflow]...)
	case attrReadable:
		if attrs.Unreadable {
			return append(line, "off"...)
		}
		return append(line, "on"...)
	case attrMaxBkeyRange:
		return appendBkeyOr(line, &attrs.MaxBkeyRange, "0")
	case attrMinBkey:
		return appendBkeyOr(line, &attrs.MinBkey, "-1")
	case attrMaxBkey:
		return appendBkeyOr(line, &attrs.MaxBkey, "-1")
	default:
		if attrs.Trimmed {
			return append(line, '1')
		}
		return append(line, '0')
	}
}

func appendBkeyOr(line []byte, bkey *engine.Bkey, none string) []byte {
	if bkey.IsZero() {
		return append(line, none...)
	}
	return appendBkey(line, bkey.Bytes(), bkey.Hex())
}

func (c *Codec) setAttributes(args [][]byte) protocol.Step {
	if !c.keyFits(args[0]) {
		return c.Reply(replyBadFormat)
	}
	attrs, changes := &c.scratch.attrs, engine.AttributeSet(0)
	*attrs = engine.Attributes{}
	for _, word := range args[1:] {
		name, value, ok := bytes.Cut(word, []byte("="))
		if !ok {
			return c.Reply(replyBadFormat)
		}
		change, ok := c.parseAttribute(attrs, findAttribute(name), value)
		switch {
		case change == 0:
			return c.Reply(replyNoAttribute)
		case !ok:
			return c.Reply(replyBadAttribute)
		}
		changes |= change
	}
	status := c.cache.SetAttributes(args[0], attrs, changes)
	if status == engine.BadValue {
		return c.Reply(replyBadAttribute)
	}
	return c.ReplyStatus(status)
}

// parseAttribute reads a value into attrs. It returns no change for an attribute
// that cannot be set, and false for a value that no type could take.
func (c *Codec) parseAttribute(attrs *engine.Attributes, a attribute, value []byte) (change engine.AttributeSet, ok bool) {
	var n int64
	switch a {
	case attrExpireTime:
		if n, ok = c.ParseExptime(value); ok {
			attrs.Expiry = c.cache.Expiry(n)
		}
		return engine.AttrExpiry, ok
	case attrMaxCount:
		n, ok = parseInt32(value)
		attrs.MaxCount = int(n)
		return engine.AttrMaxCount, ok
	case attrOverflowAction:
		attrs.Overflow, ok = parseOverflow(value)
		return engine.AttrOverflow, ok
	case attrReadable:
		return engine.AttrUnreadable, string(value) == "on"
	case attrMaxBkeyRange:
		var found faults
		found.bkey(&attrs.MaxBkeyRange, value)
		ok = found == 0
		if attrs.MaxBkeyRange == engine.NumberBkey(0) {
			attrs.MaxBkeyRange = engine.Bkey{}
		}
		return engine.AttrMaxBkeyRange, ok
	default:
		return 0, false
	}
}

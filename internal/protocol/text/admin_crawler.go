package text

import (
	"bytes"
	"encoding/base64"
	"math"
	"strconv"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/wire"
	"github.com/quiver-cache/quiver/internal/wire/keytext"
)

const (
	crawlerUsage = "metadump|mgdump all|hash|<class>,...\ncrawl all|<class>,...\nenable|disable\nsleep|tocrawl <n>"

	replyBadClass = "BADCLASS invalid class id\r\n"
)

// lruCrawler serves the dumps. The rest steers memcached's sweep for expired
// items, and succeeds because the engine sweeps unasked.
func (c *Codec) lruCrawler(args [][]byte) protocol.Step {
	action := string(args[0])
	switch {
	case action == "enable" || action == "disable":
	case len(args) < 2:
		return c.reply(replyError)
	case action == "metadump" || action == "mgdump":
		return c.startKeyDump(action, args[1])
	case action == "crawl":
		if _, ok := parseClasses(args[1]); !ok {
			return c.reply(replyBadClass)
		}
	case action == "sleep" || action == "tocrawl":
		if _, ok := wire.ParseUint32(args[1]); !ok {
			return c.reply(replyBadFormat)
		}
	default:
		return c.reply(replyError)
	}
	return c.reply(replyOK)
}

// lru accepts the tuning of lists that Quiver does not have, so that scripts survive.
func (c *Codec) lru(args [][]byte) protocol.Step {
	switch string(args[0]) {
	case "tune", "mode", "temp_ttl":
		return c.reply(replyOK)
	default:
		return c.reply(replyError)
	}
}

func (c *Codec) slabs(args [][]byte) protocol.Step {
	switch string(args[0]) {
	case "automove":
		return c.reply(replyOK)
	case "reassign":
		return c.reply("CLIENT_ERROR pages move between classes by themselves\r\n")
	default:
		return c.reply(replyError)
	}
}

// parseClasses returns a bit for each class of a list.
func parseClasses(list []byte) (classes uint64, ok bool) {
	if string(list) == "all" || string(list) == "hash" {
		return math.MaxUint64, true
	}
	for word := range bytes.SplitSeq(list, []byte(",")) {
		class, ok := wire.ParseUint32(word)
		if !ok || class == 0 || class >= engine.Classes {
			return 0, false
		}
		classes |= 1 << class
	}
	return classes, true
}

// keyDump holds only a cursor between steps, so its reader may take any time.
type keyDump struct {
	cursor  uint64
	classes uint64
	line    func(c *Codec, text []byte, item *engine.Item) []byte
	end     string
}

func (c *Codec) startKeyDump(kind string, list []byte) protocol.Step {
	c.noreply = false
	classes, ok := parseClasses(list)
	switch {
	case c.Server.Config.ForbidDump:
		return c.reply("ERROR " + kind + " not allowed\r\n")
	case !ok:
		return c.reply(replyBadClass)
	case kind == "mgdump":
		c.stream = &keyDump{classes: classes, line: (*Codec).appendMetaGet, end: "EN\r\n"}
	default:
		c.stream = &keyDump{classes: classes, line: (*Codec).appendMetadata, end: replyEnd}
	}
	c.longReply().String(replyOK)
	return protocol.Next
}

func (*keyDump) abandon(*Codec) {}

func (d *keyDump) step(c *Codec) protocol.Step {
	d.cursor, _ = c.ScanKeys(d.cursor, itemsPerStep, func(item *engine.Item) {
		if d.classes>>item.Class&1 != 0 {
			c.Out.SetText(d.line(c, c.Out.Text(), item))
		}
	})
	if d.cursor == 0 {
		c.Out.String(d.end)
		c.stream = nil
	}
	return protocol.Next
}

func (c *Codec) appendMetadata(text []byte, item *engine.Item) []byte {
	expiry, fetched, cas := int64(item.Expiry), " fetch=no", item.CAS
	if item.Expiry == engine.Never || item.Expiry == engine.Sticky {
		expiry = -1
	}
	if item.Marks&engine.Fetched != 0 {
		fetched = " fetch=yes"
	}
	if c.Server.Config.NoCAS {
		cas = 0
	}
	text = keytext.AppendEncoded(append(text, "key="...), item.Key)
	text = strconv.AppendInt(append(text, " exp="...), expiry, 10)
	text = wire.AppendUint(append(text, " la="...), uint64(item.Accessed))
	text = append(wire.AppendUint(append(text, " cas="...), cas), fetched...)
	text = wire.AppendUint(append(text, " cls="...), uint64(item.Class))
	text = wire.AppendUint(append(text, " size="...), uint64(item.Bytes))
	text = wire.AppendUint(append(text, " flags="...), uint64(item.Flags))
	return append(text, " \n"...)
}

// appendMetaGet leaves out collections, which mg cannot read.
func (*Codec) appendMetaGet(text []byte, item *engine.Item) []byte {
	switch {
	case item.Type != engine.KV:
		return text
	case keytext.Plain(item.Key):
		return append(append(append(text, "mg "...), item.Key...), crlf...)
	default:
		return append(base64.StdEncoding.AppendEncode(append(text, "mg "...), item.Key), " b\r\n"...)
	}
}

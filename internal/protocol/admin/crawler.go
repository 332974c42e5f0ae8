package admin

import (
	"bytes"
	"encoding/base64"
	"math"
	"strconv"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/protocol/text"
	"github.com/quiver-cache/quiver/internal/wire"
	"github.com/quiver-cache/quiver/internal/wire/keytext"
)

const (
	crawlerUsage = "metadump|mgdump all|hash|<class>,...\ncrawl all|<class>,...\nenable|disable\nsleep|tocrawl <n>"

	replyBadClass = "BADCLASS invalid class id\r\n"
)

// lruCrawler serves the dumps. The rest steers memcached's sweep for expired
// items, and succeeds because the engine sweeps unasked.
func (a *Admin) lruCrawler(c *text.Codec, args [][]byte) protocol.Step {
	action := string(args[0])
	switch {
	case action == "enable" || action == "disable":
	case len(args) < 2:
		return c.Reply(replyError)
	case action == "metadump" || action == "mgdump":
		return a.startKeyDump(c, action, args[1])
	case action == "crawl":
		if _, ok := parseClasses(args[1]); !ok {
			return c.Reply(replyBadClass)
		}
	case action == "sleep" || action == "tocrawl":
		if _, ok := wire.ParseUint32(args[1]); !ok {
			return c.Reply(replyBadFormat)
		}
	default:
		return c.Reply(replyError)
	}
	return c.Reply(replyOK)
}

// lru accepts the tuning of lists that Quiver does not have, so that scripts survive.
func (a *Admin) lru(c *text.Codec, args [][]byte) protocol.Step {
	switch string(args[0]) {
	case "tune", "mode", "temp_ttl":
		return c.Reply(replyOK)
	default:
		return c.Reply(replyError)
	}
}

func (a *Admin) slabs(c *text.Codec, args [][]byte) protocol.Step {
	switch string(args[0]) {
	case "automove":
		return c.Reply(replyOK)
	case "reassign":
		return c.Reply("CLIENT_ERROR pages move between classes by themselves\r\n")
	default:
		return c.Reply(replyError)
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

// startKeyDump holds only a cursor between steps, so its reader may take any time.
func (a *Admin) startKeyDump(c *text.Codec, kind string, list []byte) protocol.Step {
	c.IgnoreNoreply()
	classes, ok := parseClasses(list)
	appendLine, end := appendMetadata, replyEnd
	switch {
	case a.Config.ForbidDump:
		return c.Reply("ERROR " + kind + " not allowed\r\n")
	case !ok:
		return c.Reply(replyBadClass)
	case kind == "mgdump":
		appendLine, end = appendMetaGet, "EN\r\n"
	}
	s, cursor := c.Session(), uint64(0)
	visit := func(item *engine.Item) {
		if classes>>item.Class&1 != 0 {
			s.Out.SetText(appendLine(s.Out.Text(), item))
		}
	}
	s.Stream = protocol.StreamFunc(func() protocol.Step {
		cursor, _ = s.Cache.ScanKeys(cursor, itemsPerStep, s.Dialect.MaxKeyBytes, visit)
		if cursor == 0 {
			s.Out.String(end)
			s.EndStream()
		}
		return protocol.Next
	})
	s.Cache.EndTurn()
	c.LongReply().String(replyOK)
	return protocol.Next
}

func appendMetadata(line []byte, item *engine.Item) []byte {
	expiry, fetched := int64(item.Expiry), " fetch=no"
	if item.Expiry == engine.Never || item.Expiry == engine.Sticky {
		expiry = -1
	}
	if item.Marks&engine.Fetched != 0 {
		fetched = " fetch=yes"
	}
	line = keytext.AppendEncoded(append(line, "key="...), item.Key)
	line = strconv.AppendInt(append(line, " exp="...), expiry, 10)
	line = wire.AppendUint(append(line, " la="...), uint64(item.Accessed))
	line = append(wire.AppendUint(append(line, " cas="...), item.CAS), fetched...)
	line = wire.AppendUint(append(line, " cls="...), uint64(item.Class))
	line = wire.AppendUint(append(line, " size="...), uint64(item.Bytes))
	line = wire.AppendUint(append(line, " flags="...), uint64(item.Flags))
	return append(line, " \n"...)
}

// appendMetaGet leaves out collections, which mg cannot read.
func appendMetaGet(line []byte, item *engine.Item) []byte {
	switch {
	case item.Type != engine.KV:
		return line
	case keytext.Plain(item.Key):
		return append(append(append(line, "mg "...), item.Key...), crlf...)
	default:
		return append(base64.StdEncoding.AppendEncode(append(line, "mg "...), item.Key), " b\r\n"...)
	}
}

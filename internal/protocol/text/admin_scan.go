package text

import (
	"bytes"
	"fmt"
	"strconv"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/observe/report"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/security/auth"
	"github.com/quiver-cache/quiver/internal/wire"
	"github.com/quiver-cache/quiver/internal/wire/keytext"
)

const (
	scanUsage = "key <cursor> [count <n>] [match <glob>] [type A|K|L|S|M|B]\nprefix <cursor> [count <n>] [match <glob>]"

	// itemsPerStep keeps a connection's whole turn of steps to a few thousand items.
	itemsPerStep = 16
	// maxPageBytes ends a page early, which is held whole because it starts with its length.
	maxPageBytes = 256 << 10
	// smallPageBytes is how far a page may grow without the server's buffer budget.
	smallPageBytes = 16 << 10
	// anyType is the type of a scan that takes all.
	anyType = engine.Types
)

// scanStream collects one page of keys or prefixes, then sends it.
type scanStream struct {
	prefixes bool
	cursor   uint64
	// count is how many are still to be examined; 0 once the page is complete.
	count int
	glob  keytext.Glob
	kind  engine.Type

	page  []byte
	lines int
	// reserved is what the page has taken from that budget.
	reserved int
}

func (c *Codec) scan(args [][]byte) protocol.Step {
	const usualCount, maxCursorBytes = 20, 31
	s := &scanStream{prefixes: string(args[0]) == "prefix", count: usualCount, kind: anyType}
	switch {
	case s.prefixes:
	case string(args[0]) != "key":
		return c.reply(replyBadFormat)
	case c.Role != auth.Full:
		return c.replyStatus(protocol.Denied)
	case c.Server.Config.ForbidDump:
		return c.reply("CLIENT_ERROR scan key not allowed\r\n")
	}
	if len(args[1]) > maxCursorBytes {
		return c.reply("CLIENT_ERROR bad cursor value\r\n")
	}
	for options := args[2:]; len(options) > 0; options = options[2:] {
		if len(options) == 1 {
			return c.reply(replyBadFormat)
		}
		if fault := s.setOption(string(options[0]), options[1]); fault != "" {
			return c.reply(fault)
		}
	}
	var ok bool
	if s.cursor, ok = wire.ParseUint(args[1]); !ok {
		return c.reply("CLIENT_ERROR invalid cursor.\r\n")
	}
	c.longReply()
	c.stream = s
	return protocol.Next
}

func (s *scanStream) setOption(name string, value []byte) (fault string) {
	const maxCount = 2000
	switch {
	case name == "count":
		count, ok := wire.ParseUint32(value)
		if s.count = int(count); !ok || count == 0 || count > maxCount {
			return "CLIENT_ERROR bad count value\r\n"
		}
	case name == "match":
		var ok bool
		if s.glob, ok = keytext.ParseGlob(value); !ok {
			return "CLIENT_ERROR bad pattern string\r\n"
		}
	case name == "type" && !s.prefixes:
		kind := bytes.IndexByte(append(keytext.TypeLetters[:], 'A'), value[0])
		if s.kind = engine.Type(kind); kind < 0 || len(value) > 1 {
			return "CLIENT_ERROR bad item type\r\n"
		}
	default:
		return replyBadFormat
	}
	return ""
}

func (s *scanStream) abandon(c *Codec) {
	c.Buffers.Unreserve(s.reserved)
	c.stream = nil
}

// mayGrow reports whether the page can take more.
func (s *scanStream) mayGrow(c *Codec) bool {
	if len(s.page) > smallPageBytes && s.reserved == 0 && c.Buffers.Reserve(maxPageBytes) {
		s.reserved = maxPageBytes
	}
	return len(s.page) <= max(s.reserved, smallPageBytes)
}

func (s *scanStream) step(c *Codec) protocol.Step {
	if s.count == 0 {
		if s.page = c.sendPiece(s.page); len(s.page) == 0 {
			c.Out.String(replyEnd)
			s.abandon(c)
		}
		return protocol.Next
	}
	count, label := min(s.count, itemsPerStep), "KEYS"
	if s.prefixes {
		s.cursor, label = c.Server.Engine.ScanPrefixes(s.cursor, count, s.addPrefix), "PREFIXES"
	} else {
		s.cursor, count = c.ScanKeys(s.cursor, count, func(item *engine.Item) { s.addKey(item, c.Now) })
	}
	if s.count -= count; s.count == 0 || s.cursor == 0 || !s.mayGrow(c) {
		s.count = 0
		c.Out.String(fmt.Sprintf("%s %d %d\r\n", label, s.lines, s.cursor))
	}
	return protocol.Next
}

func (s *scanStream) addKey(item *engine.Item, now engine.Time) {
	if (s.kind == anyType || s.kind == item.Type) && s.glob.Match(item.Key) {
		s.page = append(keytext.AppendWord(s.page, item.Key), ' ', keytext.TypeLetters[item.Type], ' ')
		s.page = append(strconv.AppendInt(s.page, keytext.Lifetime(item.Expiry, now), 10), crlf...)
		s.lines++
	}
}

func (s *scanStream) addPrefix(prefix []byte, stats engine.PrefixStats) {
	if s.glob.Match(prefix) {
		items, size := report.PrefixTotals(&stats)
		s.page = fmt.Appendf(s.page, "%s %d %d %s\r\n", keytext.PrefixName(prefix), items, size, report.LocalTime(stats.Created))
		s.lines++
	}
}

// sendPiece adds as much of text as a reply that is not yet full has room for,
// and returns the rest.
func (c *Codec) sendPiece(text []byte) []byte {
	const pieceBytes = 30 << 10
	n := min(len(text), pieceBytes)
	c.Out.SetText(append(c.Out.Text(), text[:n]...))
	return text[n:]
}

package admin

import (
	"bytes"
	"fmt"
	"strconv"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/observe/report"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/protocol/text"
	"github.com/quiver-cache/quiver/internal/security/auth"
	"github.com/quiver-cache/quiver/internal/wire"
	"github.com/quiver-cache/quiver/internal/wire/keytext"
)

const (
	scanUsage = "key <cursor> [count <n>] [match <glob>] [type A|K|L|S|M|B] [format long]\nprefix <cursor> [count <n>] [match <glob>]"

	// itemsPerStep bounds one step of a listing.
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
	session  *protocol.Session
	prefixes bool
	cursor   uint64
	// count is how many are still to be examined; 0 once the page is complete.
	count int
	glob  keytext.Glob
	kind  engine.Type
	// long adds each key's memory and idle time.
	long bool

	page  []byte
	lines int
	// reserved is what the page has taken from that budget.
	reserved int
}

func (a *Admin) scan(c *text.Codec, args [][]byte) protocol.Step {
	const usualCount, maxCursorBytes = 20, 31
	s := &scanStream{session: c.Session(), prefixes: string(args[0]) == "prefix", count: usualCount, kind: anyType}
	switch {
	case s.prefixes:
	case string(args[0]) != "key":
		return c.Reply(replyBadFormat)
	case c.Session().Cache.Role != auth.Full:
		return c.ReplyStatus(cache.Denied)
	case a.Config.ForbidDump:
		return c.Reply("CLIENT_ERROR scan key not allowed\r\n")
	}
	if len(args[1]) > maxCursorBytes {
		return c.Reply("CLIENT_ERROR bad cursor value\r\n")
	}
	for options := args[2:]; len(options) > 0; options = options[2:] {
		if len(options) == 1 {
			return c.Reply(replyBadFormat)
		}
		if fault := s.setOption(string(options[0]), options[1]); fault != "" {
			return c.Reply(fault)
		}
	}
	var ok bool
	if s.cursor, ok = wire.ParseUint(args[1]); !ok {
		return c.Reply("CLIENT_ERROR invalid cursor.\r\n")
	}
	c.LongReply()
	c.Session().Stream = s
	c.Session().Cache.EndTurn()
	return protocol.Next
}

func (s *scanStream) setOption(name string, value []byte) (fault string) {
	const maxCount = 2000
	switch {
	case name == "count":
		count, ok := wire.ParseUint32(value)
		s.count = int(count)
		if !ok || count == 0 || count > maxCount {
			return "CLIENT_ERROR bad count value\r\n"
		}
	case name == "match":
		var ok bool
		if s.glob, ok = keytext.ParseGlob(value); !ok {
			return "CLIENT_ERROR bad pattern string\r\n"
		}
	case name == "type" && !s.prefixes:
		kind := bytes.IndexByte(append(keytext.TypeLetters[:], 'A'), value[0])
		s.kind = engine.Type(kind)
		if kind < 0 || len(value) > 1 {
			return "CLIENT_ERROR bad item type\r\n"
		}
	case name == "format" && !s.prefixes && string(value) == "long":
		s.long = true
	default:
		return replyBadFormat
	}
	return ""
}

func (s *scanStream) Close() {
	s.session.Buffers.Unreserve(s.reserved)
}

// mayGrow reports whether the page can take more.
func (s *scanStream) mayGrow() bool {
	if len(s.page) > smallPageBytes && s.reserved == 0 && s.session.Buffers.Reserve(maxPageBytes) {
		s.reserved = maxPageBytes
	}
	return len(s.page) <= max(s.reserved, smallPageBytes)
}

func (s *scanStream) Step() protocol.Step {
	if s.count == 0 {
		s.page = s.session.Out.Piece(s.page)
		if len(s.page) == 0 {
			s.session.Out.String(replyEnd)
			s.session.EndStream()
		}
		return protocol.Next
	}
	count, label := min(s.count, itemsPerStep), "KEYS"
	if s.prefixes {
		s.cursor, label = s.session.Cache.ScanPrefixes(s.cursor, count, s.addPrefix), "PREFIXES"
	} else {
		s.cursor, count = s.session.Cache.ScanKeys(s.cursor, count, s.session.Dialect.MaxKeyBytes, s.addKey)
	}
	s.count -= count
	if s.count == 0 || s.cursor == 0 || !s.mayGrow() {
		s.count = 0
		s.session.Out.String(fmt.Sprintf("%s %d %d\r\n", label, s.lines, s.cursor))
	}
	return protocol.Next
}

func (s *scanStream) matches(name []byte) bool {
	const bytesPerStep = 256
	matched, bytesRead := s.glob.Match(name)
	s.session.Cache.Charge(bytesRead / bytesPerStep)
	return matched
}

func (s *scanStream) addKey(item *engine.Item) {
	if (s.kind == anyType || s.kind == item.Type) && s.matches(item.Key) {
		s.page = append(keytext.AppendWord(s.page, item.Key), ' ', keytext.TypeLetters[item.Type], ' ')
		now := s.session.Cache.Now()
		s.page = strconv.AppendInt(s.page, keytext.Lifetime(item.Expiry, now), 10)
		if s.long {
			s.page = wire.AppendUint(append(s.page, ' '), uint64(item.Bytes))
			s.page = wire.AppendUint(append(s.page, ' '), uint64(now-min(item.Accessed, now)))
		}
		s.page = append(s.page, crlf...)
		s.lines++
	}
}

func (s *scanStream) addPrefix(prefix []byte, stats engine.PrefixStats) {
	if s.matches(prefix) {
		items, size := report.PrefixTotals(&stats)
		s.page = fmt.Appendf(s.page, "%s %d %d %s\r\n", keytext.PrefixName(prefix), items, size, report.LocalTime(stats.Created))
		s.lines++
	}
}

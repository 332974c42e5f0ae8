package ctl

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/quiver-cache/quiver/internal/textconn"
)

// scanCount is the most that a server examines for one page.
const scanCount = 2000

// errEnough ends a scan early.
var errEnough = errors.New("enough")

// scanPage visits the words of each line of one page, and returns the next cursor.
func scanPage(c *textconn.Conn, request string, visit func(words []string) error) (next string, err error) {
	err = c.Each(request, func(line string) error {
		words := strings.Split(line, " ")
		switch {
		case len(words) < 3:
			return &textconn.ReplyError{Reply: line}
		case next == "":
			next = words[2]
			return textconn.CheckWord("the server's cursor", next)
		default:
			return visit(words)
		}
	})
	if err == nil && next == "" {
		err = &textconn.ReplyError{Reply: "END"}
	}
	return next, err
}

// listedKey is a line of a scan, and its JSON.
type listedKey struct {
	jsonKey
	Type string `json:"type"`
	// TTL is in seconds, 0 for never and -1 for a sticky item.
	TTL int64 `json:"ttl"`
	// KeyUse is nil unless the scan is long.
	*KeyUse
}

// KeyUse is the memory that an item takes, and the time since it was last written or read.
type KeyUse struct {
	Bytes       int64 `json:"bytes"`
	IdleSeconds int64 `json:"idle_seconds"`
}

var typeNames = map[string]string{"K": "kv", "L": "list", "S": "set", "M": "map", "B": "btree"}

// keyScan holds the options of "scan key".
type keyScan struct {
	count int
	glob  string
	long  bool
}

func (s keyScan) page(c *textconn.Conn, cursor string, visit func(listedKey) error) (next string, err error) {
	request, numbers := fmt.Sprintf("scan key %s count %d", cursor, s.count), 1
	if s.glob != "" {
		request += " match " + s.glob
	}
	if s.long {
		request, numbers = request+" format long", 3
	}
	return scanPage(c, request, func(words []string) (err error) {
		var n [3]int64
		for i := 0; i < numbers && err == nil && len(words) >= 2+numbers; i++ {
			n[i], err = strconv.ParseInt(words[2+i], 10, 64)
		}
		if err != nil || len(words) < 2+numbers {
			return &textconn.ReplyError{Reply: strings.Join(words, " ")}
		}
		key := listedKey{jsonKey: jsonKeyOf(words[0]), Type: typeNames[words[1]], TTL: n[0]}
		if s.long {
			key.KeyUse = &KeyUse{Bytes: n[1], IdleSeconds: n[2]}
		}
		return visit(key)
	})
}

// isBadFormat recognises how a server refuses an option that it does not know.
func isBadFormat(err error) bool {
	refusal, ok := errors.AsType[*textconn.ReplyError](err)
	return ok && refusal.Reply == "CLIENT_ERROR bad command line format"
}

// sampleKeys visits about wanted of a server's items, each of which is as likely as any other.
// It reports whether those were all.
//
// The first keys of a scan would be a biased sample. Eviction sweeps the index in the same
// order, so its parts differ in how many idle items they have. Instead each short page is
// followed by a jump. A cursor grows with the part of the index that lies behind it, so a
// jump that is a fixed multiple of the page's width takes the same share of every part.
func sampleKeys(c *textconn.Conn, items float64, wanted int, visit func(listedKey)) (all bool, err error) {
	const pages = 500
	scan, skipRatio := keyScan{count: scanCount, long: true}, items/float64(wanted)-1
	if skipRatio > 0 {
		scan.count = max(wanted/pages, 16)
	}
	var cursor uint64
	var owed float64
	// The bounds matter only if the cache grows fast, or most of it has just expired.
	for seen, pagesLeft := 0, 20*pages; seen < 2*wanted && pagesLeft > 0; pagesLeft-- {
		word, err := scan.page(c, strconv.FormatUint(cursor, 10), func(key listedKey) error {
			seen++
			visit(key)
			return nil
		})
		if err != nil {
			return false, err
		}
		next, err := strconv.ParseUint(word, 10, 64)
		if err != nil || next == 0 {
			return skipRatio <= 0, err
		}
		if skipRatio > 0 && cursor != 0 && next > cursor { // The first cursor says nothing of a width.
			owed += float64(next-cursor) * skipRatio
			jump := uint64(owed)
			next, owed = next+jump, owed-float64(jump)
		}
		cursor = next
	}
	return false, nil
}

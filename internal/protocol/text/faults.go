package text

import (
	"bytes"
	"math"

	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/wire"
)

// faults is what is wrong with a command line. Reading goes on after a fault,
// because a line that announces data must still be searched for its length: data
// that is not skipped would be read as commands.
type faults uint8

const (
	// malformed says that a word is missing, surplus or of the wrong kind.
	malformed faults = 1 << iota
	// beyondLimit says that a word of the right kind is too long, too large or
	// too small. A correct client sends such words when its users supply them.
	beyondLimit
	// longField is beyondLimit for a map's field, which has a reply of its own.
	longField
	// misspelt says that a word is in its place, but is no good as what it is meant for.
	misspelt
	// misplaced comes with malformed if the line has the wrong shape, as it has after a key
	// that is empty or holds a space. The word in the length's place may then be another one.
	misplaced
)

// require notes a line of the wrong shape unless ok, which it returns.
func (f *faults) require(ok bool) bool {
	if !ok {
		*f |= malformed | misplaced
	}
	return ok
}

// limit notes a word beyond its limit unless ok, which it returns.
func (f *faults) limit(ok bool) bool {
	if !ok {
		*f |= beyondLimit
	}
	return ok
}

// spelling notes a misspelt word unless ok, which it returns.
func (f *faults) spelling(ok bool) bool {
	if !ok {
		*f |= misspelt
	}
	return ok
}

// badNumber notes why a word was not taken as a number. A client prints a float
// that its user supplied as 60.0 or 1e+06.
func (f *faults) badNumber(word []byte) {
	switch {
	case !bytes.ContainsAny(word, "0123456789") || bytes.Contains(word, []byte("..")):
		*f |= malformed
	case len(bytes.TrimLeft(word, "0123456789+-.eE")) == 0:
		*f |= beyondLimit
	default:
		*f |= misspelt
	}
}

// cutPlus removes a plus sign from before a digit.
func cutPlus(word []byte) []byte {
	if len(word) > 1 && word[0] == '+' && word[1] != '-' {
		return word[1:]
	}
	return word
}

func isDigits(word []byte) bool {
	return len(word) > 0 && len(bytes.TrimLeft(word, "0123456789")) == 0
}

// The readers of numbers return 0 after a fault.

func (f *faults) unsigned(word []byte, most uint64) uint64 {
	n, ok := wire.ParseUint(word)
	if !ok || n > most {
		f.badNumber(word)
		return 0
	}
	return n
}

func (f *faults) uint64(word []byte) uint64 { return f.unsigned(word, math.MaxUint64) }

func (f *faults) uint32(word []byte) uint32 { return uint32(f.unsigned(word, math.MaxUint32)) }

// flags reads an item's flags.
func (f *faults) flags(word []byte) uint32 { return f.uint32(cutPlus(word)) }

// count reads a count, an offset or a position.
func (f *faults) count(word []byte) int { return int(f.uint32(word)) }

func (f *faults) int32(word []byte) int64 {
	n, ok := parseInt32(word)
	if !ok {
		f.badNumber(word)
		return 0
	}
	return n
}

// noData is the length of a data line that is not announced, or not readably.
const noData = -1

// length reads the length of a data line. One beyond the limit is returned too,
// so that the data can be skipped.
func (f *faults) length(word []byte) int {
	const endless = 1 << 62
	word = cutPlus(word)
	if size, ok := parseLength(word); ok {
		return size
	}
	if !f.require(isDigits(word)) {
		return noData
	}
	*f |= beyondLimit
	if size, ok := wire.ParseUint(word); ok && size < endless {
		return int(size)
	}
	return endless
}

// exptime reads a lifetime or a Unix time.
func (c *Codec) exptime(word []byte) int64 {
	n, ok := c.ParseExptime(word)
	if !ok {
		c.faults.badNumber(word)
		return 0
	}
	return n
}

// refuseFaults ends a command whose line has faults, and skips the data that the
// line announces. The exception is a malformed line in the Arcus dialect.
func (c *Codec) refuseFaults(size int) protocol.Step {
	if size != noData && (c.faults&malformed == 0 || c.dialect.SkipAfterMalformed || c.dropping()) {
		c.skipData(size)
	}
	if c.faults&longField != 0 {
		return c.Reply("CLIENT_ERROR too long field name\r\n")
	}
	return c.Reply(replyBadFormat)
}

// refuseShortLine ends a command whose line ends before the length of its data.
func (c *Codec) refuseShortLine() protocol.Step {
	c.faults.require(false)
	return c.Reply(replyBadFormat)
}

// hasEmptyWord reports whether the line has two spaces in a row. If it also lacks a word, it
// comes from a program that has put in an empty key, and its data follows.
func (c *Codec) hasEmptyWord() bool { return bytes.Contains(c.session.Request, []byte("  ")) }

// hangUpAfter closes the connection after the refusal of a line whose data cannot be
// measured. Nothing says where the next command begins, so the data would run as one.
func (c *Codec) hangUpAfter(refusal protocol.Step) protocol.Step {
	if refusal == protocol.Line {
		c.out.String(c.session.Line)
	}
	return c.session.HangUp("malformed line before data")
}

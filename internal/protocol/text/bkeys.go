package text

import (
	"bytes"
	"encoding/hex"

	"github.com/quiver-cache/quiver/engine"
)

// maxFilterValues bounds the list of an EQ or NE filter.
const maxFilterValues = 100

func isHex(word []byte) bool { return len(word) > 1 && word[0] == '0' && word[1] == 'x' }

// hex decodes a hex bkey or an eflag into the start of room. It returns nil after a fault.
func (f *faults) hex(room, word []byte) []byte {
	if !f.spelling(isHex(word)) {
		return nil
	}
	digits := word[len("0x"):]
	if !f.limit(len(digits) > 0 && len(digits) <= 2*min(len(room), engine.MaxEflagBytes)) {
		return nil
	}
	n, err := hex.Decode(room, digits)
	if !f.spelling(err == nil) {
		return nil
	}
	return room[:n]
}

func (f *faults) bkey(bkey *engine.Bkey, word []byte) {
	if isHex(word) {
		var room [engine.MaxBkeyBytes]byte
		*bkey = engine.BkeyOf(f.hex(room[:], word), true)
	} else {
		*bkey = engine.NumberBkey(f.uint64(word))
	}
}

// parseScan reads a range and perhaps a filter into the request, and returns the
// words after them. Those are two at most, so more than two begin with a filter.
func (c *Codec) parseScan(args [][]byte) (rest [][]byte) {
	if !c.faults.require(len(args) > 0) {
		return nil
	}
	req := &c.op.req
	from, to := cutRange(args[0])
	c.faults.bkey(&req.From, from)
	c.faults.bkey(&req.To, to)
	c.faults.spelling(isHex(from) == isHex(to))
	if len(args) <= 3 {
		return args[1:]
	}
	req.Filter = &c.op.filter
	return c.parseFilter(args[1:])
}

// parseWindow reads an optional count, or an offset and a count, into the request.
func (c *Codec) parseWindow(args [][]byte) {
	req := &c.op.req
	c.faults.require(len(args) <= 2)
	if len(args) == 2 {
		req.Offset = c.faults.count(args[0])
	}
	if len(args) > 0 {
		req.Count = c.faults.count(args[len(args)-1])
	}
}

// parseFilter reads the filter at the start of three or more words.
func (c *Codec) parseFilter(args [][]byte) (rest [][]byte) {
	f := &c.op.filter
	*f = engine.Filter{At: c.faults.count(args[0]), Op: parseBitOp(args[1])}
	args = args[1:]
	if f.Op != engine.NoBitOp {
		if !c.faults.require(len(args) >= 4) {
			return nil
		}
		f.Operand, args = c.faults.hex(c.op.operand[:], args[1]), args[2:]
	}
	comparison, known := parseComparison(args[0])
	f.Comparison = comparison
	c.faults.spelling(known)
	c.parseFilterValues(args[1])
	c.faults.limit(f.At+f.Length <= engine.MaxEflagBytes && (f.Op == engine.NoBitOp || len(f.Operand) == f.Length))
	return args[2:]
}

func (c *Codec) parseFilterValues(list []byte) {
	f, limit := &c.op.filter, 1
	if f.Comparison == engine.Equal || f.Comparison == engine.NotEqual {
		limit = maxFilterValues
	}
	for range limit {
		word, rest, more := bytes.Cut(list, []byte(","))
		value := c.faults.hex(c.op.values[len(f.Values):], word)
		if value == nil || !c.faults.limit(f.Length == 0 || len(value) == f.Length) {
			return
		}
		f.Length, f.Values = len(value), c.op.values[:len(f.Values)+len(value)]
		if !more {
			return
		}
		list = rest
	}
	c.faults |= beyondLimit
}

func parseBitOp(word []byte) engine.BitOp {
	switch string(word) {
	case "&":
		return engine.And
	case "|":
		return engine.Or
	case "^":
		return engine.Xor
	default:
		return engine.NoBitOp
	}
}

var comparisonNames = [...]string{
	engine.Equal: "EQ", engine.NotEqual: "NE",
	engine.Less: "LT", engine.LessOrEqual: "LE",
	engine.Greater: "GT", engine.GreaterOrEqual: "GE",
}

func parseComparison(word []byte) (engine.Comparison, bool) {
	for comparison, name := range comparisonNames {
		if name == string(word) {
			return engine.Comparison(comparison), true
		}
	}
	return 0, false
}

// parseEflagChange reads the words between the bkey and the length of an update.
func (c *Codec) parseEflagChange(args [][]byte) {
	change := &c.op.req.Change
	switch len(args) {
	case 0:
	case 1:
		change.Replace = true
		if string(args[0]) != "0" {
			change.Bytes = c.faults.hex(c.op.eflag[:], args[0])
		}
	case 3:
		change.At, change.Op = c.faults.count(args[0]), parseBitOp(args[1])
		change.Bytes = c.faults.hex(c.op.eflag[:], args[2])
		c.faults.spelling(change.Op != engine.NoBitOp)
		c.faults.limit(change.At+len(change.Bytes) <= engine.MaxEflagBytes)
	default:
		c.faults |= malformed
	}
}

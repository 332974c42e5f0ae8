package text

import (
	"bytes"
	"encoding/hex"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/wire"
)

// maxFilterValues bounds the list of an EQ or NE filter.
const maxFilterValues = 100

func isHex(word []byte) bool { return len(word) > 1 && word[0] == '0' && word[1] == 'x' }

// parseHex decodes a hex bkey or an eflag into the start of room.
func parseHex(room, word []byte) ([]byte, bool) {
	if !isHex(word) {
		return nil, false
	}
	digits := word[len("0x"):]
	if len(digits) == 0 || len(digits) > 2*min(len(room), engine.MaxEflagBytes) {
		return nil, false
	}
	n, err := hex.Decode(room, digits)
	return room[:n], err == nil
}

func parseBkey(bkey *engine.Bkey, word []byte) bool {
	if isHex(word) {
		var room [engine.MaxBkeyBytes]byte
		raw, ok := parseHex(room[:], word)
		*bkey = engine.BkeyOf(raw, true)
		return ok
	}
	n, ok := wire.ParseUint(word)
	*bkey = engine.NumberBkey(n)
	return ok
}

// parseScan reads a range and perhaps a filter into the request, and returns the
// words after them. Those are two at most, so more than two begin with a filter.
func (op *operation) parseScan(args [][]byte) (rest [][]byte, ok bool) {
	if len(args) == 0 {
		return nil, false
	}
	req := &op.req
	from, to := cutRange(args[0])
	if !parseBkey(&req.From, from) || !parseBkey(&req.To, to) || req.From.Hex() != req.To.Hex() {
		return nil, false
	}
	if args = args[1:]; len(args) <= 2 {
		return args, true
	}
	req.Filter = &op.filter
	return op.parseFilter(args)
}

// parseWindow reads an optional count, or an offset and a count, into the request.
func (op *operation) parseWindow(args [][]byte) bool {
	req, ok := &op.req, len(args) <= 2
	if len(args) == 2 {
		req.Offset, ok = parseCount(args[0])
	}
	if ok && len(args) > 0 {
		req.Count, ok = parseCount(args[len(args)-1])
	}
	return ok
}

// parseFilter reads the filter at the start of three or more words.
func (op *operation) parseFilter(args [][]byte) (rest [][]byte, ok bool) {
	f := &op.filter
	*f = engine.Filter{Op: parseBitOp(args[1])}
	if f.At, ok = parseCount(args[0]); !ok {
		return nil, false
	}
	if args = args[1:]; f.Op != engine.NoBitOp {
		if f.Operand, ok = parseHex(op.operand[:], args[1]); !ok || len(args) < 4 {
			return nil, false
		}
		args = args[2:]
	}
	if f.Comparison, ok = parseComparison(args[0]); !ok || !op.parseFilterValues(args[1]) {
		return nil, false
	}
	return args[2:], f.At+f.Length <= engine.MaxEflagBytes && (f.Op == engine.NoBitOp || len(f.Operand) == f.Length)
}

func (op *operation) parseFilterValues(list []byte) bool {
	f, limit := &op.filter, 1
	if f.Comparison == engine.Equal || f.Comparison == engine.NotEqual {
		limit = maxFilterValues
	}
	for range limit {
		word, rest, more := bytes.Cut(list, []byte(","))
		value, ok := parseHex(op.values[len(f.Values):], word)
		if !ok || f.Length != 0 && len(value) != f.Length {
			return false
		}
		f.Length, f.Values = len(value), op.values[:len(f.Values)+len(value)]
		if list = rest; !more {
			return true
		}
	}
	return false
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
func (op *operation) parseEflagChange(args [][]byte) (ok bool) {
	change := &op.req.Change
	switch len(args) {
	case 0:
		return true
	case 1:
		change.Replace = true
		change.Bytes, ok = parseHex(op.eflag[:], args[0])
		return ok || string(args[0]) == "0"
	case 3:
		at, atOK := parseCount(args[0])
		change.At, change.Op = at, parseBitOp(args[1])
		change.Bytes, ok = parseHex(op.eflag[:], args[2])
		return ok && atOK && change.Op != engine.NoBitOp && at+len(change.Bytes) <= engine.MaxEflagBytes
	default:
		return false
	}
}

package text

import (
	"bytes"
	"math"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/wire"
)

var overflowNames = [...]string{
	engine.OverflowError:      "error",
	engine.HeadTrim:           "head_trim",
	engine.TailTrim:           "tail_trim",
	engine.SmallestTrim:       "smallest_trim",
	engine.LargestTrim:        "largest_trim",
	engine.SmallestSilentTrim: "smallest_silent_trim",
	engine.LargestSilentTrim:  "largest_silent_trim",
}

func parseOverflow(word []byte) (engine.Overflow, bool) {
	for action, name := range overflowNames {
		if name == string(word) {
			return engine.Overflow(action), len(word) > 0
		}
	}
	return engine.OverflowDefault, false
}

// parseAttrs reads the attributes of a new collection into the request. There
// is at least one word, and those that are missing are left at zero.
func (c *Codec) parseAttrs(args [][]byte) bool {
	req := &c.op.req
	attrs, exptime := &req.Attrs, int64(0)
	if len(args) > 3 {
		args, attrs.Unreadable = cutLast(args, "unreadable")
	}
	var ok bool
	attrs.Flags, ok = wire.ParseUint32(args[0])
	if ok && len(args) > 1 {
		exptime, ok = parseExptime(args[1])
	}
	if ok && len(args) > 2 {
		var maxCount int64
		maxCount, ok = parseInt32(args[2])
		attrs.MaxCount = int(maxCount)
	}
	if ok && len(args) > 3 {
		if attrs.Overflow, ok = parseOverflow(args[3]); ok {
			_, ok = attrs.Overflow.For(req.Type)
		}
	}
	if !ok || len(args) > 4 {
		return false
	}
	attrs.Expiry = c.Expiry(exptime)
	return true
}

// cutLast removes the last of args if it is word, and reports whether it was.
func cutLast(args [][]byte, word string) ([][]byte, bool) {
	if last := len(args) - 1; last >= 0 && string(args[last]) == word {
		return args[:last], true
	}
	return args, false
}

// cutRemoval notes a closing drop in the request, or for a read a closing delete,
// and returns the words before it.
func cutRemoval(req *engine.CollectionRequest, args [][]byte) [][]byte {
	args, req.Drop = cutLast(args, "drop")
	if req.Op == engine.OpRead {
		if req.Remove = req.Drop; !req.Drop {
			args, req.Remove = cutLast(args, "delete")
		}
	}
	return args
}

// cutRange returns the ends of a range, which are the same if it is a single value.
func cutRange(word []byte) (first, last []byte) {
	dot := bytes.IndexByte(word, '.')
	if dot < 0 || dot+1 == len(word) || word[dot+1] != '.' {
		return word, word
	}
	return word[:dot], word[dot+2:]
}

func parseInt32(word []byte) (int64, bool) {
	n, ok := wire.ParseInt(word)
	return n, ok && n >= math.MinInt32 && n <= math.MaxInt32
}

// parseCount reads a count, an offset or a position.
func parseCount(word []byte) (int, bool) {
	n, ok := wire.ParseUint32(word)
	return int(n), ok
}

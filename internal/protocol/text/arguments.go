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
func (c *Codec) parseAttrs(args [][]byte) {
	req := &c.op.req
	attrs := &req.Attrs
	if len(args) > 3 {
		args, attrs.Unreadable = cutLast(args, "unreadable")
	}
	attrs.Flags = c.faults.flags(args[0])
	if len(args) > 1 {
		attrs.Expiry = c.cache.Expiry(c.exptime(args[1]))
	}
	if len(args) > 2 {
		attrs.MaxCount = int(c.faults.int32(args[2]))
	}
	if len(args) > 3 {
		action, known := parseOverflow(args[3])
		_, suitsType := action.For(req.Type)
		attrs.Overflow = action
		c.faults.require(len(args) == 4)
		c.faults.spelling(known)
		c.faults.limit(suitsType)
	}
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
		req.Remove = req.Drop
		if !req.Drop {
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

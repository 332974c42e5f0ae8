package text

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"

	"github.com/quiver-cache/quiver/internal/wire"
)

// Words are short, so their ends are found eight bytes at a time, in place:
// a call of IndexByte would cost more than the search.
const (
	everyByte = 0x0101010101010101
	highBits  = 0x80 * everyByte
)

// bytesBelow sets the high bit of the first byte of block that is below limit,
// and perhaps of later ones.
func bytesBelow(block, limit uint64) uint64 { return (block - limit*everyByte) &^ block & highBits }

// spaceAfter returns the index of the first space from start on, or the length of text.
func spaceAfter(text []byte, start int) int {
	// What lies beyond the text in its buffer is read, but not believed.
	for padded := text[:cap(text)]; start < len(text) && start+8 <= len(padded); start += 8 {
		if found := bytesBelow(binary.LittleEndian.Uint64(padded[start:start+8])^' '*everyByte, 1); found != 0 {
			return min(start+bits.TrailingZeros64(found)/8, len(text))
		}
	}
	for start < len(text) && text[start] != ' ' {
		start++
	}
	return min(start, len(text))
}

// nextWord returns the first word of text, and the rest from the space after it.
func nextWord(text []byte) (word, rest []byte) {
	start := 0
	for start < len(text) && text[start] == ' ' {
		start++
	}
	end := spaceAfter(text, start)
	return text[start:end], text[end:]
}

// fillWords appends words of text to words until that is full, and returns how
// much of text it has passed.
func fillWords(words [][]byte, text []byte) ([][]byte, int) {
	start := 0
	for ; start < len(text) && len(words) < cap(words); start++ {
		if text[start] != ' ' {
			end := spaceAfter(text, start)
			words, start = append(words, text[start:end]), end
		}
	}
	return words, min(start, len(text))
}

// splitWords appends the words of text to words, up to its capacity. Beyond
// that the last place holds the last word, which may be noreply.
func splitWords(words [][]byte, text []byte) [][]byte {
	words, passed := fillWords(words, text)
	if passed < len(text) {
		if rest := bytes.TrimRight(text[passed:], " "); len(rest) > 0 {
			words[len(words)-1] = rest[bytes.LastIndexByte(rest, ' ')+1:]
		}
	}
	return words
}

// withoutCR drops the carriage return that may end a line.
func withoutCR(line []byte) []byte {
	if last := len(line) - 1; last >= 0 && line[last] == '\r' {
		return line[:last]
	}
	return line
}

// parseExptime reads a lifetime or a Unix time, as [protocol.Worker.Expiry] takes it.
func parseExptime(word []byte) (int64, bool) {
	n, ok := wire.ParseInt(word)
	return n, ok && n <= math.MaxUint32
}

// parseLength reads the length of a data line, which with its CRLF fits 31 bits.
func parseLength(word []byte) (int, bool) {
	n, ok := wire.ParseUint(word)
	return int(n), ok && n <= math.MaxInt32-uint64(len(crlf))
}

func (c *Codec) keyFits(key []byte) bool { return len(key) <= c.Dialect.MaxKeyBytes }

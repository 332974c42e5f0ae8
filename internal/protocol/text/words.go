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

// spacesAt sets the high bit of each space among the eight bytes of text from
// start on. Those beyond the text are not to be believed.
func spacesAt(text []byte, start int) uint64 {
	var block uint64
	if start+8 <= cap(text) {
		block = binary.LittleEndian.Uint64(text[start : start+8])
	} else {
		for i, b := range text[start:] {
			block |= uint64(b) << (8 * i)
		}
	}
	block ^= ' ' * everyByte
	return ^(block&^highBits + (highBits - everyByte) | block) & highBits
}

// fillWords appends words of text to words, which has room, until that is full.
// It returns how much of text it has passed.
func fillWords(words [][]byte, text []byte) ([][]byte, int) {
	start := 0
	for block := 0; block < len(text); block += 8 {
		for spaces := spacesAt(text, block); spaces != 0; spaces &= spaces - 1 {
			end := block + bits.TrailingZeros64(spaces)/8
			if end >= len(text) {
				break
			}
			if end > start {
				words = append(words, text[start:end])
				if len(words) == cap(words) {
					return words, end + 1
				}
			}
			start = end + 1
		}
	}
	if start < len(text) {
		words = append(words, text[start:])
	}
	return words, len(text)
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

// firstWrappedExptime is a date in 2072. From there on, a number of 32 bits is
// taken for a negative one that was printed unsigned, as pylibmc and php-memcache do.
const firstWrappedExptime = 3 << 30

// ParseExptime reads a lifetime or a Unix time, as [cache.Client.Expiry] takes it.
func (c *Codec) ParseExptime(word []byte) (int64, bool) {
	n, ok := wire.ParseInt(cutPlus(word))
	if n < firstWrappedExptime || c.dialect.WideNumbers {
		return n, ok
	}
	return int64(int32(n)), ok && n <= math.MaxUint32
}

// parseLength reads the length of a data line, which with its CRLF fits 31 bits.
func parseLength(word []byte) (int, bool) {
	n, ok := wire.ParseUint(word)
	return int(n), ok && n <= math.MaxInt32-uint64(len(crlf))
}

func (c *Codec) keyFits(key []byte) bool { return len(key) <= c.dialect.MaxKeyBytes }

package engine

import (
	"bytes"
	"math/bits"
)

// PrefixOf returns the text before a key's first colon. It is empty for a key
// with no colon or a leading one.
func PrefixOf(key []byte) []byte {
	return key[:max(bytes.IndexByte(key, ':'), 0)]
}

// ValidPrefix reports whether Arcus accepts a prefix. The empty one is valid.
func ValidPrefix(prefix []byte) bool {
	for i, c := range prefix {
		letter := c|0x20 >= 'a' && c|0x20 <= 'z'
		if !letter && (c < '0' || c > '9') && c != '_' && c != '+' && c != '.' && (c != '-' || i == 0) {
			return false
		}
	}
	return true
}

// MaxCounterBytes is the longest value that can be a counter, padding included.
const MaxCounterBytes = 64

// ParseCounter reads a stored value as an unsigned decimal number, which may
// have white space and a plus sign before it. It ends at white space, and what
// follows is ignored.
func ParseCounter(value []byte) (n uint64, ok bool) {
	const space = " \t\r\n"
	digits := bytes.TrimPrefix(bytes.TrimLeft(value, space), []byte("+"))
	if end := bytes.IndexAny(digits, space); end >= 0 {
		digits = digits[:end]
	}
	if len(digits) == 0 || len(value) > MaxCounterBytes {
		return 0, false
	}
	for _, c := range digits {
		high, low := bits.Mul64(n, 10)
		sum, carry := bits.Add64(low, uint64(c-'0'), 0)
		if c-'0' > 9 || high|carry != 0 {
			return 0, false
		}
		n = sum
	}
	return n, true
}

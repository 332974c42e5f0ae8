package wire

import (
	"math"
	"strconv"
)

// ParseUint reads an unsigned decimal number, without sign or space.
// Unlike strconv it allocates nothing when it fails.
func ParseUint(word []byte) (n uint64, ok bool) {
	for _, c := range word {
		digit := uint64(c - '0')
		if digit > 9 || n >= math.MaxUint64/10 && (n > math.MaxUint64/10 || digit > math.MaxUint64%10) {
			return 0, false
		}
		n = n*10 + digit
	}
	return n, len(word) > 0
}

// ParseUint32 is ParseUint for a number below 2^32.
func ParseUint32(word []byte) (uint32, bool) {
	n, ok := ParseUint(word)
	return uint32(n), ok && n <= math.MaxUint32
}

// ParseInt reads a decimal number that may have a minus sign.
func ParseInt(word []byte) (int64, bool) {
	if len(word) > 0 && word[0] == '-' {
		n, ok := ParseUint(word[1:])
		return -int64(n), ok && n <= -math.MinInt64
	}
	n, ok := ParseUint(word)
	return int64(n), ok && n <= math.MaxInt64
}

// AppendUint appends n in decimal. Flags and lengths are mostly short, and
// those take no call.
func AppendUint(dst []byte, n uint64) []byte {
	switch {
	case n < 10:
		return append(dst, byte('0'+n))
	case n < 100:
		return append(dst, byte('0'+n/10), byte('0'+n%10))
	case n < 1000:
		return append(dst, byte('0'+n/100), byte('0'+n/10%10), byte('0'+n%10))
	case n < 10000:
		return append(dst, byte('0'+n/1000), byte('0'+n/100%10), byte('0'+n/10%10), byte('0'+n%10))
	default:
		return strconv.AppendUint(dst, n, 10)
	}
}

package wire

import (
	"encoding/binary"
	"math"
	"math/bits"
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

// digitPairs has the values of the two digits of each number below 100, the tens in the low byte.
var digitPairs = func() (pairs [100]uint16) {
	for n := range pairs {
		pairs[n] = uint16(n/10 | n%10<<8)
	}
	return pairs
}()

// AppendUint appends n in decimal. Flags and lengths are mostly short, and those
// are written as one word, which may overwrite spare capacity behind them.
func AppendUint(dst []byte, n uint64) []byte {
	at := len(dst)
	switch {
	case n >= 10000 || cap(dst)-at < 4:
		return strconv.AppendUint(dst, n, 10)
	case n < 10:
		return append(dst, byte('0'+n))
	}
	hundreds := uint32(n) / 100
	digits := uint32(digitPairs[hundreds]) | uint32(digitPairs[uint32(n)-100*hundreds])<<16
	leadingZeros := bits.TrailingZeros32(digits) / 8
	binary.LittleEndian.PutUint32(dst[at:at+4], (digits|0x30303030)>>(8*leadingZeros&31))
	return dst[:at+4-leadingZeros]
}

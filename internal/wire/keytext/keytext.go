// Package keytext writes keys into lines of text, and matches them against
// patterns. A key may hold any byte, and none may end a line or a word.
package keytext

import (
	"slices"

	"github.com/quiver-cache/quiver/engine"
)

// nullPrefix is how commands and replies spell the prefix of keys that have none.
const nullPrefix = "<null>"

// Plain reports whether text has neither a space nor a control byte.
func Plain(text []byte) bool {
	return !slices.ContainsFunc(text, func(c byte) bool { return c == ' ' || control(c) })
}

func control(c byte) bool { return c < ' ' || c == 0x7f }

// AppendEncoded appends a key percent-encoded, as memcached's dumps and logs have it.
// Unlike net/url it allocates nothing.
func AppendEncoded(dst, key []byte) []byte {
	for _, c := range key {
		if c|0x20 >= 'a' && c|0x20 <= 'z' || c >= '0' && c <= '9' || c == '-' || c == '.' || c == '_' || c == '~' {
			dst = append(dst, c)
		} else {
			dst = appendEscape(dst, c)
		}
	}
	return dst
}

func appendEscape(dst []byte, c byte) []byte {
	const digits = "0123456789ABCDEF"
	return append(dst, '%', digits[c>>4], digits[c&15])
}

// AppendWord appends a key as it is if it is Plain, so that a client can send it
// back, and percent-encoded otherwise.
func AppendWord(dst, key []byte) []byte {
	if Plain(key) {
		return append(dst, key...)
	}
	return AppendEncoded(dst, key)
}

// Word is AppendWord as a string.
func Word(key []byte) string { return string(AppendWord(nil, key)) }

// AppendLine appends text with its control bytes percent-encoded.
func AppendLine(dst, text []byte) []byte {
	for _, c := range text {
		if control(c) {
			dst = appendEscape(dst, c)
		} else {
			dst = append(dst, c)
		}
	}
	return dst
}

// PrefixName returns a prefix as a reply spells it.
func PrefixName(prefix []byte) string {
	if len(prefix) == 0 {
		return nullPrefix
	}
	return Word(prefix)
}

// ParsePrefix returns the prefix that a word of a command names.
func ParsePrefix(word []byte) []byte {
	if string(word) == nullPrefix {
		return nil
	}
	return word
}

// TypeLetters has the letter of each item type in listings.
var TypeLetters = [engine.Types]byte{engine.KV: 'K', engine.List: 'L', engine.Set: 'S', engine.Map: 'M', engine.BTree: 'B'}

// Lifetime is an expiry as Arcus's listings give it: the seconds left, 0 for
// never and -1 for a sticky item.
func Lifetime(expiry, now engine.Time) int64 {
	switch expiry {
	case engine.Never:
		return 0
	case engine.Sticky:
		return -1
	default:
		return max(int64(expiry)-int64(now), 1)
	}
}

package text

import (
	"bytes"
	"math"

	"github.com/quiver-cache/quiver/internal/wire"
)

// nextWord returns the first word of text, and the rest from the space after it.
func nextWord(text []byte) (word, rest []byte) {
	for len(text) > 0 && text[0] == ' ' {
		text = text[1:]
	}
	// Verbs and numbers end sooner than a call of IndexByte would.
	const short = 5
	for i, c := range text[:min(len(text), short)] {
		if c == ' ' {
			return text[:i], text[i:]
		}
	}
	if len(text) > short {
		if i := bytes.IndexByte(text, ' '); i >= 0 {
			return text[:i], text[i:]
		}
	}
	return text, nil
}

// splitWords appends the words of text to words, up to its capacity. Beyond
// that the last place holds the last word, which may be noreply.
func splitWords(words [][]byte, text []byte) [][]byte {
	for len(text) > 0 {
		var word []byte
		if word, text = nextWord(text); len(word) > 0 {
			words = append(words[:min(len(words), cap(words)-1)], word)
		}
	}
	return words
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

package transcript

import (
	"bytes"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

const (
	crlf = "\r\n"
	// maxLineBytes bounds a line of a transcript, once expanded, and of a reply.
	maxLineBytes = 64 << 20
)

// pattern is literal bytes with wildcards between them. Package regexp cannot
// serve, because replies are not UTF-8.
type pattern []part

type part struct {
	literal  []byte
	wildcard string // What follows the literal; empty in the last part.
}

var token = regexp.MustCompile(`\\x[0-9a-fA-F]{2}|\\[rn\\{]|\{(.)\*(\d+)\}|\{n\}|\{any\}`)

var escapes = map[string]byte{`\r`: '\r', `\n`: '\n', `\\`: '\\', `\{`: '{'}

func expand(text string) (pattern, error) {
	var p pattern
	var literal []byte
	done := 0
	for _, at := range token.FindAllStringSubmatchIndex(text, -1) {
		literal, done = append(literal, text[done:at[0]]...), at[1]
		switch word := text[at[0]:at[1]]; {
		case word == "{n}" || word == "{any}":
			p, literal = append(p, part{literal, word}), nil
		case word[0] == '{':
			times, err := strconv.Atoi(text[at[4]:at[5]])
			if err != nil || times > maxLineBytes-len(literal) {
				return nil, fmt.Errorf("%.40s makes the line too long", word)
			}
			literal = append(literal, strings.Repeat(text[at[2]:at[3]], times)...)
		case word[1] == 'x':
			b, _ := strconv.ParseUint(word[2:], 16, 8) // The token has two hex digits.
			literal = append(literal, byte(b))
		default:
			literal = append(literal, escapes[word])
		}
	}
	return append(p, part{literal: append(literal, text[done:]...)}), nil
}

func (p pattern) matches(line []byte) bool {
	rest, ok := bytes.CutPrefix(line, p[0].literal)
	if !ok || len(p) == 1 {
		return ok && len(rest) == 0
	}
	shortest, longest := 0, len(rest)
	if p[0].wildcard == "{n}" {
		rest = bytes.TrimPrefix(rest, []byte("-"))
		shortest, longest = 1, len(rest)-len(bytes.TrimLeft(rest, "0123456789"))
	}
	for taken := longest; taken >= shortest; taken-- {
		if p[1:].matches(rest[taken:]) {
			return true
		}
	}
	return false
}

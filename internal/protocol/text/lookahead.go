package text

import "bytes"

// lookAhead tells the engine the keys of the commands at the start of input, so
// that their cache misses overlap instead of coming one after another. The first
// command ends at firstEnd.
//
// It only guesses where commands begin. A wrong guess wastes a prefetch.
func (c *Codec) lookAhead(input []byte, firstEnd int) {
	if c.ahead > 0 {
		c.ahead--
		return
	}
	if firstEnd == len(input) {
		return
	}
	keys := c.scratch.keys[:0]
	for range keysPerStep {
		end := bytes.IndexByte(input[:min(len(input), c.Dialect.MaxLineBytes)], '\n')
		if end < 1 {
			break
		}
		key, dataBytes := guessCommand(input[:end-1])
		if len(key) == 0 {
			break
		}
		keys = append(keys, key)
		input = input[min(len(input), end+1+dataBytes):]
	}
	if len(keys) > 1 {
		c.Engine.Prefetch(keys)
		c.ahead = len(keys) - 1
	}
}

// guessCommand returns the key of a common command, and the length of its data line.
func guessCommand(line []byte) (key []byte, dataBytes int) {
	name, rest := nextWord(line)
	wordsToLength := 0
	switch string(name) {
	case "get", "gets", "mg", "md", "ma", "delete", "incr", "decr", "touch":
	case "set", "add", "replace", "cas":
		wordsToLength = 3
	case "ms":
		wordsToLength = 1
	default:
		return nil, 0
	}
	key, rest = nextWord(rest)
	if wordsToLength == 0 {
		return key, 0
	}
	var word []byte
	for range wordsToLength {
		word, rest = nextWord(rest)
	}
	if size, ok := parseLength(word); ok {
		return key, size + len(crlf)
	}
	return nil, 0
}

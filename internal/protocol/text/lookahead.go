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
	} else if firstEnd < len(input) {
		c.prefetchCommands(input)
	}
}

func (c *Codec) prefetchCommands(input []byte) {
	keys := c.scratch.keys[:0]
	for len(keys) < keysPerStep {
		start, end := plainGet(input)
		length := end + len(crlf)
		if end == 0 {
			if start, end, length = guessCommand(input); start >= end {
				break
			}
		}
		keys = append(keys, input[start:end])
		input = input[min(len(input), length):]
	}
	if len(keys) > 1 {
		c.Engine.Prefetch(keys)
		c.ahead = len(keys) - 1
	}
}

// guessCommand returns where the key of a common command lies, and the length of
// the command with its data line.
func guessCommand(input []byte) (start, end, length int) {
	const longestGuess = 1024
	length = bytes.IndexByte(input[:min(len(input), longestGuess)], '\n') + 1
	line := input[:max(length-len(crlf), 0)]
	nameEnd := spaceAfter(line, 0)
	start, end = nameEnd+1, spaceAfter(line, nameEnd+1)
	var size []byte
	switch string(line[:nameEnd]) {
	case "get", "gets", "mg", "md", "ma", "delete", "incr", "decr", "touch":
		return start, end, length
	case "set", "add", "replace":
		line = bytes.TrimSuffix(line, []byte(" noreply"))
		size = line[bytes.LastIndexByte(line, ' ')+1:]
	case "ms":
		size, _ = nextWord(line[end:])
	}
	if dataBytes, ok := parseLength(size); ok {
		return start, end, length + dataBytes + len(crlf)
	}
	return 0, 0, 0
}

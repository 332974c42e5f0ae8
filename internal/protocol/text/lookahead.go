package text

import "bytes"

// lookAhead tells the engine the keys of the coming commands, so that their cache
// misses overlap instead of coming one after another. Keys has those that are
// about to be used, and rest the commands that follow; or keys is empty, and one
// command of rest, with one key, is about to run. It uses the room behind keys.
//
// It only guesses where commands begin. A wrong guess wastes a prefetch.
func (c *Codec) lookAhead(keys [][]byte, rest []byte) {
	running := max(len(keys), 1)
	if c.ahead < running {
		c.prefetchCommands(keys, rest)
	}
	c.ahead = max(c.ahead-running, 0)
}

func (c *Codec) prefetchCommands(keys [][]byte, rest []byte) {
	for len(keys) < keysPerStep && len(rest) > 0 {
		var p plainCommand
		if p.parse(rest, c.dialect.MaxKeyBytes) && !p.more {
			keys, rest = append(keys, rest[p.keyStart:p.keyEnd]), rest[min(len(rest), p.end):]
			continue
		}
		start, end, length := guessCommand(rest)
		if start >= end {
			break
		}
		if rest[0] == 'g' { // A get or a gets may have more keys.
			keys, _ = fillWords(keys, rest[start:length-len(crlf)])
		} else {
			keys = append(keys, rest[start:end])
		}
		rest = rest[min(len(rest), length):]
	}
	if len(keys) > 1 {
		c.cache.Prefetch(keys)
		c.ahead = len(keys)
	}
}

// FirstKey implements [protocol.Codec].
func (c *Codec) FirstKey() []byte {
	input := c.in.Bytes()
	start := spaceAfter(input[:min(len(input), len("replace "))], 0) + 1
	if start >= len(input) || input[1] == 'o' { // No guess is made about lop, sop, mop and bop.
		return nil
	}
	return input[start:plainKeyEnd(input[:min(len(input), start+c.dialect.MaxKeyBytes+len(crlf))], start)]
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

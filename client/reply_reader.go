package client

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
)

const (
	// maxLineBytes holds the longest key with the words around it.
	maxLineBytes = 32 << 10
	// valueStepBytes is how far an allocation may run ahead of the bytes received.
	valueStepBytes = 1 << 20
)

// errOutOfStep ends a connection whose server may have taken a value for commands.
var errOutOfStep = errors.New("the server rejected an earlier command line")

// A reader takes replies apart. After its first error it reads nothing more and
// returns zeros, so parsers check err only to end their loops. The slices from
// line and word are valid until the next read.
type reader struct {
	buf *bufio.Reader
	err error
}

func newReader(source io.Reader) *reader {
	return &reader{buf: bufio.NewReaderSize(source, maxLineBytes)}
}

func (r *reader) fail(err error) {
	if r.err == nil {
		r.err = err
	}
}

func (r *reader) malformed(what string, text []byte) {
	if r.err == nil {
		r.err = fmt.Errorf("%w: %s: %.80q", ErrProtocol, what, text)
	}
}

// await blocks until a reply begins, and reports false if none will.
func (r *reader) await() bool {
	_, err := r.buf.Peek(1)
	r.fail(err)
	return r.err == nil
}

func (r *reader) until(delimiter byte) []byte {
	if r.err != nil {
		return nil
	}
	text, err := r.buf.ReadSlice(delimiter)
	if errors.Is(err, bufio.ErrBufferFull) {
		r.malformed("an endless line", text)
	}
	r.fail(err)
	if r.err != nil {
		return nil
	}
	return text[:len(text)-1]
}

// line reads up to CRLF.
func (r *reader) line() []byte {
	line, ok := bytes.CutSuffix(r.until('\n'), []byte("\r"))
	if !ok {
		r.malformed("a line without CRLF", line)
		return nil
	}
	return line
}

// word reads up to a space. An element's line is read so, as its data may hold CRLF.
func (r *reader) word() []byte { return r.until(' ') }

func (r *reader) expect(got []byte, want string) {
	if string(got) != want {
		r.malformed("expected "+strconv.Quote(want), got)
	}
}

func (r *reader) number(word []byte, limit uint64) uint64 {
	n, err := strconv.ParseUint(string(word), 10, 64)
	if err != nil || n > limit {
		r.malformed("a bad number", word)
		return 0
	}
	return n
}

func (r *reader) int(word []byte) int { return int(r.number(word, math.MaxInt32)) }

func (r *reader) flags(word []byte) uint32 { return uint32(r.number(word, math.MaxUint32)) }

// value reads as many bytes as length says, and their CRLF.
func (r *reader) value(length []byte) []byte {
	size := int(r.number(length, maxValueBytes))
	value := make([]byte, 0, min(size, valueStepBytes))
	for r.err == nil && len(value) < size {
		have, step := len(value), min(size-len(value), valueStepBytes)
		value = slices.Grow(value, step)[:have+step]
		_, err := io.ReadFull(r.buf, value[have:])
		r.fail(err)
	}
	r.expect(r.line(), "")
	return value
}

// times calls read n times, or until the stream breaks.
func (r *reader) times(n int, read func()) {
	for ; n > 0 && r.err == nil; n-- {
		read()
	}
}

// words is the unread part of a line.
type words []byte

func (w *words) next() []byte {
	word, rest, _ := bytes.Cut(*w, []byte(" "))
	*w = rest
	return word
}

// after returns what follows prefix in line.
func after(line []byte, prefix string) (words, bool) {
	if len(line) < len(prefix) || string(line[:len(prefix)]) != prefix {
		return nil, false
	}
	return line[len(prefix):], true
}

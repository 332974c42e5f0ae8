// Package logging gives the server a logger that never waits for its output.
package logging

import (
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/term"
)

// Log is a logger with the goroutine that writes for it.
type Log struct {
	// Logger passes every level; callers check the verbosity.
	Logger zerolog.Logger
	queue  *queue
}

// New logs to out: readably if it is a terminal, and as JSON lines otherwise.
func New(out *os.File) *Log {
	if term.IsTerminal(int(out.Fd())) {
		return newLog(console{out})
	}
	return newLog(out)
}

func newLog(out io.Writer) *Log {
	q := newQueue(out)
	return &Log{Logger: newLogger(q), queue: q}
}

func newLogger(out io.Writer) zerolog.Logger {
	return zerolog.New(out).With().Timestamp().Logger()
}

// Flush waits until what was logged has been written, but no longer than a
// second, so that a stalled reader cannot keep the process from exiting.
func (l *Log) Flush() {
	l.queue.flush(time.After(time.Second))
}

// console turns batches of JSON lines into text for a terminal.
type console struct{ out io.Writer }

func (c console) Write(batch []byte) (int, error) {
	writer := zerolog.ConsoleWriter{
		Out:        c.out,
		TimeFormat: time.TimeOnly,
		FormatPrepare: func(event map[string]any) error {
			escapeAll(event)
			return nil
		},
	}
	for line := range strings.Lines(string(batch)) {
		if _, err := writer.Write([]byte(line)); err != nil {
			return 0, err
		}
	}
	return len(batch), nil
}

// escapeAll escapes every string in a decoded JSON value, in place where it can.
func escapeAll(value any) any {
	switch v := value.(type) {
	case string:
		return Escape(v)
	case []any:
		for i := range v {
			v[i] = escapeAll(v[i])
		}
	case map[string]any:
		for key := range v {
			v[key] = escapeAll(v[key])
		}
	}
	return value
}

// Escape spells out whatever a terminal would obey rather than show, line ends included.
func Escape(text string) string {
	var b strings.Builder
	for _, r := range text {
		if strconv.IsPrint(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}

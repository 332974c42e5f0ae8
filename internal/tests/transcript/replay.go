package transcript

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"runtime"
	"syscall"
	"time"
)

// Options say how a case is replayed.
type Options struct {
	// Split sends requests a few bytes at a time.
	Split bool

	// Pause, if set, is called after each piece that Split sends. Unless it waits
	// for the server, the server may read several pieces at once.
	Pause func()

	// Settle, if set, is called before Advance. It should return once the server
	// has run what it was sent, which no reply shows for a noreply command.
	Settle func()

	// Advance lets time pass, for a "~" line. A case that has one needs it.
	Advance func(time.Duration)

	// Timeout bounds each step. Zero means 30 seconds.
	Timeout time.Duration
}

// Replay runs a case and returns its first difference. Unless the case expects
// the server to close, Replay ends by closing its own side for writing and reading
// to the end, so conn needs a CloseWrite method. The caller closes conn.
func Replay(conn net.Conn, c Case, opts Options) error {
	r := replayer{conn: conn, opts: opts, in: bufio.NewReader(conn)}
	for _, s := range c.steps {
		if err := r.run(s); err != nil {
			return fmt.Errorf("line %d, after sending %s: %w", s.line, excerpt(r.sent), err)
		}
		if s.action == expectClose {
			return nil
		}
	}
	if err := r.finish(); err != nil {
		return fmt.Errorf("at the end, after sending %s: %w", excerpt(r.sent), err)
	}
	return nil
}

type replayer struct {
	conn net.Conn
	opts Options
	in   *bufio.Reader
	sent []byte // The latest request.
}

func (r *replayer) renewDeadline() error {
	return r.conn.SetDeadline(time.Now().Add(cmp.Or(r.opts.Timeout, 30*time.Second)))
}

func (r *replayer) run(s step) error {
	if err := r.renewDeadline(); err != nil {
		return err
	}
	switch s.action {
	case send:
		return r.send(s.data)
	case wait:
		if r.opts.Advance == nil {
			return errors.New("the case lets time pass, but Options.Advance is not set")
		}
		if r.opts.Settle != nil {
			r.opts.Settle()
		}
		r.opts.Advance(s.delay)
		return nil
	case expectClose:
		// Closing with unread input resets the connection.
		if err := r.expectEnd(); err != nil && !errors.Is(err, syscall.ECONNRESET) {
			return fmt.Errorf("want a closed connection: %w", err)
		}
		return nil
	}
	line, err := r.readLine()
	if err != nil {
		return fmt.Errorf("want `%.200s`, got %s and no line end: %w", s.text, excerpt(line), err)
	}
	if !s.reply.matches(line) {
		return fmt.Errorf("want `%.200s`, got %s", s.text, excerpt(line))
	}
	return nil
}

func (r *replayer) send(data []byte) error {
	r.sent = data
	size := len(data)
	if r.opts.Split {
		size = 1 + len(data)/300
	}
	for ; len(data) > 0; data = data[min(size, len(data)):] {
		_, err := r.conn.Write(data[:min(size, len(data))])
		switch {
		case errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.ECONNRESET):
			return nil // The next step decides whether closing was right.
		case err != nil:
			return err
		case r.opts.Split && r.opts.Pause != nil:
			r.opts.Pause()
		case r.opts.Split:
			runtime.Gosched()
		}
	}
	return nil
}

// readLine returns the bytes before the next CRLF.
func (r *replayer) readLine() ([]byte, error) {
	var line []byte
	for len(line) <= maxLineBytes {
		piece, err := r.in.ReadSlice('\n')
		line = append(line, piece...)
		if whole, ok := bytes.CutSuffix(line, []byte(crlf)); ok {
			return whole, nil
		}
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return line, err
		}
	}
	return line, bufio.ErrTooLong
}

func (r *replayer) expectEnd() error {
	_, err := r.in.Peek(1)
	if errors.Is(err, io.EOF) {
		return nil
	}
	if err != nil {
		return err
	}
	extra, _ := r.in.Peek(r.in.Buffered())
	return fmt.Errorf("unexpected %s", excerpt(extra))
}

func (r *replayer) finish() error {
	half, ok := r.conn.(interface{ CloseWrite() error })
	if !ok {
		return fmt.Errorf("a %T cannot be half closed", r.conn)
	}
	if err := errors.Join(r.renewDeadline(), half.CloseWrite()); err != nil {
		return err
	}
	return r.expectEnd()
}

func excerpt(data []byte) string {
	const most = 200
	if len(data) > most {
		return fmt.Sprintf("%q and %d more bytes", data[:most], len(data)-most)
	}
	return fmt.Sprintf("%q", data)
}

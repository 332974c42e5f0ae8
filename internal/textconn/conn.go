package textconn

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"
)

// maxLineBytes has room for the longest key, percent-encoded.
const maxLineBytes = 64 << 10

// Conn is a connection to a server. It is a buffered stream too, for data that is
// not in lines. One goroutine may read while another writes.
type Conn struct {
	// Addr names the server in messages.
	Addr string

	socket    timedSocket
	reader    *bufio.Reader
	loginHint string
	release   func() bool // Detaches the connection from the context of Dial.
}

// New takes over a socket that the caller has opened.
func New(socket net.Conn, timeout time.Duration) *Conn {
	timed := timedSocket{socket, timeout}
	return &Conn{Addr: "the server", socket: timed, reader: bufio.NewReaderSize(timed, maxLineBytes)}
}

// timedSocket gives each Read and Write the whole timeout.
type timedSocket struct {
	net.Conn
	timeout time.Duration
}

func (s timedSocket) Read(p []byte) (int, error) {
	_ = s.SetReadDeadline(time.Now().Add(s.timeout)) // It fails only when Read will.
	return s.Conn.Read(p)
}

func (s timedSocket) Write(p []byte) (int, error) {
	_ = s.SetWriteDeadline(time.Now().Add(s.timeout))
	return s.Conn.Write(p)
}

// A ReplyError is a reply that refuses a request, or that makes no sense for it.
type ReplyError struct {
	Reply     string
	loginHint string
}

func (e *ReplyError) Error() string {
	message := fmt.Sprintf("the server answered %.200q", e.Reply)
	if e.Reply == unauthenticated && e.loginHint != "" {
		message += "; " + e.loginHint
	}
	return message
}

// Close closes the connection.
func (c *Conn) Close() {
	if c.release != nil {
		c.release()
	}
	_ = c.socket.Close()
}

// Socket returns the underlying connection. Reading from it bypasses the buffer.
func (c *Conn) Socket() net.Conn { return c.socket.Conn }

func (c *Conn) Read(p []byte) (int, error)  { return c.reader.Read(p) }
func (c *Conn) Write(p []byte) (int, error) { return c.socket.Write(p) }

// Line reads a line without its end. It does not look for refusals.
func (c *Conn) Line() (string, error) {
	line, err := c.reader.ReadSlice('\n')
	switch {
	case errors.Is(err, io.EOF):
		return "", fmt.Errorf("%s closed the connection; it may have stopped, or want TLS or the binary protocol", c.Addr)
	case errors.Is(err, bufio.ErrBufferFull):
		return "", fmt.Errorf("%s sent a line of more than %d bytes", c.Addr, maxLineBytes)
	case err != nil:
		return "", err
	}
	return strings.TrimSuffix(string(line[:len(line)-1]), "\r"), nil
}

// Exchange sends a request, adding its CRLF, and returns the first line of the
// reply. What a user has typed goes into a request only after [CheckWord].
func (c *Conn) Exchange(request string) (string, error) {
	if _, err := io.WriteString(c, request+"\r\n"); err != nil {
		return "", err
	}
	return c.Line()
}

// Ask is Exchange, but returns any of the protocol's three errors as a [ReplyError].
func (c *Conn) Ask(request string) (string, error) {
	reply, err := c.Exchange(request)
	switch word, _, _ := strings.Cut(reply, " "); strings.TrimSuffix(word, ":") {
	case "ERROR", "CLIENT_ERROR", "SERVER_ERROR":
		return "", &ReplyError{reply, c.loginHint}
	}
	return reply, err
}

// Expect is Ask for a request that has one good reply.
func (c *Conn) Expect(request, want string) error {
	reply, err := c.Ask(request)
	if err == nil && reply != want {
		return &ReplyError{Reply: reply}
	}
	return err
}

// Each sends a request and visits the lines of the reply that come before END.
// After an error of visit the connection is out of step.
func (c *Conn) Each(request string, visit func(line string) error) error {
	line, err := c.Ask(request)
	for ; err == nil && line != "END"; line, err = c.Line() {
		if err := visit(line); err != nil {
			return err
		}
	}
	return err
}

// CheckWord refuses text that would not stay one word of a request. What names it in the error.
func CheckWord(what, text string) error {
	if text == "" || strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r == 0x7f }) {
		return fmt.Errorf("%s %q must be one word, without control characters", what, text)
	}
	return nil
}

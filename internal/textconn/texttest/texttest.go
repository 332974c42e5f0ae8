// Package texttest wraps a [textconn.Conn] for tests. Its methods fail the test
// on any error, and return a server's refusal like any other reply.
package texttest

import (
	"cmp"
	"context"
	"io"
	"net"
	"testing"

	"github.com/quiver-cache/quiver/internal/tests/wait"
	"github.com/quiver-cache/quiver/internal/textconn"
)

// Conn is a test's connection. The methods of the embedded Conn return their
// errors, for tests that expect one and for other goroutines.
type Conn struct {
	*textconn.Conn
	t testing.TB
}

// Dial connects without TLS or a login. The connection closes with the test.
func Dial(t testing.TB, address string) *Conn {
	t.Helper()
	return DialWith(t, textconn.Dialer{}, address)
}

// DialWith is Dial with TLS, a login or a timeout of the caller's.
func DialWith(t testing.TB, dialer textconn.Dialer, address string) *Conn {
	t.Helper()
	dialer.Timeout = cmp.Or(dialer.Timeout, wait.Timeout)
	// The test's own context would close the connection before cleanups that use it.
	conn, err := dialer.Dial(context.Background(), address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(conn.Close)
	return &Conn{conn, t}
}

// New takes over a socket that the test has opened. It closes with the test.
func New(t testing.TB, socket net.Conn) *Conn {
	conn := textconn.New(socket, wait.Timeout)
	t.Cleanup(conn.Close)
	return &Conn{conn, t}
}

// CloseWrite tells the server that nothing more will be sent.
func (c *Conn) CloseWrite() {
	_ = c.Socket().(interface{ CloseWrite() error }).CloseWrite() // The server may have closed first.
}

// Abort closes a TCP connection with a reset.
func (c *Conn) Abort() {
	_ = c.Socket().(interface{ SetLinger(int) error }).SetLinger(0)
	c.Close()
}

func (c *Conn) check(doing string, err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatalf("%.100q: %v", doing, err)
	}
}

// Send sends text as it is.
func (c *Conn) Send(text string) {
	c.t.Helper()
	_, err := io.WriteString(c, text)
	c.check(text, err)
}

// Line reads one line, without its end.
func (c *Conn) Line() string {
	c.t.Helper()
	line, err := c.Conn.Line()
	c.check("reading a line", err)
	return line
}

// Receive reads exactly the text given.
func (c *Conn) Receive(want string) {
	c.t.Helper()
	got := make([]byte, len(want))
	if n, err := io.ReadFull(c, got); string(got[:n]) != want {
		c.t.Fatalf("got %.200q (%d bytes, error %v), want %.200q", got[:n], n, err, want)
	}
}

// ReceiveEnd fails unless the server closes the connection without another byte.
func (c *Conn) ReceiveEnd() {
	c.t.Helper()
	if rest, err := io.ReadAll(c); len(rest) > 0 || err != nil {
		c.t.Fatalf("got %.200q and %v, want the end of the stream", rest, err)
	}
}

// Ask sends a request, adding its CRLF, and returns the first line of the reply.
func (c *Conn) Ask(request string) string {
	c.t.Helper()
	reply, err := c.Exchange(request)
	c.check(request, err)
	return reply
}

// Expect is Ask for a request whose reply is known.
func (c *Conn) Expect(request, want string) {
	c.t.Helper()
	if got := c.Ask(request); got != want {
		c.t.Fatalf("%s answered %.100q with %.200q, want %.200q", c.Addr, request, got, want)
	}
}

// Lines returns the lines of a reply that come before END. A refusal fails the test.
func (c *Conn) Lines(request string) (lines []string) {
	c.t.Helper()
	c.check(request, c.Each(request, func(line string) error {
		lines = append(lines, line)
		return nil
	}))
	return lines
}

// Stats returns a group of statistics, or the general ones.
func (c *Conn) Stats(group ...string) textconn.Stats {
	c.t.Helper()
	stats, err := c.Conn.Stats(group...)
	c.check("stats", err)
	return stats
}

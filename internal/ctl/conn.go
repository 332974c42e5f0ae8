package ctl

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"github.com/quiver-cache/quiver/internal/auth"
)

// maxLineBytes has room for the longest key, percent-encoded.
const maxLineBytes = 64 << 10

// Conn is a connection that has logged in. It is a buffered stream too, for data
// that is not in lines; each Read and Write has the whole timeout.
type Conn struct {
	// Server is the address as it was given.
	Server string

	socket  socket
	reader  *bufio.Reader
	release func() bool
}

type socket struct {
	net.Conn
	timeout time.Duration
}

func (s socket) Read(p []byte) (int, error) {
	_ = s.SetReadDeadline(time.Now().Add(s.timeout)) // It fails only when Read will.
	return s.Conn.Read(p)
}

func (s socket) Write(p []byte) (int, error) {
	_ = s.SetWriteDeadline(time.Now().Add(s.timeout))
	return s.Conn.Write(p)
}

// A ReplyError is a reply that refuses a request, or that makes no sense for it.
type ReplyError struct{ Reply string }

func (e *ReplyError) Error() string {
	message := fmt.Sprintf("the server answered %.200q", e.Reply)
	if e.Reply == "CLIENT_ERROR unauthenticated" {
		message += "; log in with --user"
	}
	return message
}

// Dial connects to o.Server. The end of ctx closes the connection.
func (o *Options) Dial(ctx context.Context) (*Conn, error) { return o.DialServer(ctx, o.Server) }

// DialServer is Dial for another server with the same settings.
func (o *Options) DialServer(ctx context.Context, server string) (*Conn, error) {
	if o.Timeout <= 0 {
		return nil, errors.New("--timeout must be positive")
	}
	token, err := o.loginToken()
	if err != nil {
		return nil, err
	}
	raw, err := o.open(ctx, server)
	if err != nil {
		return nil, err
	}
	c := &Conn{Server: server, socket: socket{raw, o.Timeout}}
	c.reader = bufio.NewReaderSize(c.socket, maxLineBytes)
	c.release = context.AfterFunc(ctx, func() { _ = raw.Close() })
	if token != "" {
		// A server that wants no login takes this for a store, so the item is born expired.
		if err := c.Expect(fmt.Sprintf("set quiverctl-login 0 -1 %d\r\n%s", len(token), token), "STORED"); err != nil {
			c.Close()
			if auth.IsPadded(o.Password) {
				err = fmt.Errorf("%w; %s", err, auth.Padded)
			}
			return nil, fmt.Errorf("logging in as %s: %w", o.User, err)
		}
	}
	return c, nil
}

func (o *Options) open(ctx context.Context, server string) (net.Conn, error) {
	config, err := o.tlsConfig()
	if err != nil {
		return nil, err
	}
	network, address := endpoint(server)
	dialer := &net.Dialer{Timeout: o.Timeout}
	if config == nil {
		return dialer.DialContext(ctx, network, address)
	}
	conn, err := (&tls.Dialer{NetDialer: dialer, Config: config}).DialContext(ctx, network, address)
	if err != nil {
		return nil, fmt.Errorf("connecting with TLS: %w", err)
	}
	return conn, nil
}

// Close closes the connection.
func (c *Conn) Close() {
	c.release()
	_ = c.socket.Close()
}

func (c *Conn) Read(p []byte) (int, error)  { return c.reader.Read(p) }
func (c *Conn) Write(p []byte) (int, error) { return c.socket.Write(p) }

// Line reads a line without its end. It does not look for refusals.
func (c *Conn) Line() (string, error) {
	line, err := c.reader.ReadSlice('\n')
	switch {
	case errors.Is(err, io.EOF):
		return "", fmt.Errorf("%s closed the connection; it may have stopped, or want TLS or the binary protocol", c.Server)
	case errors.Is(err, bufio.ErrBufferFull):
		return "", fmt.Errorf("%s sent a line of more than %d bytes", c.Server, maxLineBytes)
	case err != nil:
		return "", err
	}
	return strings.TrimSuffix(string(line[:len(line)-1]), "\r"), nil
}

// Ask sends a request, adding its CRLF, and returns the first line of the reply.
// Any of the protocol's three errors is a [ReplyError]. What a user has typed
// goes into a request only after [CheckWord].
func (c *Conn) Ask(request string) (string, error) {
	if _, err := io.WriteString(c, request+"\r\n"); err != nil {
		return "", err
	}
	reply, err := c.Line()
	switch word, _, _ := strings.Cut(reply, " "); strings.TrimSuffix(word, ":") {
	case "ERROR", "CLIENT_ERROR", "SERVER_ERROR":
		return "", &ReplyError{reply}
	}
	return reply, err
}

// Expect is Ask for a request that has one good reply.
func (c *Conn) Expect(request, want string) error {
	reply, err := c.Ask(request)
	if err == nil && reply != want {
		return &ReplyError{reply}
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

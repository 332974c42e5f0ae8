package stress

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"

	"github.com/quiver-cache/quiver/internal/tests/binarytest"
	"github.com/quiver-cache/quiver/internal/tests/wait"
	"github.com/quiver-cache/quiver/internal/textconn"
)

// A binary reply is written as its status, and after a success its extras in hex and its value.
const binaryOK, binaryMiss = "status 0\r\n", "status 1\r\n"

// session is a client's way to one server: a connection for each protocol, made on first use.
type session struct {
	addr         string
	text, binary *textconn.Conn
}

func (l *session) send(on **textconn.Conn, request string) error {
	if *on == nil {
		c, err := textconn.Dialer{Timeout: wait.Timeout}.Dial(context.Background(), l.addr)
		if err != nil {
			return err
		}
		*on = c
	}
	_, err := io.WriteString(*on, request)
	return err
}

// ask returns the whole reply to a request. In the text protocol it finds the end
// by a closing mn, so that a surplus byte is noticed as a missing one is.
func (l *session) ask(request string) (string, error) {
	if request[0] == 0x80 {
		return l.askBinary(request)
	}
	err := l.send(&l.text, request+"mn\r\n")
	var reply []byte
	for err == nil && !bytes.HasSuffix(reply, []byte("\nMN\r\n")) && string(reply) != "MN\r\n" {
		reply = slices.Grow(reply, 4<<10)
		var n int
		n, err = l.text.Read(reply[len(reply):cap(reply)])
		reply = reply[:len(reply)+n]
	}
	return strings.TrimSuffix(string(reply), "MN\r\n"), err
}

func (l *session) askBinary(request string) (string, error) {
	if err := l.send(&l.binary, request); err != nil {
		return "", err
	}
	p, err := binarytest.ReadReply(l.binary)
	if p.Status != 0 {
		p.Value = ""
	}
	return fmt.Sprintf("status %d\r\n%x%s", p.Status, p.Extras, p.Value), err
}

// hangUp resets the connections, which leaves no port waiting. The session can be used again.
func (l *session) hangUp() {
	for _, c := range []*textconn.Conn{l.text, l.binary} {
		if c != nil {
			_ = c.Socket().(*net.TCPConn).SetLinger(0)
			c.Close()
		}
	}
	l.text, l.binary = nil, nil
}

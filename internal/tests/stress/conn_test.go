package stress

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"github.com/quiver-cache/quiver/internal/tests/binarytest"
)

// patience bounds any wait. It is reached only when a test fails.
const patience = time.Minute

// A binary reply is written as its status, and after a success its extras in hex and its value.
const binaryOK, binaryMiss = "status 0\r\n", "status 1\r\n"

// link is a client's way to one server: a connection for each protocol, made on first use.
type link struct {
	addr         string
	text, binary *conn
}

type conn struct {
	*net.TCPConn
	in *bufio.Reader
}

func (l *link) send(on **conn, request string) error {
	if *on == nil {
		c, err := net.DialTimeout("tcp", l.addr, patience)
		if err != nil {
			return err
		}
		*on = &conn{c.(*net.TCPConn), bufio.NewReaderSize(c, 32<<10)}
	}
	if err := (*on).SetDeadline(time.Now().Add(patience)); err != nil {
		return err
	}
	_, err := io.WriteString(*on, request)
	return err
}

// ask returns the whole reply to a request. In the text protocol it finds the end
// by a closing mn, so that a surplus byte is noticed as a missing one is.
func (l *link) ask(request string) (string, error) {
	if request[0] == 0x80 {
		return l.askBinary(request)
	}
	err := l.send(&l.text, request+"mn\r\n")
	var reply strings.Builder
	for err == nil {
		var line string
		if line, err = l.text.in.ReadString('\n'); line == "MN\r\n" {
			break
		}
		reply.WriteString(line)
	}
	return reply.String(), err
}

func (l *link) askBinary(request string) (string, error) {
	if err := l.send(&l.binary, request); err != nil {
		return "", err
	}
	p, err := binarytest.ReadReply(l.binary.in)
	if p.Status != 0 {
		p.Value = ""
	}
	return fmt.Sprintf("status %d\r\n%x%s", p.Status, p.Extras, p.Value), err
}

// hangUp resets the connections, which leaves no port waiting. The link can be used again.
func (l *link) hangUp() {
	for _, c := range []*conn{l.text, l.binary} {
		if c != nil {
			_ = c.SetLinger(0)
			_ = c.Close()
		}
	}
	l.text, l.binary = nil, nil
}

package zookeeper

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"time"
)

// The answer to a handshake begins with three big-endian int32s: its length, a
// version, and the session timeout in ms.
const (
	answerHeadBytes = 12
	maxAnswerBytes  = 256
)

// handshakeConn checks the answer to the handshake before the library reads it.
// The library keeps the granted timeout to itself, waits nearly seven timeouts for
// a server that hangs, and allocates whatever length the answer claims.
type handshakeConn struct {
	net.Conn
	dialer *dialer
	reader *bufio.Reader
}

func (c *handshakeConn) Read(p []byte) (int, error) {
	if c.reader == nil {
		c.reader = bufio.NewReader(c.Conn)
		if err := c.checkAnswer(); err != nil {
			err = fmt.Errorf("handshake with %s: %w", c.RemoteAddr(), err)
			c.dialer.fail(err)
			return 0, err
		}
	}
	return c.reader.Read(p)
}

func (c *handshakeConn) checkAnswer() error {
	// The library takes two thirds of the timeout to notice a dead server. The last
	// third must allow for one more server that hangs.
	if err := c.SetReadDeadline(time.Now().Add(max(c.dialer.sessionTimeout()/6, time.Second))); err != nil {
		return err
	}
	head, err := c.reader.Peek(answerHeadBytes)
	if err != nil {
		return err
	}
	length, millis := binary.BigEndian.Uint32(head), int32(binary.BigEndian.Uint32(head[8:]))
	if length > maxAnswerBytes {
		return errors.New("the answer is not ZooKeeper's")
	}
	_, err = c.reader.Peek(4 + int(length))
	if err == nil && millis > 0 { // An expired session gets 0.
		c.dialer.setSessionTimeout(time.Duration(millis) * time.Millisecond)
	}
	return err
}

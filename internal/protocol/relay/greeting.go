package relay

import (
	"bytes"
	"strconv"

	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/security/auth"
)

const maxGreetingBytes = 256

// greet takes the line with which a node opens a connection.
func (c *Codec) greet() protocol.Step {
	s := c.session
	line, _, whole := bytes.Cut(s.In.Bytes(), []byte("\n"))
	if !whole && len(line) <= maxGreetingBytes {
		return protocol.NeedInput
	}
	words := bytes.Fields(line[:min(len(line), maxGreetingBytes)])
	switch {
	case !whole || len(words) != 4 || !s.CanWait():
		return c.refuse("CLIENT_ERROR bad command line format")
	case string(words[1]) != strconv.Itoa(protocol.PeerVersion):
		return c.refuse("SERVER_ERROR this node speaks to its peers in another version")
	case c.peers.Starting():
		return c.refuse(protocol.PeerStarting)
	case !c.peers.Admits(words[3]):
		return c.refuse("CLIENT_ERROR not a node of this cluster, or one with other logins")
	}
	s.In.Consume(len(line) + 1)
	s.Cache.Role = auth.Full
	if purpose, dialect, _ := bytes.Cut(words[2], []byte("/")); string(purpose) == protocol.Forwarding {
		if string(dialect) != s.Dialect.Name {
			return c.refuse("SERVER_ERROR this node has another --dialect")
		}
		s.Cache.Relayed, s.LocalFlushes = true, true
		s.Out.String("OK\r\n")
		return protocol.Relay
	}
	s.TakeOver = c.peers.Acceptor(string(words[2]))
	if s.TakeOver == nil {
		return c.refuse("SERVER_ERROR unknown purpose")
	}
	s.Out.String("OK\r\n")
	return protocol.Detach
}

func (c *Codec) refuse(line string) protocol.Step {
	c.session.Out.String(line + "\r\n")
	return c.session.HangUp(line)
}

package statemachine

import (
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/protocol/binary"
)

// speaksBinary tells the protocol from a client's first byte, unless its listener
// allows only one. That one's codec then deals with the other as with any nonsense.
func speaksBinary(allowed config.Protocol, first byte) bool {
	return allowed == config.Binary || allowed == config.AnyProtocol && first == binary.Magic
}

// chooseCodec picks the protocol for the life of a connection.
func (c *conn) chooseCodec(first byte) {
	if speaksBinary(c.allowed, first) {
		c.codec = &c.binary
	} else {
		c.codec = &c.text
	}
}

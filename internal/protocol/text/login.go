package text

import (
	"bytes"

	"github.com/quiver-cache/quiver/internal/protocol"
)

// maxLoginBytes bounds what a client can make the server hold before it has logged in.
const maxLoginBytes = 4096

// login serves a session that has no role yet. It may use sasl, or send a set whose
// value is a user, a space and a password; the key, flags and exptime mean nothing.
func (c *Codec) login(words [][]byte) protocol.Step {
	switch {
	case len(words) > 0 && string(words[0]) == "sasl":
		return c.SASL(words[1:])
	case len(words) == 1 && string(words[0]) == "version" && bytes.HasPrefix(c.in.Bytes(), []byte("sasl ")):
		// Arcus's Java client sends both commands in one write, and hangs up on an error.
		// A version that comes alone is refused: other clients ask it to learn whether to log in.
		return c.Reply("VERSION " + c.dialect.Version + crlf)
	case len(words) < 2 || string(words[0]) != "set":
		return c.Reply("CLIENT_ERROR unauthenticated\r\n")
	}
	size, ok := 0, len(words) >= 5
	if ok {
		size, ok = parseLength(words[4])
	}
	switch {
	case !ok:
		return c.Reply("CLIENT_ERROR bad command line format\r\n")
	case size > maxLoginBytes:
		return c.refuseData(size, "CLIENT_ERROR auth token too long\r\n")
	default:
		return c.receive(size, (*Codec).finishLogin)
	}
}

// finishLogin has always received its data, which fits a basic buffer.
func (c *Codec) finishLogin(bool) protocol.Step {
	token, ok := c.takeData()
	if !ok {
		return c.Reply("CLIENT_ERROR bad command line termination\r\n")
	}
	user, password, ok := bytes.Cut(token, []byte(" "))
	switch {
	case !ok:
		return c.Reply("CLIENT_ERROR bad authentication token format\r\n")
	case !c.session.Login(user, password):
		return c.Reply("CLIENT_ERROR authentication failure\r\n")
	default:
		return c.Reply("STORED\r\n")
	}
}

package binary

import (
	"bytes"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/protocol"
)

const (
	mechanism = "PLAIN"
	// maxLoginBytes bounds what a client can make the server hold before it has logged in.
	maxLoginBytes = 4096
)

func (c *Codec) noop(request) protocol.Step { return c.conclude(engine.OK, 0) }

func (c *Codec) version(request) protocol.Step { return c.answer(outcome{text: c.dialect.Version}) }

func (c *Codec) quit(request) protocol.Step {
	c.conclude(engine.OK, 0)
	return c.session.QuitCommand()
}

func (c *Codec) listMechanisms(request) protocol.Step { return c.answer(outcome{text: mechanism}) }

// login serves both steps of SASL. PLAIN has one message, which a client may
// send at once or when it is asked to continue.
func (c *Codec) login(r request) protocol.Step {
	switch {
	case string(r.key) != mechanism || r.valueBytes() > maxLoginBytes:
		c.session.Skip = r.valueBytes()
		return c.failLogin()
	case r.valueBytes() == 0:
		return c.answer(authContinue)
	}
	c.session.Buffered = int(r.valueBytes())
	return protocol.Receive
}

// finishLogin reads "identity NUL user NUL password". The identity to act as is
// ignored: the role is always the user's own.
func (c *Codec) finishLogin(received bool) protocol.Step {
	if !received {
		return c.failLogin()
	}
	message := c.in.Bytes()[:c.session.Buffered]
	c.in.Consume(len(message))
	_, message, _ = bytes.Cut(message, []byte{0})
	user, password, ok := bytes.Cut(message, []byte{0})
	switch {
	case !ok:
		return c.failLogin()
	case !c.session.Login(user, password):
		return c.answer(authFailure)
	default:
		return c.answer(outcome{text: "Authenticated"})
	}
}

func (c *Codec) failLogin() protocol.Step {
	c.session.FailLogin()
	return c.answer(authFailure)
}

package text

import (
	"context"
	"strconv"

	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/security/auth"
)

const (
	// maxSASLFailures is how many refusals close a connection.
	maxSASLFailures = 10
	// stepsPerHashing is what the hashes of one message or one tried key cost a turn.
	stepsPerHashing = 20

	replyNoLogins = "NOT_SUPPORTED\r\n"
	// wrongLogin is the reason for an unknown user too.
	wrongLogin = "authentication failure"
)

// saslLogin is a connection's progress through Arcus's login:
//
//	sasl auth SCRAM-SHA-256 <n>, the user and a nonce    SASL_CONTINUE <n>, the salt
//	sasl auth <n>, the client's proof                    SASL_CONTINUE <n>, the server's signature
//	sasl auth 0                                          SASL_OK
//
// The session has no role from the first of these until the last.
type saslLogin struct {
	// next takes the client's next message. It is nil between exchanges.
	next     func(c *Codec, message string) protocol.Step
	exchange *auth.Exchange
	// role is what the proof has earned.
	role     auth.Role
	failures int
}

// SASL runs the command of that name, before a login or after one.
func (c *Codec) SASL(args [][]byte) protocol.Step {
	switch {
	case len(args) == 1 && string(args[0]) == "mech":
		if c.session.Users == nil {
			return c.Reply(replyNoLogins)
		}
		return c.Reply("SASL_MECH " + auth.Mechanism + crlf)
	case (len(args) == 2 || len(args) == 3) && string(args[0]) == "auth":
		return c.saslAuth(args[1:len(args)-1], args[len(args)-1])
	default:
		return c.Reply(replyBadFormat)
	}
}

// saslAuth begins an exchange if there is a word for the mechanism, and otherwise continues one.
func (c *Codec) saslAuth(mechanism [][]byte, length []byte) protocol.Step {
	size, ok := parseLength(length)
	switch {
	case !ok:
		return c.Reply(replyBadFormat)
	case c.session.Users == nil:
		return c.refuseData(size, replyNoLogins)
	}
	c.LongReply()
	c.session.LogOut()
	if c.sasl == nil {
		c.sasl = new(saslLogin)
	}
	if len(mechanism) > 0 {
		c.sasl.next = (*Codec).saslStart
	}
	var reason string
	switch {
	case len(mechanism) > 0 && string(mechanism[0]) != auth.Mechanism:
		reason = "the only mechanism is " + auth.Mechanism
	case c.sasl.next == nil:
		reason = "no login is in progress"
	case size > maxLoginBytes:
		reason = "message too long"
	default:
		return c.receive(size, (*Codec).finishSASL)
	}
	c.skipData(size)
	return c.failSASL(reason)
}

func (c *Codec) finishSASL(received bool) protocol.Step {
	if !received {
		return c.failSASL("out of memory")
	}
	message, ok := c.takeData()
	if !ok {
		// The length was wrong, so nothing says where the next command begins.
		c.session.FailLogin()
		c.out.String(replyBadChunk)
		return c.session.HangUp("bad length of a SASL message")
	}
	return c.sasl.next(c, string(message))
}

// saslStart lets a client wait to be asked for its first message, as SASL allows.
func (c *Codec) saslStart(message string) protocol.Step {
	if message == "" {
		return c.continueSASL("", (*Codec).saslFirst)
	}
	return c.saslFirst(message)
}

func (c *Codec) saslFirst(message string) protocol.Step {
	c.cache.Charge(stepsPerHashing)
	exchange, challenge := c.session.Users.Begin(message)
	if exchange == nil {
		return c.failSASL("malformed message, or one that asks for channel binding")
	}
	c.sasl.exchange = exchange
	return c.continueSASL(challenge, (*Codec).saslProof)
}

func (c *Codec) saslProof(message string) protocol.Step {
	verdict := c.sasl.exchange.Check(message)
	c.cache.Charge(verdict.Tries * stepsPerHashing)
	switch {
	case verdict.Pending != nil:
		c.session.Stream = &keyWait{c, message, verdict.Pending, context.AfterFunc(verdict.Pending, c.session.Waker.Wake)}
		return protocol.Next
	case verdict.Role == auth.None:
		return c.failSASL(wrongLogin)
	}
	c.sasl.role = verdict.Role
	return c.continueSASL(verdict.Signature, (*Codec).saslLast)
}

func (c *Codec) saslLast(message string) protocol.Step {
	if message != "" {
		return c.failSASL("the last message must be empty")
	}
	// The client may have held this message back while its user was removed.
	if !c.session.Users.Allows(c.sasl.exchange.User, c.sasl.role) {
		return c.failSASL(wrongLogin)
	}
	c.session.CompleteLogin(c.sasl.exchange.User, c.sasl.role)
	c.sasl = nil
	return c.Reply("SASL_OK\r\n")
}

func (c *Codec) continueSASL(message string, next func(*Codec, string) protocol.Step) protocol.Step {
	c.sasl.next = next
	return c.Reply("SASL_CONTINUE " + strconv.Itoa(len(message)) + crlf + message + crlf)
}

// failSASL ends the exchange. The reason never quotes the client.
func (c *Codec) failSASL(reason string) protocol.Step {
	c.session.FailLogin()
	*c.sasl = saslLogin{failures: c.sasl.failures + 1}
	line := "AUTH_ERROR " + reason + crlf
	if c.sasl.failures < maxSASLFailures {
		return c.Reply(line)
	}
	c.out.String(line)
	return c.session.HangUp("too many failed logins")
}

// keyWait is the stream that parks a proof until the keys of new users have been derived.
type keyWait struct {
	codec      *Codec
	proof      string
	derived    context.Context
	cancelWake func() bool
}

func (w *keyWait) Step() protocol.Step {
	if w.derived.Err() == nil {
		return protocol.Park
	}
	w.codec.session.EndStream()
	return w.codec.saslProof(w.proof)
}

func (w *keyWait) Close() { w.cancelWake() }

package textconn

import (
	"fmt"
	"slices"
	"strings"
)

// unauthenticated is how memcached and Quiver answer a command before a login.
const unauthenticated = "CLIENT_ERROR unauthenticated"

// A Login logs a new connection in.
type Login struct {
	// Token is a user, a space and a password.
	Token string
	// Keys, unless nil, saves the next connection the work of deriving SCRAM's keys.
	Keys *KeyCache
	// Exchange and Line work as the methods of [Conn] do.
	Exchange func(request string) (string, error)
	Line     func() (string, error)
}

// Run logs in, if the server has logins. It uses SCRAM, which sends no password, unless
// the server has no sasl command. If SCRAM fails, nothing else is tried.
func (l Login) Run() error {
	if err := l.negotiate(); err != nil {
		user, _, _ := strings.Cut(l.Token, " ")
		return fmt.Errorf("logging in as %s: %w", user, err)
	}
	return nil
}

// negotiate begins with a harmless command. memcached's login looks like a set, so a
// server that wants none would store the password as an item.
func (l Login) negotiate() error {
	reply, err := l.Exchange("version")
	version, open := strings.CutPrefix(reply, "VERSION ")
	switch {
	case err != nil:
		return err
	case open && !isArcusWithSASL(version):
		return nil
	case !open && reply != unauthenticated:
		return &ReplyError{Reply: reply}
	}
	reply, err = l.Exchange("sasl mech")
	mechanisms, hasSASL := strings.CutPrefix(reply, "SASL_MECH ")
	switch {
	case err != nil:
		return err
	case hasSASL && slices.Contains(strings.Fields(mechanisms), mechanism):
		return l.scram()
	case open && (reply == "NOT_SUPPORTED" || strings.HasPrefix(reply, "ERROR")):
		return nil
	case !open && reply == unauthenticated:
		return l.expect(fmt.Sprintf("set login 0 0 %d\r\n%s", len(l.Token), l.Token), "STORED")
	default:
		return &ReplyError{Reply: reply}
	}
}

// isArcusWithSASL recognises Arcus 1.16 and later, and its replicating edition, which
// adds "-E". They give their version even to a client that has yet to log in.
func isArcusWithSASL(version string) bool {
	var major, minor int
	_, _ = fmt.Sscanf(version, "%d.%d", &major, &minor) // What does not parse is not Arcus.
	return major == 1 && minor >= 16 || strings.Contains(version, "-E")
}

func (l Login) expect(request, want string) error {
	reply, err := l.Exchange(request)
	if err == nil && reply != want {
		return &ReplyError{Reply: reply}
	}
	return err
}

package textconn

import (
	"fmt"
	"strings"
)

// unauthenticated is how memcached and Quiver answer any command before a login.
const unauthenticated = "CLIENT_ERROR unauthenticated"

// Login logs a new connection in, if the server asks for that. The token is a
// user, a space and a password, and exchange works as [Conn.Exchange] does.
//
// A login looks like a set, so a server that wants none would store the password
// as an item. A harmless command therefore goes first, and the password follows
// only if that command is refused for want of a login.
func Login(exchange func(request string) (string, error), token string) error {
	reply, err := exchange("version")
	if err == nil && reply == unauthenticated {
		reply, err = exchange(fmt.Sprintf("set login 0 0 %d\r\n%s", len(token), token))
	}
	if err == nil && reply != "STORED" && !strings.HasPrefix(reply, "VERSION ") {
		err = &ReplyError{Reply: reply}
	}
	if err != nil {
		user, _, _ := strings.Cut(token, " ")
		return fmt.Errorf("logging in as %s: %w", user, err)
	}
	return nil
}

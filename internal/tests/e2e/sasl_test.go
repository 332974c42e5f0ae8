package e2e

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/security/auth"
	"github.com/quiver-cache/quiver/internal/server"
	"github.com/quiver-cache/quiver/internal/tests/binarytest"
	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/tests/servertest"
	"github.com/quiver-cache/quiver/internal/textconn"
	"github.com/quiver-cache/quiver/internal/textconn/texttest"
)

func saslAuth(mechanism, message string) string {
	return fmt.Sprintf("sasl auth %s %d\r\n%s\r\n", mechanism, len(message), message)
}

// scramLogin logs an open connection in, even one that has a role, and returns what it has sent.
func scramLogin(c *texttest.Conn, token string) (sent string, err error) {
	exchange := func(request string) (string, error) {
		if request == "version" {
			return "CLIENT_ERROR unauthenticated", nil
		}
		sent += request
		return c.Exchange(request)
	}
	err = textconn.Login{Token: token, Exchange: exchange, Line: c.Conn.Line}.Run()
	return sent, err
}

func TestSASLStaysInStep(t *testing.T) {
	const (
		denied, badFormat = "CLIENT_ERROR unauthenticated\r\n", "CLIENT_ERROR bad command line format\r\n"
		mechanisms        = "SASL_MECH SCRAM-SHA-256\r\n"
		noLogin           = "AUTH_ERROR no login is in progress\r\n"
		malformed         = "AUTH_ERROR malformed message, or one that asks for channel binding\r\n"
		challenge         = "SASL_CONTINUE 63\r\nCHALLENGE\r\n"
	)
	random := regexp.MustCompile(`r=x\w{26},s=\S{24},i=4096`)
	begin := saslAuth(auth.Mechanism, "n,,n=admin,r=x")
	g := startGuarded(t)
	for _, tc := range []struct{ name, requests, want string }{
		{"the Java client's opening", "version\r\nsasl mech\r\n", "VERSION 1.6.45\r\n" + mechanisms},
		{"a version alone", "version\r\nversion\r\n", denied + denied},
		{"bad lines", "sasl\r\nsasl mech x\r\nsasl auth\r\nsasl auth -1\r\nsasl auth a b 1\r\n", strings.Repeat(badFormat, 5)},
		{"another mechanism", saslAuth("PLAIN", "get k\r\n") + "sasl mech\r\n", "AUTH_ERROR the only mechanism is SCRAM-SHA-256\r\n" + mechanisms},
		{"a step with no start", saslAuth("", "") + "get k\r\n", noLogin + denied},
		{"a long message", saslAuth(auth.Mechanism, strings.Repeat("\n", 100_000)) + "sasl mech\r\n", "AUTH_ERROR message too long\r\n" + mechanisms},
		{"nonsense", saslAuth(auth.Mechanism, "x") + saslAuth("", ""), malformed + noLogin},
		{"channel binding", saslAuth(auth.Mechanism, "p=tls-unique,,n=admin,r=x"), malformed},
		{"no first message", saslAuth(auth.Mechanism, "") + saslAuth("", "n,,n=nobody,r=x"), "SASL_CONTINUE 0\r\n\r\n" + challenge},
		{"no proof", begin + saslAuth("", "") + saslAuth("", "") + "get k\r\n", challenge + "AUTH_ERROR authentication failure\r\n" + noLogin + denied},
		{"a new start ends a login", textLogin("admin") + begin + "get k\r\n" + begin, "STORED\r\n" + challenge + denied + challenge},
		{"a wrong length closes", "sasl auth SCRAM-SHA-256 1\r\nxyz\r\nsasl mech\r\n", "CLIENT_ERROR bad data chunk\r\n"},
		{"ten failures close", strings.Repeat(saslAuth("", ""), 11), strings.Repeat(noLogin, 10)},
	} {
		if got := random.ReplaceAllString(g.say(tc.requests), "CHALLENGE"); got != tc.want {
			t.Errorf("%s: got %q, want %q", tc.name, got, tc.want)
		}
	}
}

func TestSASLWithoutLogins(t *testing.T) {
	for _, dialect := range []config.Dialect{config.Memcached, config.Arcus} {
		g := guarded{t: t, Server: servertest.Start(t, func(cfg *config.Config, _ *server.Options) { cfg.Dialect = dialect })}
		if got := g.say("sasl mech\r\n" + saslAuth(auth.Mechanism, "quit") + saslAuth("", "") + "get k\r\n"); got != strings.Repeat("NOT_SUPPORTED\r\n", 3)+"END\r\n" {
			t.Errorf("dialect %v: %q", dialect, got)
		}
	}
}

func TestSCRAMGivesTheUsersRole(t *testing.T) {
	c := servertest.Start(t, requireLogin(t)).Dial()
	for _, tc := range []struct{ token, failure, deletion string }{
		{"reader reader-secret", "", "CLIENT_ERROR permission denied"},
		{"admin reader-secret", "AUTH_ERROR authentication failure", "CLIENT_ERROR unauthenticated"},
		{"nobody reader-secret", "AUTH_ERROR authentication failure", "CLIENT_ERROR unauthenticated"},
		{"admin admin-secret", "", "NOT_FOUND"},
	} {
		sent, err := scramLogin(c, tc.token)
		if (err == nil) != (tc.failure == "") || err != nil && !strings.Contains(err.Error(), tc.failure) {
			t.Errorf("%s: error %v, want %q", tc.token, err, tc.failure)
		}
		if got := must.Get(c.Exchange("delete k")); got != tc.deletion || !strings.Contains(sent, ",p=") || strings.Contains(sent, "secret") {
			t.Errorf("%s: sent %q, and a delete gave %q", tc.token, sent, got)
		}
	}
	if stats := c.Stats(); stats.Get("auth_cmds") != "4" || stats.Get("auth_errors") != "2" {
		t.Errorf("%s logins and %s errors", stats.Get("auth_cmds"), stats.Get("auth_errors"))
	}
}

// The last of many new users most likely sends its proof before its keys have been derived.
func TestANewUserLogsInAtOnceAndStatsNameIt(t *testing.T) {
	var path string
	var users *auth.Users
	s := servertest.Start(t, func(cfg *config.Config, opts *server.Options) {
		requireLogin(t)(cfg, opts)
		path, users = cfg.AuthFile, opts.Users
	})
	plain, binary, newcomer := s.Dial(), s.Dial(), s.Dial()
	s.Dial() // This one never logs in.
	plain.Send(textLogin("admin"))
	must.Get(plain.Conn.Line())
	binary.Send(binarytest.Login("reader", "reader-secret").Request())
	must.Get(binarytest.ReadReply(binary))

	var file strings.Builder
	for i := range 20 {
		fmt.Fprintf(&file, "user%d:x\n", i)
	}
	must.Succeed(t, os.WriteFile(path, []byte(file.String()+"new\tone:x\n"), 0o600))
	must.Succeed(t, users.Reload())
	must.Get(scramLogin(newcomer, "new\tone x"))

	var names []string
	for name, value := range statsOf(t, plain, "conns") {
		if strings.HasSuffix(name, ":user") {
			names = append(names, value)
		}
	}
	slices.Sort(names)
	if want := []string{"admin", "new%09one", "reader"}; !slices.Equal(names, want) {
		t.Errorf("users %q, want %q", names, want)
	}
}

package e2e

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/security/auth"
	"github.com/quiver-cache/quiver/internal/server"
	"github.com/quiver-cache/quiver/internal/tests/binarytest"
	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/tests/servertest"
	"github.com/quiver-cache/quiver/internal/textconn"
	"github.com/quiver-cache/quiver/internal/textconn/texttest"
)

// startWithEditableUsers returns a server with the users of requireLogin, and a function that replaces them.
func startWithEditableUsers(t *testing.T) (s *servertest.Server, edit func(content string)) {
	var path string
	var users *auth.Users
	s = servertest.Start(t, func(cfg *config.Config, opts *server.Options) {
		requireLogin(t)(cfg, opts)
		path, users = cfg.AuthFile, opts.Users
	})
	return s, func(content string) {
		must.Succeed(t, os.WriteFile(path, []byte(content), 0o600))
		must.Succeed(t, users.Reload())
		s.Advance(time.Second)
	}
}

func TestAConnectionEndsWhenItsUserLosesTheRole(t *testing.T) {
	for name, tc := range map[string]struct {
		file       string
		adminStays bool
	}{
		"removed":       {"[read-only]\nreader:reader-secret", false},
		"commented out": {"#admin:admin-secret\n[read-only]\nreader:reader-secret", false},
		"demoted":       {"[read-only]\nadmin:admin-secret\nreader:reader-secret", false},
		"new passwords": {"admin:new\n[read-only]\nreader:new", true},
		"promoted":      {"admin:admin-secret\nreader:reader-secret", true},
	} {
		t.Run(name, func(t *testing.T) {
			s, edit := startWithEditableUsers(t)
			login := func(user string) *texttest.Conn {
				c := s.Dial()
				c.Send(textLogin(user))
				c.Receive("STORED\r\n")
				return c
			}
			reader, text, watcher, scram, binary := login("reader"), login("admin"), login("admin"), s.Dial(), s.Dial()
			watcher.Expect("watch deletions", "OK")
			must.Get(scramLogin(scram, "admin admin-secret"))
			expectStatus(t, binary, binarytest.Login("admin", "admin-secret"), 0)

			edit(tc.file)
			reader.Expect("delete k", "CLIENT_ERROR permission denied")
			if tc.adminStays {
				text.Expect("delete k", "NOT_FOUND")
				scram.Expect("delete k", "NOT_FOUND")
				expectStatus(t, binary, binarytest.Store(binarytest.Set, "k", "v"), 0)
				return
			}
			for _, c := range []*texttest.Conn{text, watcher, scram, binary} {
				c.ReceiveEnd()
			}
		})
	}
}

func TestAUserWhoIsRemovedDuringALoginCannotFinishIt(t *testing.T) {
	s, edit := startWithEditableUsers(t)
	c := s.Dial()
	exchange := func(request string) (string, error) {
		if strings.HasPrefix(request, "sasl auth 0") {
			edit("other:secret")
		}
		return c.Exchange(request)
	}
	if err := (textconn.Login{Token: "admin admin-secret", Exchange: exchange, Line: c.Conn.Line}).Run(); err == nil {
		t.Error("the login succeeded")
	}
	c.Expect("get k", "CLIENT_ERROR unauthenticated")
}

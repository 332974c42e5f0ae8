package text

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"testing"

	"github.com/quiver-cache/quiver/engine/simple"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/security/auth"
	"github.com/quiver-cache/quiver/internal/tests/must"
)

// FuzzSASL wants no input that lacks the password to gain a role.
func FuzzSASL(f *testing.F) {
	path := filepath.Join(f.TempDir(), "users")
	must.Succeed(f, os.WriteFile(path, []byte("ann:"+rand.Text()), 0o600))
	users := must.Get(auth.Load(path))
	// The rig cannot park, so the keys must be there first.
	exchange, _ := users.Begin("n,,n=ann,r=x")
	if pending := exchange.Check("").Pending; pending != nil {
		<-pending.Done()
	}
	f.Add([]byte("version\r\nsasl mech\r\nsasl auth SCRAM-SHA-256 12\r\nn,,n=ann,r=x\r\nsasl auth 13\r\nc=biws,r=x,p=\r\nsasl auth 0\r\n\r\n"))
	f.Add([]byte("sasl auth SCRAM-SHA-256 0\r\n\r\nsasl auth 0\r\n\r\nsasl auth PLAIN 1\r\nx\r\nsasl auth 5000\r\n"))
	f.Fuzz(func(t *testing.T, input []byte) {
		r := newRig(t, config.Memcached, simple.New)
		r.session.Users = users
		r.session.LogOut()
		r.feed(input)
		if r.session.LoggedIn() || r.session.User != "" {
			t.Errorf("logged in as %q: %q", r.session.User, r.output)
		}
		r.close()
	})
}

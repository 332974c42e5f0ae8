//go:build integration

package client

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/quiver-cache/quiver/internal/textconn/texttest"
)

func TestKeyValueCommandsOnMemcached(t *testing.T) {
	c := connect(t, Config{Servers: threeServers(t, "memcached", "-u", "root")})
	for _, tc := range commandTests {
		if tc.memcached {
			t.Run(tc.name, func(t *testing.T) { tc.run(t, c) })
		}
	}
	matches(t, c.LopInsert(t.Context(), "k", 0, nil, nil), ErrNotSupported, ErrNotExecuted)
	of(c.Get(t.Context(), strings.Repeat("k", 251))).fails(t, ErrInvalidKey)
}

func TestLoginToMemcached(t *testing.T) {
	users := filepath.Join(t.TempDir(), "users")
	if err := os.WriteFile(users, []byte("ann:secret\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	guarded := []string{realServer(t, "memcached", "-u", "root", "-Y", users)}
	matches(t, connect(t, Config{Servers: guarded, Username: "ann", Password: "secret"}).Ping(t.Context()), nil)
	matches(t, connect(t, Config{Servers: guarded, Username: "ann", Password: "wrong"}).Ping(t.Context()), ErrAuth)
	matches(t, connect(t, Config{Servers: guarded}).Ping(t.Context()), ErrAuth)

	open := realServer(t, "memcached", "-u", "root")
	matches(t, connect(t, Config{Servers: []string{open}, Username: "ann", Password: "secret"}).Ping(t.Context()), nil)
	same(t, texttest.Dial(t, open).Stats().Get("cmd_set"), "0")
}

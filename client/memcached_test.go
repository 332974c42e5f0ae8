//go:build integration

package client

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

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

func TestLeasesOnMemcached(t *testing.T) {
	addr := realServer(t, "memcached", "-u", "root")
	var major, minor, patch int
	_, err := fmt.Sscanf(texttest.Dial(t, addr).Ask("version"), "VERSION %d.%d.%d", &major, &minor, &patch)
	matches(t, err, nil)
	if slices.Compare([]int{major, minor, patch}, []int{1, 6, 27}) >= 0 {
		runLeaseTests(t, addr)
		return
	}
	c := connect(t, Config{Servers: []string{addr}})
	of(c.GetOrLoad(t.Context(), "k", patient, never(t))).fails(t, ErrNotSupported)
	valueOf(t, c, "k").fails(t, ErrNotFound)
	matches(t, c.Invalidate(t.Context(), "k", time.Minute), ErrNotSupported)
}

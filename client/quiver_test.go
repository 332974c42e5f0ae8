package client

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func quiver(t *testing.T, flags ...string) []string {
	t.Helper()
	binary, err := buildQuiver()
	if err != nil {
		t.Fatal(err)
	}
	return []string{realServer(t, append([]string{binary}, flags...)...)}
}

func TestQuiverInMemcachedsDialectHasCollectionsButShortKeys(t *testing.T) {
	c := connect(t, Config{Servers: quiver(t)})
	testPipeline(t, c)
	of(c.Get(t.Context(), strings.Repeat("k", 251))).fails(t, ErrInvalidKey)
}

func TestAReadOnlyUsersWritesLeaveTheConnectionInStep(t *testing.T) {
	users := filepath.Join(t.TempDir(), "users")
	if err := os.WriteFile(users, []byte("ann:secret\n[read-only]\nbob:secret\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	servers, ctx := quiver(t, "-Y", users), t.Context()
	matches(t, connect(t, Config{Servers: servers}).Ping(ctx), ErrAuth)
	matches(t, connect(t, Config{Servers: servers, Username: "ann", Password: "wrong"}).Ping(ctx), ErrAuth)
	ann := connect(t, Config{Servers: servers, Username: "ann", Password: "secret"})
	bob := connect(t, Config{Servers: servers, Username: "bob", Password: "secret", Connections: 1})
	matches(t, ann.Set(ctx, Item{Key: "k", Value: []byte("v")}), nil)

	rejected(t, bob.Set(ctx, Item{Key: "k", Value: []byte(awkward)}))
	valueOf(t, bob, "k").is(t, "v")
	p := bob.Pipeline().SopExist("s", nil).SopInsert("s", []byte(awkward), &CreateOptions{}).SopExist("s", nil)
	rejected(t, executes(t, p, "false,failed,not executed"))
	valueOf(t, bob, "k").is(t, "v")
}

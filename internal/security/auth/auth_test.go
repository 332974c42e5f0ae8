package auth

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/quiver-cache/quiver/internal/tests/must"
)

func write(t *testing.T, path, content string) string {
	t.Helper()
	must.Succeed(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func load(t *testing.T, content string) *Users {
	t.Helper()
	users, err := Load(write(t, filepath.Join(t.TempDir(), "users"), content))
	must.Succeed(t, err)
	return users
}

func TestVerify(t *testing.T) {
	const roles = "ann:one\n[read-only]\nbob:two\nann:three\n [FULL] \ncy:four\n"
	for _, c := range []struct {
		file, user, password string
		want                 Role
		warns                bool
	}{
		{file: roles, user: "ann", password: "one", want: Full},
		{file: roles, user: "bob", password: "two", want: ReadOnly},
		{file: roles, user: "ann", password: "three", want: ReadOnly},
		{file: roles, user: "cy", password: "four", want: Full},
		{file: roles, user: "ann", password: "two"},
		{file: roles, user: "ann", password: "on"},
		{file: roles, user: "an", password: "none"},
		{file: roles},
		{file: "a:b c:ro", user: "a", password: "b c:ro", want: Full},
		{file: "a:b c:ro", user: "a:b c", password: "ro"},
		{file: "[read-only]:x\na:b", user: "a", password: "b", want: Full},
		{file: "\ufeffa:b\r\n\r\n \t\r\nc:d\r\n", user: "a", password: "b", want: Full},
		{file: "a:b\rc:d\r", user: "c", password: "d", want: Full},
		{file: "  a :b\na:b", user: "a", password: "b", want: Full},
		{file: "#users\n# note:x\na:b", user: "# note", password: "x"},
		{file: "#a:b\nc:d", user: "#a", password: "b"},
		{file: " #a:b\nc:d", user: "a", password: "b"},
		{file: "a#:#b", user: "a#", password: "#b", want: Full},
		{file: "a:b ", user: "a", password: "b ", want: Full, warns: true},
		{file: "a:b ", user: "a", password: "b", warns: true},
	} {
		users := load(t, c.file)
		if got := users.Verify([]byte(c.user), []byte(c.password)); got != c.want {
			t.Errorf("file %q, login %q %q: role %d, want %d", c.file, c.user, c.password, got, c.want)
		}
		if got := users.Warnings(); (len(got) > 0) != c.warns {
			t.Errorf("file %q: warnings %q", c.file, got)
		}
	}
}

func TestAUserAtThisHostLogsInByThePlainName(t *testing.T) {
	for _, c := range []struct {
		file, host, user string
		want             Role
	}{
		{"shop@box:pw", "box", "shop", Full},
		{"shop@box:pw", "box", "shop@box", Full},
		{"shop@box:pw", "Box.example.com", "shop", Full},
		{"[read-only]\nshop@box.example.com:pw", "box", "shop", ReadOnly},
		{"shop@box:pw\n[read-only]\nshop:pw", "box", "shop", ReadOnly},
		{"shop@box:other", "box", "shop", None},
		{"shop@box:pw", "box", "shop@other", None},
		{"shop@other:pw", "box", "shop", None},
		{"shop@box.a:pw", "box.b", "shop", None},
		{"shop@:pw", "", "shop", None},
		{"@box:pw", "box", "", None},
	} {
		loaded, err := parse(c.file, c.host)
		must.Succeed(t, err)
		var users Users
		users.current.Store(loaded)
		if got := users.Verify([]byte(c.user), []byte("pw")); got != c.want {
			t.Errorf("file %q on %q, user %q: role %d, want %d", c.file, c.host, c.user, got, c.want)
		}
	}
}

func TestErrorsNameTheLineButNoSecret(t *testing.T) {
	var crowd strings.Builder
	for i := range maxLogins + 1 {
		fmt.Fprintf(&crowd, "u%d:hunter2\n", i)
	}
	for _, c := range []struct{ file, want string }{
		{"a:b\r\n\r\nhunter2", "line 3: want user:password"},
		{"[hunter2]\na:b", "line 1: want user:password"},
		{":hunter2", "line 1: the user name is empty"},
		{"hunter2:", "line 1: the password is empty"},
		{"a:hunter2\n[read-only]\na:hunter2", "line 3: an earlier line"},
		{"\n# nobody\n", "no user:password line"},
		{"a\x00:\x00hunter2", "Cyrus"},
		{"\xff\xfea\x00:\x00b\x00", "is in UTF-16;"},
		{"\xfe\xff\x00a\x00:\x00b", "is in UTF-16;"},
		{crowd.String(), "line 1025: more than"},
		{strings.Repeat("\n", maxFileBytes+1), "larger than"},
	} {
		_, err := Load(write(t, filepath.Join(t.TempDir(), "users"), c.file))
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("file %.40q: error %v, want %q and no secret", c.file, err, c.want)
		}
	}
}

func TestReloadIsAllOrNothing(t *testing.T) {
	users := load(t, "old:x")
	check := func(wantOld, wantNew Role) {
		t.Helper()
		gotOld, gotNew := users.Verify([]byte("old"), []byte("x")), users.Verify([]byte("new"), []byte("x"))
		if gotOld != wantOld || gotNew != wantNew {
			t.Fatalf("roles %d and %d, want %d and %d", gotOld, gotNew, wantOld, wantNew)
		}
	}
	write(t, users.path, "new:x\nbroken")
	if users.Reload() == nil {
		t.Fatal("a bad file was accepted")
	}
	check(Full, None)
	write(t, users.path, "new:x")
	must.Succeed(t, users.Reload())
	check(None, Full)
	write(t, users.path, "# new:x")
	if err := users.Reload(); err != nil || len(users.Warnings()) != 1 {
		t.Fatalf("removing the last user: error %v, warnings %q", err, users.Warnings())
	}
	check(None, None)
}

func TestVerifyAllocatesNothing(t *testing.T) {
	users := load(t, "a:b\nc:d")
	user, password := []byte("c"), make([]byte, 1000)
	if n := testing.AllocsPerRun(100, func() { users.Verify(user, password) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func FuzzParse(f *testing.F) {
	f.Add("a:b\r\n[read-only]\n# c\nd:e f")
	f.Fuzz(func(t *testing.T, content string) {
		loaded, err := parse(content, "host")
		if err != nil {
			return
		}
		var users Users
		users.current.Store(loaded)
		if len(loaded.logins) > 2*maxLogins || users.Verify(nil, nil) != None {
			t.Fatal("accepted too many users, or an empty one")
		}
	})
}

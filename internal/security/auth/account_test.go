package auth

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/quiver-cache/quiver/internal/tests/must"
)

func TestALoginFileAsPeopleTypeIt(t *testing.T) {
	const refused = ""
	for content, want := range map[string]string{
		"ann:a b":                         "ann a b",
		"\ufeffann:a b\r\n":               "ann a b",
		" \n\t\r\n ann :a b\n  \n":        "ann a b",
		"ann:a b \n":                      "ann a b ",
		"ann:a\nbob:b\n":                  refused,
		"ann\n":                           refused,
		" \n":                             refused,
		"ann:" + strings.Repeat("x", 5e3): refused,
	} {
		path := filepath.Join(t.TempDir(), "login")
		must.Succeed(t, os.WriteFile(path, []byte(content), 0o600))
		account, err := LoadAccount(path)
		if (err != nil) != (want == refused) || err == nil && account.Token() != want {
			t.Errorf("%.30q: %v, want %q", content, err, want)
		} else if err == nil && account.IsPadded() != strings.HasSuffix(want, " ") {
			t.Errorf("%q: padded is %v", content, account.IsPadded())
		}
	}
}

func TestALoginFileInUTF16IsNamedAsSuch(t *testing.T) {
	_, err := LoadAccount(write(t, filepath.Join(t.TempDir(), "login"), "\xff\xfea\x00:\x00b\x00"))
	if err == nil || !strings.Contains(err.Error(), "UTF-16") {
		t.Error(err)
	}
}

package auth

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/quiver-cache/quiver/internal/tests/must"
)

func TestAnEditIsReportedOnceItHasSettled(t *testing.T) {
	dir := t.TempDir()
	path := write(t, filepath.Join(dir, "users"), "a:1")
	w := Watch(path)
	polls := func(event string, err error, want ...bool) {
		t.Helper()
		must.Succeed(t, err)
		for i, edited := range want {
			if w.Edited() != edited {
				t.Fatalf("%s: poll %d should give %v", event, i, edited)
			}
		}
	}
	polls("no edit", nil, false, false)
	write(t, path, "a:ha")
	polls("half a write", nil, false)
	write(t, path, "a:half")
	polls("the rest", nil, false, true, false)
	polls("a rename of the same size", os.Rename(write(t, path+".new", "a:full"), path), false, true, false)
	polls("a removal", os.Remove(path), false, false, false)
	polls("a link", os.Symlink(write(t, path+".1", "a:1"), path), false, true, false)
	polls("another link", errors.Join(os.Remove(path), os.Symlink(write(t, path+".2", "a:2"), path)), false, true, false)
	polls("a device", errors.Join(os.Remove(path), os.Symlink(os.DevNull, path)), false, false, false)
}

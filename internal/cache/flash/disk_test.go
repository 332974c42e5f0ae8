package flash

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/quiver-cache/quiver/internal/tests/must"
)

func TestAFileIsPrivateLockedAndNotSomeoneElses(t *testing.T) {
	for content, ours := range map[string]bool{"": true, magic + "more": true, "x": false, "a letter that is longer than the magic": false} {
		path := filepath.Join(t.TempDir(), "file")
		must.Succeed(t, os.WriteFile(path, []byte(content), 0o644))
		disk, err := Open(path, false)
		if !ours {
			if mode := must.Get(os.Stat(path)).Mode(); !errors.Is(err, ErrForeign) || mode != 0o644 {
				t.Errorf("%q: %v, and the mode %v", content, err, mode)
			}
			disk, err = Open(path, true)
		}
		must.Succeed(t, err)
		if mode := must.Get(os.Stat(path)).Mode(); mode != 0o600 || string(must.Get(os.ReadFile(path))) != content {
			t.Errorf("%q: the mode is %v, or the contents have changed before the start", content, mode)
		}
		if _, err := Open(path, true); err == nil || !strings.Contains(err.Error(), "another server") {
			t.Errorf("a second open: %v", err)
		}
		must.Succeed(t, disk.Close())
	}
}

func TestOnlyARegularFileIsTaken(t *testing.T) {
	pipe := filepath.Join(t.TempDir(), "pipe")
	must.Succeed(t, unix.Mkfifo(pipe, 0o600))
	for _, path := range []string{pipe, t.TempDir(), filepath.Join(t.TempDir(), "absent", "file")} {
		if _, err := Open(path, true); err == nil || !strings.Contains(err.Error(), path) {
			t.Errorf("%s: %v", path, err)
		}
	}
}

func TestAReadFillsAnyNumberOfPieces(t *testing.T) {
	disk := must.Get(Open(filepath.Join(t.TempDir(), "file"), false))
	defer disk.Close()
	data := valueOf(0, 30_000)
	must.Get(disk.WriteAt(data, 100))
	got := make([]byte, len(data))
	pieces := append([][]byte{nil}, slices.Collect(slices.Chunk(got, 7))...)
	must.Succeed(t, disk.Read(pieces, 100, true))
	if !bytes.Equal(got, data) {
		t.Error("the bytes differ")
	}
	if err := disk.Read([][]byte{got}, 101, true); err == nil {
		t.Error("a read past the end succeeds")
	}
}

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/tests/quivertest"
	"github.com/quiver-cache/quiver/internal/textconn/texttest"
)

func TestFlashOutlastsAStopButNotACrash(t *testing.T) {
	t.Parallel()
	const count = 3000
	dir, value := t.TempDir(), strings.Repeat("v", 8000)
	flags := []string{"-m", "8", "--flash", filepath.Join(dir, "flash:64m"), "--snapshot", filepath.Join(dir, "snapshot")}
	hits := func(s *quivertest.Server) (hits int) {
		c := texttest.Dial(t, s.Addr)
		defer c.Close()
		for n := range count {
			if c.Ask(fmt.Sprintf("mg k%d v", n)) != "EN" {
				c.Receive(value + "\r\n")
				hits++
			}
		}
		return hits
	}
	s := quivertest.Start(t, flags...)
	c := texttest.Dial(t, s.Addr)
	for n := range count {
		c.Expect(fmt.Sprintf("ms k%d %d\r\n%s", n, len(value), value), "HD")
	}
	c.Expect("md k0", "HD")
	s.Stop()
	if size := must.Get(os.Stat(filepath.Join(dir, "snapshot"))).Size(); size > 8<<20 {
		t.Errorf("the snapshot has %d bytes", size)
	}

	s = quivertest.Start(t, flags...)
	if kept := hits(s); kept != count-1 {
		t.Errorf("%d items are kept", kept)
	}
	s.Kill()
	if kept := hits(quivertest.Start(t, flags...)); kept != 0 {
		t.Errorf("%d items are back after a crash", kept)
	}
}

func TestOnlyExtPathOverwritesOtherData(t *testing.T) {
	t.Parallel()
	path := quivertest.File(t, "a letter")
	refused := quivertest.Prepare(t, "-p", "-1", "--flash", path+":8m")
	refused.Launch()
	if code := refused.Wait(); code != 64 || !strings.Contains(refused.Log(), "not Quiver's") || string(must.Get(os.ReadFile(path))) != "a letter" {
		t.Errorf("exit code %d, and %s", code, refused.Log())
	}
	quivertest.Start(t, "-o", "ext_path="+path+":8m").Stop()
	quivertest.Start(t, "--flash", path+":8m").Stop()
}

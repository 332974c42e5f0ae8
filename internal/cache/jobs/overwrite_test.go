package jobs

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/record/recordtest"
	"github.com/quiver-cache/quiver/internal/tests/must"
)

const logLine = "12:00:00.000001 127.0.0.1 get k\n"

func TestADumpSparesOtherFilesUnderAnyName(t *testing.T) {
	for _, content := range []string{"\x89QUIVER\r\n\x1a\n", "app:secret\n", "1234\n", logLine, string(make([]byte, 1<<20))} {
		dir := t.TempDir()
		path := filepath.Join(dir, "file")
		must.Succeed(t, os.WriteFile(path, []byte(content), 0o600))
		must.Succeed(t, os.Symlink("file", dir+"/symbolic"))
		must.Succeed(t, os.Link(path, dir+"/hard"))
		r := newRunner(t, dir)
		for _, name := range []string{"file", "symbolic", "hard"} {
			if err := r.StartDump(AllPrefixes, name); err == nil || string(must.Get(os.ReadFile(path))) != content {
				t.Errorf("a dump to %s, which had %.20q: %v", name, content, err)
			}
		}
	}
}

func TestADumpReplacesAnEarlierOne(t *testing.T) {
	for _, key := range []string{"k", "a b\n\xff", strings.Repeat(" ", engine.MaxKeyBytes)} {
		dir, store := t.TempDir(), recordtest.New(t, "default")
		recordtest.Set(store.NewHandle(), key, "v", engine.Never)
		r := New(store, dir, zerolog.Nop(), time.Now)
		t.Cleanup(r.Stop)
		for i, prefix := range []string{AllPrefixes, "absent", AllPrefixes} {
			must.Succeed(t, r.StartDump(prefix, "keys"))
			<-r.dump.done
			if lines := strings.Count(string(must.Get(os.ReadFile(dir+"/keys"))), "\n"); lines != 2-i%2 {
				t.Errorf("%.20q: dump %d has %d lines", key, i, lines)
			}
		}
	}
}

// Two logs that start in the same second have the same name.
func TestACommandLogReplacesAnEarlierOne(t *testing.T) {
	dir := t.TempDir()
	must.Succeed(t, os.WriteFile(dir+"/log0.log", []byte(logLine), 0o600))
	l := &commandLog{Runner: newRunner(t, dir), status: CommandLogStatus{Stem: "log"}}
	must.Succeed(t, l.nextFile())
	must.Succeed(t, l.file.Close())
	if content := must.Get(os.ReadFile(dir + "/log0.log")); len(content) > 0 {
		t.Errorf("the log has %q", content)
	}
}

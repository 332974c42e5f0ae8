package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/quiver-cache/quiver/internal/ctl"
	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/tests/quivertest"
	"github.com/quiver-cache/quiver/internal/textconn/texttest"
)

// incomplete runs a transfer that must write its result, and then exit 4.
func (s shell) incomplete(args ...string) string {
	s.Helper()
	output, err := s.run(args...)
	if ctl.ExitCode(err) != 4 {
		s.Fatalf("%q: %v, want the exit code 4", args, err)
	}
	return output
}

func (s shell) decodeIncomplete(result *ctl.Restored, args ...string) {
	s.Helper()
	must.Succeed(s, json.Unmarshal([]byte(s.incomplete(append(args, "--json")...)), result))
}

func TestDumpAndRestoreMoveEveryItem(t *testing.T) {
	source, path := shellFor(t, quivertest.Start(t).Addr), filepath.Join(t.TempDir(), "dump")
	source.store("a", "b:1")
	source.send("set large 0 0 900000 noreply\r\n" + strings.Repeat("v", 900000) + "\r\n")
	source.prints("dump "+path, "items  3", "file   "+path)
	if info, err := os.Stat(path); err != nil || info.Mode() != 0o600 {
		t.Errorf("the file is %v, %v", info, err)
	}
	piped := quivertest.File(t, source.output("dump", "-"))

	address := quivertest.Start(t, "-I", "500k").Addr
	target := shellFor(t, address)
	target.store("own")
	for _, args := range [][]string{
		{"restore", path}, {"restore", piped}, {"restore", "--from", source.env["QUIVERCTL_SERVER"]},
		{"-s", source.env["QUIVERCTL_SERVER"], "dump", "--to", address},
	} {
		target.send("delete a noreply\r\ndelete b:1 noreply\r\n")
		var result ctl.Restored
		target.decodeIncomplete(&result, args...)
		if result != (ctl.Restored{Items: 2, Refused: 1}) {
			t.Errorf("%q: %+v", args, result)
		}
		target.prints("keys", "a", "b:1", "own")
	}
	target.output("set", "a", "new")
	target.output("set", "large", "new")
	for _, args := range [][]string{{"restore", path}, {"restore", "--from", source.env["QUIVERCTL_SERVER"]}} {
		target.output("delete", "b:1")
		target.prints(strings.Join(args, " ")+" --add-only", "items    1", "expired  0", "refused  0", "evicted  0", "kept     2")
		target.prints("get a", "new")
	}
	target.fails("needs --to", "dump", path, "--add-only")
	target.fails("need --from", "restore", path, "--from-tls")
	shellFor(t, quivertest.Start(t, "-e", path).Addr).prints("keys", "a", "b:1", "large")
}

func TestATransferSaysWhatAFullTargetEvictedOrRefused(t *testing.T) {
	const items = 4000
	from := quivertest.Start(t).Addr
	source, value := texttest.Dial(t, from), strings.Repeat("v", 8000)
	for i := range items {
		source.Send(fmt.Sprintf("set k%d 0 0 %d noreply\r\n%s\r\n", i, len(value), value))
	}
	source.Expect("mn", "MN")
	for _, flags := range [][]string{{"-m", "16"}, {"-m", "16", "-M"}} {
		to, evicts := quivertest.Start(t, flags...).Addr, len(flags) == 2
		target := texttest.Dial(t, to)
		for range 2 { // The second transfer must not count the evictions of the first.
			target.Expect("flush_all", "OK")
			var r ctl.Restored
			shellFor(t, from).decodeIncomplete(&r, "dump", "--to", to)
			kept := uint64(strings.Count(shellFor(t, to).output("keys"), "\n"))
			if r.Items+r.Refused != items || r.Items-r.Evicted != kept || kept == items {
				t.Errorf("%q: %+v, and the target has %d items", flags, r, kept)
			}
		}
		if output := shellFor(t, to).incomplete("restore", "--from", from); strings.Contains(output, to+" was full and evicted") != evicts {
			t.Errorf("%q:\n%s", flags, output)
		}
	}
}

func TestADamagedFileRestoresNothing(t *testing.T) {
	s := shellFor(t, quivertest.Start(t).Addr)
	s.store("a")
	s.send("set large 0 0 200000 noreply\r\n" + strings.Repeat("v", 200000) + "\r\n")
	whole := s.output("dump", "-")
	s.send("flush_all noreply\r\n")
	s.fails("cut short", "restore", quivertest.File(t, whole[:len(whole)-1]))
	s.fails("follows its end", "restore", quivertest.File(t, whole+whole))
	s.fails("not a Quiver snapshot", "restore", quivertest.File(t, "set a 0 0 1\r\nv\r\n"))
	s.fails("usage", "restore")
	s.fails("usage", "dump", "file", "--to", "127.0.0.1:1")
	s.prints("keys")
}

func TestTransfersObeyTLSRolesAndTheBanOnDumps(t *testing.T) {
	cert, key := quivertest.Certificate(t)
	secure := []string{"-Y", quivertest.File(t, "admin:a\n[read-only]\nreader:r\n"), "-Z", "-o", "ssl_chain_cert=" + cert + ",ssl_key=" + key}
	as := func(user string, flags ...string) shell {
		s := shellFor(t, quivertest.Start(t, append(flags, secure...)...).Addr)
		maps.Copy(s.env, map[string]string{"QUIVERCTL_TLS_CA": cert, "QUIVERCTL_USER": user, "QUIVERCTL_PASSWORD": user[:1]})
		return s
	}
	path := filepath.Join(t.TempDir(), "dump")
	admin, reader, banned := as("admin"), as("reader"), as("admin", "--disable-dumping")
	admin.output("dump", path)
	reader.fails("permission denied", "dump", path)
	reader.fails("permission denied", "restore", path)
	banned.fails("not allowed", "dump", path)
	banned.output("restore", path) // Which also shows that a failed dump leaves the file alone.
	admin.env["QUIVERCTL_USER"], admin.env["QUIVERCTL_PASSWORD"] = "", ""
	admin.fails("unauthenticated", "dump", path)
}

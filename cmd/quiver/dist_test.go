//go:build integration

package main

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/quiver-cache/quiver/internal/tests/must"
)

func runIn(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s", program, args, err, output)
	}
	return strings.TrimSpace(string(output))
}

func TestEachWayOfInstallingGivesAServer(t *testing.T) {
	const version, arch = "1.2.3-rc1", runtime.GOARCH
	dir := t.TempDir()
	runIn(t, "../..", "make", "install", "dist", "VERSION="+version, "ARCHES="+arch, "BIN="+dir+"/bin", "DIST="+dir, "PREFIX="+dir+"/a prefix")
	runIn(t, dir, "sha256sum", "--check", "SHA256SUMS")

	tarball, deb := "quiver-"+version+"-linux-"+arch, "quiver_1.2.3~rc1_"+arch+".deb"
	runIn(t, dir, "tar", "-xf", tarball+".tar.gz")
	runIn(t, dir, "dpkg-deb", "--extract", deb, "root")
	if got := runIn(t, dir, "dpkg-deb", "--field", deb, "Version"); got != "1.2.3~rc1" {
		t.Errorf("the package has version %s", got)
	}
	const unit = "/root/usr/lib/systemd/system/quiver.service"
	for _, setting := range []string{`ExecStart=(\S+)`, `EnvironmentFile=-(\S+)`} {
		must.Get(os.Stat(dir + "/root" + find(t, dir+unit, setting)))
	}

	for _, prefix := range []string{"a prefix", tarball, "root/usr"} {
		t.Run(prefix, func(t *testing.T) { checkInstallation(t, filepath.Join(dir, prefix), version) })
	}
}

func checkInstallation(t *testing.T, prefix, version string) {
	if pages := must.Get(filepath.Glob(prefix + "/share/man/man1/quiver.1*")); len(pages) != 1 {
		t.Errorf("manual pages: %v", pages)
	}
	for _, command := range []string{"quiver", "quiverctl"} {
		path := prefix + "/bin/" + command
		if got := runIn(t, prefix, path, "--version"); got != command+" "+version {
			t.Errorf("%s --version: %s", command, got)
		}
		binary := must.Get(elf.Open(path))
		if slices.ContainsFunc(binary.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
			t.Errorf("%s is not static", command)
		}
		must.Succeed(t, binary.Close())
	}
	q := prepare(t, "-p", "-1")
	q.Path = prefix + "/bin/quiver"
	q.start().expect("set user:1 0 0 1\r\nv", "STORED")
	if got := runIn(t, prefix, prefix+"/bin/quiverctl", "--server", q.Addr, "keys"); got != "user:1" {
		t.Errorf("quiverctl keys: %s", got)
	}
}

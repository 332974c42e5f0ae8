//go:build integration

package main

import (
	"debug/buildinfo"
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
	for _, prefix := range []string{tarball, "root/usr"} {
		checkNotices(t, filepath.Join(dir, prefix))
	}
}

// checkNotices compares the notices with what the linker says is in each program.
func checkNotices(t *testing.T, prefix string) {
	notices := string(must.Get(os.ReadFile(prefix + "/share/doc/quiver/third-party-notices.txt")))
	for _, program := range must.Get(os.ReadDir(prefix + "/bin")) {
		info := must.Get(buildinfo.ReadFile(prefix + "/bin/" + program.Name()))
		parts := []string{"Go " + info.GoVersion}
		for _, module := range info.Deps {
			parts = append(parts, module.Path+" "+module.Version)
		}
		for _, part := range parts {
			if !strings.Contains(notices, "= "+part+": ") {
				t.Errorf("%s has %s, without its notice", program.Name(), part)
			}
		}
	}
}

func checkInstallation(t *testing.T, prefix, version string) {
	for _, pattern := range []string{
		"man/man1/quiver.1*", "man/man1/quiverctl.1*", "man/man1/quiverctl-keys.1*", "zsh/*/_quiverctl", "fish/*/quiverctl.fish",
	} {
		if files := must.Get(filepath.Glob(prefix + "/share/" + pattern)); len(files) != 1 {
			t.Errorf("%s: %v", pattern, files)
		}
	}
	runIn(t, prefix, "bash", "-c", "source share/bash-completion/completions/quiverctl && complete -p quiverctl")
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

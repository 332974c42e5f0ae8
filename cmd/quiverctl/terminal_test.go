//go:build integration

package main

import (
	"net"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/quiver-cache/quiver/internal/tests/quivertest"
	"github.com/quiver-cache/quiver/internal/tests/wait"
)

func TestTopInATerminalResizesReconnectsAndRestores(t *testing.T) {
	server := quivertest.Start(t)
	shellFor(t, server.Addr).store("user:1")
	socket := filepath.Join(t.TempDir(), "tmux")
	tmux := func(args ...string) string {
		t.Helper()
		output, err := exec.Command("tmux", append([]string{"-u", "-f", "/dev/null", "-S", socket}, args...)...).CombinedOutput()
		if err != nil {
			t.Fatalf("tmux %q: %v\n%s", args, err, output)
		}
		return string(output)
	}
	var screen string
	defer func() { t.Log("the last screen:\n" + screen) }()
	shows := func(pattern string) {
		t.Helper()
		want := regexp.MustCompile(pattern)
		wait.Until(t, "the screen matches "+pattern, func() bool {
			screen = tmux("capture-pane", "-p")
			return want.MatchString(screen)
		})
	}

	tmux("new-session", "-d", "-x", "100", "-y", "30", "sh", "-c",
		`echo before; mode=$(stty -g); "$0" top -i 50ms -s "$1"; echo exit $?; [ "$mode" = "$(stty -g)" ] && echo restored; read line`,
		quivertest.Binary(t, "quiverctl"), server.Addr)
	defer tmux("kill-session")
	shows(`HOT KEY.*PREFIX.*\n.*user +1 `)
	tmux("resize-window", "-x", "50", "-y", "24")
	shows(`\nPREFIX +ITEMS +SIZE\nuser +1 `)

	server.Stop()
	shows(`(?s)user.*STALE`)
	_, port, _ := net.SplitHostPort(server.Addr)
	quivertest.Start(t, "-p", port)
	shows(`(?s)items +0 .*q quits`)

	tmux("send-keys", "q")
	shows(`^before\nexit 0\nrestored\n`)
}

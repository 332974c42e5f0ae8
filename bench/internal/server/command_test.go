package server

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/kballard/go-shellquote"

	"github.com/quiver-cache/quiver/internal/tests/must"
)

func TestCommandLines(t *testing.T) {
	self := shellquote.Join(os.Args[0])
	commands, err := ParseCommands([]string{self + " -o a=b", "x=" + self + " 'a b' --at={host}:{port} {memory}mb", "x=" + self + " {port}"})
	must.Succeed(t, err)
	for i, want := range []string{
		"server.test|-o|a=b|-l|127.0.0.1|-p|9|-U|0|-t|2|-m|64|-c|10272",
		"x|a b|--at=127.0.0.1:9|64mb",
		"x-2|9",
	} {
		words := commands[i].expand(9, Settings{Threads: 2, MiB: 64, Connections: 10_000})
		if got := commands[i].Name + "|" + strings.Join(words[1:], "|"); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestCPULists(t *testing.T) {
	var cpus CPUs
	if err := cpus.Set("8, 0-2,1"); err != nil || !slices.Equal(cpus, CPUs{0, 1, 2, 8}) {
		t.Errorf("got %v, %v", cpus, err)
	}
	for _, bad := range []string{"", "-1", "3-1", "1,", "a", "0-99999"} {
		if cpus.Set(bad) == nil {
			t.Errorf("accepted %q", bad)
		}
	}
}

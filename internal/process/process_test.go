package process

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/quiver-cache/quiver/internal/tests/must"
)

func TestExitCodeSurvivesWrapping(t *testing.T) {
	plain := errors.New("plain")
	for want, err := range map[int]error{
		0:           nil,
		ExitFailure: plain,
		ExitUsage:   fmt.Errorf("outer: %w", WithExitCode(ExitUsage, plain)),
		ExitNoUser:  BecomeUser("no such user"),
	} {
		if got := ExitCode(err); got != want {
			t.Errorf("%v: code %d, want %d", err, got, want)
		}
	}
}

func TestASuccessorsPIDFileIsLeftAlone(t *testing.T) {
	path := filepath.Join(t.TempDir(), "pid")
	must.Succeed(t, errors.Join(os.WriteFile(path, []byte("0\n"), 0o600), RemovePIDFile(path)))
	if _, err := os.Stat(path); err != nil {
		t.Fatal(err)
	}
	must.Succeed(t, errors.Join(WritePIDFile(path), RemovePIDFile(path), RemovePIDFile(path)))
	if left, err := os.ReadDir(filepath.Dir(path)); err != nil || len(left) > 0 {
		t.Errorf("left behind %v: %v", left, err)
	}
}

func TestOnlyARegularFileIsReplaced(t *testing.T) {
	link := filepath.Join(t.TempDir(), "link")
	must.Succeed(t, os.Symlink("target", link))
	if WritePIDFile(link) == nil {
		t.Error("wrote to a symbolic link")
	}
}

func TestPortFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "ports")
	err := WritePortFile(path, []net.Addr{
		&net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 1},
		&net.UDPAddr{IP: net.IPv6loopback, Port: 2},
		&net.UnixAddr{Name: "socket"},
	})
	must.Succeed(t, err)
	if got, err := os.ReadFile(path); string(got) != "TCP INET: 1\nUDP INET6: 2\n" {
		t.Errorf("file %q: %v", got, err)
	}
}

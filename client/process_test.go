package client

import (
	"errors"
	"log"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/quiver-cache/quiver/internal/tests/quivertest"
)

// serverVariable may hold the command line of a server to test in place of
// Quiver. It must speak the Arcus dialect, and take -l and -p.
const serverVariable = "QUIVER_TEST_SERVER"

func TestMain(m *testing.M) {
	if addr := os.Getenv(callersVariable); addr == "" {
		quivertest.Main(m)
	} else if err := runCallers(addr); err != nil {
		log.Fatal(err)
	}
}

func buildQuiver() (string, error) { return quivertest.Build("quiver") }

// startServer runs command on a free loopback port. With no command it runs
// Quiver in the Arcus dialect.
func startServer(command ...string) (addr string, stop func(), err error) {
	if len(command) == 0 {
		command = strings.Fields(os.Getenv(serverVariable))
	}
	if len(command) == 0 {
		binary, err := buildQuiver()
		if err != nil {
			return "", nil, err
		}
		command = []string{binary, "--dialect", "arcus"}
	}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", nil, err
	}
	addr = l.Addr().String()
	l.Close()
	_, port, _ := net.SplitHostPort(addr)
	cmd := exec.Command(command[0], append(command[1:], "-l", "127.0.0.1", "-p", port)...)
	var output strings.Builder
	cmd.Stdout, cmd.Stderr = &output, &output
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return "", nil, err
	}
	stop = func() { _, _ = cmd.Process.Kill(), cmd.Wait() }
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		if c, err := net.Dial("tcp", addr); err == nil {
			return addr, stop, c.Close()
		}
	}
	stop()
	return "", nil, errors.New("the server did not listen:\n" + output.String())
}

func realServer(t testing.TB, command ...string) string {
	t.Helper()
	addr, stop, err := startServer(command...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(stop)
	return addr
}

func testingAnotherServer() bool { return os.Getenv(serverVariable) != "" }

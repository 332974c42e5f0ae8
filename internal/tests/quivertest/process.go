package quivertest

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/tests/wait"
)

// Server is a quiver process. Unless the test has ended it, it gets SIGTERM when
// the test ends, and must then exit 0.
type Server struct {
	// Cmd may be changed before Start. Its Dir is a fresh directory that any user
	// may write, and its Env has nothing of the test's.
	*exec.Cmd
	// Addr is the first address that the server listens on, once it has started.
	Addr string

	t       testing.TB
	logPath string
	exited  chan struct{}
	ended   bool
}

// Start runs a server with two workers on a free loopback port, and returns once
// it is ready. The flags follow those settings, so they can replace them.
func Start(t testing.TB, flags ...string) *Server {
	t.Helper()
	return Prepare(t, append([]string{"-p", "-1", "-t", "2"}, flags...)...).Start()
}

// Prepare returns a server with exactly these arguments, not yet started.
func Prepare(t testing.TB, args ...string) *Server {
	t.Helper()
	// Not t.TempDir: the user of -u must be able to enter, and socket paths must be short.
	dir, err := os.MkdirTemp("", "quiver")
	must.Succeed(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	must.Succeed(t, os.Chmod(dir, 0o777))
	cmd := exec.Command(Binary(t, "quiver"), args...)
	cmd.Dir, cmd.Env = dir, []string{"GORACE=halt_on_error=1 atexit_sleep_ms=0"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return &Server{Cmd: cmd, t: t, logPath: filepath.Join(dir, "quiver.log"), exited: make(chan struct{})}
}

// Start returns once the server is ready.
func (s *Server) Start() *Server {
	s.t.Helper()
	s.Launch()
	var ready struct{ Listen []string }
	must.Succeed(s.t, json.Unmarshal([]byte(s.AwaitLog(`"ready"`)), &ready))
	_, s.Addr, _ = strings.Cut(ready.Listen[0], " ")
	return s
}

// Launch starts the process and does not wait for it to be ready.
func (s *Server) Launch() {
	s.t.Helper()
	log, err := os.Create(s.logPath)
	must.Succeed(s.t, err)
	defer log.Close()
	s.Stdout, s.Stderr = log, log
	must.Succeed(s.t, s.Cmd.Start())
	go func() {
		_ = s.Cmd.Wait() // ProcessState has the outcome.
		close(s.exited)
	}()
	s.t.Cleanup(func() {
		if !s.ended {
			s.Stop()
		}
		if s.t.Failed() {
			s.t.Logf("the log of %q:\n%s", s.Args[1:], s.Log())
		}
	})
}

// Log returns what the server has written so far.
func (s *Server) Log() string {
	s.t.Helper()
	log, err := os.ReadFile(s.logPath)
	must.Succeed(s.t, err)
	return string(log)
}

// AwaitLog waits for a line of the log that contains text, and returns the first.
func (s *Server) AwaitLog(text string) string {
	s.t.Helper()
	deadline := time.After(wait.Timeout)
	for over := false; ; {
		for line := range strings.Lines(s.Log()) {
			if strings.Contains(line, text) && strings.HasSuffix(line, "\n") {
				return line
			}
		}
		if over {
			s.t.Fatalf("the log has no line with %s", text)
		}
		select {
		case <-s.exited:
			over = true
		case <-deadline:
			over = true
		case <-time.After(5 * time.Millisecond):
		}
	}
}

// Wait waits for the server to end and returns its exit code, or -1 after a signal.
func (s *Server) Wait() int {
	s.t.Helper()
	s.ended = true
	select {
	case <-s.exited:
	case <-time.After(wait.Timeout):
		s.t.Error("the server did not exit")
		s.Kill()
	}
	return s.ProcessState.ExitCode()
}

// Exited reports whether the server has ended, and does not wait.
func (s *Server) Exited() bool {
	select {
	case <-s.exited:
		return true
	default:
		return false
	}
}

// Stop sends SIGTERM, and fails the test unless the server exits 0.
func (s *Server) Stop() {
	s.t.Helper()
	_ = s.Process.Signal(syscall.SIGCONT) // The test may have paused it, or it may have crashed.
	_ = s.Process.Signal(syscall.SIGTERM)
	if s.Wait() != 0 {
		s.t.Errorf("the server ended with %v", s.ProcessState)
	}
}

// Kill ends the server as a crash would.
func (s *Server) Kill() {
	s.ended = true
	_ = s.Process.Kill() // It may have exited already.
	<-s.exited
}

package process

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// A Go program cannot fork, so -d starts the program again. The variable tells
// the copy that it is the daemon, and that its parent waits on readyFD.
const (
	daemonVariable = "_QUIVER_DAEMON"
	readyFD        = 3
)

// IsDaemon reports whether StartDaemon started this process.
func IsDaemon() bool {
	return os.Getenv(daemonVariable) != ""
}

// StartDaemon starts this program again in a session of its own, and returns 0
// once it has called Detach. If it exits first, the result is its exit code; it
// has then said why on the standard error that the two share.
func StartDaemon() (exitCode int, err error) {
	program, err := os.Executable()
	if err != nil {
		return 0, err
	}
	ready, readyWriter, err := os.Pipe()
	if err != nil {
		return 0, err
	}
	defer ready.Close()
	child := &exec.Cmd{
		Path:        program,
		Args:        os.Args,
		Env:         append(os.Environ(), daemonVariable+"=1"),
		Stderr:      os.Stderr,
		ExtraFiles:  []*os.File{readyWriter},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	err = child.Start()
	readyWriter.Close()
	if err != nil {
		return 0, err
	}
	if n, _ := ready.Read(make([]byte, 1)); n == 1 {
		return 0, nil
	}
	_ = child.Wait() // ProcessState has the outcome.
	if code := child.ProcessState.ExitCode(); code > 0 {
		return code, nil
	}
	return 0, fmt.Errorf("the daemon ended before it listened: %s", child.ProcessState)
}

// Detach lets the parent of a daemon exit. Unless keepStderr, it first lets go
// of standard error, whose reader would otherwise wait for the daemon to end.
func Detach(keepStderr bool) error {
	ready := os.NewFile(readyFD, "the pipe to the parent")
	defer ready.Close()
	if !keepStderr {
		// StartDaemon made standard output the null device.
		if err := unix.Dup3(unix.Stdout, unix.Stderr, 0); err != nil {
			return fmt.Errorf("closing standard error: %w", err)
		}
	}
	_, err := ready.Write([]byte{1})
	return err
}

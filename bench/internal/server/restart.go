package server

import (
	"fmt"
	"slices"
	"syscall"
	"time"
)

// With returns the command with more words at its end.
func (c Command) With(words ...string) Command {
	c.words = slices.Concat(c.words, words)
	return c
}

// Terminate asks the server to stop, and waits until it has ended well.
func (p *Process) Terminate(timeout time.Duration) error {
	if err := p.cmd.Process.Signal(syscall.SIGTERM); err != nil {
		return err
	}
	select {
	case <-p.ended:
	case <-time.After(timeout):
		return fmt.Errorf("still running %v after SIGTERM", timeout)
	}
	if !p.cmd.ProcessState.Success() {
		return p.exitError()
	}
	return nil
}

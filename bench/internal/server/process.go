package server

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/quiver-cache/quiver/bench/internal/load"
)

// A Process is a running server. Its owner must call Stop.
type Process struct {
	load.Target
	Name string

	cmd    *exec.Cmd
	output tail          // Read only once ended is closed.
	ended  chan struct{} // Closed once the process has been reaped.
	kill   context.CancelFunc
}

// FreeAddress returns a loopback address on which nothing listened a moment ago.
func FreeAddress() (netip.AddrPort, error) {
	listener, err := net.Listen("tcp", host+":0")
	if err != nil {
		return netip.AddrPort{}, err
	}
	defer listener.Close()
	return netip.ParseAddrPort(listener.Addr().String())
}

// Start runs the command on a free loopback port, and waits until it answers.
func (c Command) Start(ctx context.Context, s Settings, timeout time.Duration) (_ *Process, err error) {
	address := s.Address
	if !address.IsValid() {
		if address, err = FreeAddress(); err != nil {
			return nil, err
		}
	}

	words := c.expand(int(address.Port()), s)
	life, kill := context.WithCancel(ctx)
	p := &Process{
		Target: load.Target{Address: address.String(), Timeout: timeout}, Name: c.Name,
		cmd: exec.CommandContext(life, words[0], words[1:]...), ended: make(chan struct{}), kill: kill,
	}
	p.cmd.Stdout, p.cmd.Stderr, p.cmd.WaitDelay = &p.output, &p.output, time.Second
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	p.cmd.Cancel = func() error { return unix.Kill(-p.cmd.Process.Pid, unix.SIGKILL) }

	started := make(chan error)
	go p.parent(s.CPUs, started)
	err = <-started
	if err == nil {
		err = p.awaitReady(ctx)
	}
	if err != nil {
		p.Stop()
		return nil, fmt.Errorf("%s: %w", c.Name, err)
	}
	return p, nil
}

// parent keeps a thread for the child's whole life, because the child inherits
// that thread's CPUs and is killed when it ends. The thread is never reused.
func (p *Process) parent(cpus CPUs, started chan<- error) {
	defer close(p.ended)
	runtime.LockOSThread()
	err := cpus.pinThread(0)
	if err == nil {
		err = p.cmd.Start()
	}
	started <- err
	if err == nil {
		_ = p.cmd.Wait() // ProcessState keeps the outcome.
	}
}

func (p *Process) awaitReady(ctx context.Context) error {
	limited, cancel := context.WithTimeout(ctx, p.Timeout)
	defer cancel()
	for p.Ping(limited) != nil {
		select {
		case <-p.ended:
			return p.exitError()
		case <-limited.Done():
			return fmt.Errorf("no answer on %s within %v", p.Address, p.Timeout)
		case <-time.After(10 * time.Millisecond):
		}
	}
	return nil
}

func (p *Process) exitError() error {
	return fmt.Errorf("the server ended (%v), last saying %q", p.cmd.ProcessState, p.output.lastLine())
}

// Annotate adds the server's name to an error, and its last output if it has died.
func (p *Process) Annotate(err error) error {
	if err == nil {
		return nil
	}
	select {
	case <-p.ended:
		err = p.exitError()
	case <-time.After(100 * time.Millisecond): // A dying server's sockets close before it is reaped.
	}
	return fmt.Errorf("%s: %w", p.Name, err)
}

// Terminate asks the server to stop, and waits until it has exited with code 0.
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

// Stop kills the server and its process group, and waits for it.
func (p *Process) Stop() {
	p.kill()
	<-p.ended
}

// CPU returns the time that the server's threads, living or dead, have run.
func (p *Process) CPU() (time.Duration, error) {
	const schedulerClock = 2
	var t unix.Timespec
	// This is the clock that clock_getcpuclockid(3) names; /proc counts only in ticks.
	if err := unix.ClockGettime(int32(^p.cmd.Process.Pid<<3|schedulerClock), &t); err != nil {
		return 0, fmt.Errorf("read the CPU time: %w", err)
	}
	return time.Duration(t.Nano()), nil
}

// RSS returns the server's resident memory in bytes.
func (p *Process) RSS() (float64, error) {
	proc, err := procfs.NewProc(p.cmd.Process.Pid)
	if err != nil {
		return 0, err
	}
	memory, err := proc.ProcSMapsRollup()
	return float64(memory.Rss), err
}

// A tail keeps the end of what is written to it.
type tail struct{ kept []byte }

func (t *tail) Write(b []byte) (int, error) {
	t.kept = append(t.kept, b...)
	t.kept = t.kept[max(0, len(t.kept)-400):]
	return len(b), nil
}

func (t *tail) lastLine() string {
	text := strings.TrimSpace(string(t.kept))
	return text[strings.LastIndexByte(text, '\n')+1:]
}

package client

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/quiver-cache/quiver/internal/tests/servertest"
)

const (
	// callersVariable holds a server's address, and makes the test binary a process of callers.
	callersVariable   = "QUIVER_TEST_CALLERS"
	callersPerProcess = 250
)

// runCallers reports on standard output. Its loader runs until standard input ends.
func runCallers(addr string) error {
	var begun, callers sync.WaitGroup
	begun.Add(callersPerProcess)
	ctx := context.Background()
	c, err := New(ctx, Config{Servers: []string{addr}, Timeout: patience, Hook: func(_ context.Context, call Call) (context.Context, func(error)) {
		if call.Method == "GetOrLoad" {
			begun.Done()
		}
		return nil, nil
	}})
	if err != nil {
		return err
	}
	defer c.Close()
	for range callersPerProcess {
		callers.Go(func() {
			value, err := c.GetOrLoad(ctx, "k", patient, func(context.Context) ([]byte, error) {
				fmt.Println("load")
				_, err := io.Copy(io.Discard, os.Stdin)
				return []byte("v"), err
			})
			fmt.Println("got", string(value), err)
		})
	}
	begun.Wait()
	for flightsOf(c) == 0 {
		time.Sleep(time.Millisecond)
	}
	fmt.Println("waiting")
	callers.Wait()
	return nil
}

type callerProcess struct {
	*exec.Cmd
	stdin io.Closer
	out   *bufio.Scanner
	seen  map[string]int
}

// startCallers starts a process whose lines are counted in seen.
func startCallers(t *testing.T, addr string, seen map[string]int) *callerProcess {
	ctx, cancel := context.WithTimeout(t.Context(), 3*patience)
	cmd := exec.CommandContext(ctx, os.Args[0])
	cmd.Env = append(os.Environ(), callersVariable+"="+addr, "GORACE=atexit_sleep_ms=0")
	cmd.Stderr, cmd.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	stdin, err := cmd.StdinPipe()
	matches(t, err, nil)
	stdout, err := cmd.StdoutPipe()
	matches(t, err, nil)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { cancel(); _ = cmd.Wait() })
	return &callerProcess{cmd, stdin, bufio.NewScanner(stdout), seen}
}

// readUntil counts lines up to the given one, or to the end.
func (p *callerProcess) readUntil(last string) {
	for p.out.Scan() {
		p.seen[p.out.Text()]++
		if p.out.Text() == last {
			return
		}
	}
}

func TestFiveHundredCallersInTwoProcessesCauseOneLoad(t *testing.T) {
	addr, seen := servertest.Start(t, nil).Addr(), map[string]int{}
	both := []*callerProcess{startCallers(t, addr, seen), startCallers(t, addr, seen)}
	for _, p := range both {
		p.readUntil("waiting")
	}
	for _, p := range both {
		p.stdin.Close()
	}
	for _, p := range both {
		p.readUntil("")
		matches(t, p.Wait(), nil)
	}
	same(t, seen, map[string]int{"waiting": 2, "load": 1, "got v <nil>": 500})
}

func TestWaitersTakeOverFromAProcessThatDies(t *testing.T) {
	srv := servertest.Start(t, nil)
	holder := startCallers(t, srv.Addr(), map[string]int{})
	holder.readUntil("load")
	s := newSite(t, srv.Addr())
	s.key = "k"
	waiter := s.waitElsewhere(t, giving("mine"))
	matches(t, holder.Process.Kill(), nil)
	srv.Advance(patient.Timeout + time.Second)
	of(waiter()).is(t, "mine")
}

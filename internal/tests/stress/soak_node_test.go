//go:build integration

package stress

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/prometheus/procfs"
	"github.com/rs/zerolog"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/engine/engines"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/process/logging"
	"github.com/quiver-cache/quiver/internal/server"
)

// asNode makes the test binary a member of a replication group. A node is a
// process of its own so that its memory and descriptors can be measured, and not
// the quiver command because that has no way to ask for the engine's check.
const asNode = "RUN_AS_SOAK_NODE"

func TestMain(m *testing.M) {
	if os.Getenv(asNode) == "" {
		m.Run()
	} else if err := serveUntilEndOfInput(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// serveUntilEndOfInput prints the node's address once it is listed, and fails
// unless its engine is sound at the end.
func serveUntilEndOfInput() error {
	command, err := config.Parse(os.Args[1:], nil)
	if err != nil {
		return err
	}
	log := logging.New(os.Stderr)
	defer log.Flush()
	var store engine.Engine
	newEngine := func(settings engine.Config) (_ engine.Engine, err error) {
		store, err = engines.ByName[command.Config.Engine].New(settings)
		return store, err
	}
	s, err := server.New(&command.Config, server.Options{Log: log.Logger.Level(zerolog.WarnLevel), NewEngine: newEngine})
	if err != nil {
		return err
	}
	member := s.Cluster
	if err := s.Start(); err != nil {
		return err
	}
	member.Start()
	select {
	case <-member.Joined():
	case <-member.Failed():
		return member.Err()
	}
	fmt.Println(s.Addrs()[0])
	_, _ = io.Copy(io.Discard, os.Stdin) // An error is an end too.
	_ = member.Leave()                   // The last member of a group has no successor.
	return s.StopAfter(func() error {
		faults := []error{store.Check()}
		if pins := store.Stats().Pins; pins != 0 {
			faults = append(faults, fmt.Errorf("%d pins are left", pins))
		}
		if extra := s.Buffers.ExtraBytes(); extra != 0 {
			faults = append(faults, fmt.Errorf("%d bytes of the buffer budget are still taken", extra))
		}
		return errors.Join(faults...)
	})
}

// node is the test's view of such a process.
type node struct {
	name string
	session
	t       *testing.T
	cmd     *exec.Cmd
	input   io.Closer
	samples []usage
}

type usage struct{ residentBytes, descriptors int }

func startNode(t *testing.T, name, zookeeper string) *node {
	n := &node{name: name, t: t}
	n.cmd = exec.Command(os.Args[0], "-l", "127.0.0.1", "-p", "-1", "-t", strconv.Itoa(nodeWorkers), "-m", strconv.Itoa(cacheMiB),
		"-z", zookeeper, "--service", "soak", "--group", "g")
	n.cmd.Env, n.cmd.Stderr = []string{asNode + "=1"}, os.Stderr
	n.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	output, err := n.cmd.StdoutPipe()
	n.check(err)
	n.input, err = n.cmd.StdinPipe()
	n.check(err)
	n.check(n.cmd.Start())
	t.Cleanup(func() { _ = n.cmd.Process.Kill() }) // It has ended already, unless the test has failed.
	addr, err := bufio.NewReader(output).ReadString('\n')
	n.check(err)
	n.addr = strings.TrimSpace(addr)
	return n
}

func (n *node) check(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatalf("the %s: %v", n.name, err)
	}
}

// stop fails the test unless the node finds its engine sound.
func (n *node) stop() {
	n.hangUp()
	n.check(n.input.Close())
	n.check(n.cmd.Wait())
	n.t.Logf("%s: the engine's check is clean, and no pin or large buffer is left", n.name)
}

func (n *node) stat(name string) int {
	reply, err := n.ask("stats\r\n")
	n.check(err)
	_, rest, _ := strings.Cut(reply, "STAT "+name+" ")
	text, _, _ := strings.Cut(rest, "\r\n")
	value, err := strconv.Atoi(text)
	n.check(err)
	return value
}

func (n *node) usage() usage {
	process, err := procfs.NewProc(n.cmd.Process.Pid)
	n.check(err)
	stat, err := process.Stat()
	n.check(err)
	descriptors, err := process.FileDescriptorsLen()
	n.check(err)
	return usage{stat.ResidentMemory(), descriptors}
}

// peaks returns the highest usage in each quarter of the samples.
func (n *node) peaks() (quarters [4]usage) {
	for i, u := range n.samples {
		q := &quarters[4*i/len(n.samples)]
		*q = usage{max(q.residentBytes, u.residentBytes), max(q.descriptors, u.descriptors)}
	}
	return quarters
}

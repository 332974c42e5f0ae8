//go:build integration

package cluster_test

import (
	"fmt"
	"io"
	"net"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/quiver-cache/quiver/internal/cluster/zookeeper"
	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/tests/quivertest"
	"github.com/quiver-cache/quiver/internal/tests/wait"
	"github.com/quiver-cache/quiver/internal/tests/zktest"
)

// slowLink returns an address that leads to target. While slow is set, each connection takes at most 1.25 MiB a second there.
func slowLink(t *testing.T, target string, slow *atomic.Bool) string {
	listener := must.Get(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = listener.Close() })
	forward := func(near net.Conn) {
		defer near.Close()
		far, err := net.Dial("tcp", target)
		if err != nil {
			return
		}
		defer far.Close()
		_ = near.(*net.TCPConn).SetReadBuffer(128 << 10) // Otherwise the system takes much of the copy at once.
		go func() { _, _ = io.Copy(near, far); _ = near.Close() }()
		for err == nil {
			if _, err = io.CopyN(far, near, 64<<10); slow.Load() {
				time.Sleep(50 * time.Millisecond)
			}
		}
	}
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			go forward(near)
		}
	}()
	return listener.Addr().String()
}

func TestANodeThatStopsGoesOnWhileItsKeysMove(t *testing.T) {
	t.Parallel()
	zooKeeper := zktest.Start(t)
	s := &service{t, "slow", zooKeeper, zooKeeper.Connect()}
	notify := filepath.Join(t.TempDir(), "n")
	systemd := must.Get(net.ListenUnixgram("unixgram", &net.UnixAddr{Name: notify}))
	defer systemd.Close()
	var extensions atomic.Int32
	go func() {
		message := make([]byte, 100)
		for n, err := systemd.Read(message); err == nil; n, err = systemd.Read(message) {
			if strings.HasPrefix(string(message[:n]), "EXTEND_TIMEOUT_USEC=") {
				extensions.Add(1)
			}
		}
	}()

	leaver := quivertest.Prepare(t, s.flags("-m", "256", "-l", zktest.FreeAddr(t))...)
	leaver.Env = append(leaver.Env, "NOTIFY_SOCKET="+notify)
	leaver.Start()
	var slow atomic.Bool
	addr := zktest.FreeAddr(t)
	published := slowLink(t, addr, &slow)
	stayer := (&member{service: s, flags: []string{"-m", "256", "-l", addr, "--advertise", published}}).run()
	s.awaitOwners(zookeeper.Plain, leaver.Addr, published)
	stayer.fill(strings.Repeat("v", 150_000)) // The leaver's half takes over half a minute.

	slow.Store(true)
	must.Succeed(t, leaver.Process.Signal(syscall.SIGTERM))
	wait.Until(t, "the hand-over has lasted 22 s", func() bool { return extensions.Load() >= 11 || leaver.Exited() })
	slow.Store(false)
	if code := leaver.Wait(); code != 0 || extensions.Load() < 11 {
		t.Errorf("exit code %d, after asking systemd for more time %d times", code, extensions.Load())
	}
	for i, c := 0, stayer.console(); i < keyCount && !t.Failed(); i++ {
		c.expect(fmt.Sprintf("mg k%d s", i), "HD s150000")
	}
}

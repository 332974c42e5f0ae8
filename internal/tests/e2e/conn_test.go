package e2e

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sys/unix"

	"github.com/quiver-cache/quiver/engine/engines"
	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/observe/stats"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/server"
	"github.com/quiver-cache/quiver/internal/tests/servertest"
	"github.com/quiver-cache/quiver/internal/tests/wait"
)

// wireConn is a connection of any kind, whose helpers fail the test on any error.
type wireConn struct {
	net.Conn
	t *testing.T
}

// dialNarrow connects with a small receive buffer, so that replies soon block.
func dialNarrow(t *testing.T, addr net.Addr) wireConn {
	t.Helper()
	dialer := net.Dialer{Control: func(_, _ string, raw syscall.RawConn) error {
		return raw.Control(func(fd uintptr) { narrowSocket(t, int(fd)) })
	}}
	conn, err := dialer.Dial(addr.Network(), addr.String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	return wireConn{conn, t}
}

// narrowSocket stays above the segment size of loopback, below which TCP crawls.
func narrowSocket(t *testing.T, fd int) {
	for _, option := range []int{unix.SO_RCVBUF, unix.SO_SNDBUF} {
		if err := unix.SetsockoptInt(fd, unix.SOL_SOCKET, option, 64<<10); err != nil {
			t.Error(err)
		}
	}
}

// narrowServer does the same to the server's end of every connection.
func narrowServer(t *testing.T, s *servertest.Server) {
	for _, session := range s.Connections() {
		narrowSocket(t, session.ID)
	}
}

func (c wireConn) send(text string) {
	c.t.Helper()
	if _, err := io.WriteString(c, text); err != nil {
		c.t.Fatal(err)
	}
}

func (c wireConn) expect(want string) {
	c.t.Helper()
	got := make([]byte, len(want))
	if n, err := io.ReadFull(c, got); string(got[:n]) != want {
		c.t.Fatalf("got %.200q (%d bytes, error %v), want %.200q (%d bytes)", got[:n], n, err, want, len(want))
	}
}

func (c wireConn) expectEnd() {
	c.t.Helper()
	if rest, err := io.ReadAll(c); len(rest) > 0 || err != nil {
		c.t.Fatalf("got %.200q and %v, want the end of the stream", rest, err)
	}
}

func (c wireConn) ping() {
	c.t.Helper()
	c.send("mn\r\n")
	c.expect("MN\r\n")
}

// store sets a key to a value of that size, and returns its part of the reply to a get.
func (c wireConn) store(key string, size int) string {
	c.t.Helper()
	value := strings.Repeat("0123456789a", size/11+1)[:size]
	c.send(fmt.Sprintf("set %s 0 0 %d\r\n%s\r\n", key, size, value))
	c.expect("STORED\r\n")
	return fmt.Sprintf("VALUE %s 0 %d\r\n%s\r\n", key, size, value)
}

func awaitState(t *testing.T, s *servertest.Server, want string) {
	t.Helper()
	wait.Until(t, "a connection is in "+want, func() bool {
		return slices.ContainsFunc(s.Connections(), func(c protocol.Connection) bool { return c.State == want })
	})
}

func TestNothingIsHeldAfterAnyWayOfClosing(t *testing.T) {
	situations := map[string]string{
		"read":    "get unfinished",
		"nread":   "set k 0 0 900000\r\n" + strings.Repeat("v", 70_000),
		"swallow": "set k 0 0 9000000\r\nsome",
		"mwrite":  strings.Repeat("get big\r\n", 50),
		"closing": "quit\r\n",
	}
	endings := map[string]func(*servertest.Server, *net.TCPConn){
		"close":      func(_ *servertest.Server, c *net.TCPConn) { _ = c.Close() },
		"reset":      func(_ *servertest.Server, c *net.TCPConn) { _, _ = c.SetLinger(0), c.Close() },
		"half-close": func(_ *servertest.Server, c *net.TCPConn) { _ = c.CloseWrite(); _, _ = io.Copy(io.Discard, c) },
		"timeout": func(s *servertest.Server, _ *net.TCPConn) {
			wait.Until(t, "it times out", func() bool { s.Advance(time.Minute); return s.Listener.Stats().Open == 0 })
		},
	}
	for _, engine := range engines.Names() {
		s := servertest.Start(t, func(cfg *config.Config, _ *server.Options) { cfg.Engine, cfg.IdleTimeout = engine, time.Second })
		descriptors := openDescriptors(t)
		for state, input := range situations {
			for ending, end := range endings {
				t.Log(engine, state, ending)
				c := dialNarrow(t, s.Addrs()[0])
				c.store("big", 500_000)
				c.send(input)
				awaitState(t, s, state)
				end(s, c.Conn.(*net.TCPConn))
				s.RequireNothingHeld()
				_ = c.Close()
			}
		}
		if left := openDescriptors(t) - descriptors; left > 0 {
			t.Errorf("%d descriptors are left", left)
		}
	}
}

func openDescriptors(t *testing.T) int {
	entries, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		t.Fatal(err)
	}
	return len(entries)
}

// getManyBeforeReading would deadlock with a server that stops reading while its replies are blocked.
func getManyBeforeReading(t *testing.T, s *servertest.Server, c wireConn) {
	const keys, key = 100_000, "a-key-of-twenty-byte"
	hit := c.store(key, 50)
	narrowServer(t, s)
	c.send("get" + strings.Repeat(" "+key, keys) + "\r\n")
	c.expect(strings.Repeat(hit, keys) + "END\r\n")
}

func TestAHugeGetIsWrittenBeforeAnythingIsRead(t *testing.T) {
	s := servertest.Start(t, nil)
	getManyBeforeReading(t, s, dialNarrow(t, s.Addrs()[0]))
}

// readSlowly checks that blocked replies stop execution, stall nobody else and keep their bytes.
func readSlowly(t *testing.T, s *servertest.Server, slow, other wireConn) {
	const gets = 30
	hit := slow.store("big", 600_000)
	narrowServer(t, s)
	slow.send("get big\r\n")
	awaitState(t, s, "mwrite")
	slow.send(strings.Repeat("get big\r\n", gets))
	changed := other.store("big", 300_001)
	if executed := s.Counter(stats.CmdGet); executed != 1 {
		t.Errorf("%d gets were executed for a client that reads none", executed)
	}
	slow.expect(hit + "END\r\n" + strings.Repeat(changed+"END\r\n", gets))
}

func TestASlowReader(t *testing.T) {
	for _, engine := range engines.Names() {
		s := servertest.Start(t, func(cfg *config.Config, _ *server.Options) { cfg.Engine, cfg.Workers = engine, 1 })
		readSlowly(t, s, dialNarrow(t, s.Addrs()[0]), dialNarrow(t, s.Addrs()[0]))
	}
}

func TestRepliesToOneReadLeaveInOneSegmentDespiteYields(t *testing.T) {
	s := servertest.Start(t, func(cfg *config.Config, _ *server.Options) { cfg.RequestsPerTurn = 5 })
	c := s.Dial()
	c.Send(strings.Repeat("set k 0 0 1\r\nv\r\nget k\r\n", 50))
	c.Expect(strings.Repeat("STORED\r\nVALUE k 0 1\r\nv\r\nEND\r\n", 50))
	for _, session := range s.Connections() {
		info, err := unix.GetsockoptTCPInfo(session.ID, unix.IPPROTO_TCP, unix.TCP_INFO)
		if err != nil || info.Data_segs_out-info.Total_retrans != 1 {
			t.Errorf("%d segments, %v", info.Data_segs_out, err)
		}
	}
	if yields := s.Counter(stats.ConnYields); yields < 19 {
		t.Errorf("100 commands yielded %d times", yields)
	}
}

func TestRepliesOutliveTheEndOfTheInput(t *testing.T) {
	s := servertest.Start(t, nil)
	for _, last := range []string{"", "set k 0 0 5\r\nha", "quit\r\n" + strings.Repeat("unread", 100_000)} {
		c := dialNarrow(t, s.Addrs()[0])
		hit := c.store("big", 400_000)
		narrowServer(t, s)
		c.send(strings.Repeat("get big\r\n", 5) + last)
		_ = c.Conn.(*net.TCPConn).CloseWrite()
		c.expect(strings.Repeat(hit+"END\r\n", 5))
		c.expectEnd()
	}
}

const tooManyConnections = "ERROR Too many open connections\r\n"

func TestTheConnectionLimit(t *testing.T) {
	for _, wait := range []bool{false, true} {
		s := servertest.Start(t, func(cfg *config.Config, _ *server.Options) { cfg.MaxConnections, cfg.WaitWhenFull = 1, wait })
		first := dialNarrow(t, s.Addrs()[0])
		first.ping()
		second := dialNarrow(t, s.Addrs()[0])
		second.send("mn\r\n")
		if wait {
			first.ping()
			_ = first.Close()
			second.expect("MN\r\n")
		} else {
			second.expect(tooManyConnections)
			first.ping()
		}
	}
}

func TestOnlyIdleConnectionsTimeOut(t *testing.T) {
	s := servertest.Start(t, func(cfg *config.Config, _ *server.Options) { cfg.IdleTimeout = 10 * time.Second })
	idle, busy := dialNarrow(t, s.Addrs()[0]), dialNarrow(t, s.Addrs()[0])
	idle.ping()
	for range 3 {
		busy.ping()
		s.Advance(6 * time.Second)
	}
	idle.expectEnd()
	if busy.ping(); s.Counter(stats.IdleKicks) != 1 {
		t.Errorf("idle_kicks is %d", s.Counter(stats.IdleKicks))
	}
}

func TestEveryKindOfAddress(t *testing.T) {
	for name, listener := range map[string]config.Listener{
		"IPv6": {Network: "tcp", Address: "[::1]:0"},
		"name": {Network: "tcp", Address: "localhost:0"},
		"unix": {Network: "unix", Address: filepath.Join(t.TempDir(), "s")},
	} {
		t.Run(name, func(t *testing.T) {
			if probe, err := net.Listen(listener.Network, listener.Address); err != nil {
				t.Skip("the host cannot listen there: ", err)
			} else {
				_ = probe.Close()
			}
			s := servertest.Start(t, func(cfg *config.Config, _ *server.Options) { cfg.Listeners = []config.Listener{listener} })
			for _, addr := range s.Addrs() {
				c := dialNarrow(t, addr)
				hit := c.store("k", 300_000)
				c.send("get k\r\nquit\r\n")
				c.expect(hit + "END\r\n")
				c.expectEnd()
			}
		})
	}
}

// capturedLog keeps what a server logs.
type capturedLog struct {
	mu    sync.Mutex
	lines []byte
}

func (l *capturedLog) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines = append(l.lines, line...)
	return len(line), nil
}

func (l *capturedLog) text() []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	return bytes.Clone(l.lines)
}

func TestTheTraceNamesAllTenStates(t *testing.T) {
	var log capturedLog
	s := servertest.Start(t, func(cfg *config.Config, opts *server.Options) { cfg.Verbosity, opts.Log = 3, zerolog.New(&log) })
	c := dialNarrow(t, s.Addrs()[0])
	c.store("k", 1)
	c.send("set k x 0 1\r\nv\r\nquit\r\n")
	c.expect("CLIENT_ERROR bad command line format\r\n")
	c.expectEnd()
	s.Cache.OnWorkers(func(*cache.Handle) {})
	var seen []string
	for line := range bytes.Lines(log.text()) {
		var transition struct{ From, To string }
		if json.Unmarshal(line, &transition) == nil && transition.To != "" {
			seen = append(seen, transition.From, transition.To)
		}
	}
	slices.Sort(seen)
	if got := strings.Join(slices.Compact(seen), " "); got != "closing listening mwrite new_cmd nread parse_cmd read swallow waiting write" {
		t.Error(got)
	}
}

func TestIdleConnectionsHoldNoBuffer(t *testing.T) {
	s := servertest.Start(t, nil)
	for i := range 50 {
		c := dialNarrow(t, s.Addrs()[0])
		hit := c.store("k", i*1000)
		c.send("get k\r\nset quiet 0 0 1 noreply\r\nv\r\n")
		c.expect(hit + "END\r\n")
	}
	s.RequireNoBufferLent()
}

func TestPinnedWorkersHaveOneCPUEach(t *testing.T) {
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		t.Fatal(err)
	}
	s := servertest.Start(t, func(cfg *config.Config, _ *server.Options) { cfg.PinWorkers, cfg.Workers = true, 3 })
	used := map[unix.CPUSet]bool{}
	s.Cache.OnWorkers(func(*cache.Handle) {
		var own unix.CPUSet
		if err := unix.SchedGetaffinity(0, &own); err != nil || own.Count() != 1 {
			t.Errorf("a worker may use %d CPUs, %v", own.Count(), err)
		}
		used[own] = true
	})
	if len(used) != min(3, allowed.Count()) {
		t.Errorf("3 workers use %d of %d CPUs", len(used), allowed.Count())
	}
}

func TestStoppingClosesEveryConnection(t *testing.T) {
	cfg := config.Default()
	cfg.Listeners = []config.Listener{{Network: "tcp", Address: "127.0.0.1:0"}}
	s, err := server.New(&cfg, server.Options{Log: zerolog.Nop()})
	if err != nil || s.Start() != nil {
		t.Fatal("cannot start: ", err)
	}
	blocked, uploading := dialNarrow(t, s.Addrs()[0]), dialNarrow(t, s.Addrs()[0])
	blocked.store("big", 900_000)
	blocked.send(strings.Repeat("get big\r\n", 50))
	blocked.expect("VALUE")
	uploading.send("mn\r\nset k 0 0 9\r\nhalf")
	uploading.expect("MN\r\n")
	if err := s.Stop(); err != nil || s.Listener.Stats().Open != 0 {
		t.Errorf("%v, %+v", err, s.Listener.Stats())
	}
	for _, c := range []wireConn{blocked, uploading} {
		if _, err := io.Copy(io.Discard, c); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Error("a connection stays open")
		}
	}
}

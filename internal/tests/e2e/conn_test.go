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
	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/tests/servertest"
	"github.com/quiver-cache/quiver/internal/tests/wait"
	"github.com/quiver-cache/quiver/internal/textconn/texttest"
)

// dialNarrow connects with a small receive buffer, so that replies soon block.
func dialNarrow(t *testing.T, addr net.Addr) *texttest.Conn {
	t.Helper()
	dialer := net.Dialer{Control: func(_, _ string, raw syscall.RawConn) error {
		return raw.Control(func(fd uintptr) { narrowSocket(t, int(fd)) })
	}}
	conn, err := dialer.Dial(addr.Network(), addr.String())
	must.Succeed(t, err)
	_ = conn.SetDeadline(time.Now().Add(wait.Timeout)) // For tests that use the socket itself.
	return texttest.New(t, conn)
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

// store sets a key to a value of that size, and returns its part of the reply to a get.
func store(c *texttest.Conn, key string, size int) string {
	value := strings.Repeat("0123456789a", size/11+1)[:size]
	c.Send(fmt.Sprintf("set %s 0 0 %d\r\n%s\r\n", key, size, value))
	c.Receive("STORED\r\n")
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
	endings := map[string]func(*servertest.Server, *texttest.Conn){
		"close":      func(_ *servertest.Server, c *texttest.Conn) { c.Close() },
		"reset":      func(_ *servertest.Server, c *texttest.Conn) { c.Abort() },
		"half-close": func(_ *servertest.Server, c *texttest.Conn) { c.CloseWrite(); _, _ = io.Copy(io.Discard, c) },
		"timeout": func(s *servertest.Server, _ *texttest.Conn) {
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
				store(c, "big", 500_000)
				c.Send(input)
				awaitState(t, s, state)
				end(s, c)
				s.RequireNothingHeld()
				c.Close()
			}
		}
		if left := openDescriptors(t) - descriptors; left > 0 {
			t.Errorf("%d descriptors are left", left)
		}
	}
}

func openDescriptors(t *testing.T) int {
	entries, err := os.ReadDir("/proc/self/fd")
	must.Succeed(t, err)
	return len(entries)
}

// getManyBeforeReading would deadlock with a server that stops reading while its replies are blocked.
func getManyBeforeReading(t *testing.T, s *servertest.Server, c *texttest.Conn) {
	const keys, key = 100_000, "a-key-of-twenty-byte"
	hit := store(c, key, 50)
	narrowServer(t, s)
	c.Send("get" + strings.Repeat(" "+key, keys) + "\r\n")
	c.Receive(strings.Repeat(hit, keys) + "END\r\n")
}

func TestAHugeGetIsWrittenBeforeAnythingIsRead(t *testing.T) {
	s := servertest.Start(t, nil)
	getManyBeforeReading(t, s, dialNarrow(t, s.Addrs()[0]))
}

// readSlowly checks that blocked replies stop execution, stall nobody else and keep their bytes.
func readSlowly(t *testing.T, s *servertest.Server, slow, other *texttest.Conn) {
	const gets = 30
	hit := store(slow, "big", 600_000)
	narrowServer(t, s)
	slow.Send("get big\r\n")
	awaitState(t, s, "mwrite")
	slow.Send(strings.Repeat("get big\r\n", gets))
	changed := store(other, "big", 300_001)
	if executed := s.Counter(stats.CmdGet); executed != 1 {
		t.Errorf("%d gets were executed for a client that reads none", executed)
	}
	slow.Receive(hit + "END\r\n" + strings.Repeat(changed+"END\r\n", gets))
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
	c.Receive(strings.Repeat("STORED\r\nVALUE k 0 1\r\nv\r\nEND\r\n", 50))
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
		hit := store(c, "big", 400_000)
		narrowServer(t, s)
		c.Send(strings.Repeat("get big\r\n", 5) + last)
		c.CloseWrite()
		c.Receive(strings.Repeat(hit+"END\r\n", 5))
		c.ReceiveEnd()
	}
}

const tooManyConnections = "ERROR Too many open connections\r\n"

func TestTheConnectionLimit(t *testing.T) {
	for _, wait := range []bool{false, true} {
		s := servertest.Start(t, func(cfg *config.Config, _ *server.Options) { cfg.MaxConnections, cfg.WaitWhenFull = 1, wait })
		first := dialNarrow(t, s.Addrs()[0])
		first.Expect("mn", "MN")
		second := dialNarrow(t, s.Addrs()[0])
		second.Send("mn\r\n")
		if wait {
			first.Expect("mn", "MN")
			first.Close()
			second.Receive("MN\r\n")
		} else {
			second.Receive(tooManyConnections)
			first.Expect("mn", "MN")
		}
	}
}

func TestOnlyIdleConnectionsTimeOut(t *testing.T) {
	s := servertest.Start(t, func(cfg *config.Config, _ *server.Options) { cfg.IdleTimeout = 10 * time.Second })
	idle, busy := dialNarrow(t, s.Addrs()[0]), dialNarrow(t, s.Addrs()[0])
	idle.Expect("mn", "MN")
	for range 3 {
		busy.Expect("mn", "MN")
		s.Advance(6 * time.Second)
	}
	idle.ReceiveEnd()
	if busy.Expect("mn", "MN"); s.Counter(stats.IdleKicks) != 1 {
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
				probe.Close()
			}
			s := servertest.Start(t, func(cfg *config.Config, _ *server.Options) { cfg.Listeners = []config.Listener{listener} })
			for _, addr := range s.Addrs() {
				c := dialNarrow(t, addr)
				hit := store(c, "k", 300_000)
				c.Send("get k\r\nquit\r\n")
				c.Receive(hit + "END\r\n")
				c.ReceiveEnd()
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
	store(c, "k", 1)
	c.Send("set k x 0 1\r\nv\r\nquit\r\n")
	c.Receive("CLIENT_ERROR bad command line format\r\n")
	c.ReceiveEnd()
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
		hit := store(c, "k", i*1000)
		c.Send("get k\r\nset quiet 0 0 1 noreply\r\nv\r\n")
		c.Receive(hit + "END\r\n")
	}
	s.RequireNoBufferLent()
}

func TestPinnedWorkersHaveOneCPUEach(t *testing.T) {
	var allowed unix.CPUSet
	must.Succeed(t, unix.SchedGetaffinity(0, &allowed))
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
	store(blocked, "big", 900_000)
	blocked.Send(strings.Repeat("get big\r\n", 50))
	blocked.Receive("VALUE")
	uploading.Send("mn\r\nset k 0 0 9\r\nhalf")
	uploading.Receive("MN\r\n")
	if err := s.Stop(); err != nil || s.Listener.Stats().Open != 0 {
		t.Errorf("%v, %+v", err, s.Listener.Stats())
	}
	for _, c := range []*texttest.Conn{blocked, uploading} {
		if _, err := io.Copy(io.Discard, c); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Error("a connection stays open")
		}
	}
}

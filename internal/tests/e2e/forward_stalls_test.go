package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/observe/stats"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/server"
	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/tests/servertest"
	"github.com/quiver-cache/quiver/internal/tests/wait"
	"github.com/quiver-cache/quiver/internal/wire"
)

// startPair starts an entry node and the owner of every key, each with one worker.
func startPair(t *testing.T, configure func(*config.Config)) (entry, owner *servertest.Server) {
	nodes := servertest.StartCluster(t, 2, func(cfg *config.Config, _ *server.Options) {
		cfg.Workers = 1
		configure(cfg)
	})
	nodes.Give(1, 2)
	return nodes[0], nodes[1]
}

// overdraw takes a server's buffer budget one byte past its limit, until the test ends.
func overdraw(t *testing.T, s *servertest.Server) {
	pool, size := wire.NewPool(s.Buffers), int(s.Buffers.Available())+1
	pool.Charge(size)
	t.Cleanup(func() { pool.Charge(-size) })
}

func TestOnlyLongRepliesWaitForAnOverdrawnBudget(t *testing.T) {
	entry, _ := startPair(t, func(*config.Config) {})
	short, long, stalled := entry.Dial(), entry.Dial(), entry.Dial()
	small, big := strings.Repeat("s", 3000), strings.Repeat("b", 100_000)
	short.Expect("set small 0 0 3000\r\n"+small, "STORED")
	short.Expect("set big 0 0 100000\r\n"+big, "STORED")
	stalled.Send("set k 0 0 900000\r\n" + strings.Repeat("v", 800_000))
	entry.Settle()
	overdraw(t, entry)

	long.Send("mg small\r\ngat 0 big\r\nappend big 0 0 1\r\n!\r\n")
	long.Receive("HD\r\n")
	wait.Until(t, "the long reply waits", func() bool { return entry.Counter(stats.MemoryWaits) > 0 })
	short.Send("get" + strings.Repeat(" small", 20) + "\r\nmg big s\r\n")
	short.Receive(strings.Repeat("VALUE small 0 3000\r\n"+small+"\r\n", 20) + "END\r\nHD s100000\r\n")

	wait.Until(t, "the stalled client is closed", func() bool {
		entry.Advance(time.Second / 4)
		return entry.Counter(stats.StallKicks) == 1
	})
	long.Receive("VALUE big 0 100000\r\n" + big + "\r\nEND\r\nSTORED\r\n")
}

func TestLongRepliesComeIfNobodyCanFreeTheBudget(t *testing.T) {
	entry, _ := startPair(t, func(cfg *config.Config) { cfg.Limits.MaxItemBytes = 4 << 20 })
	c := entry.Dial()
	var want string
	for _, size := range []int{20_000, 3_000_000} { // The second needs a link of its own.
		value := strings.Repeat("v", size)
		c.Expect(fmt.Sprintf("set k%d 0 0 %[1]d\r\n%s", size, value), "STORED")
		want += fmt.Sprintf("VALUE k%d 0 %[1]d\r\n%s\r\n", size, value)
	}
	overdraw(t, entry)
	c.Send("get k20000 k3000000\r\n")
	c.Receive(want + "END\r\n")
}

// answerCalls plays a node on one connection. A lop get must come alone, and anything else is answered with HD.
func answerCalls(conn net.Conn, greets, answers bool) {
	defer conn.Close()
	in := bufio.NewReader(conn)
	if _, err := in.ReadString('\n'); err == nil && greets {
		_, _ = io.WriteString(conn, "OK\r\n")
	}
	for frame, err := in.ReadBytes('\n'); err == nil; frame, err = in.ReadBytes('\n') {
		flags, _, _ := protocol.ParseCallHead(frame)
		kind, reply := protocol.Done, "HD\r\n"
		if strings.Contains(string(frame), "lop get") && flags&protocol.Alone == 0 {
			kind, reply = protocol.TooLong, ""
		}
		if head := protocol.ChunkHead(kind, len(reply)); answers {
			_, _ = conn.Write(append(head[:], reply...))
		}
	}
}

func TestTheFailureOfALinkForALongReplyLeavesItsNodeInUse(t *testing.T) {
	for name, test := range map[string]struct {
		greets bool
		reply  string
	}{
		"before the greeting": {false, "HD"}, // The call has not been written, so it is tried again.
		"after the call":      {true, noOwner},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			must.Succeed(t, err)
			defer listener.Close()
			go func() {
				for i := 0; ; i++ {
					conn, err := listener.Accept()
					if err != nil {
						return
					}
					go answerCalls(conn, i != 1 || test.greets, i != 1) // The shared link comes first.
				}
			}()
			nodes := servertest.StartCluster(t, 1, oneWorker)
			reroute(nodes, 0, 0, cache.Route{Action: cache.Forward, Addr: listener.Addr().String()})
			c := nodes[0].Dial()
			c.Expect("lop get list 0..-1", test.reply)
			c.Expect("mg k", "HD")
		})
	}
}

func TestAForwardedValueDoesNotWaitBehindStalledUploads(t *testing.T) {
	const stalled = 40
	entry, owner := startPair(t, func(cfg *config.Config) { cfg.Limits.MemoryBytes = 16 << 20 })
	for i := range stalled {
		c := owner.Dial()
		go func() { _, _ = fmt.Fprintf(c, "set k%d 0 0 900000\r\n%s", i, make([]byte, 400_000)) }()
	}
	wait.Until(t, "uploads wait for their turn", func() bool { return owner.Counter(stats.MemoryWaits) >= stalled/4 })
	entry.Dial().Expect("set k 0 0 900000\r\n"+strings.Repeat("v", 900_000), "STORED")
	wait.Until(t, "the stalled uploads have gone", func() bool {
		owner.Advance(time.Second)
		return owner.Counter(stats.StallKicks) > 0
	})
}

func TestAWriteThatHasFailedDoesNotRunLater(t *testing.T) {
	t.Parallel()
	entry, owner := startPair(t, func(*config.Config) {})
	c := entry.Dial()
	c.Expect("set k 0 0 3\r\nold", "STORED")
	frozen, thaw := make(chan struct{}), make(chan struct{})
	owner.Workers[0].Post(func() {
		close(frozen)
		<-thaw
	})
	<-frozen
	reply, err := c.Exchange("set k 0 0 4\r\nlate")
	close(thaw)
	if !strings.Contains(fmt.Sprint(reply, err), noOwner) {
		t.Fatalf("got %q, %v", reply, err)
	}
	// It could otherwise undo a later write that another of the owner's workers has acknowledged.
	owner.Advance(0)
	direct := owner.Dial()
	direct.Send("mg k v\r\n")
	direct.Receive("VA 3\r\nold\r\n")
}

func TestAForwardedStoreIsNotHeldForTheOwnersSlowReaders(t *testing.T) {
	entry, owner := startPair(t, func(cfg *config.Config) { cfg.Limits.MemoryBytes = 16 << 20 })
	c, value := entry.Dial(), strings.Repeat("v", 900_000)
	for i := range 30 {
		c.Expect(fmt.Sprintf("set k%d 0 0 900000\r\n%s", i, value), "STORED")
		if i >= 20 { // The cache is full, and these come to pin more than half of it.
			reader := owner.Dial()
			reader.Send(strings.Repeat(fmt.Sprintf("get k%d\r\n", i), 100))
			reader.Receive("VALUE")
		}
	}
	if memory := owner.Cache.Memory(); memory.Pinned < memory.Limit/2 {
		t.Errorf("only %d bytes are pinned", memory.Pinned)
	}
}

func TestAForwardedCommandIsRefusedBeforeItsLinkTimesOut(t *testing.T) {
	entry, owner := startPair(t, func(*config.Config) {})
	owner.Dial().Send("mget 900000 5000\r\n" + strings.Repeat("k", 800_000))
	wait.Until(t, "a stalled client holds buffers", func() bool { return owner.Counter(stats.BytesRead) > 800_000 })
	overdraw(t, owner)
	c := entry.Dial()
	c.Send(withNames("bop smget %s 0..9 2000 unique", shortNames(1)) + "mg k\r\n")
	wait.Until(t, "the command waits for buffers", func() bool { return owner.Counter(stats.MemoryWaits) > 0 })
	owner.Advance(time.Second * 3 / 4)
	c.Receive("SERVER_ERROR out of memory\r\nEN\r\n")
}

func TestALongMergeComesAloneAndWaitsForBuffers(t *testing.T) {
	const elements = 1000
	entry, owner := startPair(t, func(cfg *config.Config) { cfg.BufferBytes = 8 << 20 })
	value, want := strings.Repeat("v", 16000), new(strings.Builder)
	c := entry.Dial()
	for i := range elements {
		c.Send(fmt.Sprintf("bop insert t %d 16000 create 0 0 0 noreply\r\n%s\r\n", i, value))
		fmt.Fprintf(want, "t 0 %d 16000 %s\r\n", i, value)
	}
	c.Expect("bop count t 0..9999", "COUNT=1000")
	const request, first, last = "bop smget 1 1 0..9999 1000 unique\r\nt\r\n", "ELEMENTS 1000\r\n", "MISSED_KEYS 0\r\nTRIMMED_KEYS 0\r\nEND\r\n"
	stalled := entry.Dial()
	stalled.Send(request)
	stalled.Receive(first)
	if links := len(owner.Connections()); links != 2 {
		t.Errorf("the owner has %d links, want a shared one and one for the merge", links)
	}

	c.Send(request)
	wait.Until(t, "the stalled client is closed", func() bool {
		entry.Advance(time.Second / 4)
		return entry.Counter(stats.StallKicks) > 0
	})
	c.Receive(first + want.String() + last)
}

func TestAPipelineForAnOwnerThatHasCrashedFailsTogether(t *testing.T) {
	const calls = 200
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must.Succeed(t, err)
	defer listener.Close()
	var dials atomic.Int32
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			dials.Add(1)
			_ = conn.Close()
		}
	}()
	nodes := servertest.StartCluster(t, 1, oneWorker)
	reroute(nodes, 0, 0, cache.Route{Action: cache.Forward, Addr: listener.Addr().String()})
	c := nodes[0].Dial()
	c.Send(strings.Repeat("delete k\r\n", calls))
	c.Receive(strings.Repeat(noOwner+"\r\n", calls))
	if dials.Load() > 10 {
		t.Errorf("the calls have waited for %d dials", dials.Load())
	}
}

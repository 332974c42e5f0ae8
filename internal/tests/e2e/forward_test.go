package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/cluster/ring"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/observe/stats"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/security/auth"
	"github.com/quiver-cache/quiver/internal/server"
	"github.com/quiver-cache/quiver/internal/tests/binarytest"
	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/tests/servertest"
	"github.com/quiver-cache/quiver/internal/tests/wait"
	"github.com/quiver-cache/quiver/internal/textconn"
	"github.com/quiver-cache/quiver/internal/textconn/texttest"
)

const noOwner = "SERVER_ERROR the key's owner did not answer"

func oneWorker(cfg *config.Config, _ *server.Options) { cfg.Workers = 1 }

// keyOf returns a key that the server at an index owns in a new cluster of count.
func keyOf(owner, count int, prefix string) string {
	for i := 0; ; i++ {
		key := fmt.Sprint(prefix, i)
		if int(uint64(ring.Position([]byte(key), false))*uint64(count)>>32) == owner {
			return key
		}
	}
}

// reroute changes one route of the placement that a server had at the start.
func reroute(nodes servertest.Cluster, at, index int, route cache.Route) {
	var table ring.Table[int32]
	for i := range nodes {
		table = table.Append(uint32((1<<32-1)*uint64(i+1)/uint64(len(nodes))), int32(i))
	}
	p := nodes.Placement(at, 1, table)
	p.Routes[index], p.Clean = route, false
	nodes[at].Cache.SetPlacement(p)
}

// mute is a node that accepts a greeting and then answers nothing. With hangUp it closes at the first call.
func mute(t *testing.T, hangUp bool) (addr string, calls *atomic.Int32) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must.Succeed(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	calls = new(atomic.Int32)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				in := bufio.NewReader(conn)
				_, _ = in.ReadString('\n')
				_, _ = io.WriteString(conn, "OK\r\n")
				for head := make([]byte, protocol.CallHeadBytes); ; {
					if _, err := io.ReadFull(in, head); err != nil {
						return
					}
					calls.Add(1)
					if _, length, _ := protocol.ParseCallHead(head); hangUp {
						return
					} else if _, err := in.Discard(int(length)); err != nil {
						return
					}
				}
			}()
		}
	}()
	return listener.Addr().String(), calls
}

func TestTheKeysOfAnOwnerThatIsDownMissAndFailAlone(t *testing.T) {
	silent, _ := mute(t, false)
	broken, _ := mute(t, true)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must.Succeed(t, err)
	must.Succeed(t, listener.Close())
	for name, route := range map[string]cache.Route{
		"marked down": {Action: cache.Refuse},
		"not running": {Action: cache.Forward, Addr: listener.Addr().String()},
		"hanging up":  {Action: cache.Forward, Addr: broken},
		"silent":      {Action: cache.Forward, Addr: silent},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			nodes := servertest.StartCluster(t, 3, oneWorker)
			reroute(nodes, 0, 2, route)
			own, other, lost, tree := keyOf(0, 3, "k"), keyOf(1, 3, "k"), keyOf(2, 3, "k"), keyOf(1, 3, "b")
			c := nodes[0].Dial()
			c.Send(strings.NewReplacer("OWN", own, "OTHER", other, "LOST", lost, "TREE", tree).Replace(
				"set OWN 0 0 1\r\na\r\nset LOST 0 0 1\r\nb\r\nset LOST 0 0 1 noreply\r\nb\r\nset OTHER 0 0 1\r\nc\r\n" +
					"get OTHER LOST OWN\r\nget LOST\r\nmg LOST v O9\r\nmg LOST v q\r\nincr LOST 1\r\nbop insert TREE 1 1 create 0 0 0\r\ne\r\n"))
			c.Receive("STORED\r\n" + noOwner + "\r\nSTORED\r\nVALUE " + other + " 0 1\r\nc\r\nVALUE " + own + " 0 1\r\na\r\nEND\r\nEND\r\nEN O9\r\n" +
				noOwner + "\r\nCREATED_STORED\r\n")
			list := lost + " " + tree
			c.Send(fmt.Sprintf("bop smget %d 2 0..9 5 duplicate\r\n%s\r\nflush_all\r\n", len(list), list))
			c.Receive("ELEMENTS 1\r\n" + tree + " 0 1 1 e\r\nMISSED_KEYS 1\r\n" + lost + " NOT_FOUND\r\nTRIMMED_KEYS 0\r\nEND\r\n" +
				"SERVER_ERROR the flush has not reached every node\r\n")
			if failures := nodes[0].Counter(stats.ForwardFailures); failures != 9 {
				t.Errorf("forward_failures is %d, want 9", failures)
			}

			b := nodes[0].Dial()
			b.Send(binarytest.Packet{Opcode: 0x09, Key: lost}.Request() + binarytest.Packet{Opcode: 0x00, Key: lost}.Request() +
				binarytest.Store(0x11, lost, "v").Request())
			for _, want := range []uint16{0x01, 0x86} {
				if reply, err := binarytest.ReadReply(b); err != nil || reply.Status != want {
					t.Errorf("got %+v, %v, want the status %#x", reply, err, want)
				}
			}
		})
	}
}

func TestACallThatMayHaveRunIsNotSentAgain(t *testing.T) {
	addr, calls := mute(t, true)
	nodes := servertest.StartCluster(t, 2, oneWorker)
	reroute(nodes, 0, 1, cache.Route{Action: cache.Forward, Addr: addr})
	nodes[0].Dial().Expect("incr "+keyOf(1, 2, "k")+" 1", noOwner)
	if calls.Load() != 1 {
		t.Errorf("it was sent %d times", calls.Load())
	}
}

func TestCommandsWaitForKeysThatAreOnTheirWay(t *testing.T) {
	for name, heir := range map[string]int{"to a third node": 2, "to the node that was asked": 0, "back to their owner": 1} {
		t.Run(name, func(t *testing.T) {
			nodes := servertest.StartCluster(t, 3, oneWorker)
			key := keyOf(1, 3, "k")
			reroute(nodes, 1, 1, cache.Route{Action: cache.Wait})
			far, near := nodes[0].Dial(), nodes[1].Dial()
			far.Send(fmt.Sprintf("set %s 0 0 1\r\n1\r\nappend %[1]s 0 0 1 noreply\r\n2\r\nincr %[1]s 1\r\n", key))
			near.Send("add " + keyOf(1, 3, "other") + " 0 0 1\r\nv\r\n")
			wait.Until(t, "both have been held", func() bool {
				return nodes[0].Counter(stats.Forwarded) == 3 && nodes[1].Counter(stats.Forwarded) == 1
			})
			nodes.Give(heir, 2)
			far.Receive("STORED\r\n13\r\n")
			near.Receive("STORED\r\n")
			if items := nodes[heir].Cache.Stats().Items; items != 2 {
				t.Errorf("the heir has %d items, want 2", items)
			}
		})
	}
}

func TestAValueFollowsAKeyThatMovesWhileItArrives(t *testing.T) {
	value := strings.Repeat("0123456789", 1500)
	store := binarytest.Store(binarytest.Set, "k", value).Request()
	for name, test := range map[string]struct{ request, read, reply string }{
		"set":     {"set k 0 0 15000\r\n" + value + "\r\n", "get k", "VALUE k 0 15000\r\n" + value + "\r\nEND\r\n"},
		"ms":      {"ms k 15000\r\n" + value + "\r\n", "mg k v", "VA 15000\r\n" + value + "\r\n"},
		"element": {"lop insert k 0 15000 create 0 0 0\r\n" + value + "\r\n", "lop get k 0", "VALUE 0 1\r\n15000 " + value + "\r\nEND\r\n"},
		"binary":  {store, "mg k v", "VA 15000\r\n" + value + "\r\n"},
	} {
		for before := range 2 {
			t.Run(fmt.Sprint(name, " from ", before), func(t *testing.T) {
				nodes := servertest.StartCluster(t, 2, oneWorker)
				nodes.Give(before, 2)
				c := nodes[0].Dial()
				c.Send(test.request[:9000])
				nodes[0].Settle()
				nodes.Give(1-before, 3)
				c.Send(test.request[9000:])
				c.CloseWrite()
				_, err := io.ReadAll(c)
				must.Succeed(t, err)
				reader := nodes[1-before].Dial()
				reader.Send(test.read + "\r\n")
				reader.Receive(test.reply)
				if items := nodes[before].Cache.Stats().Items; items != 0 {
					t.Errorf("the former owner has %d items", items)
				}
			})
		}
	}
}

func TestANodeWithoutItsLeaseServesNothingOfItsOwn(t *testing.T) {
	nodes := servertest.StartCluster(t, 2, nil)
	nodes.Give(1, 2)
	nodes[1].Dial().Expect("set k 0 0 1\r\nv", "STORED")
	p := nodes.Placement(1, 2, ring.Uniform[int32](1))
	p.Lease = nil
	nodes[1].Cache.SetPlacement(p)
	for _, s := range nodes {
		c := s.Dial()
		c.Expect("get k", "END")
		c.Expect("delete k", noOwner)
	}
}

func TestTheCommandsOfAClientThatHasLeftStillRun(t *testing.T) {
	nodes := servertest.StartCluster(t, 2, oneWorker)
	key := keyOf(1, 2, "k")
	reroute(nodes, 1, 1, cache.Route{Action: cache.Wait})
	c := nodes[0].Dial()
	c.Send("set " + key + " 0 0 1 noreply\r\nv\r\n")
	nodes[0].Settle()
	c.Abort()
	wait.Until(t, "the connection has closed", func() bool { return nodes[0].Listener.Stats().Open == 0 })
	reroute(nodes, 1, 1, cache.Route{Action: cache.Serve})
	wait.Until(t, "the value is stored", func() bool { return nodes[1].Cache.Stats().Items == 1 })
}

func TestLongRepliesHoldUpNobodyAndTakeLittleMemory(t *testing.T) {
	const elements = 2000
	element, value := strings.Repeat("e", 16000), strings.Repeat("v", 500_000)
	nodes := servertest.StartCluster(t, 2, func(cfg *config.Config, _ *server.Options) { cfg.Workers, cfg.Limits.MemoryBytes = 1, 256<<20 })
	nodes.Give(1, 2)
	c := nodes[0].Dial()
	c.Send(strings.Repeat("lop insert list -1 16000 create 0 0 0 noreply\r\n"+element+"\r\n", elements))
	c.Expect("set big 0 0 500000\r\n"+value, "STORED")

	list, gets := nodes[0].Dial(), nodes[0].Dial()
	list.Send("get absent\r\nlop get list 0..-1\r\nmn\r\n")
	gets.Send("get" + strings.Repeat(" big", 100) + "\r\ndelete big\r\n")
	list.Receive("END\r\nVALUE 0 2000\r\n")
	gets.Receive("VALUE big 0 500000\r\n")
	for range 200 {
		c.Expect("set small 0 0 1\r\nv", "STORED")
		if held := nodes[0].Buffers.Bytes(); held > 8<<20 {
			t.Fatalf("the node holds %d bytes for two clients that do not read", held)
		}
	}
	list.Receive(strings.Repeat("16000 "+element+"\r\n", elements) + "END\r\nMN\r\n")
	gets.Receive(value + "\r\n" + strings.Repeat("VALUE big 0 500000\r\n"+value+"\r\n", 99) + "END\r\nDELETED\r\n")
}

func TestAClientIsClosedIfALongReplyBreaksOff(t *testing.T) {
	nodes := servertest.StartCluster(t, 1, oneWorker)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must.Succeed(t, err)
	defer listener.Close()
	go func() {
		tooLong, more := protocol.ChunkHead(protocol.TooLong, 0), protocol.ChunkHead(protocol.More, 2*protocol.RunReplyBytes)
		for _, reply := range [][]byte{tooLong[:], append(more[:], make([]byte, 2*protocol.RunReplyBytes)...)} {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			in := bufio.NewReader(conn)
			_, _ = in.ReadString('\n')
			_, _ = io.WriteString(conn, "OK\r\n")
			_, _ = in.ReadString('\n')
			_, _ = conn.Write(reply)
			_ = conn.Close()
		}
	}()
	reroute(nodes, 0, 0, cache.Route{Action: cache.Forward, Addr: listener.Addr().String()})
	c := nodes[0].Dial()
	c.Send("lop get list 0..-1\r\nmn\r\n")
	if got, _ := io.ReadAll(c); len(got) == 0 || strings.Trim(string(got), "\x00") != "" {
		t.Errorf("got %d bytes, among them %q", len(got), strings.Trim(string(got), "\x00"))
	}
}

func TestManyClientsKeepTheirOrder(t *testing.T) {
	nodes := servertest.StartCluster(t, 3, nil)
	var clients sync.WaitGroup
	for i := range 24 {
		c := nodes[i%3].Dial()
		clients.Go(func() {
			var requests, replies strings.Builder
			for n := range 1500 {
				key := fmt.Sprint("k", i, ":", n%7)
				fmt.Fprintf(&requests, "incr %s 1 0 0 0\r\n", key)
				fmt.Fprintf(&replies, "%d\r\n", n/7)
			}
			got := make([]byte, replies.Len())
			_, _ = io.WriteString(c, requests.String())
			if _, err := io.ReadFull(c, got); err != nil || string(got) != replies.String() {
				t.Errorf("client %d got other replies: %v", i, err)
			}
		})
	}
	clients.Wait()
}

func TestAFlushReachesEveryNodeUnlessItIsLocal(t *testing.T) {
	nodes := servertest.StartCluster(t, 3, nil)
	c, all := nodes[0].Dial(), "get"
	fill := func() {
		for i := range nodes {
			c.Send("set " + keyOf(i, 3, "p:") + " 0 0 0 noreply\r\n\r\n")
		}
	}
	for i := range nodes {
		all += " " + keyOf(i, 3, "p:")
	}
	for _, flush := range []string{"flush_all", "flush_prefix p"} {
		fill()
		c.Expect(flush, "OK")
		c.Expect(all, "END")
	}
	c.Expect("flush_prefix p", "NOT_FOUND")

	// The Java client asks every node, and fails if any has not found the prefix.
	fill()
	c.Expect("mn", "MN")
	for _, s := range nodes {
		s.Dial().Expect("flush_prefix p", "OK")
	}
	nodes[0].Advance(5 * time.Second)
	nodes[1].Dial().Expect("flush_prefix p", "NOT_FOUND")

	// A node under another version could be about to receive keys that have not been flushed.
	fill()
	c.Expect("mn", "MN")
	nodes[2].Cache.SetPlacement(nodes.Placement(2, 2, ring.Uniform[int32](2)))
	forwarded := nodes[0].Counter(stats.Forwarded)
	c.Send("flush_all\r\n")
	wait.Until(t, "the flush is tried again", func() bool { return nodes[0].Counter(stats.Forwarded) > forwarded+2 })
	nodes.Give(2, 2)
	c.Receive("OK\r\n")
	c.Expect(all, "END")

	c.Expect("set k 0 0 1\r\nv", "STORED")
	c.Expect("local", "OK")
	c.Expect("flush_all", "OK")
	c.Expect("mg k", "HD")
}

func TestRolesHoldThroughACluster(t *testing.T) {
	nodes := servertest.StartCluster(t, 2, requireLogin(t))
	nodes.Give(1, 2)
	admin, reader := nodes[0].Dial(), nodes[0].Dial()
	admin.Send(textLogin("admin") + "set k 0 0 1\r\nv\r\nmd k I\r\n")
	admin.Receive("STORED\r\nSTORED\r\nHD\r\n")
	reader.Send(textLogin("reader") + "mg k v\r\ndelete k\r\ngat 1 k\r\nflush_all\r\nset k 0 0 1\r\nw\r\n")
	reader.Receive("STORED\r\nVA 1 X\r\nv\r\n" + strings.Repeat("CLIENT_ERROR permission denied\r\n", 4))
	admin.Expect("mg k", "HD X W") // The reader has not won the right to refill it.

	greeting := func(proof []byte) string {
		return fmt.Sprintf("%s %d forward/memcached %x", []byte{protocol.PeerMagic}, protocol.PeerVersion, proof)
	}
	for _, proof := range [][]byte{auth.Proof(nil, nil, "secret"), auth.Proof(nil, nil, ""), {0}} {
		c := nodes[1].Dial()
		c.Expect(greeting(proof), "CLIENT_ERROR not a node of this cluster, or one with other logins")
		c.ReceiveEnd()
	}
	nodes[1].Peers.SetSecret("another cluster's")
	if _, err := nodes[0].Peers.Dial(t.Context(), nodes[1].Addr(), "", "forward/memcached", wait.Timeout); err == nil {
		t.Error("a node with the logins but without the secret was admitted")
	}
}

func TestNodesForwardOverTLS(t *testing.T) {
	rig := newTLSRig(t)
	nodes := servertest.StartCluster(t, 2, func(cfg *config.Config, opts *server.Options) {
		rig.configure(cfg, opts)
		cfg.Listeners = cfg.Listeners[:1]
	})
	nodes.Give(1, 2)
	c := texttest.DialWith(t, textconn.Dialer{Timeout: wait.Timeout, TLS: rig.client}, nodes[0].Addr())
	for _, size := range []int{1, 16 << 10, 64<<10 - 30, 1_000_000} {
		value := strings.Repeat("v", size)
		c.Expect(fmt.Sprintf("set k 0 0 %d\r\n%s", size, value), "STORED")
		c.Send("get k k k\r\n")
		c.Receive(strings.Repeat(fmt.Sprintf("VALUE k 0 %d\r\n%s\r\n", size, value), 3) + "END\r\n")
	}
	if nodes[1].Cache.Stats().Items != 1 {
		t.Error("the owner does not have the item")
	}
}

func TestANodeRestoresOnlyItsOwnKeys(t *testing.T) {
	source, nodes := servertest.Start(t, nil), servertest.StartCluster(t, 2, nil)
	c := source.Dial()
	for owner := range nodes {
		c.Expect("set "+keyOf(owner, 2, "k")+" 0 0 100000\r\n"+strings.Repeat("v", 100_000), "STORED")
		c.Expect("lop insert "+keyOf(owner, 2, "l")+" 0 1 create 0 0 0\r\nv", "CREATED_STORED")
	}
	dump, _ := strings.CutPrefix(string(converse(t, source, "snapshot dump\r\n")), "OK\r\n")
	if reply := string(converse(t, nodes[0], "snapshot restore\r\n"+dump)); reply != "OK\r\nRESTORED 2 0 2\r\n" {
		t.Errorf("got %q", reply)
	}
	if items := nodes[0].Cache.Stats().Items; items != 2 {
		t.Errorf("the node holds %d items, want its own 2", items)
	}
}

func TestUDPRequestsQueueBehindOneThatIsForwarded(t *testing.T) {
	nodes := servertest.StartCluster(t, 2, func(cfg *config.Config, _ *server.Options) {
		cfg.Workers, cfg.Listeners = 1, append(cfg.Listeners, config.Listener{Network: "udp", Address: "127.0.0.1:0"})
	})
	conn, err := net.Dial("udp", nodes[0].Addrs()[1].String())
	must.Succeed(t, err)
	c, key := udpClient{texttest.New(t, conn), t}, keyOf(1, 2, "k")
	reroute(nodes, 1, 1, cache.Route{Action: cache.Wait})
	c.Send(oneDatagram + "set " + key + " 0 0 1\r\nv\r\n")
	c.Send(oneDatagram + "mg " + key + " v\r\n")
	wait.Until(t, "the set is held", func() bool { return nodes[0].Counter(stats.Forwarded) == 1 })
	nodes[0].Advance(0) // The worker has met the second datagram.
	reroute(nodes, 1, 1, cache.Route{Action: cache.Serve})
	if got := c.reply() + c.reply(); got != "STORED\r\nVA 1\r\nv\r\n" {
		t.Errorf("got %q", got)
	}
}

func TestANodeAtItsConnectionLimitAdmitsOnlyNodes(t *testing.T) {
	for _, encrypted := range []bool{false, true} {
		t.Run(fmt.Sprint("TLS ", encrypted), func(t *testing.T) {
			rig, dialer := newTLSRig(t), textconn.Dialer{}
			nodes := servertest.StartCluster(t, 2, func(cfg *config.Config, opts *server.Options) {
				if encrypted {
					rig.configure(cfg, opts)
					cfg.Listeners, dialer.TLS = cfg.Listeners[:1], rig.client
				}
				cfg.MaxConnections = 1
			})
			nodes.Give(1, 2)
			dial := func(node int) *texttest.Conn { return texttest.DialWith(t, dialer, nodes[node].Addr()) }
			dial(1).Expect("set k 0 0 1\r\nv", "STORED")
			entry := dial(0)
			entry.Expect("mg k", "HD")

			for range 70 { // More than may be waiting at once.
				c := dial(1)
				c.Send("delete k\r\n")
				c.Receive(tooManyConnections)
			}
			silent := dial(1)
			wait.Until(t, "the silent client has been accepted", func() bool { return len(nodes[1].Connections()) == 3 })
			nodes[1].Advance(2 * time.Second)
			silent.Receive(tooManyConnections)
			silent.ReceiveEnd()
			entry.Expect("mg k", "HD")
		})
	}
}

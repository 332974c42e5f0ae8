package e2e

import (
	"bufio"
	"encoding/binary"
	"io"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/tests/binarytest"
	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/tests/servertest"
	"github.com/quiver-cache/quiver/internal/tests/wait"
)

func frame(flags protocol.CallFlags, request string) string {
	return string(binary.LittleEndian.AppendUint64(nil, 0xCAF1|uint64(flags)<<16|uint64(len(request))<<32)) + request
}

func chunk(kind protocol.Chunk, reply string) string {
	head := protocol.ChunkHead(kind, len(reply))
	return string(head[:]) + reply
}

// FuzzCalls checks that nothing which another node sends makes a server panic, hang or leak.
func FuzzCalls(f *testing.F) {
	own, other := keyOf(0, 2, "k"), keyOf(1, 2, "k")
	f.Add(frame(protocol.First, "set "+own+" 0 0 1\r\nv\r\n") + frame(protocol.Part, "get "+own+"\r\n") + frame(0, "get "+other+"\r\n") + frame(0, "mn\r\n"))
	f.Add(frame(protocol.Withheld, "set "+own+" 0 0 9\r\n") + frame(protocol.Binary, binarytest.Store(binarytest.Set, own, "v").Request()))
	f.Add(frame(protocol.Answered, "bop insert "+own+" 1 1 create 0 0 0 pipe\r\nv\r\n") + frame(protocol.Partial, "bop smget 2 1 0..9 5\r\n"+own+"\r\n"))
	f.Add(frame(protocol.Versioned, "\x01\x00\x00\x00\x00\x00\x00\x00flush_all 0\r\n") + frame(protocol.ReadOnly, "delete "+own+"\r\nget"))
	f.Fuzz(func(t *testing.T, input string) {
		nodes := servertest.StartCluster(t, 2, oneWorker)
		conn, err := nodes[1].Peers.Dial(t.Context(), nodes[0].Addr(), "", "forward/memcached", wait.Timeout)
		must.Succeed(t, err)
		defer conn.Close()
		go func() {
			_, _ = io.WriteString(conn, input) // The server may close first.
			_ = conn.Socket().(*net.TCPConn).CloseWrite()
		}()
		if _, err := io.Copy(io.Discard, conn); os.IsTimeout(err) {
			t.Fatal("the server did not close after the end of the input")
		}
		conn.Close()
		wait.Until(t, "the link has closed", func() bool { return len(nodes[0].Connections()) == 0 })
		nodes[0].Dial().Expect("mn", "MN")
	})
}

// FuzzChunks checks the same of what another node answers, a merge of b+trees included.
func FuzzChunks(f *testing.F) {
	const element = "\x01\x00\x00" + "\x07\x00\x00\x00" + "\x08\x00\x00\x00\x00\x00\x00\x00\x01" + "\x00" + "\x01\x00\x00\x00v"
	f.Add(chunk(protocol.More, "VALUE k")+chunk(protocol.Done, " 0 1\r\nv\r\n")+chunk(protocol.Done, "STORED\r\n"), false)
	f.Add(chunk(protocol.Refused, "")+chunk(protocol.Done, "")+chunk(protocol.Done, "surplus"), false)
	f.Add(chunk(protocol.Done, element+"\x02\x01\x00\x01"+"\x03\x00\x00\x08\x00\x00\x00\x00\x00\x00\x00\x02"), true)
	f.Add(chunk(protocol.Done, element+element+"\x05\x00\x00\x07"), true)
	f.Fuzz(func(t *testing.T, answer string, merge bool) {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		must.Succeed(t, err)
		defer listener.Close()
		go func() {
			conn, err := listener.Accept()
			_ = listener.Close()
			if err != nil {
				return
			}
			defer conn.Close()
			in := bufio.NewReader(conn)
			_, _ = in.ReadString('\n')
			_, _ = io.WriteString(conn, "OK\r\n")
			_, _ = in.Read(make([]byte, 4096))
			_, _ = io.WriteString(conn, answer)
		}()
		nodes := servertest.StartCluster(t, 1, oneWorker)
		reroute(nodes, 0, 0, cache.Route{Action: cache.Forward, Addr: listener.Addr().String()})
		request := "get k\r\nset k 0 0 1\r\nv\r\n"
		if merge {
			request = "bop smget 3 2 0..9 2 duplicate\r\na b\r\n"
		}
		if replies := string(converse(t, nodes[0], request+"mn\r\n")); !strings.HasSuffix(replies, "MN\r\n") {
			t.Errorf("got %q", replies)
		}
	})
}

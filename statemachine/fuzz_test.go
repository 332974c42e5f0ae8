//go:build !race

package statemachine

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"net"
	"strings"
	"testing"
	"unsafe"

	"github.com/quiver-cache/quiver/dispatch"
	"github.com/quiver-cache/quiver/internal/tests/binarytest"
	"github.com/quiver-cache/quiver/reactor"
)

func TestAnIdleConnectionIsSmall(t *testing.T) {
	if size := unsafe.Sizeof(conn{}); size > 1280 {
		t.Errorf("a connection takes %d bytes", size)
	}
}

// FuzzBinary wants whole packets, the same however the input is cut, and nothing left behind.
func FuzzBinary(f *testing.F) {
	for seed := range uint64(8) {
		f.Add(dialogues["binary"].script(rand.New(rand.NewPCG(seed, 0)), 4, 40)[1:], uint8(seed))
	}
	f.Add(binarytest.Packet{Opcode: binarytest.Stat, Key: "conns"}.Request()[1:], uint8(0))
	f.Add(binarytest.Login("user", "password").Request()[1:], uint8(1))
	f.Add("\x01\xff\xff\xff\x00\x00\x00\xff\xff\xff\xff"+strings.Repeat("\x00", 30), uint8(2))
	f.Fuzz(func(t *testing.T, afterMagic string, step uint8) {
		var outputs [2][]byte
		for i, weather := range []weather{{}, {arrival: always(1 + int(step)), departure: always(500)}} {
			w := newWorld(t, "simple", nil)
			outputs[i] = w.converse("\x80"+afterMagic, weather).output
			w.end()
		}
		repeatable := true
		for replies := bytes.NewReader(outputs[0]); replies.Len() > 0; {
			reply, err := binarytest.ReadReply(replies)
			if err != nil {
				t.Fatal(err)
			}
			repeatable = repeatable && reply.Opcode != binarytest.Stat
		}
		if repeatable && !bytes.Equal(outputs[0], outputs[1]) {
			t.Fatalf("whole: %q\n  cut: %q", outputs[0], outputs[1])
		}
	})
}

// fakeDatagrams has one datagram to give, and keeps those that are sent.
type fakeDatagrams struct {
	request []byte
	replies [][]byte
}

func (s *fakeDatagrams) ReceiveFrom(space []byte, _ *reactor.Address) (int, error) {
	if s.request == nil {
		return 0, reactor.ErrWouldBlock
	}
	n := copy(space, s.request)
	s.request = nil
	return n, nil
}

func (s *fakeDatagrams) SendTo(datagram []byte, _ *reactor.Address) error {
	s.replies = append(s.replies, bytes.Clone(datagram))
	return nil
}

// FuzzUDP wants every request to end, with a bounded and well framed reply.
func FuzzUDP(f *testing.F) {
	const frame = "id\x00\x00\x00\x01\x00\x00"
	for _, dialogue := range dialogues {
		f.Add([]byte(frame + dialogue.script(rand.New(rand.NewPCG(1, 0)), 6, 40)))
	}
	for _, request := range []string{
		"", "get big\r\n", "get big big big\r\n", "stats conns\r\n", "watch\r\n", "lru_crawler metadump all\r\n", "quit\r\n", "set k 0 0 9\r\nhalf",
	} {
		f.Add([]byte(frame + request))
	}
	f.Add([]byte("id\x00\x00\x00\x02\x00\x00get k\r\n"))
	f.Fuzz(func(t *testing.T, request []byte) {
		w := newWorld(t, "simple", nil)
		w.converse(storeOf("big", 50_000), weather{})
		socket := &fakeDatagrams{request: request}
		port := &udpPort{worker: w.Worker, endpoint: &dispatch.UDPEndpoint{Addr: &net.UDPAddr{}}, socket: socket}
		port.Ready(reactor.Readable)
		for rounds := 0; port.conn != nil; rounds++ {
			if w.round(w.handle.Now); rounds > 10_000 {
				t.Fatalf("the request does not end, in %v", port.conn.state)
			}
		}
		w.end()
		total := 0
		for i, reply := range socket.replies {
			want := binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint16(bytes.Clone(request[:2]), uint16(i)), uint16(len(socket.replies)))
			if len(reply) <= frameBytes || len(reply) > datagramBytes || !bytes.HasPrefix(reply, append(want, 0, 0)) {
				t.Fatalf("datagram %d of %d has %d bytes and starts %.12q", i, len(socket.replies), len(reply), reply)
			}
			total += len(reply) - frameBytes
		}
		if total > maxUDPReplyBytes {
			t.Fatalf("the reply has %d bytes", total)
		}
	})
}

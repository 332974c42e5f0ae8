package e2e

import (
	"strings"
	"testing"

	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/server"
	"github.com/quiver-cache/quiver/internal/tests/binarytest"
	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/tests/servertest"
	"github.com/quiver-cache/quiver/internal/textconn/texttest"
)

func readPacket(t *testing.T, c *texttest.Conn) binarytest.Packet {
	t.Helper()
	reply, err := binarytest.ReadReply(c)
	must.Succeed(t, err)
	return reply
}

func exchange(t *testing.T, c *texttest.Conn, request binarytest.Packet) binarytest.Packet {
	t.Helper()
	c.Send(request.Request())
	return readPacket(t, c)
}

func expectStatus(t *testing.T, c *texttest.Conn, request binarytest.Packet, status uint16) {
	t.Helper()
	if got := exchange(t, c, request); got.Status != status || got.Opcode != request.Opcode {
		t.Errorf("opcode %#x with key %.20q: got %#x, status %#x %.50q; want status %#x",
			request.Opcode, request.Key, got.Opcode, got.Status, got.Value, status)
	}
}

func TestAListenerRestrictsTheProtocol(t *testing.T) {
	s := servertest.Start(t, func(cfg *config.Config, _ *server.Options) {
		cfg.Listeners = append(cfg.Listeners, cfg.Listeners[0])
		cfg.Listeners[0].Protocol, cfg.Listeners[1].Protocol = config.Text, config.Binary
	})
	noop := binarytest.Packet{Opcode: binarytest.Noop}
	text, binary := dialNarrow(t, s.Addrs()[0]), dialNarrow(t, s.Addrs()[1])
	text.Send(binarytest.Packet{Opcode: binarytest.Version}.Request() + "\r\n") // The opcode of noop is a line end.
	text.Receive("ERROR\r\n")
	expectStatus(t, binary, noop, 0)
	binary = dialNarrow(t, s.Addrs()[1])
	binary.Send("mn\r\n")
	binary.ReceiveEnd()
}

func TestBinaryStatSendsAPacketForEachField(t *testing.T) {
	s := servertest.Start(t, nil)
	c := dialNarrow(t, s.Addrs()[0])
	expectStatus(t, c, binarytest.Store(binarytest.Set, "k", "v"), 0)
	for group, want := range map[string]string{"": "curr_items=1", "settings": "num_threads=2", "items": ":number=1", "conns": ":state="} {
		c.Send(binarytest.Packet{Opcode: binarytest.Stat, Key: group, Opaque: 9}.Request() + binarytest.Packet{Opcode: binarytest.Noop}.Request())
		var fields string
		for field := readPacket(t, c); field != (binarytest.Packet{Opcode: binarytest.Stat, Opaque: 9}); field = readPacket(t, c) {
			fields += field.Key + "=" + field.Value + " "
		}
		if next := readPacket(t, c); !strings.Contains(fields, want) || next.Opcode != binarytest.Noop {
			t.Errorf("stat %q lacks %s, or is followed by opcode %#x: %s", group, want, next.Opcode, fields)
		}
	}
}

func TestMalformedBinaryRequestsAreAnsweredAndEndTheConnection(t *testing.T) {
	s := servertest.Start(t, nil)
	contradictory := []byte(binarytest.Packet{Key: "key"}.Request())
	contradictory[11] = 2
	for request, status := range map[string]uint16{
		string(contradictory):                                              0x81,
		binarytest.Packet{}.Request():                                      4,
		binarytest.Packet{Key: strings.Repeat("k", 251)}.Request():         4,
		binarytest.Packet{Key: "k", Value: "v"}.Request():                  4,
		binarytest.Packet{Opcode: binarytest.Set, Key: "k"}.Request():      4,
		binarytest.Packet{Opcode: binarytest.Noop, Key: "k"}.Request():     4,
		binarytest.Packet{Opcode: binarytest.Flush, Extras: "x"}.Request(): 4,
	} {
		c := dialNarrow(t, s.Addrs()[0])
		c.Send(binarytest.Packet{Opcode: binarytest.Noop}.Request() + request)
		if earlier, got := readPacket(t, c), readPacket(t, c); earlier.Status != 0 || got.Status != status {
			t.Errorf("%.40q: status %#x, want %#x", request, got.Status, status)
		}
		c.ReceiveEnd()
	}
}

func TestBinaryRefusalsKeepTheConnection(t *testing.T) {
	s := servertest.Start(t, func(cfg *config.Config, _ *server.Options) { cfg.Dialect, cfg.ForbidFlush = config.Arcus, true })
	s.Script("=== a list\n> lop create list 0 0 0\n< CREATED\n")
	c := dialNarrow(t, s.Addrs()[0])
	expectStatus(t, c, binarytest.Packet{Opcode: 0x7e, Extras: "x", Key: "k", Value: strings.Repeat("v", 100_000)}, 0x81)
	expectStatus(t, c, binarytest.Packet{Opcode: binarytest.Flush}, 0x20)
	expectStatus(t, c, binarytest.Store(binarytest.Set, "bad prefix:k", "v"), 0x51)
	expectStatus(t, c, binarytest.Store(binarytest.Set, strings.Repeat("k", 16_000), "v"), 0)
	expectStatus(t, c, binarytest.Store(binarytest.Set, "list", "v"), 0x32)
	expectStatus(t, c, binarytest.Packet{Key: "list"}, 0x32)
	expectStatus(t, c, binarytest.Packet{Opcode: binarytest.Touch, Extras: "\x00\x00\x00\x09", Key: "list"}, 0)
	expectStatus(t, c, binarytest.Packet{Opcode: binarytest.Delete, Key: "list"}, 0)
}

func TestSASLPlain(t *testing.T) {
	s := servertest.Start(t, requireLogin(t))
	c := dialNarrow(t, s.Addrs()[0])
	if got := exchange(t, c, binarytest.Packet{Opcode: binarytest.ListMechanisms}); got.Value != "PLAIN" {
		t.Errorf("%+v", got)
	}
	expectStatus(t, c, binarytest.Packet{Opcode: binarytest.Auth, Key: "PLAIN"}, 0x21)
	expectStatus(t, c, binarytest.Packet{Opcode: binarytest.AuthStep, Key: "PLAIN", Value: "admin\x00reader\x00reader-secret"}, 0)
	expectStatus(t, c, binarytest.Store(binarytest.Set, "k", "v"), 0x20)
	for _, bad := range []binarytest.Packet{
		binarytest.Login("admin", "wrong"), binarytest.Login("", ""), binarytest.Login("admin", strings.Repeat("x", 100_000)),
		{Opcode: binarytest.Auth, Key: "PLAIN", Value: "admin admin-secret"},
		{Opcode: binarytest.Auth, Key: "CRAM-MD5", Value: "\x00admin\x00admin-secret"},
	} {
		c := dialNarrow(t, s.Addrs()[0])
		expectStatus(t, c, binarytest.Login("admin", "admin-secret"), 0)
		expectStatus(t, c, binarytest.Store(binarytest.Set, "k", "v"), 0)
		expectStatus(t, c, bad, 0x20)
		expectStatus(t, c, binarytest.Packet{Key: "k"}, 0x20)
		c.ReceiveEnd()
	}
}

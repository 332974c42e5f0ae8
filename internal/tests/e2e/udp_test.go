package e2e

import (
	"encoding/binary"
	"errors"
	"net"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/server"
	"github.com/quiver-cache/quiver/internal/tests/binarytest"
	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/tests/servertest"
	"github.com/quiver-cache/quiver/internal/textconn/texttest"
)

const oneDatagram = "id\x00\x00\x00\x01\x00\x00"

// udpClient talks to a server with one worker, so that requests keep their order.
type udpClient struct {
	*texttest.Conn
	t *testing.T
}

func startUDP(t *testing.T, address string) (tcp *texttest.Conn, udp udpClient) {
	s := servertest.Start(t, func(cfg *config.Config, _ *server.Options) {
		cfg.Workers, cfg.Listeners = 1, append(cfg.Listeners, config.Listener{Network: "udp", Address: address})
	})
	conn, err := net.DialUDP("udp", nil, s.Addrs()[1].(*net.UDPAddr))
	must.Succeed(t, err)
	_ = conn.SetReadBuffer(1 << 20)
	return dialNarrow(t, s.Addrs()[0]), udpClient{texttest.New(t, conn), t}
}

// reply joins the datagrams of one reply, which loopback delivers in order.
func (c udpClient) reply() (reply string) {
	c.t.Helper()
	datagram := make([]byte, 2000)
	for sequence, total := uint16(0), uint16(1); sequence < total; sequence++ {
		n, err := c.Read(datagram)
		if total = binary.BigEndian.Uint16(datagram[4:]); err != nil || n > 1400 || n < 1400 && sequence != total-1 ||
			string(datagram[:2]) != "id" || binary.BigEndian.Uint16(datagram[2:]) != sequence || string(datagram[6:8]) != "\x00\x00" {
			c.t.Fatalf("datagram %d: %d bytes, frame %q, %v", sequence, n, datagram[:8], err)
		}
		reply += string(datagram[8:n])
	}
	return reply
}

func (c udpClient) ask(request, want string) {
	c.t.Helper()
	c.Send(oneDatagram + request)
	if got := c.reply(); got != want {
		c.t.Errorf("%.60q gave %.100q (%d bytes), want %.100q", request, got, len(got), want)
	}
}

func TestUDPServesBothProtocols(t *testing.T) {
	for _, address := range []string{"127.0.0.1:0", "localhost:0"} {
		tcp, udp := startUDP(t, address)
		for _, size := range []int{0, 1369, 1370, 1371, 100_000} {
			udp.ask("get k\r\n", store(tcp, "k", size)+"END\r\n")
		}
		value := strings.Repeat("v", 60_000)
		udp.ask("set k 0 0 60000\r\n"+value+"\r\nmg k v\r\nquit\r\nmn\r\n", "STORED\r\nVA 60000\r\n"+value+"\r\n")
		udp.ask(strings.Repeat("mn\r\n", 10_000), strings.Repeat("MN\r\n", 10_000))
		udp.Send(oneDatagram + binarytest.Packet{Key: "k"}.Request())
		if got, err := binarytest.ReadReply(strings.NewReader(udp.reply())); got.Value != value {
			t.Errorf("a binary get gave status %d, %v", got.Status, err)
		}
	}
}

func TestUDPRequestsStandAlone(t *testing.T) {
	_, udp := startUDP(t, "127.0.0.1:0")
	for _, unanswered := range []string{"", "short", oneDatagram, oneDatagram + "get k", oneDatagram + "set k 0 0 9\r\nhalf", oneDatagram + "\x80\x01"} {
		if _, err := udp.Write([]byte(unanswered)); err != nil {
			t.Fatal(err)
		}
		udp.ask("get k\r\n", "END\r\n")
	}
}

func TestUDPRefusals(t *testing.T) {
	tcp, udp := startUDP(t, "127.0.0.1:0")
	store(tcp, "big", 128<<10)
	udp.ask("get big\r\n", "SERVER_ERROR reply too large for UDP\r\n")
	udp.ask("watch\r\n", "SERVER_ERROR command not available over UDP\r\n")
	udp.Send("id\x00\x00\x00\x02\x00\x00get k\r\n")
	if got := udp.reply(); got != "SERVER_ERROR multi-packet request not supported\r\n" {
		t.Error(got)
	}
	udp.Send(oneDatagram + binarytest.Packet{Opcode: binarytest.GetK, Key: "big", Opaque: 7}.Request())
	want := binarytest.Packet{Opcode: binarytest.GetK, Status: 0x83, Opaque: 7, Value: "reply too large for UDP"}
	if got, err := binarytest.ReadReply(strings.NewReader(udp.reply())); got != want {
		t.Errorf("%+v, %v", got, err)
	}
}

func TestNoListenerLacksTheProtectionAskedFor(t *testing.T) {
	for name, configure := range map[string]func(*config.Config, *server.Options){
		"UDP with a login": requireLogin(t),
		"UDP with TLS":     func(cfg *config.Config, _ *server.Options) { cfg.Listeners[0].Security = config.TLS },
		"TLS without a certificate": func(cfg *config.Config, _ *server.Options) {
			cfg.Listeners[0].Network, cfg.Listeners[0].Security = "tcp", config.TLS
		},
	} {
		cfg, opts := config.Default(), server.Options{Log: zerolog.Nop()}
		cfg.Listeners = []config.Listener{{Network: "udp", Address: "127.0.0.1:0"}}
		configure(&cfg, &opts)
		if _, err := server.New(&cfg, opts); !errors.Is(err, server.ErrListen) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

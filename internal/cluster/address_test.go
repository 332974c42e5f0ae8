package cluster

import (
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/quiver-cache/quiver/internal/config"
)

func TestPublishedAddress(t *testing.T) {
	for _, c := range []struct{ bound, advertise, want string }{
		{"127.0.0.1:1", "", "127.0.0.1:1"},
		{"127.0.0.1:1 192.0.2.2:2 192.0.2.3:3", "", "192.0.2.2:2"},
		{"127.0.0.1:1 0.0.0.0:2", "", "192.0.2.9:2"},
		{"[::]:2", "", "192.0.2.9:2"},
		{"[::1]:1 127.0.0.1:2", "", "127.0.0.1:2"},
		{"[::1]:1", "", "need an IPv4 address"},
		{"[::1]:1", "192.0.2.5:0", "192.0.2.5:1"},
		{"0.0.0.0:1", "192.0.2.5:7", "192.0.2.5:7"},
		{"192.0.2.2:2 192.0.2.3:3", "192.0.2.3:0", "192.0.2.3:3"},
		{"", "192.0.2.3:3", "no TCP listener"},
	} {
		bound := []net.Addr{&net.UDPAddr{Port: 9}}
		for text := range strings.FieldsSeq(c.bound) {
			bound = append(bound, net.TCPAddrFromAddrPort(netip.MustParseAddrPort(text)))
		}
		advertise, _ := netip.ParseAddrPort(c.advertise)
		got, err := published(advertise, bound, func() (netip.Addr, error) { return netip.MustParseAddr("192.0.2.9"), nil })
		if err == nil && got.String() != c.want || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v, %v", c, got, err)
		}
	}
}

func TestANodeListensWhereItPublishesUnlessTold(t *testing.T) {
	for line, want := range map[string]string{
		"-z 127.0.0.1":                                  "127.0.0.1:11211",
		"-z 127.0.0.1 --advertise 127.0.0.7":            "127.0.0.7:11211",
		"-z 127.0.0.1 --advertise 127.0.0.7:5":          "127.0.0.7:5",
		"-z 127.0.0.1 --advertise 127.0.0.7:5 -p 6":     "127.0.0.7:6",
		"-z 127.0.0.1 --advertise 127.0.0.7:5 -l * -p6": ":6",
	} {
		command, err := config.Parse(strings.Fields(line), nil)
		if err == nil {
			err = PlaceListeners(&command.Config)
		}
		if err != nil {
			t.Fatalf("%s: %v", line, err)
		}
		if got := command.Config.Listeners[0].Address; got != want {
			t.Errorf("%s: listens on %s, want %s", line, got, want)
		}
	}
}

func TestAHostNameCannotBreakAZnode(t *testing.T) {
	if got := plainHostname("a-b.c/d^e f\n\u00e9"); got != "a-b.c_d_e_f__" {
		t.Errorf("got %q", got)
	}
}

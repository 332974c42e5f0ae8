package admin

import (
	"testing"

	"github.com/quiver-cache/quiver/internal/cluster/zookeeper"
)

func TestDiscoveryReply(t *testing.T) {
	for want, members := range map[string][]zookeeper.Member{
		"CONFIG cluster 0 20\r\n12\nb|10.0.0.1|11211\n\r\nEND\r\n": {{Addr: "10.0.0.1:11211", Hostname: "b"}},
		"CONFIG cluster 0 30\r\n12\na|10.0.0.2|1 a1|10.0.0.1|1\n\r\nEND\r\n": {
			{Addr: "10.0.0.1:1", Hostname: "a1"}, {Addr: "10.0.0.2:1", Hostname: "a"},
		},
		"CONFIG cluster 0 33\r\n12\n::1|::1|1 ::1|::1|2 ::1|::1|3\n\r\nEND\r\n": {
			{Addr: "[::1]:3"}, {Addr: "[::1]:2", Hostname: "a b"}, {Addr: "[::1]:1", Hostname: "a|b"},
		},
	} {
		if got := discoveryReply(12, members); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

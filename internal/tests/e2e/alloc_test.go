//go:build !race

package e2e

import (
	"crypto/tls"
	"io"
	"net"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/server"
	"github.com/quiver-cache/quiver/internal/tests/binarytest"
	"github.com/quiver-cache/quiver/internal/tests/servertest"
	"github.com/quiver-cache/quiver/internal/textconn/texttest"
)

func TestRequestsAllocateNothingFromSocketToSocket(t *testing.T) {
	s := servertest.Start(t, func(cfg *config.Config, _ *server.Options) { cfg.Engine = "default" })
	expectNoAllocation(t, 0, func() halfCloser { return s.Dial().Socket().(halfCloser) })
}

// A value that is forwarded is first received whole, into a buffer that is made for it if it is large.
func TestForwardedRequestsAllocateNothing(t *testing.T) {
	nodes := servertest.StartCluster(t, 2, func(cfg *config.Config, _ *server.Options) { cfg.Engine, cfg.Workers = "default", 1 })
	nodes.Give(1, 2)
	for i, s := range nodes {
		mayAllocate := [][]string{{"large set", "binary large set"}, nil}[i]
		expectNoAllocation(t, 0, func() halfCloser { return s.Dial().Socket().(halfCloser) }, mayAllocate...)
	}
}

func TestReadsFromFlashAllocateNothing(t *testing.T) {
	const count, size, warmUp, rounds = 4, 5000, 2, 100
	s := flashServer{t: t, Server: servertest.Start(t, func(cfg *config.Config, _ *server.Options) {
		cfg.Flash.Files = []config.FlashFile{{Path: t.TempDir() + "/flash", Bytes: 8 << 20}}
		cfg.Flash.IdleSeconds, cfg.Flash.RestoreRate = 0, 0
	})}
	conn := s.fill(count, size).Socket()
	request, reply := []byte("get k0 k1\r\nget k2\r\nget k3\r\n"), make([]byte, count*len(flashHit(0, size))+3*len("END\r\n"))
	var before uint64
	for round := range warmUp + rounds {
		if round == warmUp {
			before = allocations(0)
		}
		_, _ = conn.Write(request)
		if _, err := io.ReadFull(conn, reply); err != nil {
			t.Fatal(err)
		}
	}
	if allocs, hits := (allocations(0)-before)/rounds, s.Cache.Flash().Stats().Hits; allocs != 0 || hits < count*rounds {
		t.Errorf("%d allocations for each pipeline, and %d hits on flash", allocs, hits)
	}
}

func TestRequestsOverTLSAllocateOnlyWhatTheLibraryDoes(t *testing.T) {
	// At either end, crypto/tls wraps its transport anew for each read.
	const wrapperBytes = 24
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		rig := newTLSRig(t)
		rig.client.MaxVersion = version
		s := servertest.Start(t, rig.configure)
		expectNoAllocation(t, wrapperBytes, func() halfCloser { return tls.Client(s.Dial().Socket(), rig.client) })
	}
}

type halfCloser interface {
	net.Conn
	CloseWrite() error
}

// allocations counts the objects made so far, but for those of one size.
func allocations(exceptBytes uint32) uint64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	for _, class := range stats.BySize {
		if class.Size == exceptBytes {
			return stats.Mallocs - class.Mallocs
		}
	}
	return stats.Mallocs
}

// The count covers the whole process, so it includes this client, which allocates
// nothing. It is rounded down, which forgives only what is rarer than a request.
func expectNoAllocation(t *testing.T, exceptBytes uint32, dial func() halfCloser, except ...string) {
	small, large := strings.Repeat("v", 100), strings.Repeat("v", 100_000)
	for _, test := range []struct {
		name, request string
		replyBytes    int
	}{
		{"set", "set k 0 0 100\r\n" + small + "\r\n", 8},
		{"get", "get k\r\n", 122},
		{"miss", "get absent\r\n", 5},
		{"multi-get", "get k absent k k\r\n", 3*117 + 5},
		{"pipeline", strings.Repeat("get k\r\nset k 0 0 100\r\n"+small+"\r\n", 8), 8 * 130},
		{"large set", "set big 0 0 100000\r\n" + large + "\r\n", 8},
		{"large get", "get big\r\n", 100_027},
		{"ms", "ms k 100 T90\r\n" + small + "\r\n", 4},
		{"mg", "mg k v f\r\n", 113},
		{"binary set", binarytest.Store(binarytest.Set, "k", small).Request(), 24},
		{"binary get", binarytest.Packet{Key: "k"}.Request(), 128},
		{"binary multi-get", strings.Repeat(binarytest.Packet{Opcode: binarytest.GetKQ, Key: "k"}.Request(), 8), 8 * 129},
		{"binary large set", binarytest.Store(binarytest.Set, "big", large).Request(), 24},
		{"binary large get", binarytest.Packet{Key: "big"}.Request(), 100_028},
	} {
		conn, request, reply := dial(), []byte(test.request), make([]byte, test.replyBytes)
		const warmUp, rounds = 2, 100
		var before uint64
		for round := range warmUp + rounds {
			if round == warmUp {
				before = allocations(exceptBytes)
			}
			_, _ = conn.Write(request)
			if _, err := io.ReadFull(conn, reply); err != nil {
				t.Fatal(test.name, err)
			}
		}
		allocs := (allocations(exceptBytes) - before) / rounds
		if _ = conn.CloseWrite(); allocs != 0 && !slices.Contains(except, test.name) {
			t.Errorf("%s allocates %v times", test.name, allocs)
		}
		texttest.New(t, conn).ReceiveEnd()
	}
}

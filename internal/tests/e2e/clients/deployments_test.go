//go:build integration

package clients

import (
	"net"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/bradfitz/gomemcache/memcache"

	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/tests/quivertest"
	"github.com/quiver-cache/quiver/internal/tests/zktest"
	"github.com/quiver-cache/quiver/internal/textconn/texttest"
)

// The command's own tests have the plain lines. These need an ordinary user, or IPv6.

// startUnprivileged passes the port in the environment, so that args stay as deployments have them.
func startUnprivileged(t *testing.T, args ...string) *quivertest.Server {
	t.Helper()
	s := quivertest.Prepare(t, args...)
	s.Env = append(s.Env, "QUIVER_PORT=-1")
	if os.Geteuid() == 0 {
		s.SysProcAttr.Credential = &syscall.Credential{Uid: 11211, Gid: 11211}
	}
	return s.Start()
}

func TestTheDockerImagesEmptyCommandLine(t *testing.T) {
	s := startUnprivileged(t)
	hasLines(t, run(t, "memcstat", "--servers="+s.Addr, "--args=settings"), "maxbytes: 67108864", "udpport: 0")
}

func TestTheLokiAndMimirChartsWhoseUserDoesNotExist(t *testing.T) {
	s := startUnprivileged(t, "-m 8192", "--extended=modern,track_sizes", "-I 5m", "-c 16384", "-v", "-u 11211")
	before := s.Log()
	texttest.Dial(t, s.Addr).Close() // The charts' probe.
	must.Succeed(t, connect(t, s.Addr).Set(&memcache.Item{Key: "chunk", Value: make([]byte, 4<<20)}))
	hasLines(t, run(t, "memcstat", "--servers="+s.Addr, "--args=settings"), "maxbytes: 8589934592", "item_size_max: 5242880", "maxconns: 16384")
	if s.Stop(); strings.Count(s.Log(), "\n") != strings.Count(before, "\n")+1 {
		t.Error("the log has more than the stop after the start")
	}
}

func TestRHELsTwoLoopbackAddresses(t *testing.T) {
	_, port, _ := net.SplitHostPort(zktest.FreeAddr(t))
	quivertest.Prepare(t, "-p", port, "-u", "nobody", "-m", "64", "-c", "1024", "-l", "127.0.0.1,::1").Start()
	must.Succeed(t, connect(t, "127.0.0.1:"+port).Set(&memcache.Item{Key: "k"}))
	// Where IPv6 is switched off, the line must still start.
	if l, err := net.Listen("tcp", "[::1]:0"); err == nil {
		must.Succeed(t, l.Close())
		must.Succeed(t, connect(t, "[::1]:"+port).Delete("k"))
	}
}

package zktest

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/quiver-cache/quiver/internal/tests/must"
)

// StartEnsemble runs three ZooKeepers, and returns once they all serve.
func StartEnsemble(t testing.TB) []*Server {
	t.Helper()
	// A follower that is silent for 2 s is dropped, and gets 10 s to catch up.
	peers := "initLimit=100\nsyncLimit=20\n"
	for id := range 3 {
		_, election, _ := net.SplitHostPort(FreeAddr(t))
		peers += fmt.Sprintf("server.%d=%s:%s\n", id+1, FreeAddr(t), election)
	}
	var servers []*Server
	for id := range 3 {
		s := prepare(t, peers)
		must.Succeed(t, os.WriteFile(filepath.Join(s.dir, "myid"), []byte(strconv.Itoa(id+1)), 0o600))
		s.Launch()
		servers = append(servers, s)
	}
	for _, s := range servers {
		s.AwaitServing()
	}
	return servers
}

// Signal sends a signal, such as SIGSTOP, to a server that is running.
func (s *Server) Signal(signal syscall.Signal) {
	if err := s.process.Signal(signal); err != nil {
		s.t.Error(err)
	}
}

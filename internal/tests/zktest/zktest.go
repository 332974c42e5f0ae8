// Package zktest gives tests a real ZooKeeper, from Debian's zookeeper package,
// and a proxy that can be cut. Both listen on 127.0.0.1 only, and end with the
// test. A test that calls [Start] carries the integration build tag.
package zktest

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/quiver-cache/quiver/internal/tests/must"
)

const (
	// Tick is the server's tick. It grants sessions of two ticks to a minute.
	Tick = 100 * time.Millisecond

	jar          = "/usr/share/java/zookeeper.jar"
	startTimeout = time.Minute
)

// A Server is one ZooKeeper. Its address and data survive a restart.
type Server struct {
	Addr string

	t       testing.TB
	dir     string
	process *os.Process // Nil while stopped.
	exited  chan struct{}
	output  *strings.Builder
}

// Start runs a ZooKeeper and returns once it serves.
func Start(t testing.TB) *Server {
	t.Helper()
	s := prepare(t, "")
	s.Restart()
	return s
}

func prepare(t testing.TB, moreSettings string) *Server {
	t.Helper()
	if _, err := os.Stat(jar); err != nil {
		t.Fatalf("this test needs Debian's zookeeper package: %v", err)
	}
	s := &Server{Addr: FreeAddr(t), t: t, dir: t.TempDir()}
	_, port, _ := net.SplitHostPort(s.Addr)
	config := fmt.Sprintf(`tickTime=%d
maxSessionTimeout=60000
dataDir=%s
clientPortAddress=127.0.0.1
clientPort=%s
maxClientCnxns=0
admin.enableServer=false
forceSync=no
preAllocSize=64
`, Tick.Milliseconds(), s.dir, port)
	must.Succeed(t, os.WriteFile(filepath.Join(s.dir, "zoo.cfg"), []byte(config+moreSettings), 0o600))
	t.Cleanup(s.Stop)
	return s
}

// FreeAddr returns a loopback address on which nothing listened a moment ago.
func FreeAddr(t testing.TB) string {
	t.Helper()
	l := listen(t)
	defer l.Close()
	return l.Addr().String()
}

func listen(t testing.TB) net.Listener {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must.Succeed(t, err)
	return l
}

// Stop kills the server, if it is running.
func (s *Server) Stop() {
	if s.process != nil {
		_ = s.process.Kill() // It may have exited already.
		<-s.exited
		s.process = nil
	}
}

// Restart stops the server if need be, starts it, and returns once it serves.
// Sessions resume with a full timeout ahead of them.
func (s *Server) Restart() {
	s.t.Helper()
	s.Launch()
	s.AwaitServing()
}

// Launch is Restart without the wait, for a server that needs others to serve.
func (s *Server) Launch() {
	s.t.Helper()
	s.Stop()
	s.output = new(strings.Builder)
	cmd := exec.Command("java", "-Xmx128m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData",
		"-Dzookeeper.jmx.log4j.disable=true", "-cp", jar,
		"org.apache.zookeeper.server.quorum.QuorumPeerMain", filepath.Join(s.dir, "zoo.cfg"))
	cmd.Stdout, cmd.Stderr = s.output, s.output
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} // A test that times out runs no cleanup.
	must.Succeed(s.t, cmd.Start())
	exited := make(chan struct{})
	s.process, s.exited = cmd.Process, exited
	go func() {
		_ = cmd.Wait() // It ends by being killed.
		close(exited)
	}()
}

// AwaitServing returns once a server that has been launched serves.
func (s *Server) AwaitServing() {
	s.t.Helper()
	for deadline := time.After(startTimeout); !s.serving(); {
		select {
		case <-s.exited:
			s.t.Fatalf("ZooKeeper exited:\n%s", s.output)
		case <-deadline:
			s.Stop()
			s.t.Fatalf("ZooKeeper did not start in %v:\n%s", startTimeout, s.output)
		case <-time.After(Tick / 2):
		}
	}
}

// RestartEmpty is Restart with the data lost.
func (s *Server) RestartEmpty() {
	s.t.Helper()
	s.Stop()
	if err := os.RemoveAll(filepath.Join(s.dir, "version-2")); err != nil {
		s.t.Fatal(err)
	}
	s.Restart()
}

func (s *Server) serving() bool {
	c, err := net.DialTimeout("tcp", s.Addr, time.Second)
	if err != nil {
		return false
	}
	defer c.Close()
	_ = c.SetDeadline(time.Now().Add(time.Second))
	_, _ = io.WriteString(c, "srvr")
	reply, _ := io.ReadAll(c)
	return strings.Contains(string(reply), "Mode: ")
}

// Connect opens a session, which is closed when the test ends.
func (s *Server) Connect() *zk.Conn {
	s.t.Helper()
	conn, events, err := zk.Connect([]string{s.Addr}, 30*time.Second, zk.WithLogger(log.New(io.Discard, "", 0)))
	must.Succeed(s.t, err)
	s.t.Cleanup(conn.Close)
	for deadline := time.After(startTimeout); conn.State() != zk.StateHasSession; {
		select {
		case <-events:
		case <-deadline:
			s.t.Fatalf("no ZooKeeper session in %v", startTimeout)
		}
	}
	return conn
}

// Create makes each persistent znode, and its parents, unless they exist.
func Create(t testing.TB, conn *zk.Conn, znodes ...string) {
	t.Helper()
	for _, znode := range znodes {
		if parent := path.Dir(znode); len(parent) > 1 {
			Create(t, conn, parent)
		}
		_, err := conn.Create(znode, nil, zk.FlagPersistent, zk.WorldACL(zk.PermAll))
		if err != nil && !errors.Is(err, zk.ErrNodeExists) {
			t.Fatalf("create %s: %v", znode, err)
		}
	}
}

package main

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/server"
	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/tests/wait"
)

// get asks on a new connection, which then stays open until the test ends.
func get(t *testing.T, addr, path string) (status int, body string) {
	t.Helper()
	conn := must.Get(net.Dial("tcp", addr))
	t.Cleanup(func() { conn.Close() })
	must.Succeed(t, conn.SetDeadline(time.Now().Add(wait.Timeout)))
	must.Get(io.WriteString(conn, "GET "+path+" HTTP/1.1\r\nHost: quiver\r\n\r\n"))
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	must.Succeed(t, err)
	defer response.Body.Close()
	return response.StatusCode, string(must.Get(io.ReadAll(response.Body)))
}

// A snapshot is loaded between New and Start.
func TestAServerIsHealthyButNotReadyUntilItStarts(t *testing.T) {
	cfg := must.Get(config.Parse([]string{"-p", "-1", "-t", "1", "--metrics", "0"}, nil)).Config
	s := must.Get(server.New(&cfg, server.Options{}))
	defer func() { must.Succeed(t, s.Stop()) }()
	addr := s.MetricsAddr().String()
	for path, want := range map[string]int{"/healthz": 200, "/readyz": 503, "/masterz": 503, "/metrics": 503} {
		if got, _ := get(t, addr, path); got != want {
			t.Errorf("%s: status %d, want %d", path, got, want)
		}
	}
	must.Succeed(t, s.Start())
	wait.Until(t, "the server is ready", func() bool {
		status, _ := get(t, addr, "/readyz")
		return status == http.StatusOK
	})
}

func TestHeldConnectionsDoNotLockAProbeOut(t *testing.T) {
	addr := prepare(t, "-p", "-1", "-t", "1", "--metrics", "0").startWithMetrics()
	for range 50 {
		silent := must.Get(net.Dial("tcp", addr))
		defer silent.Close()
		get(t, addr, "/masterz") // Any answer leaves a connection that is kept alive.
	}
	// On a busy machine the worker may be late with its part of the answer.
	wait.Until(t, "the server is healthy", func() bool {
		status, _ := get(t, addr, "/healthz")
		return status == http.StatusOK
	})
}

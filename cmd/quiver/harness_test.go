package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/tests/quivertest"
	"github.com/quiver-cache/quiver/internal/textconn/texttest"
)

func TestMain(m *testing.M) {
	if os.Getenv(withFault) != "" {
		serveWithFault()
	}
	quivertest.Main(m)
}

// instance is one run of the command, with ways to reach the files in its directory.
type instance struct {
	*quivertest.Server
	t *testing.T
}

func prepare(t *testing.T, args ...string) *instance {
	return &instance{quivertest.Prepare(t, args...), t}
}

func (q *instance) start() *instance {
	q.t.Helper()
	q.Start()
	return q
}

func (q *instance) path(name string) string { return filepath.Join(q.Dir, name) }

func (q *instance) read(name string) string {
	return strings.TrimSpace(string(must.Get(os.ReadFile(q.path(name)))))
}

func (q *instance) writeUsers(content string) {
	must.Succeed(q.t, os.WriteFile(q.path("users"), []byte(content), 0o600))
}

// expect sends a request on a new connection and checks how the reply begins.
func (q *instance) expect(request, want string) {
	q.t.Helper()
	conn := texttest.Dial(q.t, q.Addr)
	defer conn.Close()
	if got := conn.Ask(request); !strings.HasPrefix(got, want) {
		q.t.Errorf("%q: reply %q, want %q", request, got, want)
	}
}

// startWithMetrics is start that returns where metrics are served.
func (q *instance) startWithMetrics() string {
	var metrics struct{ Address string }
	must.Succeed(q.t, json.Unmarshal([]byte(q.Start().AwaitLog("serving metrics")), &metrics))
	return metrics.Address
}

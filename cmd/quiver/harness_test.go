package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// asQuiver makes the test binary behave as the command, also when -d starts it again.
const asQuiver = "RUN_AS_QUIVER"

const patience = 20 * time.Second

func TestMain(m *testing.M) {
	if os.Getenv(withFault) != "" {
		serveWithFault()
	}
	if os.Getenv(asQuiver) != "" {
		main()
	}
	m.Run()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// instance is one run of the command, in a directory of its own.
type instance struct {
	*exec.Cmd
	t   *testing.T
	log *bufio.Scanner
}

func prepare(t *testing.T, args ...string) *instance {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, must(os.Executable()), args...)
	// Not t.TempDir: another user must be able to enter, and socket paths must be short.
	cmd.Dir = must(os.MkdirTemp("", "quiver"))
	t.Cleanup(func() { os.RemoveAll(cmd.Dir) })
	check(t, os.Chmod(cmd.Dir, 0o777))
	cmd.Env = []string{asQuiver + "=1", "MEMCACHED_PORT_FILENAME=ports", "GORACE=atexit_sleep_ms=0"}
	cmd.WaitDelay = patience
	return &instance{Cmd: cmd, t: t}
}

// start returns once the server is ready.
func (q *instance) start() *instance {
	q.t.Helper()
	q.launch()
	q.awaitLog(`"ready"`)
	return q
}

func (q *instance) launch() {
	q.t.Helper()
	q.log = bufio.NewScanner(must(q.StderrPipe()))
	check(q.t, q.Start())
	q.t.Cleanup(func() { _ = q.Wait() }) // The test's context has killed it by then.
}

func (q *instance) awaitLog(text string) {
	q.t.Helper()
	var seen []string
	for q.log.Scan() {
		if strings.Contains(q.log.Text(), text) {
			return
		}
		seen = append(seen, q.log.Text())
	}
	q.t.Fatalf("the log ended without %s:\n%s", text, strings.Join(seen, "\n"))
}

func (q *instance) path(name string) string {
	return filepath.Join(q.Dir, name)
}

func (q *instance) read(name string) string {
	return strings.TrimSpace(string(must(os.ReadFile(q.path(name)))))
}

func (q *instance) write(name, content string) {
	check(q.t, os.WriteFile(q.path(name), []byte(content), 0o600))
}

func (q *instance) port() string {
	return strings.Fields(q.read("ports"))[2]
}

// expect sends a request on a new connection and checks how the reply begins.
func (q *instance) expect(request, want string) {
	q.t.Helper()
	expectAt(q.t, "tcp", "127.0.0.1:"+q.port(), request, want)
}

func expectAt(t *testing.T, network, address, request, want string) {
	t.Helper()
	conn, err := net.Dial(network, address)
	check(t, err)
	defer conn.Close()
	check(t, conn.SetDeadline(time.Now().Add(patience)))
	must(fmt.Fprint(conn, request, "\r\n"))
	if got, err := bufio.NewReader(conn).ReadString('\n'); !strings.HasPrefix(got, want) {
		t.Errorf("%q: reply %q (%v), want %q", request, got, err, want)
	}
}

// startWithMetrics is start that returns where metrics are served.
func (q *instance) startWithMetrics() string {
	q.launch()
	q.awaitLog("serving metrics")
	var metrics struct{ Address string }
	check(q.t, json.Unmarshal(q.log.Bytes(), &metrics))
	q.awaitLog(`"ready"`)
	return metrics.Address
}

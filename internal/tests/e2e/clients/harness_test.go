//go:build integration

package clients

import (
	"context"
	"net"
	"os/exec"
	"regexp"
	"testing"

	"github.com/bradfitz/gomemcache/memcache"

	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/tests/quivertest"
	"github.com/quiver-cache/quiver/internal/tests/wait"
)

func TestMain(m *testing.M) { quivertest.Main(m) }

// run returns all that a program writes. It must exist, and succeed.
func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), wait.Timeout)
	defer cancel()
	output, err := exec.CommandContext(ctx, program, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %q: %v (make test-all installs what is missing)\n%s", program, args, err, output)
	}
	return string(output)
}

// hasLines checks that each pattern matches a whole line, but for spaces around it.
func hasLines(t *testing.T, output string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile(`(?m)^\s*` + pattern + `\s*$`).MatchString(output) {
			t.Errorf("no line matches %q in:\n%.4000s", pattern, output)
		}
	}
}

func hostAndPort(s *quivertest.Server) (host, port string) {
	host, port, _ = net.SplitHostPort(s.Addr)
	return host, port
}

func connect(t *testing.T, addr string) *memcache.Client {
	c := memcache.New(addr)
	c.Timeout = wait.Timeout
	t.Cleanup(func() { _ = c.Close() })
	return c
}

// startUsed returns a server that has seen two sets, two hits and a miss.
func startUsed(t *testing.T, flags ...string) *quivertest.Server {
	t.Helper()
	s := quivertest.Start(t, flags...)
	c := connect(t, s.Addr)
	must.Succeed(t, c.Set(&memcache.Item{Key: "small", Value: []byte("hello"), Flags: 7}))
	must.Succeed(t, c.Set(&memcache.Item{Key: "user:100%", Value: make([]byte, 3000), Expiration: 3600}))
	_, err := c.GetMulti([]string{"small", "user:100%", "absent"})
	must.Succeed(t, err)
	return s
}

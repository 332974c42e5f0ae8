//go:build integration

package clients

import (
	"io"
	"net"
	"net/http"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/tests/quivertest"
	"github.com/quiver-cache/quiver/internal/tests/wait"
	"github.com/quiver-cache/quiver/internal/tests/zktest"
)

// The two text delete tests want an error for words after the key. memcached 1.6.45 ignores those, and fails the same two.
func TestMemccapablePassesWhatMemcachedDoes(t *testing.T) {
	host, port := hostAndPort(quivertest.Start(t))
	output, err := exec.CommandContext(t.Context(), "memccapable", "-h", host, "-p", port, "-t", "30").Output()
	deletePassed := regexp.MustCompile(`ascii delete( noreply)? +\[pass\]`).Match(output)
	if passed := strings.Count(string(output), "[pass]"); passed != 52 || deletePassed {
		t.Errorf("%d passed, %v:\n%s", passed, err, output)
	}
}

func TestMemcstat(t *testing.T) {
	servers := "--servers=" + startUsed(t).Addr
	run(t, "memcping", servers)
	for _, args := range [][]string{{servers}, {servers, "--binary"}} {
		hasLines(t, run(t, "memcstat", args...), `version: 1\.6\.\d+`, "curr_items: 2", "cmd_get: 3", "get_hits: 2", "limit_maxbytes: 67108864")
		hasLines(t, run(t, "memcstat", append(args, "--args=items")...), `items:\d+:number: [12]`)
	}
}

func TestMemcachedTool(t *testing.T) {
	s := startUsed(t, "-o", "track_sizes")
	tool := func(mode string) string { return run(t, "/usr/share/memcached/scripts/memcached-tool", s.Addr, mode) }
	hasLines(t, tool("display"), `\d+ +[\d.]+[BK] +\d+s +\d+ +[12] +(yes|no) +0 +0 +0`)
	hasLines(t, tool("stats"), "curr_items +2", "get_misses +1")
	hasLines(t, tool("settings"), "maxbytes +67108864", "num_threads +2")
	hasLines(t, tool("sizes"), `3\d\d\d +1`)
	hasLines(t, tool("dump"), "add small 7 0 5", "hello", `add user:100% 0 \d{10} 3000`)
}

func TestThePrometheusExporterReportsItUp(t *testing.T) {
	s := startUsed(t, "--flash", t.TempDir()+"/flash:64m")
	web := zktest.FreeAddr(t)
	exporter := exec.CommandContext(t.Context(), "memcached_exporter",
		"--memcached.address="+s.Addr, "--memcached.timeout=30s", "--web.listen-address="+web)
	exporter.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	exporter.Stderr = t.Output()
	if err := exporter.Start(); err != nil {
		t.Fatalf("%v (make test-all builds it and puts it on PATH)", err)
	}
	t.Cleanup(func() { _ = exporter.Wait() }) // The test's context has killed it by then.
	wait.Until(t, "the exporter listens", func() bool {
		conn, err := net.Dial("tcp", web)
		return err == nil && conn.Close() == nil
	})

	response, err := (&http.Client{Timeout: wait.Timeout}).Get("http://" + web + "/metrics")
	must.Succeed(t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	must.Succeed(t, err)
	hasLines(t, string(page), "memcached_up 1", "memcached_current_items 2", "memcached_max_connections 1024",
		`memcached_commands_total{command="get",status="hit"} 2`, `memcached_commands_total{command="set",status="hit"} 2`,
		`memcached_slab_current_items{slab="\d+"} [12]`, `memcached_extstore_bytes_limit 6.7108864e\+07`, "memcached_extstore_pages_free 16")
}

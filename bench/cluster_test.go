//go:build integration

package bench

import (
	"io"
	"runtime"
	"strings"
	"testing"

	"github.com/go-zookeeper/zk"

	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/tests/quivertest"
	"github.com/quiver-cache/quiver/internal/tests/zktest"
)

func TestClusterMeasuresRealNodesAndTwemproxy(t *testing.T) {
	// ZooKeeper dies with the thread that starts it, and Run ends the threads that it finds free.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	out, zooKeeper := t.TempDir(), zktest.Start(t)
	// Not invoke, which would take ZooKeeper for a child that was left behind.
	must.Succeed(t, Run(t.Context(), []string{
		"cluster", "--timeout=1m", "--rounds=2", "--round-time=5ms", "--keys=1000", "--connections=2", "--join-keys=5000", "--joins=1",
		"--zookeeper", zooKeeper.Addr, "--out", out, quivertest.Binary(t, "quiver"),
	}, io.Discard, io.Discard))
	must.Succeed(t, Run(t.Context(), []string{
		"replication", "--timeout=1m", "--rounds=2", "--round-time=5ms", "--keys=1000", "--connections=2",
		"--zookeeper", zooKeeper.Addr, "--out", t.TempDir(), quivertest.Binary(t, "quiver"),
	}, io.Discard, io.Discard))
	requireOnlySharedZnodes(t, zooKeeper.Connect(), "/arcus", "/arcus_repl")
	_, tables := readReport(t, out)
	for _, want := range []struct {
		table, row, column string
		samples            int
	}{
		{"cluster-own", "pipelined", "no cluster", 2},
		{"cluster-own", "pipelined", "one of three", 2},
		{"cluster-forwarding", "pipelined", "quiver", 2},
		{"cluster-forwarding", "pipelined", "twemproxy", 2},
		{"cluster-join", "the second", "hand-over", 1},
		{"cluster-join", "the third", "hand-over", 1},
		{"cluster-join", "the third", "refill", 1},
		{"cluster-join-time", "the third", "from its start", 1},
	} {
		if cell := tables[want.table].Row(want.row, 0).Cells[want.column]; cell == nil || len(cell.Samples) != want.samples || cell.Median <= 0 {
			t.Errorf("%+v: got %+v", want, cell)
		}
	}
}

func requireOnlySharedZnodes(t *testing.T, conn *zk.Conn, paths ...string) {
	t.Helper()
	for _, path := range paths {
		if strings.Contains(path, "quiver-bench") || strings.Contains(path, "127.0.0.1") {
			t.Errorf("%s is left", path)
		}
		children, _, err := conn.Children(path)
		must.Succeed(t, err)
		for _, child := range children {
			requireOnlySharedZnodes(t, conn, path+"/"+child)
		}
	}
}

//go:build integration

package bench

import (
	"io"
	"runtime"
	"testing"

	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/tests/quivertest"
	"github.com/quiver-cache/quiver/internal/tests/zktest"
)

func TestClusterMeasuresRealNodesAndTwemproxy(t *testing.T) {
	// ZooKeeper dies with the thread that starts it, and Run ends the threads that it finds free.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	out := t.TempDir()
	// Not invoke, which would take ZooKeeper for a child that was left behind.
	must.Succeed(t, Run(t.Context(), []string{
		"cluster", "--timeout=1m", "--rounds=2", "--round-time=5ms", "--keys=1000", "--connections=2", "--join-keys=5000", "--joins=1",
		"--zookeeper", zktest.Start(t).Addr, "--out", out, quivertest.Binary(t, "quiver"),
	}, io.Discard, io.Discard))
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

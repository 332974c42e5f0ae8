package bench

import (
	"os"
	"strings"
	"testing"

	"github.com/quiver-cache/quiver/internal/tests/quivertest"
)

func TestSnapshotTimesARealRestartAndNoticesAColdOne(t *testing.T) {
	out, disk := t.TempDir(), t.TempDir()
	quiver := quivertest.Binary(t, "quiver")
	const line = "snapshot --data 4 --rounds 2 --timeout 1m --dir"
	if _, err := invoke(t, line, disk, "--out", out, quiver); err != nil {
		t.Fatal(err)
	}
	_, tables := readReport(t, out)
	for _, phase := range []string{"refill", "save", "load"} {
		if cell := tables["snapshot"].Row(phase, 0).Cells["quiver"]; cell == nil || len(cell.Samples) != 2 || cell.Median <= 0 {
			t.Errorf("%s: %+v", phase, cell)
		}
	}
	cramped := quiver + " -p {port} -m {memory} -m 2"
	if _, err := invoke(t, line, disk, cramped); err == nil || !strings.Contains(err.Error(), "missing after the restart") {
		t.Errorf("a server that lost items gave %v", err)
	}
	if left, _ := os.ReadDir(disk); len(left) > 0 {
		t.Errorf("%v is left behind", left)
	}
}

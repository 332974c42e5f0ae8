package bench

import (
	"os"
	"strings"
	"testing"

	"github.com/quiver-cache/quiver/internal/tests/quivertest"
)

func TestFlashMeasuresHitsThatComeFromTheFile(t *testing.T) {
	out, disk := t.TempDir(), t.TempDir()
	quiver := quivertest.Binary(t, "quiver")
	const line = "flash --memory 8 --rounds 1 --round-time 20ms --timeout 1m --dir"
	if _, err := invoke(t, line, disk, "--data", "24", "--out", out, quiver); err != nil {
		t.Fatal(err)
	}
	_, tables := readReport(t, out)
	for table, row := range map[string]string{"flash-kept": "a burst", "flash-cpu": "multiget", "flash-latency": "p50, the disk busy"} {
		if cell := tables[table].Row(row, 0).Cells["quiver"]; cell == nil || cell.Median <= 0 || table == "flash-kept" && cell.Median != 100 {
			t.Errorf("%s: %+v", table, cell)
		}
	}
	if _, err := invoke(t, line, disk, "--data", "1", quiver); err == nil || !strings.Contains(err.Error(), "nothing from flash") {
		t.Errorf("data that fits in memory gave %v", err)
	}
	if left, _ := os.ReadDir(disk); len(left) > 0 {
		t.Errorf("%v is left behind", left)
	}
}

//go:build !race

package surface

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/tests/quivertest"
)

var update = flag.Bool("update", false, "rewrite the files in testdata")

func TestMain(m *testing.M) { quivertest.Main(m) }

// compare wants a file of testdata to hold these lines, in any order.
func compare(t *testing.T, name string, lines []string) {
	t.Helper()
	path := "testdata/" + name
	lines = slices.Compact(slices.Sorted(slices.Values(lines)))
	if *update {
		must.Succeed(t, os.WriteFile(path, []byte(strings.Join(lines, "\n")+"\n"), 0o644))
		return
	}
	content, err := os.ReadFile(path)
	must.Succeed(t, err)
	recorded := strings.Split(strings.TrimSpace(string(content)), "\n")
	for _, line := range recorded {
		if !slices.Contains(lines, line) {
			t.Errorf("%s promises what is gone or has changed: %s", path, line)
		}
	}
	for _, line := range lines {
		if !slices.Contains(recorded, line) {
			t.Errorf("%s lacks this; if it is meant to stay for good, run with -update: %s", path, line)
		}
	}
}

package process

import (
	"os"
	"regexp"
	"slices"
	"testing"

	"github.com/quiver-cache/quiver/internal/tests/must"
)

func TestTheManualListsEveryExitCode(t *testing.T) {
	codesIn := func(file, pattern string) (codes []string) {
		for _, match := range regexp.MustCompile("(?m)"+pattern).FindAllSubmatch(must.Get(os.ReadFile(file)), -1) {
			codes = append(codes, string(match[1]))
		}
		return codes
	}
	// Go's runtime exits 2 after a panic.
	want := append(codesIn("exit.go", `Exit\w+ += (\d+)`), "0", "2")
	slices.Sort(want)
	for file, pattern := range map[string]string{"manpage/quiver.1.tmpl": `^\.B (\d+)$`, "../../docs/configuration.md": `^\| (\d+) \|`} {
		if got := codesIn(file, pattern); !slices.Equal(slices.Sorted(slices.Values(got)), want) {
			t.Errorf("%s lists %v, want %v", file, got, want)
		}
	}
}

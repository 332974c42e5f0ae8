package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/tests/servertest"
)

func TestCollectionExamplesInTheManual(t *testing.T) {
	page, err := os.ReadFile("../../../docs/collections.md")
	must.Succeed(t, err)
	// Prose becomes empty lines, so that a failure names its line of the page.
	lines, inExample := strings.Split(string(page), "\n"), false
	for i, line := range lines {
		if strings.HasPrefix(line, "```") {
			inExample, lines[i] = line == "```transcript", ""
		} else if !inExample {
			lines[i] = ""
		}
	}
	for _, dialect := range []config.Dialect{config.Memcached, config.Arcus} {
		withCollections(t, dialect, func(_ *testing.T, s *servertest.Server) { s.Script(strings.Join(lines, "\n")) })
	}
}

//go:build !race

package surface

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/quiver-cache/quiver/internal/tests/must"
)

func TestTheArchitectureNamesEveryPackageAndOnlyFilesThatExist(t *testing.T) {
	const root = "../../../"
	page, err := os.ReadFile(root + "CONTRIBUTING.md")
	must.Succeed(t, err)
	// A path that ends in /... stands for the packages below it too.
	var named []string
	for _, path := range regexp.MustCompile("`((?:bench|client|cmd|dispatch|engine|internal|reactor|statemachine)(?:/[^`]*)?|[^` ]+\\.(?:go|yml))`").FindAllSubmatch(page, -1) {
		name, tree := strings.CutSuffix(string(path[1]), "/...")
		if _, err := os.Stat(root + name); err != nil {
			t.Error(err)
		}
		if tree {
			name += "(/.*)?"
		}
		named = append(named, name)
	}
	isNamed := regexp.MustCompile("/quiver/(" + strings.Join(named, "|") + ")$")
	for _, name := range goList(t, "-tags", "integration", root+"...") {
		if !isNamed.MatchString(name) {
			t.Errorf("the page does not name %s", name)
		}
	}
}

//go:build !race

package surface

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"github.com/quiver-cache/quiver/internal/tests/must"
)

var (
	fencedCode  = regexp.MustCompile("(?ms)^```.*?^```")
	inlineCode  = regexp.MustCompile("`[^`\n]*`")
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
)

// anchors names a page's headings as GitHub does.
func anchors(page []byte) (names []string) {
	seen := map[string]int{}
	for _, match := range heading.FindAllSubmatch(fencedCode.ReplaceAll(page, nil), -1) {
		name := strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(string(match[1])), ""), " ", "-")
		if seen[name]++; seen[name] > 1 {
			name = fmt.Sprintf("%s-%d", name, seen[name]-1)
		}
		names = append(names, name)
	}
	return names
}

// brokenLinks returns the relative links of a page whose file or heading is missing.
func brokenLinks(tree fs.FS, name string) (broken []string) {
	prose := inlineCode.ReplaceAll(fencedCode.ReplaceAll(must.Get(fs.ReadFile(tree, name)), nil), nil)
	for _, match := range link.FindAllStringSubmatch(string(prose), -1) {
		if strings.Contains(match[1], "://") {
			continue
		}
		target := name
		file, anchor, hasAnchor := strings.Cut(match[1], "#")
		if file != "" {
			target = path.Join(path.Dir(name), file)
		}
		if content, err := fs.ReadFile(tree, target); err != nil || hasAnchor && !slices.Contains(anchors(content), anchor) {
			broken = append(broken, match[1])
		}
	}
	return broken
}

func TestEveryLinkInTheManualResolves(t *testing.T) {
	tree := os.DirFS("../../..")
	pages := []string{"README.md", "CHANGELOG.md", "CONTRIBUTING.md"}
	must.Succeed(t, fs.WalkDir(tree, "docs", func(name string, _ fs.DirEntry, err error) error {
		if path.Ext(name) == ".md" {
			pages = append(pages, name)
		}
		return err
	}))
	for _, page := range pages {
		for _, target := range brokenLinks(tree, page) {
			t.Errorf("%s: the link to %s leads nowhere", page, target)
		}
	}
}

func TestBrokenLinksAreFound(t *testing.T) {
	tree := fstest.MapFS{
		"top.md": {Data: []byte("# B+trees, `-m`\n# Twice\n# Twice\n```sh\n# comment\n```\n")},
		"docs/a.md": {Data: []byte("# Own\n[a](#own) [b](../top.md#btrees--m) [c](../top.md#twice-1) [d](https://example.com) `[e](code)`\n" +
			"[f](#other) [g](top.md) [h](../top.md#comment)\n")},
	}
	if diff := cmp.Diff([]string{"#other", "top.md", "../top.md#comment"}, brokenLinks(tree, "docs/a.md")); diff != "" {
		t.Error(diff)
	}
}

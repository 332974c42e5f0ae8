//go:build !race

package surface

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/quiver-cache/quiver/bench"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/tests/quivertest"
)

func TestFlags(t *testing.T) {
	var lines []string
	for _, section := range config.Reference() {
		owner := "quiver "
		if _, flag, isList := strings.Cut(section.Title, "(--"); isList {
			owner += "--" + strings.TrimSuffix(flag, ")") + " "
		}
		for _, entry := range section.Entries {
			if !strings.HasPrefix(entry.Description, "Refused") {
				lines = append(lines, strings.TrimSpace(owner+entry.Usage+" "+entry.Variable))
			}
		}
		for _, name := range section.Ignored {
			lines = append(lines, owner+name)
		}
	}
	lines = append(lines, commandTree("quiverctl", func(args []string) string {
		help, err := exec.CommandContext(t.Context(), quivertest.Binary(t, "quiverctl"), args...).Output()
		must.Succeed(t, err)
		return string(help)
	})...)
	lines = append(lines, commandTree("quiver-bench", func(args []string) string {
		var help strings.Builder
		must.Succeed(t, bench.Run(t.Context(), args, &help, &help))
		return help.String()
	})...)
	compare(t, "flags.txt", lines)
}

var flagInHelp = regexp.MustCompile(`(?m)^ +((?:-\w, )?--[\w-]+(?: \S+)?)(?:\[=true\|false\])?  `)

// commandTree lists a command, its own flags, and all below it, as their help shows them.
func commandTree(command string, run func(args []string) string) []string {
	help := run(append(strings.Fields(command)[1:], "--help"))
	paragraph := func(heading string) string {
		_, rest, _ := strings.Cut(help, "\n"+heading+":\n")
		text, _, _ := strings.Cut(rest, "\n\n")
		return text
	}
	lines := []string{command}
	for _, flag := range flagInHelp.FindAllStringSubmatch(paragraph("Flags"), -1) {
		if flag[1] != "-h, --help" {
			lines = append(lines, command+" "+flag[1])
		}
	}
	for line := range strings.Lines(paragraph("Available Commands")) {
		if name := strings.Fields(line)[0]; name != "help" {
			lines = append(lines, commandTree(command+" "+name, run)...)
		}
	}
	return lines
}

// The page's reference is generated, and package metrics tests that it is current.
func TestStatsAndMetrics(t *testing.T) {
	page, err := os.ReadFile("../../../docs/stats.md")
	must.Succeed(t, err)
	_, reference, _ := strings.Cut(string(page), "<!-- The rest is generated")
	var lines []string
	for row := range strings.Lines(reference) {
		if !strings.HasPrefix(row, "| `") {
			continue
		}
		cells := strings.Split(strings.Trim(strings.ReplaceAll(row, "`", ""), "|\n"), "|")
		if len(cells) > 2 { // A name, a type, and a metric or labels.
			lines = append(lines, strings.Join(strings.Fields(strings.Join(cells[:3], "")), " "))
			continue
		}
		// A collection command and its counters.
		for name := range strings.SplitSeq(strings.TrimSpace(cells[1]), ", ") {
			lines = append(lines, name+" counter quiver_"+name+"_total")
		}
	}
	compare(t, "metrics.txt", lines)
}

package metrics

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/quiver-cache/quiver/internal/observe/report"
	"github.com/quiver-cache/quiver/internal/tests/must"
)

var update = flag.Bool("update", false, "rewrite the reference in docs/stats.md")

const (
	statsPage       = "../../../docs/stats.md"
	referenceMarker = "<!-- The rest is generated: go test ./internal/observe/metrics -run ReferencePage -update -->\n"
)

// The counters of one collection command share a row.
var callsOf = regexp.MustCompile("^Calls of `([^`]+)`")

const collectionsHeading = "\n## Collection commands\n\n" +
	"Each of these is a counter, whose metric is `quiver_<stat>_total`. `cmd_` counts calls, `_oks` and `_hits` successes, and\n" +
	"`_misses` missing keys. `_elem_hits` found an element, and `_none_hits` found the key but no element.\n\n" +
	"| Command | Stats |\n| --- | --- |\n"

func readPage(t *testing.T, path string) string {
	content, err := os.ReadFile(path)
	must.Succeed(t, err)
	return string(content)
}

func reference(t *testing.T) string {
	var out strings.Builder
	row := func(cells ...string) { fmt.Fprintf(&out, "| %s |\n", strings.Join(cells, " | ")) }
	code := func(names ...string) string {
		return strings.ReplaceAll("`"+strings.Join(names, "`, `")+"`", "``", "")
	}
	out.WriteString("\n## Metrics without a stat of their own\n\n| Metric | Type | Labels | Meaning |\n| --- | --- | --- | --- |\n")
	for _, f := range ownFamilies(nil) {
		row(code(f.name), strings.ToLower(f.kind.ToDTO().String()), code(f.labels...), f.help)
	}
	registry := prometheus.NewRegistry()
	newHistograms(registry)
	endpoint := &Endpoint{registry: registry}
	endpoint.WatchExpiry(time.Now)
	endpoint.WatchReloads("users", func() bool { return false })
	gathered, err := registry.Gather()
	must.Succeed(t, err)
	for _, f := range gathered {
		var labels []string
		for _, label := range f.GetMetric()[0].GetLabel() {
			labels = append(labels, label.GetName())
		}
		row(code(f.GetName()), strings.ToLower(f.GetType().String()), code(labels...), f.GetHelp())
	}
	out.WriteString("\n## Stats and their metrics\n\nA stat without a metric repeats another, or is served with a label.\n\n")
	out.WriteString("| Stat | Type | Metric | Meaning |\n| --- | --- | --- | --- |\n")
	kindNames := [...]string{report.Counter: "counter", report.Gauge: "gauge"}
	var commands []string
	counters := map[string][]string{}
	for _, figure := range report.Figures() {
		call := callsOf.FindStringSubmatch(figure.Help)
		if call == nil || figure.Kind != report.Counter || metricName(figure) != "quiver_"+figure.Name+"_total" {
			row(code(figure.Name), kindNames[figure.Kind], code(metricName(figure)), figure.Help)
			continue
		}
		if counters[call[1]] == nil {
			commands = append(commands, call[1])
		}
		counters[call[1]] = append(counters[call[1]], figure.Name)
	}
	out.WriteString(collectionsHeading)
	for _, command := range commands {
		row(code(command), code(counters[command]...))
	}
	out.WriteString("\n## Flash\n\nOnly a server with [flash](flash.md) has these.\n\n| Stat | Type | Metric | Meaning |\n| --- | --- | --- | --- |\n")
	for _, figure := range report.FlashFigures() {
		row(code(figure.Name), kindNames[figure.Kind], code(figure.Metric), figure.Help)
	}
	return out.String()
}

func TestReferencePage(t *testing.T) {
	page := readPage(t, statsPage)
	written, _, _ := strings.Cut(page, referenceMarker)
	want := written + referenceMarker + reference(t)
	if *update {
		must.Succeed(t, os.WriteFile(statsPage, []byte(want), 0o644))
	} else if diff := cmp.Diff(want, page); diff != "" {
		t.Errorf("the page is stale; run this test with -update (-tables +page):\n%s", diff)
	}
}

func TestPagesNameEveryGroup(t *testing.T) {
	page := readPage(t, statsPage)
	for _, group := range report.Groups() {
		if !strings.Contains(page, "| `stats "+group) {
			t.Errorf("stats %s has no row", group)
		}
	}
}

func TestEveryRenamedFigureExists(t *testing.T) {
	known := map[string]bool{}
	for _, figure := range report.Figures() {
		known[figure.Name] = true
	}
	for name := range renamed {
		if !known[name] {
			t.Errorf("there is no figure %s", name)
		}
	}
}

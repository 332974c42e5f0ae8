package report

import (
	"encoding/xml"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/quiver-cache/quiver/internal/tests/must"
)

var update = flag.Bool("update", false, "rewrite the golden files")

const oddName = "<b>|&"

func sample() *Report {
	speed := &Table{Name: "speed", Title: "Speed", Unit: "requests", RowName: "depth", Better: Higher, Chart: Chart{Lines: true, LogX: true, LogY: true}}
	for _, v := range []float64{1e6, 3e6, 2e6} {
		speed.Add("1", 1, "a", v)
		speed.Add("1", 1, oddName, v/2)
	}
	speed.Add("16", 16, oddName, 12_345)
	misses := &Table{Name: "misses", Title: "Misses", Unit: "ratio", RowName: "trace", Better: Lower, Chart: Chart{Bars: true}}
	misses.Add("some", 0, "a", 0.125)
	misses.Add("some", 0, oddName, 0.5)
	misses.Add("none", 0, "a", 0)
	misses.Add("none", 0, oddName, 0)
	misses.Notef("A note on %s.", oddName)
	return &Report{
		Version: Version, Started: time.Unix(0, 0).UTC(), Command: "quiver-bench report a b", Machine: Machine{"Chip", 2, 1024, "6.1"},
		Servers: []Server{{"a", "a -v"}, {oddName, "b"}}, Tables: []*Table{speed, misses}, Failures: []string{"sweep: no reply"},
	}
}

func read(t *testing.T, path ...string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	must.Succeed(t, err)
	return data
}

func TestWrite(t *testing.T) {
	dir := t.TempDir()
	must.Succeed(t, sample().Write(dir))
	for _, name := range []string{"report.json", "report.md"} {
		if *update {
			must.Succeed(t, os.WriteFile(filepath.Join("testdata", name), read(t, dir, name), 0o666))
		}
		if diff := cmp.Diff(string(read(t, "testdata", name)), string(read(t, dir, name))); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
	for _, name := range []string{"speed.svg", "misses.svg"} {
		var svg struct {
			Texts []string `xml:"g>text"`
		}
		if err := xml.Unmarshal(read(t, dir, name), &svg); err != nil || !slices.Contains(svg.Texts, oddName) {
			t.Errorf("%s has the texts %q, %v", name, svg.Texts, err)
		}
	}
}

func TestSummarise(t *testing.T) {
	if got := Summarise([]float64{9, 1, 8, 2, 7, 3, 6, 4, 500}); got != (Spread{Median: 6, Low: 3, High: 8}) {
		t.Errorf("got %+v", got)
	}
	if got := Summarise([]float64{4, 2}); got != (Spread{Median: 3, Low: 2, High: 4}) {
		t.Errorf("got %+v", got)
	}
}

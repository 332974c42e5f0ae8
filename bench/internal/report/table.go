// Package report holds measurements, and writes them as JSON, Markdown and SVG.
package report

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// A Table holds one quantity for each server, under several conditions.
type Table struct {
	Name    string   `json:"name"` // Also names the chart's file.
	Title   string   `json:"title"`
	Unit    string   `json:"unit"`
	RowName string   `json:"row_name"`
	Better  Better   `json:"better,omitempty"`
	Servers []string `json:"servers"`
	Rows    []*Row   `json:"rows"`
	Notes   []string `json:"notes,omitempty"`
	Chart   Chart    `json:"-"`
}

// Better says which values are good. A table without it shows no ratios.
type Better string

// The two directions.
const (
	Higher Better = "higher"
	Lower  Better = "lower"
)

// A Row is one condition. X places it on a chart.
type Row struct {
	Label string           `json:"label"`
	X     float64          `json:"x,omitempty"`
	Cells map[string]*Cell `json:"cells"`
}

// A Cell is one server's samples, in the order of the rounds, and their summary.
type Cell struct {
	Samples []float64 `json:"samples"`
	Spread
	// Advantage is how many times better the table's first server is, round by round.
	Advantage *Spread `json:"first_server_advantage,omitempty"`
}

// A Spread is a median between its quartiles.
type Spread struct {
	Median float64 `json:"median"`
	Low    float64 `json:"lower_quartile"`
	High   float64 `json:"upper_quartile"`
}

// Summarise returns the spread of one sample or more.
func Summarise(samples []float64) Spread {
	s := slices.Sorted(slices.Values(samples))
	last := len(s) - 1
	return Spread{Median: (s[last/2] + s[(last+1)/2]) / 2, Low: s[last/4], High: s[last-last/4]}
}

// Row returns the row with a label, adding it if it is new.
func (t *Table) Row(label string, x float64) *Row {
	for _, r := range t.Rows {
		if r.Label == label {
			return r
		}
	}
	t.Rows = append(t.Rows, &Row{Label: label, X: x, Cells: map[string]*Cell{}})
	return t.Rows[len(t.Rows)-1]
}

// Add records a server's sample for the next round of a row.
func (t *Table) Add(label string, x float64, server string, sample float64) {
	if !slices.Contains(t.Servers, server) {
		t.Servers = append(t.Servers, server)
	}
	row := t.Row(label, x)
	if row.Cells[server] == nil {
		row.Cells[server] = &Cell{}
	}
	cell := row.Cells[server]
	cell.Samples = append(cell.Samples, sample)
	cell.Spread = Summarise(cell.Samples)
	if first := row.Cells[t.Servers[0]]; first != nil && t.Better != "" {
		for _, other := range row.Cells {
			if other != first {
				other.Advantage = t.advantage(first.Samples, other.Samples)
			}
		}
	}
}

// advantage pairs samples by round, so that a drift in the machine's speed cancels out.
func (t *Table) advantage(first, other []float64) *Spread {
	if t.Better == Lower {
		first, other = other, first
	}
	var ratios []float64
	for i := range min(len(first), len(other)) {
		if other[i] > 0 {
			ratios = append(ratios, first[i]/other[i])
		}
	}
	if len(ratios) == 0 {
		return nil
	}
	spread := Summarise(ratios)
	return &spread
}

// Notef adds a sentence below the table.
func (t *Table) Notef(format string, args ...any) {
	t.Notes = append(t.Notes, fmt.Sprintf(format, args...))
}

// Number writes about three significant digits, with k or M for large values.
func Number(v float64) string {
	switch {
	case v >= 999_500:
		return Number(v/1e6) + "M"
	case v >= 10_000:
		return Number(v/1e3) + "k"
	case v <= 0 || v >= 99.95:
		return strconv.FormatFloat(v, 'f', 0, 64)
	}
	return strconv.FormatFloat(v, 'f', 2-int(math.Floor(math.Log10(v))), 64)
}

func (s Spread) text(suffix string) string {
	if s.Low == s.High {
		return Number(s.Median) + suffix
	}
	return fmt.Sprintf("%s%s (%s-%s)", Number(s.Median), suffix, Number(s.Low), Number(s.High))
}

// escape keeps names and messages from being read as Markdown or HTML.
var escape = strings.NewReplacer(`\`, `\\`, "|", `\|`, "<", `\<`, "[", `\[`, "*", `\*`, "`", "\\`", "&", `\&`,
	"\n", " ", "\r", " ").Replace

func (t *Table) grid() [][]string {
	var rivals []string
	if t.Better != "" && len(t.Servers) > 1 {
		rivals = t.Servers[1:]
	}
	header := append([]string{t.RowName}, t.Servers...)
	for _, rival := range rivals {
		header = append(header, t.Servers[0]+" vs "+rival)
	}
	grid := [][]string{header}
	for _, row := range t.Rows {
		line := slices.Repeat([]string{"-"}, len(header))
		line[0] = row.Label
		for i, server := range t.Servers {
			if cell := row.Cells[server]; cell != nil {
				line[1+i] = cell.text("")
				if cell.Advantage != nil {
					line[len(t.Servers)+i] = cell.Advantage.text("x")
				}
			}
		}
		grid = append(grid, line)
	}
	return grid
}

// Markdown returns the table with its columns lined up, so that it reads well on a terminal too.
func (t *Table) Markdown() string {
	var b strings.Builder
	fmt.Fprintf(&b, "## %s (%s)\n\n", escape(t.Title), t.Unit)
	if len(t.Rows) > 0 {
		writeGrid(&b, t.grid())
	}
	for _, note := range t.Notes {
		fmt.Fprintf(&b, "- %s\n", escape(note))
	}
	return strings.TrimRight(b.String(), "\n") + "\n\n"
}

func writeGrid(w io.Writer, grid [][]string) {
	rule := make([]string, len(grid[0]))
	for _, line := range grid {
		for i := range line {
			line[i] = escape(line[i])
			rule[i] = strings.Repeat("-", max(3, len(rule[i]), utf8.RuneCountInString(line[i])))
		}
	}
	for _, line := range slices.Insert(grid, 1, rule) {
		for i, text := range line {
			fmt.Fprintf(w, "| %-*s ", len(rule[i]), text)
		}
		fmt.Fprintln(w, "|")
	}
	fmt.Fprintln(w)
}

package report

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// Version changes when a field of the JSON changes its meaning or goes away.
const Version = 1

// A Report is a set of tables, and what is needed to repeat them.
type Report struct {
	Version  int       `json:"version"`
	Started  time.Time `json:"started"`
	Command  string    `json:"command"`
	Machine  Machine   `json:"machine"`
	Servers  []Server  `json:"servers"`
	Tables   []*Table  `json:"tables"`
	Failures []string  `json:"failures,omitempty"`
}

// Machine describes the hardware and kernel.
type Machine struct {
	Processor string `json:"processor"`
	CPUs      int    `json:"cpus"`
	MemoryMiB int    `json:"memory_mib"`
	Kernel    string `json:"kernel"`
}

// A Server is a name in the tables and its command line.
type Server struct {
	Name    string `json:"name"`
	Command string `json:"command"`
}

// Write puts report.json, report.md and the charts into an existing directory.
func (r *Report) Write(dir string) error {
	encoded, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(dir, "report.json"), append(encoded, '\n'), 0o666); err != nil {
		return err
	}
	for _, t := range r.Tables {
		if t.hasChart() {
			if err := t.saveChart(filepath.Join(dir, t.Name+".svg")); err != nil {
				return fmt.Errorf("chart %s: %w", t.Name, err)
			}
		}
	}
	return os.WriteFile(filepath.Join(dir, "report.md"), []byte(r.markdown()), 0o666)
}

func (r *Report) markdown() string {
	var b strings.Builder
	m := r.Machine
	fmt.Fprintf(&b, "# Benchmark report\n\n%s. %s, %d CPUs, %d MiB, Linux %s.\n\n",
		r.Started.Format("2006-01-02 15:04 MST"), escape(m.Processor), m.CPUs, m.MemoryMiB, escape(m.Kernel))
	fmt.Fprintf(&b, "    %s\n\n", strings.NewReplacer("\n", "\n    ", "\r", " ").Replace(r.Command))
	b.WriteString("A cell gives the median of its rounds, with the quartiles in brackets. " +
		"\"A vs B\" is how many times better A is, taken round by round.\n\n")
	for _, failure := range r.Failures {
		fmt.Fprintf(&b, "**Failed:** %s\n\n", escape(failure))
	}
	for _, t := range r.Tables {
		b.WriteString(t.Markdown())
		if t.hasChart() {
			fmt.Fprintf(&b, "![%s](%s.svg)\n\n", escape(t.Title), t.Name)
		}
	}
	return strings.TrimSuffix(b.String(), "\n")
}

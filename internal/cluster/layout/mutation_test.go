//go:build integration

package layout

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// safetyRules says how to take each rule out of the source.
var safetyRules = []struct{ rule, file, with, without string }{
	{"a receiver drops the arcs first", "receiving.go", "!s.admitted && isEmpty(both(m.holds, s.arcs))", "!s.admitted"},
	{"a taker drops the arcs first", "taking.go", "name == self && !holds ||", "name == self ||"},
	{"a taker waits for the lease", "taking.go", "m.now-a.knownAt >= member.Lease", "true"},
	{"a lease needs the other members", "lease.go", "agreedAt = 0\n", "_ = p\n"},
	{"a replica heeds the fence", "lease.go", "m.fence > m.layout.Revision ||", ""},
	{"a replica leaves the moving arcs to its master", "placement.go", " || !m.ownsAttempt())", ")"},
	{"a giver freezes the arcs", "placement.go", "g.phase >= frozen ||", ""},
	{"a write without an answer may land", "placement.go", "p := m.store.proposal; p != nil", "p := m.store.proposal; false"},
	{"an attempt keeps its arcs and receivers", "layout.go", "!l.keepsAttempt(name, target, before)", "target == nil"},
	{"only the open attempt cuts over", "giving.go", "if !m.layout.isOpen(m.cfg.Name, g.started) {", "if !m.layout.isOpen(m.cfg.Name, g.started) && g.phase != finished {"},
	{"a snapshot needs its label", "entry.go", "m.cfg.Label != 0 && m.cfg.Label == m.entry.Run", "m.cfg.Label != 0"},
	{"a new master may hold anything", "receiving.go", "m.holds = everywhere", "m.holds = nowhere"},
}

// TestEachSafetyRuleIsNeeded builds the package without one rule at a time, and
// requires the simulation to notice. That shows that the simulation can fail.
func TestEachSafetyRuleIsNeeded(t *testing.T) {
	verdict := regexp.MustCompile(`the simulation fails with .{0,120}`)
	for _, test := range safetyRules {
		t.Run(test.rule, func(t *testing.T) {
			source, err := os.ReadFile(test.file)
			if err != nil || strings.Count(string(source), test.with) != 1 {
				t.Fatalf("%s must have %q once: %v", test.file, test.with, err)
			}
			dir := t.TempDir()
			mutant, overlay := filepath.Join(dir, test.file), filepath.Join(dir, "overlay.json")
			replace, _ := json.Marshal(map[string]any{"Replace": map[string]string{test.file: mutant}})
			for path, content := range map[string]string{mutant: strings.Replace(string(source), test.with, test.without, 1), overlay: string(replace)} {
				if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			out, _ := exec.CommandContext(t.Context(), "go", "test", "-overlay", overlay, "-vet=off", "-timeout", "5m", "-run", "^TestSimulation$", ".", "-seeds", "2000").CombinedOutput()
			if !verdict.Match(out) {
				t.Fatalf("the simulation does not notice:\n%s", out)
			}
			t.Logf("%s", verdict.Find(out))
		})
	}
}

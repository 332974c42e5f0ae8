//go:build integration

package insync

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
	{"a write waits for every in-sync replica", "master.go", "commit = min(commit, p.match)", "_ = p"},
	{"a write waits for a replica that is joining", "master.go", "if p.joining || m.mayBeInSync(p.ID) {", "if m.mayBeInSync(p.ID) {"},
	{"a replica joins with the writes that did not wait", "master.go", "p.hasBarrier && p.match >= p.barrier", "p.hasBarrier"},
	{"a removal is recorded before it counts", "master.go",
		"return m.state.Has(id) || m.store.proposal != nil && m.store.proposal.Next.Has(id)",
		"if m.store.proposal != nil { return m.store.proposal.Next.Has(id) }; return m.state.Has(id)"},
	{"an addition counts before it is recorded", "master.go", " || m.store.proposal != nil && m.store.proposal.Next.Has(id)", ""},
	{"a write without an answer may land", "store.go", "s.busy, s.changed, s.retryAt = false, true, m.Now+retryTime",
		"s.busy, s.changed, s.retryAt = false, true, m.Now+retryTime; if m.master != nil { s.proposal = nil }"},
	{"a master needs its replicas' promises", "master.go", "l, lease := m.master, m.promised()", "l, lease := m.master, forever"},
	{"a lone master needs the store", "master.go", "lease = min(lease, l.wroteAt+discount(m.cfg.LoneTimeout))", "_ = l"},
	{"a master that hands over shortens its lease", "master.go", "lease = min(lease, m.replica.lease)", "_ = l"},
	{"a lease allows for drift", "machine.go", "return d - d/16", "return d"},
	{"a replica's lease counts from its own message", "replica.go", "min(msg.Echo, m.Now)+discount", "m.Now+discount"},
	{"only a master with a lease grants one", "master.go", "staying && m.Now < m.masterLease() && ", "staying && "},
	{"only an in-sync replica gets a lease", "master.go", "return staying && ", "return (staying || true) && "},
	{"a replica stays until its lease has ended", "master.go", "m.Now >= p.caughtUpAt+replicaTimeout", "m.Now >= p.caughtUpAt+replicaTimeout/2"},
	{"a replica that resigns gives up its lease", "replica.go", "r.resigned, r.lease = true, 0", "r.resigned = true"},
	{"a replica keeps its promise", "election.go", "max(m.replica.promisedUntil, m.termSeenAt+replicaTimeout)", "max(m.replica.promisedUntil-time.Second, m.termSeenAt+replicaTimeout)"},
	{"a claimant confirms nothing more", "replica.go", "claiming := m.store.proposal != nil", "claiming := false"},
	{"only an in-sync member is elected", "election.go", "m.offers() != 0 && m.state.Has(m.offers())", "m.offers() != 0 && len(m.state.InSync) > 0"},
	{"no replica is elected on a store that has lost the state", "election.go", "m.store.lost || m.state.Master()", "m.state.Master()"},
	{"only a replica on the master's own log resumes", "master.go", "return at.Offset <= start.Offset", "return true"},
	{"no replica resumes from a master that has lost items", "master.go", "if m.Lossy {", "if false {"},
	{"a copy in the in-sync set is not discarded", "master.go", "case m.mayBeInSync(p.ID):\n\t\treject.Resign", "case false:\n\t\treject.Resign"},
	{"a member outside the in-sync set starts empty", "master.go", "m.state.History != before.History && (", "false && ("},
	{"an empty start waits for those who may have the cache", "election.go", "if r.fate == alive || r.fate != replaced && (", "if r.fate != alive && r.fate != replaced && ("},
	{"an empty start needs proof that the master has stopped", "election.go", "fenced := len(m.state.InSync) <= 1 ||", "fenced := true ||"},
	{"only a newer state takes an offer back", "transfer.go", "case t == nil || t.phase == offered:",
		"case m.offerExpired(): m.abortTransfer(errNotTaken); case t == nil || t.phase == offered:"},
	{"a successor skips CAS values", "store.go", "m.replica.masterCAS) + termCASMargin", "m.replica.masterCAS)"},
}

// TestEachSafetyRuleIsNeeded builds the package without one rule at a time, and
// requires the simulation to notice. That shows that the simulation can fail.
func TestEachSafetyRuleIsNeeded(t *testing.T) {
	verdict := regexp.MustCompile(`the simulation fails with .*`)
	for _, test := range safetyRules {
		t.Run(test.rule, func(t *testing.T) {
			t.Parallel()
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
			out, _ := exec.CommandContext(t.Context(), "go", "test", "-overlay", overlay, "-vet=off", "-timeout", "2m", "-run", "^TestSimulation$", ".", "-seeds", "10000").CombinedOutput()
			if !verdict.Match(out) {
				t.Fatalf("the simulation does not notice:\n%s", out)
			}
			t.Logf("%s", verdict.Find(out))
		})
	}
}

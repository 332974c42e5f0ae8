//go:build integration

package main

import (
	"bytes"
	"os/exec"
	"strings"
	"testing"

	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/tests/must"
)

func TestTheTypesetPageShowsEveryEntryAsWritten(t *testing.T) {
	sections := append(config.Reference(), config.Section{Title: "Awkward", Entries: []config.Entry{
		{Usage: `--a\fIb`, Description: `.SH "quoted" and 'quoted'`},
	}})
	var source, warnings bytes.Buffer
	must.Succeed(t, write(&source, "1.2.3-rc1", sections))
	groff := exec.Command("groff", "-man", "-ww", "-Tutf8", "-P-cbou", "-rLL=2000n")
	groff.Stdin, groff.Stderr = &source, &warnings
	typeset, err := groff.Output()
	if err != nil || warnings.Len() > 0 {
		t.Fatalf("groff: %v\n%s", err, &warnings)
	}
	wanted := []string{"Quiver 1.2.3-rc1"}
	for _, section := range sections {
		wanted = append(append(wanted, section.Title), section.Ignored...)
		for _, e := range section.Entries {
			wanted = append(wanted, e.Usage, e.Variable, e.Description)
		}
	}
	text := strings.Join(strings.Fields(string(typeset)), " ")
	for _, want := range wanted {
		if !strings.Contains(text, strings.TrimSpace(want)) {
			t.Errorf("the page lacks %q", want)
		}
	}
}

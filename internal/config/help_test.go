package config

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/quiver-cache/quiver/internal/tests/must"
)

var update = flag.Bool("update", false, "rewrite the reference in docs/configuration.md")

const (
	referencePage   = "../../docs/configuration.md"
	referenceMarker = "<!-- The rest is generated: go test ./internal/config -run ReferencePage -update -->\n"
)

func referenceMarkdown() string {
	var b strings.Builder
	for _, section := range Reference() {
		fmt.Fprintf(&b, "\n### %s\n\n", section.Title)
		b.WriteString("| Name | Meaning |\n| --- | --- |\n")
		for _, e := range section.Entries {
			fmt.Fprintf(&b, "| `%s` |", e.Usage)
			fmt.Fprintf(&b, " %s |\n", e.Description)
		}
		if len(section.Ignored) > 0 {
			fmt.Fprintf(&b, "\nIgnored with a notice: `%s`.\n", strings.Join(section.Ignored, "`, `"))
		}
	}
	return b.String()
}

func TestReferencePageMatchesTheTable(t *testing.T) {
	page, err := os.ReadFile(referencePage)
	must.Succeed(t, err)
	prose, got, found := strings.Cut(string(page), referenceMarker)
	if !found {
		t.Fatalf("%s lacks the line %s", referencePage, referenceMarker)
	}
	if *update {
		must.Succeed(t, os.WriteFile(referencePage, []byte(prose+referenceMarker+referenceMarkdown()), 0o644))
	} else if diff := cmp.Diff(referenceMarkdown(), got); diff != "" {
		t.Errorf("the page is stale; run this test with -update (-table +page):\n%s", diff)
	}
}

// The page gives this rule, in place of a column of variables.
func TestEachVariableIsNamedAfterItsFlag(t *testing.T) {
	longName := regexp.MustCompile(`--([\w-]+)`)
	for _, section := range Reference() {
		for _, e := range section.Entries {
			name := longName.FindStringSubmatch(e.Usage)
			if name == nil || name[1] == "help" || name[1] == "version" || name[1] == "license" {
				continue
			}
			if want := "QUIVER_" + strings.ToUpper(strings.ReplaceAll(name[1], "-", "_")); e.Variable != want {
				t.Errorf("%s has the variable %q, want %s", e.Usage, e.Variable, want)
			}
		}
	}
}

// The test suites of memcached and Arcus search the help to learn what is built in.
func TestHelpAdvertisesOnlyWhatExists(t *testing.T) {
	for word, want := range map[string]bool{
		"sasl": true, "enable-ssl": true, "unix-socket": true, "ext_path": true,
		"proxy_config": false, "no_drop_privileges": false,
	} {
		if strings.Contains(Help(Memcached), word) != want {
			t.Errorf("help mentions %s: want %v", word, want)
		}
	}
	for line := range strings.Lines(Help(Memcached)) {
		if len(line) > helpColumns+1 {
			t.Errorf("too wide: %s", line)
		}
	}
}

func TestHelpShowsEachFlagOnceWithItsLetterInTheDialect(t *testing.T) {
	inMemcached := []string{"-e, --memory-file", "-o, --extended", "-X, --disable-dumping"}
	inArcus := []string{"-e, --engine-config", "-o, --zookeeper-timeout", "-X, --extension"}
	for line, usages := range map[string][]string{
		"--help":                  inMemcached,
		"--help --dialect arcus":  inArcus,
		"-E default_engine.so -h": inArcus,
	} {
		help := Help(must.Get(Parse(strings.Fields(line), nil)).Config.Dialect)
		count := func(pattern string) int { return len(regexp.MustCompile(pattern).FindAllString(help, -1)) }
		for _, usage := range usages {
			if letter := usage[:2]; !strings.Contains(help, usage) || count(`\s`+letter+`\b`) != 1 {
				t.Errorf("%s: want %s once, as %q", line, letter, usage)
			}
		}
		for _, o := range flags {
			if n := count(`(?m)^  (-\w,|   ) --` + o.name + `[=\s]`); n != 1 {
				t.Errorf("%s: --%s is listed %d times", line, o.name, n)
			}
		}
	}
}

func TestEveryExampleIsAValidCommandLine(t *testing.T) {
	for _, example := range Examples {
		if _, err := Parse(strings.Fields(example.Command)[1:], nil); err != nil {
			t.Errorf("%s: %v", example.Command, err)
		}
	}
}

func TestEveryLetterOfEachServerIsKnown(t *testing.T) {
	for dialect, letters := range map[Dialect]string{
		Memcached: "aAZpsUmMckhiVrvdluPfntDLRCbBISFXWYeoN",
		Arcus:     "apsUmMgckhirvdluPfntDLRCbBISEeqXzoxO",
	} {
		for _, letter := range letters {
			if _, err := scanAs(dialect, []string{"-" + string(letter), ""}, nil); err != nil {
				t.Errorf("dialect %d: %v", dialect, err)
			}
		}
	}
}

package config

import (
	"fmt"
	"slices"
	"strings"
)

const (
	helpColumns = 80
	helpIndent  = 32

	helpIntroduction = `Usage: quiver [flags]

A cache server that speaks the protocols of memcached and of Arcus.
Every flag is also a variable: --memory-limit is QUIVER_MEMORY_LIMIT.
`
)

// Example is a command line and what it does.
type Example struct{ Purpose, Command string }

// Examples open the help, and stand in the manual page.
var Examples = []Example{
	{"Serve 1 GiB to this machine, on port 11211", "quiver -m 1024"},
	{"Serve other machines, with metrics for Prometheus", "quiver -m 4096 -l 10.0.0.5 --metrics 10.0.0.5:9150"},
	{"Keep the cache through a restart", "quiver -m 4096 --snapshot /var/lib/quiver/cache"},
	{"Join a cluster", "quiver -m 4096 -z zk1,zk2,zk3 --service shop"},
}

// commonFlags are those that most people need. The help lists them first.
var commonFlags = []string{
	"memory-limit", "listen", "port", "conn-limit", "threads", "max-item-size",
	"snapshot", "auth-file", "metrics", "verbose", "daemon", "user",
}

// Help returns the text of --help. It shows each flag once, with the letter that it has in the dialect.
func Help(dialect Dialect) string {
	var b strings.Builder
	b.WriteString(helpIntroduction + "\nExamples:\n")
	for _, example := range Examples {
		fmt.Fprintf(&b, "  # %s\n  %s\n", example.Purpose, example.Command)
	}
	b.WriteString("\nCommon flags:\n")
	for _, name := range commonFlags {
		writeFlag(&b, find(flags, name), dialect)
	}
	fmt.Fprintf(&b, "\nThe other flags follow, with their letters in the %s dialect.\n", dialectNames[dialect])
	for _, s := range flagSections {
		fmt.Fprintf(&b, "\n%s:\n", s.title)
		for _, o := range s.options {
			if !slices.Contains(commonFlags, o.name) {
				writeFlag(&b, o, dialect)
			}
		}
	}
	for _, section := range wordSections() {
		fmt.Fprintf(&b, "\n%s:\n", section.Title)
		for _, e := range section.Entries {
			writeColumns(&b, e.Usage, e.Description)
		}
		writeColumns(&b, "Ignored with a notice:", strings.Join(section.Ignored, ", "))
	}
	return b.String()
}

func writeFlag(b *strings.Builder, o *option, dialect Dialect) {
	letter := o.letterIn(dialect)
	usage := o.flagUsage(letter)
	if letter == "" {
		usage = "    " + usage
	}
	writeColumns(b, usage, o.describe())
}

func writeColumns(b *strings.Builder, left, right string) {
	line := "  " + left
	for i, word := range strings.Fields(right) {
		if i == 0 && len(line) >= helpIndent || len(line)+1+len(word) > helpColumns {
			b.WriteString(line + "\n")
			line = ""
		}
		line = fmt.Sprintf("%-*s %s", helpIndent, line, word)
	}
	b.WriteString(line + "\n")
}

package config

import (
	"fmt"
	"strings"
)

// Section is a titled part of the reference, from which the help and the manual are made.
type Section struct {
	Title   string
	Entries []Entry
	// Ignored lists further names that are accepted with a notice.
	Ignored []string
}

// Entry describes one flag or option in plain text.
type Entry struct {
	// Usage is such as "-p, --port=PORT".
	Usage string
	// Variable is empty for what the environment cannot set.
	Variable    string
	Description string
}

// Reference describes every flag and option.
func Reference() []Section {
	var sections []Section
	for _, s := range flagSections {
		section := Section{Title: s.title}
		for _, o := range s.options {
			usage := "--" + o.usage()
			if o.letter != "" {
				usage = "-" + o.letter + ", " + usage
			}
			section.Entries = append(section.Entries, Entry{usage, o.variable(), o.describe()})
		}
		sections = append(sections, section)
	}
	return append(sections,
		describeWords("Extended options (--extended)", extendedOptions),
		describeWords("Engine settings (--engine-config)", engineOptions))
}

func describeWords(title string, table []*option) Section {
	section := Section{Title: title}
	for _, o := range table {
		if o.isIgnored() {
			section.Ignored = append(section.Ignored, o.name)
		} else {
			section.Entries = append(section.Entries, Entry{Usage: o.usage(), Description: o.describe()})
		}
	}
	return section
}

func (o *option) isIgnored() bool {
	return o.set == nil && o.action == Serve && o.refusal == ""
}

func (o *option) usage() string {
	if o.arg == "" {
		return o.name
	}
	return o.name + "=" + o.arg
}

func (o *option) describe() string {
	text := o.help
	switch {
	case o.refusal != "":
		text = "Refused: " + o.refusal + "."
	case o.isIgnored():
		text = "Ignored with a notice. " + text
	}
	if o.onlyIn != nil {
		dialect := map[Dialect]string{Memcached: "memcached", Arcus: "Arcus"}[*o.onlyIn]
		text += fmt.Sprintf(" It is -%s only in the %s dialect.", o.letter, dialect)
	}
	return text
}

const (
	helpColumns = 80
	helpIndent  = 32

	helpIntroduction = `Usage: quiver [flags]

A cache server that speaks the protocols of memcached and of Arcus.
Every flag is also a variable: --memory-limit is QUIVER_MEMORY_LIMIT.
`
)

// Help returns the text of --help.
func Help() string {
	var b strings.Builder
	b.WriteString(helpIntroduction)
	for _, section := range Reference() {
		fmt.Fprintf(&b, "\n%s:\n", section.Title)
		for _, e := range section.Entries {
			if strings.HasPrefix(e.Usage, "--") {
				e.Usage = "    " + e.Usage
			}
			writeColumns(&b, e.Usage, e.Description)
		}
		if len(section.Ignored) > 0 {
			writeColumns(&b, "Ignored with a notice:", strings.Join(section.Ignored, ", "))
		}
	}
	return b.String()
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

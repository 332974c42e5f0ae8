package config

import "fmt"

// Section is a titled part of the reference, from which the manual is made.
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

// Reference describes every flag and option, in both dialects.
func Reference() []Section {
	var sections []Section
	for _, s := range flagSections {
		section := Section{Title: s.title}
		for _, o := range s.options {
			section.Entries = append(section.Entries, Entry{o.flagUsage(o.letter), o.variable(), o.describe() + o.dialectNote()})
		}
		sections = append(sections, section)
	}
	return append(sections, wordSections()...)
}

// wordSections describes the flags whose values are lists of further options.
func wordSections() []Section {
	return []Section{
		describeWords("Extended options (--extended)", extendedOptions),
		describeWords("Engine settings (--engine-config)", engineOptions),
	}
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

func (o *option) flagUsage(letter string) string {
	if letter == "" {
		return "--" + o.usage()
	}
	return "-" + letter + ", --" + o.usage()
}

func (o *option) describe() string {
	switch {
	case o.refusal != "":
		return "Refused: " + o.refusal + "."
	case o.isIgnored():
		return "Ignored with a notice. " + o.help
	}
	return o.help
}

func (o *option) dialectNote() string {
	if o.onlyIn == nil {
		return ""
	}
	return fmt.Sprintf(" It is -%s only in the %s dialect.", o.letter, dialectNames[*o.onlyIn])
}

var dialectNames = [...]string{Memcached: "memcached", Arcus: "Arcus"}

package main

import (
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
	"github.com/spf13/pflag"
)

func init() { register(manualCommand) }

// manualCommand is hidden because only the build needs it.
func manualCommand(*app) *cobra.Command {
	return &cobra.Command{
		Use:    "manual DIR VERSION",
		Short:  "Write a manual page for each command",
		Hidden: true,
		Args:   cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			escapeHelp(cmd.Root())
			return doc.GenManTree(cmd.Root(), &doc.GenManHeader{Source: "Quiver " + args[1], Manual: "User Commands"}, args[0])
		},
	}
}

// escapeHelp prepares a command and all below it for the generator, which reads
// their help as Markdown and would drop "<null>" or the stars of a glob.
func escapeHelp(cmd *cobra.Command) {
	cmd.DisableAutoGenTag = true
	cmd.Short, cmd.Long = escapeMarkdown(cmd.Short), escapeMarkdown(cmd.Long)
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) { flag.Usage = escapeMarkdown(flag.Usage) })
	for _, child := range cmd.Commands() {
		escapeHelp(child)
	}
}

var markdownEscaper = strings.NewReplacer(`\`, `\\`, "<", `\<`, "*", `\*`, "_", `\_`, "[", `\[`)

func escapeMarkdown(text string) string {
	var b strings.Builder
	for line := range strings.Lines(text) {
		// Markdown takes an indented line as it is.
		if !strings.HasPrefix(line, "\t") && !strings.HasPrefix(line, "    ") {
			line = markdownEscaper.Replace(line)
		}
		b.WriteString(line)
	}
	return b.String()
}

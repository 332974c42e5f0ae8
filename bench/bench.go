// Package bench is the quiver-bench command: a load generator for the memcached
// and Arcus text protocols, and side-by-side measurements of servers.
package bench

import (
	"context"
	"io"
	"os"
	"time"

	"github.com/kballard/go-shellquote"
	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// Run carries out a quiver-bench command line, without the program's name.
// Results go to stdout, and progress to stderr if that is a terminal. Every
// server that Run starts has ended when it returns. While it compares servers
// it changes the CPU affinity of the whole process.
func Run(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	root := &cobra.Command{
		Use:               "quiver-bench",
		Short:             "Load and compare servers of the memcached protocol, verifying every reply",
		SilenceUsage:      true,
		SilenceErrors:     true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
		// Suggestions would spread an error over several lines.
		DisableSuggestions: true,
	}
	line := shellquote.Join(append([]string{root.Use}, args...)...)
	root.AddCommand(runCommand(), reportCommand(line))
	for _, p := range allParts {
		root.AddCommand(partCommand(p, line))
	}
	root.SetArgs(append([]string{}, args...)) // Given nil, cobra would read os.Args.
	root.SetOut(stdout)
	root.SetErr(stderr)
	return root.ExecuteContext(ctx)
}

// showProgress shows the current step and the time spent, until done is called.
// It redraws seldom, because it shares a core with the generator.
func showProgress(w io.Writer, prefix string) (step func(string), done func()) {
	if file, ok := w.(*os.File); !ok || !term.IsTerminal(int(file.Fd())) {
		return func(string) {}, func() {}
	}
	bar := progressbar.NewOptions(-1, progressbar.OptionSetWriter(w), progressbar.OptionClearOnFinish(),
		progressbar.OptionSpinnerType(14), progressbar.OptionSetSpinnerChangeInterval(time.Second))
	return func(text string) { bar.Describe(prefix + text) }, func() { _ = bar.Finish() }
}

package main

import (
	"os"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/quiver-cache/quiver/internal/tests/must"
)

func TestTheManualHasEveryCommandAndKeepsItsPunctuation(t *testing.T) {
	const awkward = "<null>, a:*:b:*, _x_ and [a](b)"
	root, sample := &cobra.Command{Use: "root"}, &cobra.Command{Use: "sample", Long: "Long " + awkward, Run: func(*cobra.Command, []string) {}}
	sample.Flags().Bool("flag", false, "usage "+awkward)
	root.AddCommand(sample, manualCommand(nil))
	dir := t.TempDir()
	root.SetArgs([]string{"manual", dir, "1.2.3"})
	must.Succeed(t, root.Execute())
	page := string(must.Get(os.ReadFile(dir + "/root-sample.1")))
	for _, want := range []string{"Quiver 1.2.3", "Long " + awkward, "usage " + awkward} {
		if !strings.Contains(page, want) {
			t.Errorf("the page lacks %q:\n%s", want, page)
		}
	}

	shellFor(t, "").output("manual", dir, "1.2.3")
	for _, makeCommand := range commands {
		cmd := makeCommand(new(app))
		if _, err := os.Stat(dir + "/quiverctl-" + cmd.Name() + ".1"); (err != nil) != cmd.Hidden {
			t.Errorf("%s: hidden %v, and its page: %v", cmd.Name(), cmd.Hidden, err)
		}
	}
}

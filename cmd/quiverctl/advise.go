package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/quiver-cache/quiver/internal/ctl"
	"github.com/quiver-cache/quiver/internal/textconn"
)

func init() { register(adviseCommand) }

func adviseCommand(a *app) *cobra.Command {
	var interval time.Duration
	cmd := &cobra.Command{
		Use:   "advise",
		Short: "Say whether more memory or more workers would help",
		Long: "Chart the hit ratio that the server would have with a quarter to eight times its memory, and advise on -m and -t.\n\n" +
			"The estimate covers about the last hour, or the time since \"stats reset\". Run this at a busy time.",
		Args: cobra.NoArgs,
	}
	cmd.RunE = a.connected(func(c *textconn.Conn, _ []string) error { return ctl.Advise(cmd.Context(), c, a.out, interval) })
	cmd.Flags().DurationVarP(&interval, "interval", "i", 2*time.Second, "how long to watch the workers")
	return cmd
}

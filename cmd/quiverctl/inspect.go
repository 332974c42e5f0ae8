package main

import (
	"github.com/spf13/cobra"

	"github.com/quiver-cache/quiver/internal/ctl"
)

func init() { register(statsCommand) }

func statsCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "stats [GROUP [ARGUMENT...]]",
		Short:   "Print the general statistics, or a group of them",
		Example: "  quiverctl stats\n  quiverctl stats settings --json\n  quiverctl stats hotkeys 50",
		RunE:    a.connected(func(c *ctl.Conn, args []string) error { return ctl.PrintStats(c, a.out, args) }),
	}
}

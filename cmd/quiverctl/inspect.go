package main

import (
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/quiver-cache/quiver/internal/ctl"
	"github.com/quiver-cache/quiver/internal/textconn"
)

func init() { register(topCommand, statsCommand, keysCommand, usageCommand) }

func topCommand(a *app) *cobra.Command {
	var top ctl.Top
	var cluster bool
	cmd := &cobra.Command{
		Use:   "top",
		Short: "Watch rates, hit ratio, latency, memory, workers, hot keys and prefixes",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cluster {
				top.Cluster = new(ctl.Cluster)
			}
			return top.Run(cmd.Context(), &a.Options, a.out)
		},
	}
	cmd.Flags().BoolVar(&cluster, "cluster", false, "show every node of the cluster that --server is in")
	cmd.Flags().DurationVarP(&top.Interval, "interval", "i", time.Second, "time between frames")
	cmd.Flags().UintVarP(&top.Count, "count", "n", 0, "print this many frames as plain text, and exit")
	return cmd
}

func statsCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "stats [GROUP [ARGUMENT...]]",
		Short:   "Print the general statistics, or a group of them",
		Example: "  quiverctl stats\n  quiverctl stats settings --json\n  quiverctl stats hotkeys 50",
		RunE:    a.connected(func(c *textconn.Conn, args []string) error { return ctl.PrintStats(c, a.out, args) }),
	}
}

func keysCommand(a *app) *cobra.Command {
	var query ctl.KeyQuery
	cmd := &cobra.Command{
		Use:     "keys [GLOB]",
		Short:   "List keys: all, those of a prefix, or those that match a glob",
		Example: "  quiverctl keys --prefix user --long\n  quiverctl keys 'user:*:cart' --limit 10",
		Args:    cobra.MaximumNArgs(1),
	}
	cmd.RunE = a.connected(func(c *textconn.Conn, args []string) error {
		// An unset shell variable must not widen a listing to every key.
		query.Glob = strings.Join(args, "")
		if len(args) > 0 && query.Glob == "" || cmd.Flags().Changed("prefix") && query.Prefix == "" {
			return errors.New("the glob or prefix is empty")
		}
		return ctl.PrintKeys(c, a.out, query)
	})
	cmd.Flags().StringVarP(&query.Prefix, "prefix", "p", "", "only keys with this `text` before their first colon; <null> for those with none")
	cmd.Flags().UintVarP(&query.Limit, "limit", "n", 0, "stop after this many keys")
	cmd.Flags().BoolVarP(&query.Long, "long", "l", false, "show each key's type, remaining lifetime, memory and idle time")
	return cmd
}

func usageCommand(a *app) *cobra.Command {
	var usage ctl.Usage
	cmd := &cobra.Command{
		Use:     "usage [GLOB]",
		Short:   "Show which kinds of key use the memory, and the largest keys",
		Example: "  quiverctl usage\n  quiverctl usage 'views/*' --limit 50",
		Args:    cobra.MaximumNArgs(1),
	}
	cmd.RunE = a.connected(func(c *textconn.Conn, args []string) error {
		usage.Glob = "*"
		if len(args) > 0 {
			usage.Glob = args[0]
		}
		return usage.Print(c, a.out)
	})
	cmd.Flags().IntVar(&usage.Sample, "sample", 100_000, "look at about this many keys, from 1000 to 1000000")
	cmd.Flags().IntVarP(&usage.Limit, "limit", "n", 20, "show this many patterns")
	return cmd
}

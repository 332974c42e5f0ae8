package main

import (
	"github.com/spf13/cobra"

	"github.com/quiver-cache/quiver/internal/ctl"
	"github.com/quiver-cache/quiver/internal/textconn"
)

func init() { register(flushCommand, flushPrefixCommand) }

func flushCommand(a *app) *cobra.Command {
	var flush ctl.Flush
	return withFlushFlags(&flush, &cobra.Command{
		Use:     "flush",
		Short:   "Remove every item of one server, or of its whole cluster",
		Long:    "Remove every item. In a cluster it needs either --cluster or --node.",
		Example: "  quiverctl flush\n  quiverctl flush --cluster --delay 5m",
		Args:    cobra.NoArgs,
		RunE:    a.connected(func(c *textconn.Conn, _ []string) error { return flush.All(c, a.out) }),
	})
}

func flushPrefixCommand(a *app) *cobra.Command {
	var flush ctl.Flush
	return withFlushFlags(&flush, &cobra.Command{
		Use:     "flush-prefix PREFIX",
		Short:   "Remove every item that has this text before its key's first colon",
		Long:    "Remove every item that has this text before its key's first colon.\nIn a cluster it reaches every member, unless --node is given.",
		Example: "  quiverctl flush-prefix user\n  quiverctl flush-prefix '<null>' --delay 5m",
		Args:    cobra.ExactArgs(1),
		RunE:    a.connected(func(c *textconn.Conn, args []string) error { return flush.Prefix(c, a.out, args[0]) }),
	})
}

func withFlushFlags(flush *ctl.Flush, cmd *cobra.Command) *cobra.Command {
	cmd.Flags().DurationVar(&flush.Delay, "delay", 0, "flush after this long instead of now")
	cmd.Flags().BoolVar(&flush.Cluster, "cluster", false, "flush every member of the cluster, and fail outside one")
	cmd.Flags().BoolVar(&flush.Node, "node", false, "in a cluster, flush only the node at --server")
	cmd.MarkFlagsMutuallyExclusive("cluster", "node")
	return cmd
}

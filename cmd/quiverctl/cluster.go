package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/quiver-cache/quiver/internal/ctl"
	"github.com/quiver-cache/quiver/internal/textconn"
)

func init() { register(clusterCommand, drainCommand) }

func clusterCommand(a *app) *cobra.Command {
	var cluster ctl.Cluster
	cmd := &cobra.Command{
		Use:   "cluster",
		Short: "List a cluster's members with their health, or say which owns a key",
		Long: "List a cluster's members with their health, and fail unless all are ready.\n" +
			"Without --zookeeper, the cluster is that of the node at --server.",
		Example: "  quiverctl cluster\n  quiverctl cluster -z zk1,zk2,zk3 --service shop\n  quiverctl cluster owner user:42",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return cluster.PrintMembers(cmd.Context(), &a.Options, a.out)
		},
	}
	cmd.PersistentFlags().StringVarP(&cluster.Ensemble, "zookeeper", "z", "", "ZooKeeper's `servers`, separated by commas")
	cmd.PersistentFlags().StringVar(&cluster.Service, "service", "", "the service `code`")
	owner := &cobra.Command{
		Use:   "owner KEY...",
		Short: "Say which member owns each key",
		Args:  cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, keys []string) error {
			return cluster.PrintOwners(cmd.Context(), &a.Options, a.out, keys)
		},
	}
	owner.Flags().BoolVar(&cluster.ShardKey, "shard-key", false, "place a key with a {tag} by the tag alone")
	cmd.AddCommand(owner)
	return cmd
}

func drainCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "drain",
		Short: "Have a node give all its keys to the other members, and wait for that",
		Long: "Have the node at --server give all its keys to the other members, however long that takes.\n" +
			"It goes on forwarding, and can then be stopped. For a group, name its master.",
		Args: cobra.NoArgs,
	}
	cmd.RunE = a.connected(func(c *textconn.Conn, _ []string) error {
		return ctl.Drain{Out: a.out, Progress: os.Stderr, Timeout: a.Timeout}.Run(cmd.Context(), c)
	})
	return cmd
}

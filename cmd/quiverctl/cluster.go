package main

import (
	"github.com/spf13/cobra"

	"github.com/quiver-cache/quiver/internal/ctl"
)

func init() { register(clusterCommand) }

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

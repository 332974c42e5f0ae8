package main

import (
	"github.com/spf13/cobra"

	"github.com/quiver-cache/quiver/internal/ctl"
)

func init() { register(switchoverCommand) }

func switchoverCommand(a *app) *cobra.Command {
	var cluster ctl.Cluster
	var to string
	cmd := &cobra.Command{
		Use:   "switchover GROUP",
		Short: "Make a replica the master of its group, losing no write",
		Long: "Make a replica the master of its group, losing no write.\n" +
			"Without --zookeeper, the cluster is that of the node at --server.",
		Example: "  quiverctl switchover g0\n  quiverctl switchover g0 -z zk1,zk2,zk3 --service shop --to 10.0.0.2:11211",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return cluster.Switchover(cmd.Context(), &a.Options, a.out, args[0], to)
		},
	}
	cmd.Flags().StringVarP(&cluster.Ensemble, "zookeeper", "z", "", "ZooKeeper's `servers`, separated by commas")
	cmd.Flags().StringVar(&cluster.Service, "service", "", "the service `code`")
	cmd.Flags().StringVar(&to, "to", "", "the replica's `ip:port` as it is listed (default: the one least behind)")
	return cmd
}

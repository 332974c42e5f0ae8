package main

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/quiver-cache/quiver/internal/ctl"
	"github.com/quiver-cache/quiver/internal/textconn"
)

func init() { register(dumpCommand, restoreCommand) }

func (a *app) transfer() ctl.Transfer {
	return ctl.Transfer{Options: &a.Options, Out: a.out, Progress: os.Stderr}
}

func dumpCommand(a *app) *cobra.Command {
	var other string
	cmd := &cobra.Command{
		Use:     "dump {FILE | --to ADDRESS}",
		Short:   "Copy every item to a file, or straight into another server",
		Example: "  quiverctl dump cache.snapshot\n  quiverctl dump - | zstd > cache.snapshot.zst\n  quiverctl -s old dump --to new",
		Args:    fileOrServer(&other),
	}
	cmd.RunE = a.connected(func(source *textconn.Conn, args []string) error {
		if other == "" {
			return a.transfer().DumpToFile(source, args[0])
		}
		target, err := a.DialServer(cmd.Context(), other)
		if err != nil {
			return err
		}
		defer target.Close()
		return a.transfer().Copy(cmd.Context(), source, target)
	})
	cmd.Flags().StringVar(&other, "to", "", "`address` of the server to fill, reached with the same TLS settings and login")
	return cmd
}

func restoreCommand(a *app) *cobra.Command {
	var other string
	cmd := &cobra.Command{
		Use:     "restore {FILE | --from ADDRESS}",
		Short:   "Store the items of a dump, a snapshot or another server, replacing those with the same keys",
		Example: "  quiverctl restore cache.snapshot\n  zstdcat cache.snapshot.zst | quiverctl restore -\n  quiverctl -s new restore --from old",
		Args:    fileOrServer(&other),
	}
	cmd.RunE = a.connected(func(target *textconn.Conn, args []string) error {
		if other == "" {
			return a.transfer().RestoreFromFile(cmd.Context(), target, args[0], os.Stdin)
		}
		source, err := a.DialServer(cmd.Context(), other)
		if err != nil {
			return err
		}
		defer source.Close()
		return a.transfer().Copy(cmd.Context(), source, target)
	})
	cmd.Flags().StringVar(&other, "from", "", "`address` of the server to copy, reached with the same TLS settings and login")
	return cmd
}

func fileOrServer(server *string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if *server == "" && len(args) == 1 && args[0] != "" || *server != "" && len(args) == 0 {
			return nil
		}
		return errors.New("usage: quiverctl " + cmd.Use)
	}
}

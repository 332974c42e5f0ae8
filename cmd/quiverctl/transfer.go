package main

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/quiver-cache/quiver/internal/ctl"
	"github.com/quiver-cache/quiver/internal/textconn"
)

func init() { register(dumpCommand, restoreCommand) }

const incompleteHelp = "It exits 4 if items were refused, evicted or unreadable."

// transferFlags are those that dump and restore share.
type transferFlags struct {
	addOnly bool
	wait    time.Duration
}

func (f *transferFlags) define(flags *pflag.FlagSet) {
	flags.BoolVar(&f.addOnly, "add-only", false, "store only the keys that the target lacks")
	flags.DurationVar(&f.wait, "wait", 2*time.Minute, "how long a memcached source may be too busy to list its keys")
}

func (a *app) transfer(f transferFlags) ctl.Transfer {
	return ctl.Transfer{Options: &a.Options, Out: a.out, Progress: os.Stderr, AddOnly: f.addOnly, CrawlerWait: f.wait}
}

func dumpCommand(a *app) *cobra.Command {
	var other string
	var flags transferFlags
	cmd := &cobra.Command{
		Use:     "dump {FILE | --to ADDRESS}",
		Short:   "Copy one server's items to a file, or straight into another server",
		Long:    "Copy one server's items to a file, or straight into another server.\nIn a cluster, run it on each member. " + incompleteHelp,
		Example: "  quiverctl dump cache.snapshot\n  quiverctl dump - | zstd > cache.snapshot.zst\n  quiverctl -s old dump --to new",
		Args:    fileOrServer(&other),
	}
	cmd.RunE = a.connected(func(source *textconn.Conn, args []string) error {
		if other == "" && flags.addOnly {
			return errors.New("--add-only needs --to")
		}
		if other == "" {
			return a.transfer(flags).DumpToFile(cmd.Context(), source, args[0])
		}
		target, err := a.DialServer(cmd.Context(), other)
		if err != nil {
			return err
		}
		defer target.Close()
		return a.transfer(flags).Copy(cmd.Context(), source, &a.Options, target)
	})
	flags.define(cmd.Flags())
	cmd.Flags().StringVar(&other, "to", "", "`address` of the server to fill, reached with the same TLS settings and login")
	return cmd
}

func restoreCommand(a *app) *cobra.Command {
	var other string
	var flags transferFlags
	var own ctl.Options
	cmd := &cobra.Command{
		Use:     "restore {FILE | --from ADDRESS}",
		Short:   "Store the items of a dump, a snapshot, another Quiver or a memcached",
		Long:    "Store the items of a dump, a snapshot, another Quiver or a memcached.\n" + incompleteHelp,
		Example: "  quiverctl restore cache.snapshot\n  zstdcat cache.snapshot.zst | quiverctl restore -\n  quiverctl -s new restore --from old --add-only",
		Args:    fileOrServer(&other),
	}
	cmd.RunE = a.connected(func(target *textconn.Conn, args []string) error {
		if other == "" && own != (ctl.Options{}) {
			return errors.New("the flags that begin with --from- need --from")
		}
		if other == "" {
			return a.transfer(flags).RestoreFromFile(cmd.Context(), target, args[0], os.Stdin)
		}
		from := a.sourceOptions(cmd.Flags(), own)
		source, err := from.DialServer(cmd.Context(), other)
		if err != nil {
			return fmt.Errorf("--from %s: %w", other, err)
		}
		defer source.Close()
		return a.transfer(flags).Copy(cmd.Context(), source, from, target)
	})
	flags.define(cmd.Flags())
	defineSourceFlags(cmd.Flags(), &own)
	cmd.Flags().StringVar(&other, "from", "", "`address` of the Quiver or memcached to copy")
	return cmd
}

func defineSourceFlags(flags *pflag.FlagSet, o *ctl.Options) {
	flags.StringVar(&o.User, "from-user", "", "log in to the source with this `name`, in place of --user")
	flags.StringVar(&o.PasswordFile, "from-password-file", "", "`file` that holds its password; otherwise QUIVERCTL_FROM_PASSWORD does")
	flags.BoolVar(&o.TLS, "from-tls", false, "whether the source uses TLS; with any --from-tls flag, no --tls flag applies to the source")
	flags.StringVar(&o.CAFile, "from-tls-ca", "", "PEM `file` of the authorities to trust for the source")
	flags.StringVar(&o.CertFile, "from-tls-cert", "", "PEM `file` of a client certificate for the source")
	flags.StringVar(&o.KeyFile, "from-tls-key", "", "PEM `file` of its private key")
	flags.StringVar(&o.ServerName, "from-tls-server-name", "", "`name` that the source's certificate must have, if not its host")
}

// sourceOptions gives the source the target's login and the target's TLS settings, each unless it has its own.
func (a *app) sourceOptions(flags *pflag.FlagSet, own ctl.Options) *ctl.Options {
	o := a.Options
	if flags.Changed("from-user") || own.PasswordFile != "" || a.fromPassword != "" {
		o.Password, o.PasswordFile = a.fromPassword, own.PasswordFile
		if flags.Changed("from-user") {
			o.User = own.User
		}
	}
	if flags.Changed("from-tls") || own.CAFile+own.CertFile+own.KeyFile+own.ServerName != "" {
		o.TLS, o.CAFile, o.CertFile, o.KeyFile, o.ServerName = own.TLS, own.CAFile, own.CertFile, own.KeyFile, own.ServerName
	}
	return &o
}

func fileOrServer(server *string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if *server == "" && len(args) == 1 && args[0] != "" || *server != "" && len(args) == 0 {
			return nil
		}
		return errors.New("usage: quiverctl " + cmd.Use)
	}
}

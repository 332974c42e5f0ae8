// Quiverctl inspects and administers a Quiver server.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/quiver-cache/quiver/internal/ctl"
	"github.com/quiver-cache/quiver/internal/process/version"
	"github.com/quiver-cache/quiver/internal/textconn"
)

// commands make the subcommands. Each file adds its own with register, from init.
var commands []func(*app) *cobra.Command

func register(makers ...func(*app) *cobra.Command) { commands = append(commands, makers...) }

// app holds what the common flags say.
type app struct {
	ctl.Options
	out ctl.Output
	// fromPassword is the password for the server of restore --from, if it has its own login.
	fromPassword string
}

// connected makes a command's RunE of work that needs a connection to --server.
func (a *app) connected(work func(c *textconn.Conn, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		c, err := a.Dial(cmd.Context())
		if err != nil {
			return err
		}
		defer c.Close()
		return work(c, args)
	}
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	if err := run(ctx, os.Args[1:], os.Getenv, os.Stdout); err != nil {
		if ctx.Err() != nil {
			err = errors.New("interrupted")
		}
		fmt.Fprintln(os.Stderr, "quiverctl:", ctl.Text(err.Error()))
		os.Exit(ctl.ExitCode(err))
	}
}

func run(ctx context.Context, args []string, getenv func(string) string, stdout io.Writer) error {
	a := &app{out: ctl.Output{Writer: stdout}}
	a.Password, a.fromPassword = getenv("QUIVERCTL_PASSWORD"), getenv("QUIVERCTL_FROM_PASSWORD")
	root := &cobra.Command{
		Use: "quiverctl", Short: "Inspect and administer a Quiver server", Version: version.String(),
		Long: "Inspect and administer a Quiver server.\n\n" +
			"Each common flag is also a variable: --tls-ca is QUIVERCTL_TLS_CA.\n" +
			"A password comes from --password-file or QUIVERCTL_PASSWORD.",
		SilenceErrors: true, SilenceUsage: true, DisableSuggestions: true,
	}
	root.SetVersionTemplate("quiverctl {{.Version}}\n")
	root.Flags().BoolP("version", "V", false, "print the version")
	a.defineFlags(root.PersistentFlags())
	if err := readVariables(root.PersistentFlags(), getenv); err != nil {
		return err
	}
	for _, command := range commands {
		root.AddCommand(command(a))
	}
	root.SetArgs(args)
	root.SetOut(stdout)
	return root.ExecuteContext(ctx)
}

func (a *app) defineFlags(flags *pflag.FlagSet) {
	flags.StringVarP(&a.Server, "server", "s", ctl.DefaultServer, "`address`: host, host:port, or the path of a unix socket")
	flags.DurationVar(&a.Timeout, "timeout", 5*time.Second, "how long the server may stay silent")
	flags.BoolVar(&a.out.JSON, "json", false, "write JSON, one value to a line")
	flags.StringVarP(&a.User, "user", "u", "", "log in with this `name`")
	flags.StringVar(&a.PasswordFile, "password-file", "", "`file` that holds the password")
	flags.BoolVar(&a.TLS, "tls", false, "use TLS; any other --tls flag implies it")
	flags.StringVar(&a.CAFile, "tls-ca", "", "PEM `file` of the authorities to trust, in place of the system's")
	flags.StringVar(&a.CertFile, "tls-cert", "", "PEM `file` of a client certificate")
	flags.StringVar(&a.KeyFile, "tls-key", "", "PEM `file` of its private key")
	flags.StringVar(&a.ServerName, "tls-server-name", "", "`name` that the server's certificate must have, if not its host")
}

// readVariables runs before the command line is parsed, which therefore wins.
func readVariables(flags *pflag.FlagSet, getenv func(string) string) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		name := "QUIVERCTL_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		if value := getenv(name); value != "" && err == nil {
			if err = flag.Value.Set(value); err != nil {
				err = fmt.Errorf("%s: %w", name, err)
			}
		}
	})
	return err
}

package main

import (
	"encoding/base64"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/quiver-cache/quiver/internal/ctl"
	"github.com/quiver-cache/quiver/internal/textconn"
)

func init() { register(getCommand, setCommand, deleteCommand, readyCommand) }

// withKeys makes a command's RunE of work on keys, which the user may give in base64.
// The first count arguments are keys, or all of them if count is 0.
func (a *app) withKeys(cmd *cobra.Command, count int, work func(c *textconn.Conn, args []string) error) *cobra.Command {
	encoded := cmd.Flags().Bool("base64", false, "keys are given in base64")
	cmd.RunE = a.connected(func(c *textconn.Conn, args []string) error {
		for i := 0; *encoded && i < len(args) && (count == 0 || i < count); i++ {
			key, err := base64.StdEncoding.DecodeString(args[i])
			if err != nil {
				return fmt.Errorf("the key %q: %w", args[i], err)
			}
			args[i] = string(key)
		}
		return work(c, args)
	})
	return cmd
}

func getCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "get KEY",
		Short: "Print a key's value",
		Long: "Print a key's value: the exact bytes to a pipe or a file, and text or a hex dump on a terminal.\n" +
			"It exits 2 if the key is missing, and 3 if it holds a collection.",
		Example: "  quiverctl get user:42\n  quiverctl get user:42 --long\n  quiverctl get logo > logo.png",
		Args:    cobra.ExactArgs(1),
	}
	long := cmd.Flags().BoolP("long", "l", false, "show the length, flags, lifetime and CAS value in place of the value")
	return a.withKeys(cmd, 1, func(c *textconn.Conn, args []string) error { return ctl.Get(c, a.out, args[0], *long) })
}

func setCommand(a *app) *cobra.Command {
	var set ctl.Set
	cmd := &cobra.Command{
		Use:   "set KEY [VALUE]",
		Short: "Store a value, from the command line or the standard input",
		Long: "Store a value. Without VALUE, it is all of the standard input.\n" +
			"It exits 2 if --add-only finds the key, and 3 if the key holds a collection.",
		Example: "  quiverctl set greeting hello --ttl 10m\n  quiverctl set logo < logo.png\n  quiverctl set -- balance -5",
		Args:    cobra.RangeArgs(1, 2),
	}
	cmd.Flags().DurationVar(&set.TTL, "ttl", 0, "lifetime, such as 90s or 24h; without it the item never expires")
	cmd.Flags().Uint32Var(&set.Flags, "flags", 0, "the `number` by which clients tell how a value is encoded")
	cmd.Flags().BoolVar(&set.AddOnly, "add-only", false, "store only if the key is missing")
	return a.withKeys(cmd, 1, func(c *textconn.Conn, args []string) error {
		if len(args) == 2 {
			return set.Store(c, a.out, args[0], []byte(args[1]))
		}
		value, err := ctl.ReadValue(cmd.Context(), cmd.InOrStdin())
		if err != nil {
			return err
		}
		return set.Store(c, a.out, args[0], value)
	})
}

func deleteCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "delete KEY...",
		Short:   "Remove items or collections",
		Long:    "Remove items or collections. It exits 2 if any key was missing, after removing the others.",
		Example: "  quiverctl delete user:42 user:43",
		Args:    cobra.MinimumNArgs(1),
	}
	return a.withKeys(cmd, 0, func(c *textconn.Conn, keys []string) error { return ctl.Delete(c, a.out, keys) })
}

func readyCommand(a *app) *cobra.Command {
	var wait time.Duration
	cmd := &cobra.Command{
		Use:     "ready",
		Short:   "Exit 0 if the server is ready for clients, and otherwise 1",
		Example: "  quiverctl ready\n  quiverctl ready --wait 30s",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return ctl.Ready(cmd.Context(), &a.Options, a.out, wait) },
	}
	cmd.Flags().DurationVar(&wait, "wait", 0, "keep trying for this long")
	return cmd
}

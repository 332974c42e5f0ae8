// Command quiver is a cache server that stands in for memcached and for Arcus.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/process"
	"github.com/quiver-cache/quiver/internal/process/logging"
	"github.com/quiver-cache/quiver/internal/server"
)

// strictExit names a variable that makes an unknown option exit as a bad value does. Otherwise
// it exits 1, as in memcached, and a supervisor cannot tell it from a failure that may pass.
const strictExit = "QUIVER_STRICT_EXIT"

func main() {
	err := run()
	if err != nil {
		fmt.Fprintln(os.Stderr, "quiver:", logging.Escape(err.Error()))
	}
	os.Exit(process.ExitCode(err))
}

func run() error {
	strict := os.Getenv(strictExit) == "1"
	_ = os.Unsetenv(strictExit) // The parser would warn of a variable that is not a setting.
	command, err := config.Parse(os.Args[1:], os.Environ())
	if errors.Is(err, config.ErrUnknownOption) && !strict {
		return err
	}
	if err != nil {
		return process.WithExitCode(process.ExitUsage, err)
	}
	if command.Action != config.Serve {
		describe(command)
		return nil
	}
	if command.Config.Process.Daemon && !process.IsDaemon() {
		code, err := process.StartDaemon()
		if err != nil {
			return process.WithExitCode(process.ExitOSError, fmt.Errorf("-d: %w", err))
		}
		os.Exit(code)
	}
	return server.Run(&command.Config, command.Notices, process.CatchSignals())
}

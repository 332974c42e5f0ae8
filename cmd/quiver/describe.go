package main

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/process/version"
	"github.com/quiver-cache/quiver/internal/server"
)

// describe answers -h, -V and -i.
func describe(command *config.Command) {
	// Test harnesses run "memcached -h" or -V, and read the version from the first line.
	// memcached's own calls the program memcached-debug.
	if strings.HasPrefix(filepath.Base(os.Args[0]), "memcached") {
		fmt.Println("memcached", server.ProtocolVersion(command.Config.Dialect))
		if command.Action == config.ShowVersion {
			return // Scripts take all of its output for the version.
		}
	}
	fmt.Println("quiver", version.String())
	switch command.Action {
	case config.ShowHelp:
		fmt.Print(config.Help(command.Config.Dialect))
	case config.ShowLicense:
		listLibraries()
	}
}

func listLibraries() {
	fmt.Println("These are built in, each under its own licence. Quiver's tarballs, packages and")
	fmt.Println("image have their notices in share/doc/quiver/third-party-notices.txt.")
	fmt.Println("  Go", runtime.Version())
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, module := range info.Deps {
			fmt.Println(" ", module.Path, module.Version)
		}
	}
}

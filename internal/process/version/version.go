// Package version knows which build of Quiver is running.
package version

import (
	"runtime/debug"
	"strings"
)

// release is set with -ldflags "-X github.com/quiver-cache/quiver/internal/process/version.release=1.2.3".
var release string

// String returns Quiver's own version as one word, such as "1.2.3", or "devel"
// for a build that carries none.
func String() string {
	info, _ := debug.ReadBuildInfo()
	return choose(release, info)
}

func choose(release string, info *debug.BuildInfo) string {
	if release == "" && info != nil {
		release = info.Main.Version
	}
	if release == "" || release == "(devel)" {
		return "devel"
	}
	return strings.TrimPrefix(release, "v")
}

// Package quivertest builds the project's commands and runs them as processes,
// for tests that need the real binary. A package that uses it calls [Main]:
//
//	func TestMain(m *testing.M) { quivertest.Main(m) }
//
// Under -race the commands are built with -race too, and a race fails the test.
package quivertest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"testing"

	"github.com/quiver-cache/quiver/internal/tests/must"
)

const commands = "github.com/quiver-cache/quiver/cmd/"

var (
	buildDir string
	building sync.Mutex
)

// Main runs the tests, and then removes what they have built.
func Main(m *testing.M) {
	var err error
	if buildDir, err = os.MkdirTemp("", "quivertest"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(buildDir)
	if err := os.Chmod(buildDir, 0o755); err != nil { // A test may run a command as another user.
		panic(err)
	}
	m.Run()
}

// Binary returns the path of a command, such as "quiver", which it builds on first use.
func Binary(t testing.TB, command string) string {
	t.Helper()
	path, err := Build(command)
	must.Succeed(t, err)
	return path
}

// Build is Binary for callers that have no test, such as examples.
func Build(command string) (string, error) {
	if buildDir == "" {
		panic("TestMain must call quivertest.Main")
	}
	building.Lock()
	defer building.Unlock()
	path := filepath.Join(buildDir, command)
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	args := []string{"build", "-buildvcs=false", "-pgo=off", "-o", path}
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args = append(args, "-race")
	}
	if output, err := exec.Command("go", append(args, commands+command)...).CombinedOutput(); err != nil {
		return "", fmt.Errorf("building %s: %w\n%s", command, err, output)
	}
	return path, nil
}

//go:build !race

package client

import (
	"go/doc"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/tests/servertest"
)

// runProgram builds source as a user would, outside the package, and returns what
// it prints. A server of the test's own takes the place of the usual address.
func runProgram(t *testing.T, source string) string {
	t.Helper()
	source = strings.ReplaceAll(source, "127.0.0.1:11211", servertest.Start(t, nil).Addr())
	file := filepath.Join(t.TempDir(), "main.go")
	must.Succeed(t, os.WriteFile(file, []byte(source), 0o600))
	cmd := exec.CommandContext(t.Context(), "go", "run", file)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v:\n%s\n%s", err, stderr.String(), source)
	}
	return string(output)
}

func TestTheManualsExamplesPrintWhatTheySay(t *testing.T) {
	page, err := os.ReadFile("../docs/client.md")
	must.Succeed(t, err)
	var program, want string
	for _, block := range regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
		program = strings.TrimSuffix(program, "}\n") + block[1]
		if !strings.HasPrefix(block[1], "package ") {
			program += "}\n"
		}
	}
	for _, line := range regexp.MustCompile(`fmt\.Println\(.*\) // (.*)`).FindAllStringSubmatch(program, -1) {
		want += line[1] + "\n"
	}
	same(t, runProgram(t, program), want)
}

// The examples say "It prints:", since go test would run one with "Output:"
// against whatever listens on the usual port.
func TestThePackagesExamplesPrintWhatTheySay(t *testing.T) {
	source, err := os.ReadFile("example_test.go")
	must.Succeed(t, err)
	withOutput := strings.ReplaceAll(string(source), "// It prints:", "// Output:")
	file, err := parser.ParseFile(token.NewFileSet(), "example_test.go", withOutput, parser.ParseComments)
	must.Succeed(t, err)
	var calls, want string
	examples := doc.Examples(file)
	for _, example := range examples {
		if example.Output != "" {
			calls, want = calls+"Example"+example.Name+"()\n", want+example.Output
		}
	}
	same(t, len(file.Decls), 1+len(examples)) // Only the imports, and no helper that a reader would lack.
	program := strings.Replace(string(source), "package client_test", "package main", 1) + "func main() {\n" + calls + "}\n"
	same(t, runProgram(t, program), want)
}

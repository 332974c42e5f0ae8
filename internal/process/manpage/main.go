// Manpage writes the manual page of quiver, for the version that it is given.
package main

import (
	_ "embed"
	"io"
	"log"
	"os"
	"strings"
	"text/template"

	"github.com/quiver-cache/quiver/internal/config"
)

//go:embed quiver.1.tmpl
var page string

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: manpage VERSION")
	}
	if err := write(os.Stdout, os.Args[1], config.Reference()); err != nil {
		log.Fatal(err)
	}
}

func write(w io.Writer, version string, sections []config.Section) error {
	funcs := template.FuncMap{"text": escape, "join": strings.Join}
	return template.Must(template.New("").Funcs(funcs).Parse(page)).Execute(w, map[string]any{"Version": version, "Examples": config.Examples, "Sections": sections})
}

// escape keeps text from being read as a request, or typeset as anything but itself.
func escape(text string) string {
	return `\&` + strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, `"`, `\(dq`, "\n", " ").Replace(text)
}

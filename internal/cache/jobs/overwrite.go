package jobs

import (
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"

	"github.com/quiver-cache/quiver/engine"
)

// How each job's files begin. A job overwrites only files of its own kind, because the
// directory may also hold the snapshot, the flash file or the passwords, or links to them.
var (
	dumpStart       = regexp.MustCompile(`^([A-Z] [^ \n]+ -?\d+\n|DUMP SUMMARY: \{ prefix=)`)
	commandLogStart = regexp.MustCompile(`^\d\d:\d\d:\d\d\.\d{6} `)
)

// startBytes has room for a dump's first line, even if every byte of its key is percent-encoded.
const startBytes = 3*engine.MaxKeyBytes + 64

// truncateOwn empties a regular file, unless it has content that does not match start.
func truncateOwn(file *os.File, start *regexp.Regexp) error {
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return errors.Join(fmt.Errorf("%q is not a regular file", file.Name()), err)
	}
	content, err := io.ReadAll(io.NewSectionReader(file, 0, startBytes))
	switch {
	case err != nil || len(content) == 0:
		return err
	case !start.Match(content):
		return fmt.Errorf("%q exists and was not written by this command; remove it, or name another file", file.Name())
	}
	return file.Truncate(0)
}

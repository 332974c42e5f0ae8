package auth

import (
	"errors"
	"slices"
	"strings"
)

// Padded is what to say of a password for which IsPadded holds.
const Padded = "the password begins or ends with white space, which counts as part of it"

// IsPadded reports whether a password may have stray spaces.
func IsPadded(password string) bool { return password != strings.TrimSpace(password) }

// CheckEncoding refuses a file of secrets that is not plain text. Read as it is,
// such a file would only show as a wrong password.
func CheckEncoding(content string) error {
	switch {
	case strings.HasPrefix(content, "\xff\xfe") || strings.HasPrefix(content, "\xfe\xff"):
		return errors.New("the file is in UTF-16; save it as UTF-8")
	case strings.Contains(content, "\x00"):
		return errors.New("the file is in UTF-16, or is not text (a Cyrus SASL database cannot be read); save it as UTF-8")
	}
	return nil
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// lines splits a file. Spaces may be part of a password; a byte order mark and line ends are not.
func lines(content string) []string {
	return strings.Split(lineEnds.Replace(strings.TrimPrefix(content, "\ufeff")), "\n")
}

// WithoutBlankLines returns the rest of a file that should hold one line.
func WithoutBlankLines(content string) string {
	return strings.Join(slices.DeleteFunc(lines(content), func(line string) bool { return strings.TrimSpace(line) == "" }), "\n")
}

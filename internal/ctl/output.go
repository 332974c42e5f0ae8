package ctl

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode/utf8"
)

// Output is where a command's result goes, and in which form.
type Output struct {
	io.Writer
	JSON bool
}

// Text returns s as it is if all of it is printable, and otherwise as a quoted Go
// string. Text that starts with a quote is quoted too, so the two cannot be confused.
func Text(s string) string {
	if utf8.ValidString(s) && !strings.HasPrefix(s, `"`) && !strings.ContainsFunc(s, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return s
	}
	return strconv.Quote(s)
}

// Value writes one line of JSON. Beyond what JSON demands, it escapes every
// character that a terminal would not print.
func (o Output) Value(value any) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	var line []byte
	for _, r := range string(encoded) {
		if r > 0xffff || strconv.IsPrint(r) {
			line = utf8.AppendRune(line, r)
		} else {
			line = fmt.Appendf(line, `\u%04x`, r)
		}
	}
	_, err = o.Write(append(line, '\n'))
	return err
}

// Result writes value as JSON, or else the rows as a table. A heading is just a first row.
func (o Output) Result(value any, rows ...[]string) error {
	if o.JSON {
		return o.Value(value)
	}
	table := tabwriter.NewWriter(o, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = Text(cell)
		}
		_, _ = fmt.Fprintln(table, strings.Join(cells, "\t")) // Flush reports a failure.
	}
	return table.Flush()
}

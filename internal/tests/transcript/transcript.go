// Package transcript replays recorded exchanges against a server, for tests.
//
// The embedded transcripts hold requests written for this project, with the
// replies that memcached 1.6.45 ("memcached/") and arcus-memcached 1.15.0
// ("arcus/") gave under their default settings. Run a file's cases in order, each
// on a new connection, against a freshly started server.
//
// # Format
//
//	=== name   starts a case
//	> text     sends the text and CRLF; consecutive sends go out in one write
//	>> text    sends the text alone
//	< text     expects the text and CRLF
//	~ 1.5      lets that many seconds pass
//	! closed   expects the server to close the connection, and ends the case
//	# text     is a comment, as is an empty line
//
// In text, \r, \n, \\, \{ and \xNN are escapes, and {x*1000} is a character
// repeated. In an expectation, {n} matches an integer and {any} any bytes up to
// the line's end. A reply that no line expects fails the case.
package transcript

import (
	"bytes"
	"compress/gzip"
	"embed"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
	"time"
)

//go:embed testdata
var files embed.FS

// Case is an exchange on one connection.
type Case struct {
	Name  string
	steps []step
}

type action uint8

const (
	send action = iota
	expect
	wait
	expectClose
)

type step struct {
	action action
	line   int    // Where the step begins in its file.
	text   string // That line, as written.
	data   []byte
	reply  pattern
	delay  time.Duration
}

// Names lists the transcripts in "memcached" or "arcus", as [Load] takes them.
// It panics for any other folder, so that a loop over it cannot test nothing.
func Names(dir string) []string {
	entries, err := files.ReadDir(path.Join("testdata", dir))
	if err != nil {
		panic(err)
	}
	var names []string
	for _, entry := range entries {
		names = append(names, path.Join(dir, entry.Name()))
	}
	return names
}

// Load parses an embedded transcript, such as "memcached/text.txt".
func Load(name string) ([]Case, error) {
	text, err := files.ReadFile(path.Join("testdata", name))
	if err == nil && strings.HasSuffix(name, ".gz") {
		text, err = gunzip(text)
	}
	if err != nil {
		return nil, err
	}
	cases, err := Parse(string(text))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return cases, nil
}

func gunzip(packed []byte) ([]byte, error) {
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(reader)
}

// Parse reads a transcript. Lines may be indented, and steps before the first
// "===" make a case without a name.
func Parse(text string) ([]Case, error) {
	cases := []Case{{}}
	for i, line := range strings.Split(text, "\n") {
		line = strings.TrimLeft(strings.TrimSuffix(line, "\r"), " \t")
		if name, ok := strings.CutPrefix(line, "=== "); ok {
			cases = append(cases, Case{Name: name})
		} else if err := cases[len(cases)-1].add(line, i+1); err != nil {
			return nil, fmt.Errorf("line %d: %w", i+1, err)
		}
	}
	if len(cases[0].steps) == 0 {
		cases = cases[1:]
	}
	if len(cases) == 0 {
		return nil, errors.New("the transcript has no case")
	}
	return cases, nil
}

func (c *Case) add(line string, number int) error {
	if line == "" || line[0] == '#' {
		return nil
	}
	next, err := parseStep(line)
	if err != nil {
		return err
	}
	next.line, next.text = number, line
	if len(c.steps) > 0 {
		switch last := &c.steps[len(c.steps)-1]; {
		case last.action == expectClose:
			return errors.New("nothing can follow a closed connection")
		case last.action == send && next.action == send:
			last.data = append(last.data, next.data...)
			return nil
		}
	}
	c.steps = append(c.steps, next)
	return nil
}

func parseStep(line string) (step, error) {
	switch mark, text, _ := strings.Cut(line, " "); {
	case mark == ">" || mark == ">>":
		p, err := expand(text)
		if err != nil {
			return step{}, err
		}
		if len(p) > 1 {
			return step{}, errors.New("a wildcard cannot be sent")
		}
		if mark == ">" {
			return step{action: send, data: append(p[0].literal, crlf...)}, nil
		}
		return step{action: send, data: p[0].literal}, nil
	case mark == "<":
		p, err := expand(text)
		return step{action: expect, reply: p}, err
	case mark == "~":
		delay, err := time.ParseDuration(strings.TrimSpace(text) + "s")
		if err != nil || delay < 0 {
			return step{}, fmt.Errorf("%q is not a number of seconds", text)
		}
		return step{action: wait, delay: delay}, nil
	case strings.TrimSpace(line) == "! closed":
		return step{action: expectClose}, nil
	}
	return step{}, fmt.Errorf("%.40q is not a transcript line", line)
}

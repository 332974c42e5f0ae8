package ctl

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/textconn"
	"github.com/quiver-cache/quiver/internal/wire/keytext"
)

var errBadGlob = errors.New(`a glob has 1 to 64 bytes and at most 4 stars, and \ goes only before *, ? or \`)

// KeyQuery chooses keys, by a glob or by a prefix or neither.
type KeyQuery struct {
	Glob string
	// Prefix is the text before the first colon, as for FlushPrefix.
	Prefix string
	// Limit is the most keys to list, or 0 for all.
	Limit uint
	// Long adds each key's type, lifetime, memory and idle time.
	Long bool
}

// PrintKeys lists keys as they arrive, one to a line.
func PrintKeys(c *textconn.Conn, out Output, query KeyQuery) error {
	glob, wanted, err := query.plan()
	if err != nil {
		return err
	}
	buffer := bufio.NewWriter(out.Writer)
	out.Writer = buffer
	var listed uint
	visit := func(key listedKey) error {
		if !wanted(key.Key) {
			return nil
		}
		if err := query.print(out, key); err != nil {
			return err
		}
		listed++
		if listed == query.Limit {
			return errEnough
		}
		return nil
	}
	scan := keyScan{count: scanCount, glob: glob, long: query.Long}
	for cursor := "0"; ; {
		next, err := scan.page(c, cursor, visit)
		switch {
		case errors.Is(err, errEnough):
			return buffer.Flush()
		case scan.long && isBadFormat(err): // Arcus lists no sizes.
			scan.long = false
			continue
		}
		err = cmp.Or(err, buffer.Flush())
		if err != nil || next == "0" {
			return err
		}
		cursor = next
	}
}

// plan returns a glob for the server, and a test for what a glob cannot say.
func (q KeyQuery) plan() (glob string, wanted func(key string) bool, err error) {
	all := func(string) bool { return true }
	switch {
	case q.Glob != "" && q.Prefix != "":
		return "", nil, errors.New("give a glob or --prefix, not both")
	case q.Glob != "":
		if _, ok := keytext.ParseGlob([]byte(q.Glob)); !ok {
			return "", nil, errBadGlob
		}
		return q.Glob, all, textconn.CheckWord("the glob", q.Glob)
	case q.Prefix == "":
		return "", all, nil
	}
	name, err := prefixName(q.Prefix)
	if err != nil {
		return "", nil, err
	}
	prefix := string(keytext.ParsePrefix([]byte(name)))
	if prefix != "" {
		const fitsWhenEscaped = 31
		glob = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`).Replace(prefix[:min(len(prefix), fitsWhenEscaped)]) + "*"
	}
	return glob, func(key string) bool { return string(engine.PrefixOf(decodeKey(key))) == prefix }, nil
}

// decodeKey undoes the percent-encoding of a key that holds a space or a control byte.
func decodeKey(word string) []byte {
	if key, err := url.PathUnescape(word); err == nil && keytext.Word([]byte(key)) == word {
		return []byte(key)
	}
	return []byte(word)
}

func (q KeyQuery) print(out Output, key listedKey) (err error) {
	switch {
	case out.JSON:
		return out.Value(key)
	case q.Long:
		memory, idle := "-", "-"
		if key.KeyUse != nil {
			memory, idle = size(float64(key.Bytes)), exactSeconds(key.IdleSeconds)
		}
		_, err = fmt.Fprintf(out, "%-5s %11s %9s %9s  %s\n", key.Type, lifetime(key.TTL, exactSeconds), memory, idle, Text(key.Key))
	default:
		_, err = fmt.Fprintln(out, Text(key.Key))
	}
	return err
}

// lifetime spells the seconds that a listing gives.
func lifetime(ttl int64, spell func(seconds int64) string) string {
	switch ttl {
	case 0:
		return "never"
	case -1:
		return "sticky"
	}
	return spell(ttl)
}

func exactSeconds(seconds int64) string { return fmt.Sprint(seconds, "s") }

// prefixName forgives a final colon. Any other would name a prefix that no key can have.
func prefixName(typed string) (string, error) {
	name := strings.TrimSuffix(typed, ":")
	if strings.Contains(name, ":") {
		return "", fmt.Errorf("%q is no prefix: a prefix is the text before a key's first colon", typed)
	}
	return name, textconn.CheckWord("the prefix", name)
}

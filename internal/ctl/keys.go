package ctl

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/textconn"
	"github.com/quiver-cache/quiver/internal/wire/keytext"
)

// scanCount is the most that a server examines for one page.
const scanCount = 2000

// errEnough ends a scan early.
var errEnough = errors.New("enough")

// scanPage visits the words of each line of one page, and returns the next cursor.
func scanPage(c *textconn.Conn, kind, cursor, glob string, visit func(words []string) error) (next string, err error) {
	request := fmt.Sprintf("scan %s %s count %d", kind, cursor, scanCount)
	if glob != "" {
		request += " match " + glob
	}
	err = c.Each(request, func(line string) error {
		words := strings.Split(line, " ")
		switch {
		case len(words) < 3:
			return &textconn.ReplyError{Reply: line}
		case next == "":
			next = words[2]
			return textconn.CheckWord("the server's cursor", next)
		default:
			return visit(words)
		}
	})
	if err == nil && next == "" {
		err = &textconn.ReplyError{Reply: "END"}
	}
	return next, err
}

// KeyQuery chooses keys, by a glob or by a prefix or neither.
type KeyQuery struct {
	Glob string
	// Prefix is the text before the first colon, as for FlushPrefix.
	Prefix string
	// Limit is the most keys to list, or 0 for all.
	Limit uint
	// Long adds each key's type and lifetime.
	Long bool
}

type listedKey struct {
	Key string `json:"key"`
	// Bytes is set for a key that is not UTF-8, which JSON would alter.
	Bytes []byte      `json:"key_base64,omitempty"`
	Type  string      `json:"type"`
	TTL   json.Number `json:"ttl"`
}

var typeNames = map[string]string{"K": "kv", "L": "list", "S": "set", "M": "map", "B": "btree"}

// PrintKeys lists keys as they arrive, one to a line.
func PrintKeys(c *textconn.Conn, out Output, query KeyQuery) error {
	glob, wanted, err := query.plan()
	if err != nil {
		return err
	}
	buffer := bufio.NewWriter(out.Writer)
	out.Writer = buffer
	var listed uint
	visit := func(words []string) error {
		if !wanted(words[0]) {
			return nil
		}
		if !textconn.IsNumber(words[2]) {
			return &textconn.ReplyError{Reply: strings.Join(words, " ")}
		}
		if err := query.print(out, listedKey{Key: words[0], Type: typeNames[words[1]], TTL: json.Number(words[2])}); err != nil {
			return err
		}
		listed++
		if listed == query.Limit {
			return errEnough
		}
		return nil
	}
	for cursor := "0"; ; {
		cursor, err = scanPage(c, "key", cursor, glob, visit)
		if errors.Is(err, errEnough) {
			return buffer.Flush()
		}
		err = cmp.Or(err, buffer.Flush())
		if err != nil || cursor == "0" {
			return err
		}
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
			return "", nil, errors.New(`a glob has at most 64 bytes and 4 stars, and \ goes only before *, ? or \`)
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
		if !utf8.ValidString(key.Key) {
			key.Bytes = []byte(key.Key)
		}
		return out.Value(key)
	case q.Long:
		lifetime, special := map[json.Number]string{"0": "never", "-1": "sticky"}[key.TTL]
		if !special {
			lifetime = key.TTL.String() + "s"
		}
		_, err = fmt.Fprintf(out, "%-5s %11s  %s\n", key.Type, lifetime, Text(key.Key))
	default:
		_, err = fmt.Fprintln(out, Text(key.Key))
	}
	return err
}

// prefixName forgives a final colon. Any other would name a prefix that no key can have.
func prefixName(typed string) (string, error) {
	name := strings.TrimSuffix(typed, ":")
	if strings.Contains(name, ":") {
		return "", fmt.Errorf("%q is no prefix: a prefix is the text before a key's first colon", typed)
	}
	return name, textconn.CheckWord("the prefix", name)
}

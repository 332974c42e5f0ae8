package ctl

import (
	"context"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/textconn"
)

// The answers about a key that have exit codes of their own.
var (
	ErrNotFound   = errors.New("not found")
	ErrExists     = errors.New("already exists")
	ErrCollection = errors.New("not a plain value")
)

// ExitCode lets a script tell an answer about a key, or a copy that may lack some, from a failure, which is 1.
func ExitCode(err error) int {
	switch {
	case err == nil:
		return 0
	case errors.Is(err, ErrNotFound), errors.Is(err, ErrExists):
		return 2
	case errors.Is(err, ErrCollection):
		return 3
	case errors.Is(err, ErrIncomplete):
		return 4
	}
	return 1
}

// jsonKey is a key in JSON.
type jsonKey struct {
	Key string `json:"key"`
	// Base64 is set for a key that is not UTF-8, which JSON would alter.
	Base64 []byte `json:"key_base64,omitempty"`
}

func jsonKeyOf(key string) jsonKey {
	if utf8.ValidString(key) {
		return jsonKey{Key: key}
	}
	return jsonKey{key, []byte(key)}
}

// checkKey has the server say whether it takes a key, with a command that changes nothing.
// A server that refused the line of a store might read the value as commands.
func checkKey(c *textconn.Conn, key string) (metaKey, error) {
	if key == "" || len(key) > engine.MaxKeyBytes {
		return metaKey{}, fmt.Errorf("a key has 1 to %d bytes", engine.MaxKeyBytes)
	}
	named := metaKeyOf(key)
	reply, err := c.Ask("me " + named.String())
	if err == nil && !strings.HasPrefix(reply, "EN") && !strings.HasPrefix(reply, "ME ") {
		err = &textconn.ReplyError{Reply: reply}
	}
	if err != nil && len(named.word) > memcachedKeyBytes {
		err = fmt.Errorf("%w; in the memcached dialect a key has at most 250 bytes, or 186 if it has a space, a line end or a NUL", err)
	}
	return named, err
}

// attributes returns what getattr says, which is nothing for a missing key and on memcached.
func attributes(c *textconn.Conn, key metaKey) (map[string]string, error) {
	const mostLines = 64
	attrs := map[string]string{}
	if key.flag != "" { // The command takes no base64.
		return attrs, nil
	}
	line, err := c.Exchange("getattr " + key.word)
	for n := 0; err == nil && strings.HasPrefix(line, "ATTR ") && n < mostLines; n++ {
		name, value, _ := strings.Cut(strings.TrimPrefix(line, "ATTR "), "=")
		attrs[name] = value
		line, err = c.Line()
	}
	return attrs, err
}

// notFound gives a hint for a key that may have been copied from a listing, which percent-encodes
// some. It does not try the decoded key itself, since that may be another item.
func notFound(key string) error {
	if decoded := decodeKey(key); string(decoded) != key {
		return fmt.Errorf("%s: %w; a listing also spells the key %q that way, which is --base64 %s",
			Text(key), ErrNotFound, decoded, base64.StdEncoding.EncodeToString(decoded))
	}
	return fmt.Errorf("%s: %w", Text(key), ErrNotFound)
}

// explainMiss tells a missing key from a collection, which a get also misses.
func explainMiss(c *textconn.Conn, key string) error {
	attrs, err := attributes(c, metaKeyOf(key))
	if err != nil {
		return err
	}
	reader, isCollection := map[string]string{"list": "lop", "set": "sop", "map": "mop", "b+tree": "bop"}[attrs["type"]]
	if !isCollection {
		return notFound(key)
	}
	return fmt.Errorf("%s: %w, but a %s with a count of %s, which `%s get` reads", Text(key), ErrCollection, attrs["type"], attrs["count"], reader)
}

type shownItem struct {
	jsonKey
	Bytes int    `json:"value_bytes"`
	Flags uint64 `json:"flags"`
	// TTL is as in a listing: seconds, 0 for never and -1 for a sticky item.
	TTL   int64   `json:"ttl"`
	CAS   uint64  `json:"cas"`
	Stale bool    `json:"stale"`
	Value *string `json:"value,omitempty"`
	// ValueBase64 takes the place of a value that is not UTF-8.
	ValueBase64 []byte `json:"value_base64,omitempty"`
}

// Get prints a key's value, or with long the facts about it. Only a terminal gets anything but the exact bytes.
func Get(c *textconn.Conn, out Output, key string, long bool) error {
	named, err := checkKey(c, key)
	if err != nil {
		return err
	}
	line, err := c.Ask("mg " + named.String() + " " + getAll)
	if err != nil {
		return err
	}
	item, err := readMetaItem(c, line)
	switch {
	case err != nil:
		return err
	case item == nil:
		return explainMiss(c, key)
	case item.won:
		if err := releaseClaim(c, named, item.cas); err != nil {
			return err
		}
	}
	switch {
	case out.JSON || long:
		return describe(c, out, key, item, !long)
	case isTerminal(out.Writer):
		_, err = io.WriteString(out, forTerminal(item.value))
	default:
		_, err = out.Write(item.value)
	}
	return err
}

func describe(c *textconn.Conn, out Output, key string, item *metaItem, withValue bool) error {
	shown := shownItem{jsonKey: jsonKeyOf(key), Bytes: len(item.value), Flags: item.flags, TTL: max(item.ttl, 1), CAS: item.cas, Stale: item.stale}
	if item.ttl == noExpiry {
		attrs, err := attributes(c, metaKeyOf(key))
		if err != nil {
			return err
		}
		shown.TTL = 0
		if attrs["expiretime"] == "-1" {
			shown.TTL = -1
		}
	}
	switch {
	case !withValue:
	case utf8.Valid(item.value):
		shown.Value = new(string(item.value))
	default:
		shown.ValueBase64 = item.value
	}
	return out.Result(shown, []string{"key", key}, countRow("bytes", uint64(shown.Bytes)), countRow("flags", shown.Flags),
		[]string{"ttl", lifetime(shown.TTL, exactSeconds)}, countRow("cas", shown.CAS), []string{"stale", strconv.FormatBool(shown.Stale)})
}

// forTerminal returns lines of printable text as they are, and anything else as a hex dump.
func forTerminal(value []byte) string {
	text := string(value)
	if !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && r != '\t' && !strconv.IsPrint(r) }) {
		return hex.Dump(value)
	}
	return strings.TrimSuffix(text, "\n") + "\n"
}

// ReadValue reads all of a value from the standard input.
func ReadValue(ctx context.Context, stdin io.Reader) ([]byte, error) {
	if isTerminal(stdin) {
		return nil, errors.New("give a value, or redirect the input")
	}
	var value []byte
	var err error
	done := make(chan struct{})
	go func() { // A read of a pipe cannot be interrupted.
		defer close(done)
		value, err = io.ReadAll(io.LimitReader(stdin, maxValueBytes+1))
	}()
	select {
	case <-ctx.Done():
	case <-done:
	}
	if ctx.Err() != nil { // The same signal may have cut the input short.
		return nil, ctx.Err()
	}
	if len(value) > maxValueBytes {
		return nil, errors.New("the value is longer than 1 GiB, which no server takes")
	}
	return value, err
}

// Set says how a value is stored.
type Set struct {
	// TTL is 0 for an item that never expires.
	TTL   time.Duration
	Flags uint32
	// AddOnly leaves a key alone if it exists.
	AddOnly bool
}

// Store stores a value.
func (s Set) Store(c *textconn.Conn, out Output, key string, value []byte) error {
	exptime, err := s.exptime(c)
	if err != nil {
		return err
	}
	named, err := checkKey(c, key)
	if err != nil {
		return err
	}
	mode := "S"
	if s.AddOnly {
		mode = "E"
	}
	reply, err := c.Ask(fmt.Sprintf("ms %s %d%s T%d F%d M%s\r\n%s", named.word, len(value), named.flag, exptime, s.Flags, mode, value))
	switch {
	case err != nil:
		return err
	case s.AddOnly && (reply == "NS" || reply == "TYPE_MISMATCH"):
		return fmt.Errorf("%s: %w", Text(key), ErrExists)
	case reply == "TYPE_MISMATCH":
		return fmt.Errorf("%s: %w, but a collection; delete it first", Text(key), ErrCollection)
	case reply != "HD":
		return &textconn.ReplyError{Reply: reply}
	}
	result := struct {
		jsonKey
		Bytes int `json:"value_bytes"`
	}{jsonKeyOf(key), len(value)}
	return out.Result(result, []string{"stored", key})
}

// exptime returns seconds, or a date on the server's clock where the server would read seconds as one.
func (s Set) exptime(c *textconn.Conn) (int64, error) {
	const day = 24 * time.Hour
	if s.TTL < 0 || s.TTL > 3650*day || s.TTL%time.Second != 0 {
		return 0, errors.New("--ttl must be whole seconds, from 0 to 10 years")
	}
	if s.TTL <= 30*day {
		return int64(s.TTL / time.Second), nil
	}
	now, err := serverTime(c)
	return now.Add(s.TTL).Unix(), err
}

// Delete removes items of any type. It goes on after a key that is missing, and then returns ErrNotFound.
func Delete(c *textconn.Conn, out Output, keys []string) error {
	var missing []string
	for _, key := range keys {
		named, err := checkKey(c, key)
		if err != nil {
			return err
		}
		reply, err := c.Ask("md " + named.String())
		switch {
		case err != nil:
			return err
		case reply == "NF":
			missing = append(missing, key)
		case reply != "HD":
			return &textconn.ReplyError{Reply: reply}
		}
		if reply == "HD" || out.JSON {
			result := struct {
				jsonKey
				Found bool `json:"found"`
			}{jsonKeyOf(key), reply == "HD"}
			if err := out.Result(result, []string{"deleted", key}); err != nil {
				return err
			}
		}
	}
	switch len(missing) {
	case 0:
		return nil
	case 1:
		return notFound(missing[0])
	}
	return fmt.Errorf("%s and %d more: %w", Text(missing[0]), len(missing)-1, ErrNotFound)
}

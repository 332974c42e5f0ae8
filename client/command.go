package client

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	maxKeyBytes        = 16000
	maxShortKeyBytes   = 250 // memcached's limit.
	maxNameBytes       = 250 // A map field or a prefix.
	maxValueBytes      = 1 << 30
	maxRelativeSeconds = 30 * 24 * 60 * 60 // A larger expiry is a Unix time.
)

// Sticky, as a TTL, makes an item that neither expires nor is evicted. The
// server must speak the Arcus dialect and have memory set aside for such items.
const Sticky time.Duration = math.MinInt64 + 1

// Forever, as a TTL, makes an item that does not expire. Zero does so too, except
// in [Client.CompareAndSwap].
const Forever time.Duration = math.MinInt64 + 2

// A command builds one command's bytes, a word at a time, and keeps the first
// mistake. Whatever a server would call a bad command line must be caught here.
type command struct {
	request
	key      string
	success  replyKind
	readOnly bool
	lineEnd  int // Where the command line's CRLF begins.
	err      error
}

func newCommand(verb string, success replyKind) *command {
	return &command{request: request{wire: append(make([]byte, 0, 64), verb...)}, success: success}
}

// keyed starts a command on one key.
func keyed(verb, key string, success replyKind) *command {
	return newCommand(verb, success).withKey(key)
}

// arcus starts a command on one key that memcached lacks.
func arcus(verb, key string, success replyKind) *command {
	return keyed(verb, key, success).need(arcusCommands)
}

func isWord(s string) bool {
	for i := range len(s) {
		if s[i] <= ' ' || s[i] == 0x7f {
			return false
		}
	}
	return s != ""
}

func checkKey(key string) error {
	if len(key) > maxKeyBytes {
		return fmt.Errorf("%w: it has %d bytes, and the limit is %d", ErrInvalidKey, len(key), maxKeyBytes)
	}
	if !isWord(key) {
		return fmt.Errorf("%w: %.80q is empty or holds a space or control character", ErrInvalidKey, key)
	}
	return nil
}

func (c *command) withKey(key string) *command {
	c.key = key
	if c.fail(checkKey(key)).err != nil {
		return c
	}
	return c.allowFor(key).word(key)
}

func (c *command) allowFor(keys ...string) *command {
	if slices.ContainsFunc(keys, func(key string) bool { return len(key) > maxShortKeyBytes }) {
		c.needs |= longKeys
	}
	return c
}

func (c *command) fail(err error) *command {
	if c.err == nil {
		c.err = err
	}
	return c
}

func (c *command) require(ok bool, rule string) *command {
	if !ok {
		c.fail(invalid("%s", rule))
	}
	return c
}

func (c *command) need(f features) *command {
	c.needs |= f
	return c
}

// read marks a command that changes nothing, so a slave may serve it.
func (c *command) read() *command {
	c.readOnly = true
	return c
}

func (c *command) text(s string) *command {
	c.wire = append(c.wire, s...)
	return c
}

func (c *command) word(s string) *command { return c.text(" ").text(s) }

func (c *command) wordIf(wanted bool, s string) *command {
	if wanted {
		c.word(s)
	}
	return c
}

func (c *command) checkName(what, name string) *command {
	if !isWord(name) || len(name) > maxNameBytes {
		c.fail(invalid("%s %.80q is not one word of at most %d bytes", what, name, maxNameBytes))
	}
	return c
}

func (c *command) name(what, name string) *command { return c.checkName(what, name).word(name) }

func (c *command) uint(n uint64) *command {
	c.wire = strconv.AppendUint(append(c.wire, ' '), n, 10)
	return c
}

func (c *command) digits(n int) *command {
	c.wire = strconv.AppendInt(c.wire, int64(n), 10)
	return c.require(n >= math.MinInt32 && n <= math.MaxInt32, "an index or count must fit in 32 bits")
}

func (c *command) int(n int) *command { return c.text(" ").digits(n) }

func (c *command) count(n int) *command {
	return c.require(n >= 0, "a count, offset or position must not be negative").int(n)
}

func (c *command) span(from, to int) *command { return c.int(from).text("..").digits(to) }

func (c *command) ttl(ttl time.Duration) *command { return c.int(c.expiry(ttl)) }

// expiry turns a TTL into the protocol's expiry, rounding up to a second.
func (c *command) expiry(ttl time.Duration) int {
	switch {
	case ttl == Sticky:
		c.needs |= stickyItems
		return -1
	case ttl == 0 || ttl == Forever:
		return 0
	case ttl < 0:
		return -2 // Already past, in both dialects.
	}
	seconds := wholeSeconds(ttl)
	if seconds > maxRelativeSeconds {
		seconds = min(time.Now().Unix()+seconds, math.MaxInt32)
	}
	return int(seconds)
}

// wholeSeconds rounds a positive duration up.
func wholeSeconds(d time.Duration) int64 { return int64((d-1)/time.Second) + 1 }

// end finishes the command line.
func (c *command) end() *command {
	c.lineEnd = len(c.wire)
	return c.text("\r\n")
}

// data finishes the command line and adds the data line.
func (c *command) data(value []byte) *command {
	if c.require(len(value) <= maxValueBytes, "a value must not exceed 1 GiB").err == nil {
		c.hasData = true
		c.wire = slices.Grow(c.wire, len(value)+4)
		c.wire = append(append(c.end().wire, value...), "\r\n"...)
	}
	return c
}

// nameList adds the length and count of a list of names, and returns its data line.
func (c *command) nameList(names []string) []byte {
	list := []byte(strings.Join(names, " "))
	c.int(len(list)).int(len(names))
	return list
}

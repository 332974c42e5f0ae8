package client

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"
)

// The server's lease is an empty item, which a plain get cannot tell from an empty
// value. So the client picks the CAS value of a lease, and of an invalidated item:
// a fixed prefix far above any that a server counts to, and random bits. Unlike
// the server's own mark, a CAS value is also copied to replicas.
const (
	leasePrefix     = 0xF1EA5E
	leaseRandomBits = 40
)

func newLeaseCAS() uint64 { return leasePrefix<<leaseRandomBits | rand.Uint64N(1<<leaseRandomBits) }

func isLeaseCAS(cas uint64) bool { return cas>>leaseRandomBits == leasePrefix }

// flag adds a flag of a meta command, with its number.
func (c *command) flag(letter string, n uint64) *command {
	c.wire = strconv.AppendUint(c.word(letter).wire, n, 10)
	return c
}

// A metaItem is the reply to an mg that found its key.
type metaItem struct {
	value []byte
	cas   uint64
	ttl   time.Duration // The time left, or 0 for ever.

	won     bool // W: this client is to load the value.
	claimed bool // Z: another client has been told to.
	stale   bool // X: the item was invalidated.
}

// parseMetaItem ignores flags that it does not know.
func parseMetaItem(in *reader) (item metaItem, err error) {
	line := in.line()
	header := words(line)
	var length string // A copy, since reading the value overwrites the line.
	code := string(header.next())
	switch code {
	case "VA":
		length = string(header.next())
	case "HD":
	default:
		return item, in.failure(line)
	}
	for flag := header.next(); len(flag) > 0; flag = header.next() {
		switch flag[0] {
		case 'c':
			item.cas = in.number(flag[1:], math.MaxUint64)
		case 't':
			item.ttl = parseMetaTTL(in, flag[1:])
		case 'W':
			item.won = true
		case 'Z':
			item.claimed = true
		case 'X':
			item.stale = true
		}
	}
	if code == "VA" {
		item.value = in.value([]byte(length))
	}
	return item, in.err
}

func parseMetaTTL(in *reader, word []byte) time.Duration {
	if string(word) == "-1" {
		return 0
	}
	// An item that expires during the command has 0 seconds left, or in memcached
	// a negative number written as unsigned.
	seconds := in.flags(word)
	if seconds == 0 || seconds > math.MaxInt32 {
		return -time.Second
	}
	return time.Duration(seconds) * time.Second
}

// unknownFlagReplies are how memcached before 1.6.27 answers the flag E.
var unknownFlagReplies = []string{"CLIENT_ERROR invalid flag", "CLIENT_ERROR invalid or duplicate flag"}

// explainMeta says why a server did not understand a meta command.
func explainMeta(err error) error {
	if e, ok := errors.AsType[*ServerError](err); ok && (e.Is(ErrNotSupported) || slices.Contains(unknownFlagReplies, e.Reply)) {
		return fmt.Errorf("%w: leases need the meta commands of Quiver, or of memcached 1.6.27 or later: %w", ErrNotSupported, err)
	}
	return err
}

var errNoCAS = fmt.Errorf("%w: its CAS values are turned off", ErrNotSupported)

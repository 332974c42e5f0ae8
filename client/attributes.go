package client

import (
	"bytes"
	"context"
	"slices"
	"strings"
	"time"
)

// An Overflow says what an insert does to a full collection. The zero value is
// the type's default.
type Overflow string

// A silent trim does not mark the tree as trimmed.
const (
	OverflowError              Overflow = "error"                // Any type; the only choice for sets and maps.
	OverflowHeadTrim           Overflow = "head_trim"            // Lists.
	OverflowTailTrim           Overflow = "tail_trim"            // Lists; their default.
	OverflowSmallestTrim       Overflow = "smallest_trim"        // B+trees; their default.
	OverflowLargestTrim        Overflow = "largest_trim"         // B+trees.
	OverflowSmallestSilentTrim Overflow = "smallest_silent_trim" // B+trees.
	OverflowLargestSilentTrim  Overflow = "largest_silent_trim"  // B+trees.
)

// trims lists, by the first word of a type's commands, its actions besides OverflowError.
var trims = map[string][]Overflow{
	"lop": {OverflowHeadTrim, OverflowTailTrim},
	"bop": {OverflowSmallestTrim, OverflowLargestTrim, OverflowSmallestSilentTrim, OverflowLargestSilentTrim},
}

// CreateOptions describes a new collection. An insert that is given a pointer to
// one creates a missing collection, and with nil returns [ErrNotFound].
type CreateOptions struct {
	Flags      uint32        // Shared by all the elements.
	TTL        time.Duration // As in [Item].
	MaxCount   int           // The capacity: 0 is 4,000, and -1 the most that the server allows.
	Overflow   Overflow
	Unreadable bool // Reads fail until [Client.SetAttributes] makes it readable.
}

func (c *command) attributes(o CreateOptions) *command {
	suits := o.Overflow == "" || o.Overflow == OverflowError || slices.Contains(trims[string(c.wire[:3])], o.Overflow)
	return c.require(suits, "the Overflow does not suit this type of collection").
		uint(uint64(o.Flags)).ttl(o.TTL).int(o.MaxCount).
		wordIf(o.Overflow != "", string(o.Overflow)).wordIf(o.Unreadable, "unreadable")
}

func (c *command) creating(o *CreateOptions) *command {
	if o == nil {
		return c
	}
	return c.word("create").attributes(*o)
}

// Attributes describes an item. Fields that its type lacks are zero.
type Attributes struct {
	Type  string // "kv", "list", "set", "map" or "b+tree".
	Flags uint32
	TTL   time.Duration // The time left: 0 for ever, or [Sticky].

	Count    int
	MaxCount int
	Overflow Overflow
	Readable bool

	MaxBKeyRange     BKey // The zero BKey is no limit.
	MinBKey, MaxBKey BKey // Zero in an empty tree.
	Trimmed          bool
}

// An AttributeChange lists the attributes to set. Zero fields change nothing.
type AttributeChange struct {
	TTL          *time.Duration
	MaxCount     *int
	Overflow     Overflow
	Readable     bool // A collection cannot be made unreadable again.
	MaxBKeyRange *BKey
}

// GetAttributes describes key's item, or returns [ErrNotFound].
func (c *Client) GetAttributes(ctx context.Context, key string) (Attributes, error) {
	return do(ctx, c, "GetAttributes", arcus("getattr", key, replyBlock).read().end(), parseAttributes)
}

// SetAttributes makes all the changes to key's item, or none. A value that does
// not suit the item is a [ServerError].
func (c *Client) SetAttributes(ctx context.Context, key string, change AttributeChange) error {
	cmd := arcus("setattr", key, replyOK).require(change != AttributeChange{}, "the AttributeChange is empty")
	if change.TTL != nil {
		cmd.word("expiretime=").digits(cmd.expiry(*change.TTL))
	}
	if change.MaxCount != nil {
		cmd.word("maxcount=").digits(*change.MaxCount)
	}
	if change.Overflow != "" {
		cmd.checkName("Overflow", string(change.Overflow)).word("overflowaction=").text(string(change.Overflow))
	}
	if change.MaxBKeyRange != nil {
		cmd.word("maxbkeyrange=").bkeyText(*change.MaxBKeyRange)
	}
	return c.exec(ctx, "SetAttributes", cmd.wordIf(change.Readable, "readable=on").end())
}

func parseAttributes(in *reader) (a Attributes, err error) {
	line := in.line()
	if _, ok := after(line, "ATTR "); !ok {
		return a, in.failure(line)
	}
	for ; in.err == nil && string(line) != "END"; line = in.line() {
		w := words(line)
		in.expect(w.next(), "ATTR")
		name, value, _ := bytes.Cut(w, []byte("="))
		a.set(in, string(name), value)
	}
	return a, nil
}

// set ignores names that it does not know, which a newer server may send.
func (a *Attributes) set(in *reader, name string, value []byte) {
	text := string(value)
	switch name {
	case "type":
		a.Type = text
	case "flags":
		a.Flags = in.flags(value)
	case "expiretime":
		a.TTL = parseTTL(in, text)
	case "count":
		a.Count = in.int(value)
	case "maxcount":
		a.MaxCount = in.int(value)
	case "overflowaction":
		a.Overflow = Overflow(text)
	case "readable":
		a.Readable = text == "on"
	case "maxbkeyrange":
		a.MaxBKeyRange = in.bkey(value)
	case "minbkey":
		a.MinBKey = in.optionalBKey(value)
	case "maxbkey":
		a.MaxBKey = in.optionalBKey(value)
	case "trimmed":
		a.Trimmed = text == "1"
	}
}

func parseTTL(in *reader, text string) time.Duration {
	switch {
	case text == "-1":
		return Sticky
	case strings.HasPrefix(text, "-"): // It expired during the command.
		return -time.Second
	}
	return time.Duration(in.flags([]byte(text))) * time.Second
}

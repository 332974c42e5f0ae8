package client

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"math"
	"strconv"
	"strings"
)

const (
	maxHexBytes     = 31
	maxFilterValues = 100
)

// A BKey orders the elements of a b+tree. It is a number or a string of bytes,
// and one tree holds one kind. BKeys are comparable, and the zero BKey is the number 0.
type BKey struct {
	number  uint64
	bytes   string
	isBytes bool
	// given is negative zero in a bkey from UintBKey. That equals zero, so
	// UintBKey(0) == BKey{}, and yet a Query can tell a bound of 0 from none.
	given float32
}

// UintBKey returns a numeric bkey. The Java client reads only those below 2^63.
func UintBKey(n uint64) BKey { return BKey{number: n, given: float32(math.Copysign(0, -1))} }

// BytesBKey returns a bkey of 1 to 31 bytes, which sorts bytewise.
func BytesBKey(b []byte) BKey { return BKey{bytes: string(b), isBytes: true} }

// Uint returns a numeric bkey's number, and otherwise 0.
func (k BKey) Uint() uint64 { return k.number }

// Bytes returns a byte bkey's bytes, and otherwise nil.
func (k BKey) Bytes() []byte {
	if !k.isBytes {
		return nil
	}
	return []byte(k.bytes)
}

// String returns the bkey as the protocol writes it: "42" or "0x2A".
func (k BKey) String() string {
	if k.isBytes {
		return fmt.Sprintf("0x%X", k.bytes)
	}
	return strconv.FormatUint(k.number, 10)
}

func (k BKey) isGiven() bool { return k.isBytes || math.Signbit(float64(k.given)) }

func (k BKey) compare(other BKey) int {
	return cmp.Or(cmp.Compare(k.number, other.number), strings.Compare(k.bytes, other.bytes))
}

// A Filter tests part of each element's eflag. It takes as many bytes as a value
// has, from Offset; combines them with Operand if there is an Op; and compares
// bytewise. An eflag that is missing or too short passes only [NotEqual].
type Filter struct {
	Offset  int
	Op      BitOp
	Operand []byte
	Compare Comparison
	Values  [][]byte // One, or up to 100 for Equal (any of) and NotEqual (none of).
}

// A BitOp combines eflag bytes with an operand. The zero value is none.
type BitOp string

// The bitwise operations.
const (
	And BitOp = "&"
	Or  BitOp = "|"
	Xor BitOp = "^"
)

// A Comparison is a [Filter]'s test.
type Comparison string

// The comparisons, with the eflag on the left.
const (
	Equal          Comparison = "EQ"
	NotEqual       Comparison = "NE"
	Less           Comparison = "LT"
	LessOrEqual    Comparison = "LE"
	Greater        Comparison = "GT"
	GreaterOrEqual Comparison = "GE"
)

func (c *command) hexText(b []byte) *command {
	if c.require(len(b) >= 1 && len(b) <= maxHexBytes, "a bkey, eflag or filter value must have 1 to 31 bytes").err == nil {
		c.wire = hex.AppendEncode(c.text("0x").wire, b)
	}
	return c
}

func (c *command) hex(b []byte) *command { return c.text(" ").hexText(b) }

func (c *command) eflag(eflag []byte) *command {
	if len(eflag) == 0 {
		return c
	}
	return c.hex(eflag)
}

func (c *command) bkeyText(k BKey) *command {
	if k.isBytes {
		return c.hexText([]byte(k.bytes))
	}
	c.wire = strconv.AppendUint(c.wire, k.number, 10)
	return c
}

func (c *command) bkey(k BKey) *command { return c.text(" ").bkeyText(k) }

func (c *command) eflagOffset(offset, length int) *command {
	return c.require(offset <= maxHexBytes-length, "an eflag has at most 31 bytes").count(offset)
}

func (c *command) bitwise(op BitOp, operand []byte) {
	c.require(op == And || op == Or || op == Xor, "the BitOp is unknown").word(string(op)).hex(operand)
}

func (c *command) filter(f *Filter) {
	limit := 1
	switch f.Compare {
	case Equal, NotEqual:
		limit = maxFilterValues
	case Less, LessOrEqual, Greater, GreaterOrEqual:
	default:
		c.fail(invalid("the Comparison %.20q is unknown", f.Compare))
	}
	if len(f.Values) < 1 || len(f.Values) > limit {
		c.fail(invalid("this filter takes 1 to %d values", limit))
		return
	}
	const sameLength = "a filter's values and operand must have one length"
	length := len(f.Values[0])
	c.eflagOffset(f.Offset, length)
	if f.Op != "" || len(f.Operand) > 0 {
		c.require(len(f.Operand) == length, sameLength).bitwise(f.Op, f.Operand)
	}
	c.word(string(f.Compare)).hex(f.Values[0])
	for _, value := range f.Values[1:] {
		c.require(len(value) == length, sameLength).text(",").hexText(value)
	}
}

// hex decodes word if it begins "0x", and otherwise returns nil.
func (r *reader) hex(word []byte) []byte {
	digits, ok := after(word, "0x")
	if !ok {
		return nil
	}
	b, err := hex.AppendDecode(nil, digits)
	if err != nil || len(b) == 0 {
		r.malformed("bad hex", word)
	}
	return b
}

func (r *reader) bkey(word []byte) BKey {
	if b := r.hex(word); b != nil {
		return BytesBKey(b)
	}
	return UintBKey(r.number(word, math.MaxUint64))
}

func (r *reader) optionalBKey(word []byte) BKey {
	if string(word) == "-1" {
		return BKey{}
	}
	return r.bkey(word)
}

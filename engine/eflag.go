package engine

import "bytes"

// BitOp combines eflag bytes with an operand.
type BitOp uint8

// The bitwise operations.
const (
	NoBitOp BitOp = iota
	And
	Or
	Xor
)

func (op BitOp) apply(dst, operand []byte) {
	for i, b := range operand {
		switch op {
		case And:
			dst[i] &= b
		case Or:
			dst[i] |= b
		case Xor:
			dst[i] ^= b
		}
	}
}

// Comparison is how a filter compares eflag bytes with its values.
type Comparison uint8

// The comparisons. Equal means any of the values and NotEqual none of them;
// the others take one value.
const (
	Equal Comparison = iota
	NotEqual
	Less
	LessOrEqual
	Greater
	GreaterOrEqual
)

// Filter selects b+tree elements by Length bytes of their eflag, from byte At.
type Filter struct {
	At, Length int
	Op         BitOp
	Operand    []byte
	Comparison Comparison
	// Values holds one or more values of Length bytes, end to end.
	Values []byte
}

// Match reports whether an eflag passes. A nil filter passes all. An eflag that
// is missing or too short passes only NotEqual.
func (f *Filter) Match(eflag []byte) bool {
	if f == nil {
		return true
	}
	if len(eflag) < f.At+f.Length {
		return f.Comparison == NotEqual
	}
	var scratch [MaxEflagBytes]byte
	part := scratch[:copy(scratch[:], eflag[f.At:f.At+f.Length])]
	f.Op.apply(part, f.Operand)
	switch order := bytes.Compare(part, f.Values[:f.Length]); f.Comparison {
	case Less:
		return order < 0
	case LessOrEqual:
		return order <= 0
	case Greater:
		return order > 0
	case GreaterOrEqual:
		return order >= 0
	}
	for rest := f.Values; len(rest) > 0; rest = rest[f.Length:] {
		if bytes.Equal(part, rest[:f.Length]) {
			return f.Comparison == Equal
		}
	}
	return f.Comparison == NotEqual
}

// EflagChange is an update of an eflag. The zero value keeps it.
type EflagChange struct {
	// Replace makes Bytes the new eflag; empty Bytes remove it.
	Replace bool
	// Op, if set, combines Bytes into the eflag from byte At.
	Op    BitOp
	At    int
	Bytes []byte
}

// Apply appends the changed eflag to dst. It reports false if the bytes to
// combine do not all exist.
func (c *EflagChange) Apply(dst, eflag []byte) ([]byte, bool) {
	if c.Replace {
		return append(dst, c.Bytes...), true
	}
	if c.Op != NoBitOp && len(eflag) < c.At+len(c.Bytes) {
		return dst, false
	}
	changed := append(dst, eflag...)
	if c.Op != NoBitOp {
		c.Op.apply(changed[len(dst)+c.At:], c.Bytes)
	}
	return changed, true
}

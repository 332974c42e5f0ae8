package engine

import (
	"bytes"
	"encoding/binary"
)

// Bkey orders the elements of a b+tree. It is an unsigned number or a string of
// bytes, called hex after its spelling. The zero Bkey is neither.
type Bkey struct {
	bytes  [MaxBkeyBytes]byte
	length uint8
	hex    bool
}

// NumberBkey returns the bkey n.
func NumberBkey(n uint64) Bkey {
	b := Bkey{length: 8}
	binary.BigEndian.PutUint64(b.bytes[:], n)
	return b
}

// BkeyOf returns the bkey that has these Bytes, of which there are 1 to
// MaxBkeyBytes for a hex bkey and 8 for a number.
func BkeyOf(raw []byte, hex bool) Bkey {
	b := Bkey{hex: hex}
	b.length = uint8(copy(b.bytes[:], raw))
	return b
}

// Bytes returns a form that sorts bytewise: a number is 8 big-endian bytes.
func (b *Bkey) Bytes() []byte { return b.bytes[:b.length] }

// Hex reports the bkey's kind.
func (b *Bkey) Hex() bool { return b.hex }

// IsZero reports whether b is the zero Bkey, which the number 0 is not.
func (b *Bkey) IsZero() bool { return b.length == 0 }

// Spans reports whether high - low is at most b. Both are read as big-endian
// numbers after being cut, or padded on the right with zeros, to b's length.
func (b *Bkey) Spans(low, high []byte) bool {
	var difference, subtrahend [MaxBkeyBytes]byte
	copy(difference[:b.length], high)
	copy(subtrahend[:b.length], low)
	borrow := 0
	for i := int(b.length) - 1; i >= 0; i-- {
		digit := int(difference[i]) - int(subtrahend[i]) - borrow
		difference[i], borrow = byte(digit), digit>>8&1
	}
	return bytes.Compare(difference[:b.length], b.Bytes()) <= 0
}

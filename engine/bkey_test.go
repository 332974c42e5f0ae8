package engine

import (
	"bytes"
	"cmp"
	"math"
	"math/big"
	"testing"
)

func TestBkeyKinds(t *testing.T) {
	zero, number := Bkey{}, NumberBkey(0)
	hex := BkeyOf(number.Bytes(), true)
	if !zero.IsZero() || number.IsZero() || hex.IsZero() {
		t.Error("only the zero Bkey is zero")
	}
	if number.Hex() || !hex.Hex() || hex == number || BkeyOf(number.Bytes(), false) != number {
		t.Error("a bkey is its bytes and its kind")
	}
}

func TestNumbersSortBytewise(t *testing.T) {
	numbers := []uint64{0, 1, 255, 256, 1 << 32, 1 << 63, math.MaxUint64}
	for _, a := range numbers {
		for _, b := range numbers {
			if x, y := NumberBkey(a), NumberBkey(b); bytes.Compare(x.Bytes(), y.Bytes()) != cmp.Compare(a, b) {
				t.Errorf("%d and %d are out of order", a, b)
			}
		}
	}
}

func FuzzSpans(f *testing.F) {
	f.Add([]byte{0, 0, 2}, []byte{0, 0xff, 0xff}, []byte{1, 0, 1})
	f.Add([]byte{0, 0, 2}, []byte{0, 0xff, 0xff}, []byte{1, 0, 2})
	f.Add([]byte{1}, []byte{1, 0}, []byte{2, 0xff})
	f.Add([]byte{0, 0xff}, []byte{1}, []byte{2})
	f.Add(bytes.Repeat([]byte{0xff}, MaxBkeyBytes), []byte{0}, bytes.Repeat([]byte{0xff}, MaxBkeyBytes))
	f.Fuzz(func(t *testing.T, limit, low, high []byte) {
		if bytes.Compare(low, high) > 0 {
			low, high = high, low
		}
		b := BkeyOf(limit, true)
		number := func(raw []byte) *big.Int {
			fitted := make([]byte, len(b.Bytes()))
			copy(fitted, raw)
			return new(big.Int).SetBytes(fitted)
		}
		if want := new(big.Int).Sub(number(high), number(low)).Cmp(number(limit)) <= 0; b.Spans(low, high) != want {
			t.Errorf("%x spans %x to %x: want %v", limit, low, high, want)
		}
	})
}

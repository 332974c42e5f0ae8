//go:build !race

package record

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/record/recordtest"
)

func readAll(source io.Reader) (all []byte, err error) {
	for reader := NewReader(source); ; {
		records, err := reader.Next()
		if err != nil {
			return all, err
		}
		all = append(all, records...)
	}
}

func TestFramesCarryRecordsHoweverTheyArrive(t *testing.T) {
	records := AppendChange(nil, &engine.Change{Key: key, Value: [][]byte{make([]byte, 3*MaxFrameBytes)}})
	stream := new(Encoder).Append(nil, records)
	for _, cut := range []func(io.Reader) io.Reader{iotest.OneByteReader, iotest.HalfReader, iotest.DataErrReader} {
		if got, err := readAll(cut(bytes.NewReader(stream))); !errors.Is(err, io.EOF) || !bytes.Equal(got, records) {
			t.Errorf("%d of %d bytes, then %v", len(got), len(records), err)
		}
	}
}

func TestDamageIsNoticedBeforeItsFrameIsUsed(t *testing.T) {
	var e Encoder
	preamble := e.Append(nil, nil)
	first, second := AppendControl(nil, &Control{Kind: Header}), AppendControl(nil, &Control{Kind: End})
	one, two := e.Append(nil, first), e.Append(nil, second)
	stream := slices.Concat(preamble, one, two)
	expect := func(what string, stream []byte, want error) {
		t.Helper()
		got, err := readAll(bytes.NewReader(stream))
		if !errors.Is(err, want) || len(got) > 0 && !bytes.Equal(got, first) {
			t.Errorf("%s: %x and %v, want %v", what, got, err, want)
		}
	}
	for at := range stream {
		want := ErrDamaged
		switch {
		case at < len(magic):
			want = ErrForeign
		case at < preambleBytes:
			want = ErrNewer
		}
		flipped := slices.Clone(stream)
		flipped[at] ^= 0x10
		expect("a flipped bit", flipped, want)
		if at != len(preamble) && at != len(preamble)+len(one) {
			expect("a cut", stream[:at], ErrDamaged)
		}
	}
	expect("a lost frame", slices.Concat(preamble, two), ErrDamaged)
	expect("a repeated frame", slices.Concat(preamble, one, one), ErrDamaged)
	expect("zeros", slices.Concat(preamble, make([]byte, 64)), ErrDamaged)
}

func TestControlRecordsKeepTheirFields(t *testing.T) {
	want := Control{Kind: Position, Time: 1, CAS: 2, Items: 3, Numbers: [4]uint64{4, 5, 6, 1<<64 - 1}, Data: []byte("data")}
	records, seen := AppendControl(nil, &want), 0
	a := applierOf(recordtest.New(t, "simple"))
	a.Control = func(got *Control) error {
		if seen++; !cmp.Equal(want, *got) {
			t.Errorf("got %+v", got)
		}
		return nil
	}
	apply(t, a, records)
	if err := Survey(records, new(uint64), a.Control); err != nil || seen != 2 || len(records) != ControlSize(&want) {
		t.Errorf("%v after %d records of %d bytes", err, seen, len(records))
	}
}

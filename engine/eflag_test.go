package engine

import (
	"slices"
	"testing"
)

func TestFilterComparisons(t *testing.T) {
	eflags := []string{"", "xb", "xba", "ybb", "xbbz", "xca"}
	for comparison, want := range map[Comparison][]string{
		Equal:          {"ybb", "xbbz"},
		NotEqual:       {"", "xb", "xba", "xca"},
		Less:           {"xba"},
		LessOrEqual:    {"xba", "ybb", "xbbz"},
		Greater:        {"xca"},
		GreaterOrEqual: {"ybb", "xbbz", "xca"},
	} {
		filter := Filter{At: 1, Length: 2, Comparison: comparison, Values: []byte("bb")}
		got := slices.DeleteFunc(slices.Clone(eflags), func(eflag string) bool { return !filter.Match([]byte(eflag)) })
		if !slices.Equal(got, want) {
			t.Errorf("comparison %d passes %q, want %q", comparison, got, want)
		}
	}
}

func TestFilterListsAndOperands(t *testing.T) {
	for i, c := range []struct {
		filter *Filter
		want   bool
	}{
		{nil, true},
		{&Filter{Length: 2, Values: []byte{1, 1, 0x0c, 5}}, true},
		{&Filter{Length: 2, Values: []byte{1, 0x0c, 5, 1}}, false},
		{&Filter{Length: 2, Comparison: NotEqual, Values: []byte{1, 1, 0x0c, 5}}, false},
		{&Filter{Length: 1, Op: And, Operand: []byte{0x0a}, Values: []byte{0x08}}, true},
		{&Filter{Length: 1, Op: Or, Operand: []byte{0x0a}, Values: []byte{0x0e}}, true},
		{&Filter{Length: 1, Op: Xor, Operand: []byte{0x0a}, Values: []byte{0x06}}, true},
	} {
		eflag := []byte{0x0c, 5}
		if got := c.filter.Match(eflag); got != c.want || eflag[0] != 0x0c {
			t.Errorf("row %d: got %v, leaving the eflag %x", i, got, eflag)
		}
	}
}

func TestEflagChange(t *testing.T) {
	for i, c := range []struct {
		change EflagChange
		want   string
		ok     bool
	}{
		{EflagChange{}, ">abc", true},
		{EflagChange{Replace: true}, ">", true},
		{EflagChange{Replace: true, Bytes: []byte("z")}, ">z", true},
		{EflagChange{Op: Xor, At: 1, Bytes: []byte("  ")}, ">aBC", true},
		{EflagChange{Op: Xor, At: 2, Bytes: []byte("  ")}, ">", false},
	} {
		eflag := []byte("abc")
		if got, ok := c.change.Apply([]byte(">"), eflag); string(got) != c.want || ok != c.ok || string(eflag) != "abc" {
			t.Errorf("row %d: got %q, %v, leaving the eflag %q", i, got, ok, eflag)
		}
	}
}

package ring

import (
	"math"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/quiver-cache/quiver/internal/tests/must"
)

func TestOwnersMatchTheJavaClient(t *testing.T) {
	text, err := os.ReadFile("testdata/ketama-vectors.tsv")
	must.Succeed(t, err)
	rows := 0
	for line := range strings.Lines(string(text)) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		row := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		mode, members, key, want := row[0], row[1], row[2], row[3]
		r := New(strings.Split(members, ","), strings.HasSuffix(mode, "-shard"))
		if got := r.Owner(key); got != want {
			t.Errorf("%s ring of %s: Owner(%q) = %s, want %s", mode, members, key, got, want)
		}
		rows++
	}
	if rows < 500 {
		t.Fatalf("only %d vectors were read", rows)
	}
}

func TestEmptyRingHasNoOwner(t *testing.T) {
	emptied := New([]string{"a"}, false).Without(func(string, uint32) bool { return true })
	for _, r := range []*Ring{New(nil, false), emptied} {
		if got := r.Owner("k"); got != "" {
			t.Errorf("Owner = %q", got)
		}
	}
}

func TestDroppingEveryPointOfAMemberEqualsItsAbsence(t *testing.T) {
	got := New([]string{"a", "b", "c"}, false).Without(func(m string, _ uint32) bool { return m == "b" })
	want := New([]string{"c", "a", "c"}, false)
	for i := range 1000 {
		if key := strconv.Itoa(i); got.Owner(key) != want.Owner(key) {
			t.Fatalf("key %s: %s, want %s", key, got.Owner(key), want.Owner(key))
		}
	}
}

func TestSpan(t *testing.T) {
	for _, tc := range []struct {
		span    Span
		length  uint64
		in, out []uint32
	}{
		{Span{}, 0, nil, []uint32{0, 1, math.MaxUint32}},
		{Span{10, 20}, 10, []uint32{11, 20}, []uint32{0, 10, 21}},
		{Span{math.MaxUint32 - 1, 1}, 3, []uint32{math.MaxUint32, 0, 1}, []uint32{math.MaxUint32 - 1, 2}},
		{Span{7, 7}, 1 << 32, []uint32{0, 7, 8}, nil},
	} {
		if got := tc.span.Len(); got != tc.length {
			t.Errorf("%v.Len() = %d, want %d", tc.span, got, tc.length)
		}
		for _, p := range tc.in {
			if !tc.span.Contains(p) {
				t.Errorf("%v lacks %d", tc.span, p)
			}
		}
		for _, p := range tc.out {
			if tc.span.Contains(p) {
				t.Errorf("%v contains %d", tc.span, p)
			}
		}
	}
}

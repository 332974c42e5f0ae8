package engine

import (
	"regexp"
	"strconv"
	"strings"
	"testing"
)

func TestPrefixOf(t *testing.T) {
	for key, want := range map[string]string{"": "", "plain": "", ":a:b": "", "a:": "a", "ab:c:d": "ab"} {
		if got := PrefixOf([]byte(key)); string(got) != want {
			t.Errorf("PrefixOf(%q) = %q, want %q", key, got, want)
		}
	}
}

func TestValidPrefix(t *testing.T) {
	valid := regexp.MustCompile(`^([A-Za-z0-9_+.][A-Za-z0-9_+.-]*)?$`)
	for b := range 256 {
		for _, prefix := range [][]byte{nil, {byte(b)}, {'a', byte(b)}, {byte(b), 'a'}} {
			if got := ValidPrefix(prefix); got != valid.Match(prefix) {
				t.Errorf("ValidPrefix(%q) = %v", prefix, got)
			}
		}
	}
}

func FuzzParseCounter(f *testing.F) {
	for _, value := range []string{
		"", " ", "+", "0", "007", " +1\r\n", "++1", "+ 1", "-0", "1 2", "1a", "/", ":", "1_0", "1\x00",
		"18446744073709551615", "18446744073709551616", "184467440737095516150",
		strings.Repeat("0", MaxCounterBytes), strings.Repeat("0", MaxCounterBytes+1),
	} {
		f.Add(value)
	}
	firstWord := regexp.MustCompile(`^[ \t\r\n]*\+?([^ \t\r\n]*)`)
	f.Fuzz(func(t *testing.T, value string) {
		want, err := strconv.ParseUint(firstWord.FindStringSubmatch(value)[1], 10, 64)
		valid := err == nil && len(value) <= MaxCounterBytes
		if got, ok := ParseCounter([]byte(value)); ok != valid || ok && got != want {
			t.Errorf("ParseCounter(%q) = %d, %v; want %d, %v", value, got, ok, want, valid)
		}
	})
}

func TestPassed(t *testing.T) {
	const now = 1000
	for expiry, want := range map[Time]bool{Never: false, Expired: true, now: true, now + 1: false, Sticky: false} {
		if expiry.Passed(now) != want {
			t.Errorf("Time(%d).Passed(%d) is not %v", expiry, now, want)
		}
	}
}

func TestOverflowFor(t *testing.T) {
	// The first of each is the default.
	for kind, own := range map[Type][]Overflow{
		List:  {TailTrim, HeadTrim, OverflowError},
		Set:   {OverflowError},
		Map:   {OverflowError},
		BTree: {SmallestTrim, LargestTrim, SmallestSilentTrim, LargestSilentTrim, OverflowError},
	} {
		want := map[Overflow]Overflow{OverflowDefault: own[0]}
		for _, action := range own {
			want[action] = action
		}
		for action := range LargestSilentTrim + 1 {
			inForce, valid := want[action]
			if got, ok := action.For(kind); ok != valid || ok && got != inForce {
				t.Errorf("action %d for type %d = %d, %v", action, kind, got, ok)
			}
		}
	}
}

func TestStatusNames(t *testing.T) {
	for status, want := range map[Status]string{OK: "OK", BadValue: "BadValue", Unreadable: "Unreadable", EflagMismatch: "EflagMismatch"} {
		if status.String() != want {
			t.Errorf("status %d is called %s, want %s", uint8(status), status, want)
		}
	}
}

package keytext

import (
	"math/rand/v2"
	"net/url"
	"regexp"
	"strings"
	"testing"
)

func TestWords(t *testing.T) {
	for key, want := range map[string][2]string{
		"a:b%":     {"a:b%", "a%3Ab%25"},
		"é-._~":    {"é-._~", "%C3%A9-._~"},
		"a b%":     {"a%20b%25", "a%20b%25"},
		"\r\n\x00": {"%0D%0A%00", "%0D%0A%00"},
		"\x7f@[`{": {"%7F%40%5B%60%7B", "%7F%40%5B%60%7B"},
	} {
		if got := [2]string{Word([]byte(key)), string(AppendEncoded(nil, []byte(key)))}; got != want {
			t.Errorf("%q: got %q, want %q", key, got, want)
		}
	}
}

func FuzzEncoding(f *testing.F) {
	f.Add([]byte("a b\r\n%41+\xff"))
	f.Fuzz(func(t *testing.T, key []byte) {
		if decoded, err := url.PathUnescape(string(AppendEncoded(nil, key))); err != nil || decoded != string(key) {
			t.Errorf("decodes to %q, %v", decoded, err)
		}
		if strings.ContainsAny(Word(key), " \r\n\x00\x1b") || strings.ContainsAny(string(AppendLine(nil, key)), "\r\n\x00\x1b") {
			t.Error("a separator or a control byte is left")
		}
	})
}

func TestGlobLimits(t *testing.T) {
	for pattern, want := range map[string]bool{
		"*a*b*c*": true, "*a*b*c*d*": false, `\*\*\*\*\*`: true, `a\b`: false, `a\`: false, `a\\`: true, "": false,
		strings.Repeat("p", 64): true, strings.Repeat("p", 65): false,
	} {
		if _, ok := ParseGlob([]byte(pattern)); ok != want {
			t.Errorf("%q: accepted is %t", pattern, ok)
		}
	}
}

// checkGlob compares a glob with the regular expression that means the same.
func checkGlob(t *testing.T, pattern, text string) {
	glob, ok := ParseGlob([]byte(pattern))
	if !ok || strings.Trim(pattern+text, `ab*?\`) != "" {
		return
	}
	model := strings.NewReplacer(`\\`, `\\`, `\*`, `\*`, `\?`, `\?`, "*", ".*", "?", ".").Replace(pattern)
	if got, _ := glob.Match([]byte(text)); got != regexp.MustCompile("^"+model+"$").MatchString(text) {
		t.Fatalf("%q against %q: %t", pattern, text, got)
	}
}

func TestGlobAgreesWithRegexp(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	word := func(letters string) string {
		text := make([]byte, random.IntN(7))
		for i := range text {
			text[i] = letters[random.IntN(len(letters))]
		}
		return string(text)
	}
	for range 20000 {
		checkGlob(t, word(`aab**?\`), word(`aaaabb*\`))
	}
}

func TestGlobReadsEachByteOnce(t *testing.T) {
	long := strings.Repeat("a", 16000)
	for _, c := range []struct {
		pattern, text string
		matched       bool
		steps         int
	}{
		{"*" + long[:62] + "b", long, false, 16000},
		{"*" + long[:62] + "b", long + "b", true, 16001},
		{long[:64], long[:64], true, 64},
		{long[:64], long, false, 65},
		{"aa*", long, true, 2},
		{"b*", long, false, 1},
		{"**", long, true, 0},
	} {
		glob, _ := ParseGlob([]byte(c.pattern))
		if matched, steps := glob.Match([]byte(c.text)); matched != c.matched || steps != c.steps {
			t.Errorf("%q against %d bytes: %t in %d steps", c.pattern, len(c.text), matched, steps)
		}
	}
}

func FuzzGlob(f *testing.F) {
	f.Add(`*a?\*b`, "bab*b")
	f.Fuzz(checkGlob)
}

package text

import (
	"bytes"
	"slices"
	"testing"
)

// The searches read past the end of their text, so each is tried with every
// amount of misleading bytes behind it.
func FuzzWords(f *testing.F) {
	for _, seed := range []string{
		"", " ", "get k\r\n", "gets 12345678\r\nget", "get \r\n", "get a b\r\n", "get a\rb\r\n", "get \xa0\xff!\r\n",
		"  set  key:0000000000000001 0 0  100 noreply  ", "a b c d e f g h",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, buffer []byte) {
		buffer = slices.Clip(buffer[:min(len(buffer), 200)])
		for length := range len(buffer) + 1 {
			text := buffer[:length]
			want := bytes.FieldsFunc(text, func(r rune) bool { return r == ' ' })
			if len(want) > 4 {
				want = append(want[:3], want[len(want)-1])
			}
			if got := splitWords(make([][]byte, 0, 4), text); !slices.EqualFunc(got, want, bytes.Equal) {
				t.Fatalf("the words of %q are %q, want %q", text, got, want)
			}
			if p := new(plainCommand); p.parse(text, 250) && p.verb <= plainGets && !p.more {
				start, end := p.keyStart, p.keyEnd
				line, _, _ := bytes.Cut(text, []byte(crlf))
				name, key, _ := bytes.Cut(line, []byte(" "))
				if !bytes.Equal(key, text[start:end]) || bytes.ContainsAny(key, " \n") || string(name) != "get" && string(name) != "gets" {
					t.Fatalf("%q was taken for a plain get of %q", text, text[start:end])
				}
			}
			if start, end, _ := guessCommand(text); start < end && end > length {
				t.Fatalf("the key guessed in %q ends at %d", text, end)
			}
		}
	})
}

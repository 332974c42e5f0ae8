package ctl

import (
	"bufio"
	"encoding/base64"
	"fmt"
	"math"
	"math/rand/v2"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/textconn"
)

func TestKeysFallIntoPatterns(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	token := func(letters string, n int) string {
		text := make([]byte, n)
		for i := range text {
			text[i] = letters[random.IntN(len(letters))]
		}
		return string(text)
	}
	const digits, lower = "0123456789", "abcdefghijklmnopqrstuvwxyz"
	hex := func(n int) string { return token(digits+"abcdef", n) }
	number := func() string { return fmt.Sprint(random.IntN(1e6) + 10) }
	digest := hex(32)
	kinds := []struct {
		pattern string
		key     func() string
	}{
		{":1:django.contrib.sessions.cache*", func() string { return ":1:django.contrib.sessions.cache" + token(lower+digits, 32) }},
		{":1:template.cache.sidebar.*", func() string { return ":1:template.cache.sidebar." + hex(32) }},
		{"memc.sess.key.*", func() string { return "memc.sess.key." + token(lower[:22]+digits, 26) }},
		{"views/products/_product:*/products/*", func() string {
			return "views/products/_product:" + digest + "/products/" + number() + "-2024" + token(digits, 16)
		}},
		{"order_*_total", func() string {
			return "order_" + strings.Join([]string{hex(8), hex(4), hex(4), hex(4), hex(12)}, "-") + "_total"
		}},
		{"user:*:profile", func() string { return "user:" + token(lower, 6) + ":profile" }},
		{"i18n:v2:page*", func() string { return "i18n:v2:page" + number() }},
		{"settings", func() string { return "settings" }},
		{strings.Repeat("a/", maxSegments) + "*", func() string { return strings.Repeat("a/", 40) + number() }},
	}
	var keys []*sampledKey
	want, got := map[string]int{}, map[string]int{}
	for _, kind := range kinds {
		want[kind.pattern] = 200
		for range 200 {
			keys = append(keys, &sampledKey{rest: kind.key(), bytes: 100})
		}
	}
	groupKeys(keys, "", 0, func(pattern string, keys []*sampledKey) { got[pattern] += len(keys) })
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func FuzzEachKeyIsInOnePattern(f *testing.F) {
	f.Add("a:1\n:\n\nuser42-\xff/*\n00000000-0000-0000-0000-000000000000:")
	f.Fuzz(func(t *testing.T, text string) {
		var keys []*sampledKey
		for key := range strings.SplitSeq(strings.Repeat(text+"\n", 8), "\n") {
			keys = append(keys, &sampledKey{rest: key})
		}
		grouped := 0
		groupKeys(keys, "", 0, func(_ string, keys []*sampledKey) { grouped += len(keys) })
		if grouped != len(keys) {
			t.Errorf("%d of %d keys", grouped, len(keys))
		}
	})
}

// The index of this server is as eviction leaves one: the idle items are all in one half, which is twice as dense.
func TestASampleIsFairToEveryPartOfTheIndex(t *testing.T) {
	const half, items = 1 << 30, 3 << 29
	near, far := net.Pipe()
	defer near.Close()
	go func() {
		for requests := bufio.NewScanner(far); requests.Scan(); {
			var cursor, count int
			_, _ = fmt.Sscanf(requests.Text(), "scan key %d count %d", &cursor, &count)
			var page strings.Builder
			for ; count > 0 && cursor < 2*half; cursor++ {
				if idle := cursor / half; idle == 1 || cursor%2 == 0 {
					fmt.Fprintf(&page, "k K 0 1 %d\r\n", idle)
					count--
				}
			}
			if cursor >= 2*half {
				cursor = 0
			}
			_, _ = fmt.Fprintf(far, "KEYS 0 %d\r\n%sEND\r\n", cursor, &page)
		}
	}()
	var seen, idle float64
	all, err := sampleKeys(textconn.New(near, time.Minute), items, 10_000, func(k listedKey) { seen, idle = seen+1, idle+float64(k.IdleSeconds) })
	must.Succeed(t, err)
	if all || math.Abs(seen-10_000) > 500 || math.Abs(idle/seen-2.0/3) > 0.01 {
		t.Errorf("all is %t, and %v of %v keys are idle", all, idle, seen)
	}
}

func TestLongNamesLoseTheirMiddle(t *testing.T) {
	for text, want := range map[string]string{"1234567": "1234567", "views/products/42": "vie…/42", "화살통화살통": "화…통"} {
		if got := cutMiddle(text, 7); got != want {
			t.Errorf("%s: %s, want %s", text, got, want)
		}
	}
}

func TestOnlyPrintableValuesReachATerminalAsText(t *testing.T) {
	for value, want := range map[string]string{
		"": "\n", "a\tb\n화\n": "a\tb\n화\n", "\x1b[2J": "00000000  1b 5b 32 4a ", "a\rb": "00000000  61 0d 62 ", "\u009b": "00000000  c2 9b ", "\xff": "00000000  ff ",
	} {
		got := forTerminal([]byte(value))
		requirePrintable(t, strings.ReplaceAll(got, "\t", " "))
		if !strings.HasPrefix(got, want) {
			t.Errorf("%q: %q, want %q", value, got, want)
		}
	}
}

func FuzzAKeyStaysOneWord(f *testing.F) {
	for _, key := range []string{"k", "a b\r\nflush_all", strings.Repeat("\t", 250)} {
		f.Add(key)
	}
	f.Fuzz(func(t *testing.T, key string) {
		named := metaKeyOf(key)
		meant := []byte(named.word)
		if named.flag != "" {
			meant, _ = base64.StdEncoding.DecodeString(named.word)
		}
		if string(meant) != key || strings.ContainsAny(named.word, " \r\n\x00") {
			t.Errorf("%q is sent as %q", key, named)
		}
	})
}

func FuzzRepliesOfMemcached(f *testing.F) {
	f.Add("key=a%20b exp=-1 la=1 cas=2", "")
	f.Add("VA 2 f1 t-1 c3 X W", "ab\r\n")
	f.Add("", "\x81\x00\x00\x00\x04\x00\x00\x00\x00\x00\x00\x05\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x01\x00\x00\x00\x07v")
	f.Fuzz(func(t *testing.T, line, rest string) {
		if k, err := parseCrawledKey(line); err == nil && (k.key == "" || len(k.key) > memcachedKeyBytes) {
			t.Errorf("the key %q", k.key)
		}
		text, _ := readMetaItem(textconn.New(canned{reply: strings.NewReader(rest)}, time.Minute), line)
		binary, _ := binaryGet(canned{reply: strings.NewReader(rest)}, "k")
		for _, item := range []*metaItem{text, binary} {
			if item != nil && !strings.Contains(rest, string(item.value)) {
				t.Errorf("the value %q was not sent", item.value)
			}
		}
	})
}

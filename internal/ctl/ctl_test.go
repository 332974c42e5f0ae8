package ctl

import (
	"io"
	"net"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"github.com/rivo/uniseg"

	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/textconn"
)

func statsOf(text string) (stats textconn.Stats) {
	for words := strings.Fields(text); len(words) > 0; words = words[2:] {
		stats = append(stats, textconn.Stat{Name: words[0], Value: words[1]})
	}
	return stats
}

func TestAFrameShowsTheIntervalAndSurvivesAReset(t *testing.T) {
	before := &sample{
		general: statsOf("cmd_get 100 get_hits 100 get_misses 0 cmd_set 900"),
		workers: statsOf("0:operations 10 0:busy_microseconds 0 1:operations 0"),
	}
	f := newFrame("", before, &sample{
		at:      before.at.Add(2 * time.Second),
		general: statsOf("cmd_get 500 get_hits 400 get_misses 100 cmd_set 6"),
		workers: statsOf("0:connections 3 0:operations 410 0:busy_microseconds 500000 1:operations 6"),
		hot:     statsOf("window_seconds 10 requests 200 1:key k 1:requests 50"),
	})
	got := []any{f.Rates, *f.HitRatio, f.Workers, f.HotKeys}
	want := []any{rates{Operations: 203, Gets: 200, Sets: 3}, 0.75, []workerRow{{3, 200, 0.25}, {0, 3, 0}}, []hotRow{{"k", 5, 0.25}}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func requirePrintable(t *testing.T, text string) {
	t.Helper()
	if !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !strconv.IsPrint(r) }) {
		t.Fatalf("not printable: %q", text)
	}
}

func TestAFrameFitsAnyTerminal(t *testing.T) {
	f := &frame{Version: "\x1b[2J", Workers: make([]workerRow, 64), Notes: notes{Prefixes: "\a"}}
	for _, key := range []string{"\x1b]0;title\a", strings.Repeat("화살통", 40), "e\u0301\u202e", "\xff"} {
		f.HotKeys, f.Prefixes = append(f.HotKeys, hotRow{Key: key}), append(f.Prefixes, prefixRow{Prefix: key})
	}
	for _, width := range []int{1, 2, 16, 17, 37, 40, 75, 76, 77, 80, 241} {
		for height := range 30 {
			lines, all := render(f, width, height), ""
			for _, l := range lines {
				all += l.text + "\n"
				if uniseg.StringWidth(l.text) != width {
					t.Fatalf("%q is not %d wide", l.text, width)
				}
			}
			requirePrintable(t, all)
			complete := strings.Contains(all, "WORKER") && strings.Contains(all, "HOT KEY") && strings.Contains(all, "PREFIX")
			if len(lines) > height || width >= 40 && height >= 18 && !complete {
				t.Fatalf("in %dx%d:\n%s", width, height, all)
			}
		}
	}
}

func TestAmounts(t *testing.T) {
	got := []string{count(0), count(0.5), count(42.4), count(999.6), count(123_456), size(1023), size(64 << 20), uptime(61), uptime(90_000)}
	if diff := cmp.Diff([]string{"0", "0.5", "42", "1.0k", "123k", "1.0 KiB", "64.0 MiB", "1m1s", "1d1h"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestTheDefaultPort(t *testing.T) {
	for server, want := range map[string]string{
		"cache": "cache:11211", "cache:1": "cache:1", "./socket": "./socket",
		"::1": "[::1]:11211", "[::1]": "[::1]:11211", "[::1]:1": "[::1]:1",
	} {
		if address := withPort(server); address != want {
			t.Errorf("%s: %s, want %s", server, address, want)
		}
	}
}

// canned takes any request, and answers with a fixed text.
type canned struct {
	net.Conn
	reply io.Reader
}

func (c canned) Read(p []byte) (int, error)     { return c.reply.Read(p) }
func (canned) Write(p []byte) (int, error)      { return len(p), nil }
func (canned) SetReadDeadline(time.Time) error  { return nil }
func (canned) SetWriteDeadline(time.Time) error { return nil }

func FuzzNoReplyControlsTheTerminal(f *testing.F) {
	f.Add("STAT a\x1b \x9b1\r\nSTAT n 007\r\nEND\r\n")
	f.Add("KEYS 2 0\r\n\x1b[2J K 0\r\nk \x1b \x1b\r\nEND\r\n")
	f.Add("STAT limit_maxbytes -5\nSTAT bytes NaN\nEND\nSTAT 0:operations 1\nEND\nERROR \x1b\nPREFIXES 1 0\n\a -1 x 0\nEND\n")
	f.Add("STAT curr_items 1\nEND\nKEYS 1 0\n\x1b[2J:%0A \x1b -5 -9 -1\nEND\n")
	f.Fuzz(func(t *testing.T, reply string) {
		conn := func() *textconn.Conn {
			return textconn.New(canned{reply: strings.NewReader(reply)}, time.Minute)
		}
		var output strings.Builder
		out := Output{Writer: &output}
		_ = PrintStats(conn(), out, nil)
		_ = PrintKeys(conn(), out, KeyQuery{Long: true})
		_ = Usage{Glob: "*", Sample: 1000, Limit: 1}.Print(conn(), out)
		_, _ = discover(conn())
		if s, err := takeSample(conn()); err == nil {
			f := newFrame("", &sample{}, s)
			for _, out := range []Output{out, {io.Discard, true}} {
				must.Succeed(t, printFrame(out, f))
			}
		}
		requirePrintable(t, output.String())
	})
}

func TestAFrameShowsAFlashTierIfThereIsOne(t *testing.T) {
	began := time.Now()
	before := &sample{at: began, general: statsOf("get_extstore 100")}
	after := &sample{at: began.Add(2 * time.Second), general: statsOf(
		"extstore_limit_maxbytes 1073741824 extstore_bytes_used 268435456 get_extstore 300 badcrc_from_extstore 7",
	)}
	text := func(f *frame) (all string) {
		for _, l := range summary(f, 80) {
			all += strings.Join(strings.Fields(l.text), " ") + "\n"
		}
		return all
	}
	shown := text(newFrame("s", before, after))
	for _, want := range []string{"flash 256 MiB of 1.0 GiB 25.0%", "its hits/s 100", "I/O errors 7"} {
		if !strings.Contains(shown, want) {
			t.Errorf("want %q in\n%s", want, shown)
		}
	}
	after.general = before.general
	if shown := text(newFrame("s", before, after)); strings.Contains(shown, "flash") {
		t.Errorf("without a tier:\n%s", shown)
	}
}

func TestALongListingDoesWithoutSizesOnArcus(t *testing.T) {
	var output strings.Builder
	c := textconn.New(canned{reply: strings.NewReader("CLIENT_ERROR bad command line format\r\nKEYS 1 0\r\nk B -1\r\nEND\r\n")}, time.Minute)
	must.Succeed(t, PrintKeys(c, Output{Writer: &output}, KeyQuery{Long: true}))
	if got := strings.Join(strings.Fields(output.String()), " "); got != "btree sticky - - k" {
		t.Error(got)
	}
}

package e2e

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/server"
	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/tests/servertest"
)

// limit is a row of docs/limits.md that one connection can reach.
type limit struct {
	row     string
	dialect config.Dialect
	value   int
	// request has the size n. Bars stand for line ends.
	request func(n int) string
	// The reply ends in within at the limit, and in beyond just past it.
	within, beyond string
}

// hangsUp is a reply that is the end of the connection.
const hangsUp = ""

func filler(n int) string { return strings.Repeat("x", n) }

// padded fills a line with spaces until it has n bytes before its LF.
func padded(line string, n int) string { return line + strings.Repeat(" ", n-len(line)) + "\n" }

func counting(format string) func(int) string {
	return func(n int) string { return fmt.Sprintf(format, n) }
}

func filling(format string) func(int) string {
	return func(n int) string { return fmt.Sprintf(format, filler(n), n) }
}

func naming(command string) func(int) string {
	return func(n int) string { return withNames(command, shortNames(n)) }
}

func inserting(maxCount int) func(int) string {
	return func(n int) string {
		insert := fmt.Sprintf("lop insert l 0 0 create 0 0 %d error", maxCount)
		return "delete l noreply|" + strings.Repeat(insert+" noreply||", n-1) + insert + "||"
	}
}

const (
	badFormat = "CLIENT_ERROR bad command line format|"
	badValue  = "CLIENT_ERROR bad value|"
)

var limits = []limit{
	{"Key", config.Memcached, 250, filling("get %[1]s|"), "END|", badFormat},
	{"Key", config.Arcus, 16000, filling("get %[1]s|"), "END|", badFormat},
	{"Item", config.Memcached, 1 << 20, func(n int) string { return filling("set k 0 0 %[2]d|%[1]s|")(n - len("k")) },
		"STORED|", "SERVER_ERROR object too large for cache|"},
	{"Command line", config.Memcached, 24576, func(n int) string { return padded("lop get l 0", n) }, "NOT_FOUND|", hangsUp},
	{"Command line", config.Arcus, 24576, func(n int) string { return padded("delete k", n) }, "NOT_FOUND|", hangsUp},
	{"Opaque token", config.Memcached, 31, filling("mg k O%[1]s|"), "xx|", "CLIENT_ERROR opaque token too long|"},
	{"Keys of `mget`", config.Arcus, 10000, naming("mget %s"), "END|", badValue},
	{"Element", config.Arcus, 16382, filling("lop insert l 0 %[2]d create 0|%[1]s|"), "STORED|", "CLIENT_ERROR too large value|"},
	{"Elements in a collection", config.Arcus, 4000, inserting(0), "STORED|", "OVERFLOWED|"},
	{"`maxcount`", config.Arcus, 50000, inserting(999999), "STORED|", "OVERFLOWED|"},
	{"Map field", config.Arcus, 250, filling("mop update m %[1]s 0||"), "NOT_FOUND|", "CLIENT_ERROR too long field name|"},
	{"Fields of `mop get`", config.Arcus, 50000, naming("mop get m %s"), "NOT_FOUND|", badValue},
	{"Hex bkey", config.Arcus, 31, func(n int) string { return "bop get b 0x" + strings.Repeat("AB", n) + "|" }, "NOT_FOUND|", badFormat},
	{"Values in a filter", config.Arcus, 100, func(n int) string { return "bop get b 1 0 EQ 0x01" + strings.Repeat(",0x01", n-1) + "|" },
		"NOT_FOUND|", badFormat},
	{"Count of `sop get`", config.Arcus, 1000, counting("sop get s %d|"), "NOT_FOUND|", "CLIENT_ERROR invalid: too many count|"},
	{"Count of `bop pwg`", config.Arcus, 100, counting("bop pwg b 1 asc %d|"), "NOT_FOUND|", "CLIENT_ERROR too large count value|"},
	{"Keys of `bop mget`", config.Arcus, 200, naming("bop mget %s 0..9 1"), "END|", badValue},
	{"Count of `bop mget`", config.Arcus, 50, counting("bop mget 1 1 0..9 %d|b|"), "END|", badValue},
	{"Keys of `bop smget`", config.Arcus, 10000, naming("bop smget %s 0..9 1"), "END|", badValue},
	{"Offset and count of `bop smget`", config.Arcus, 2000, func(n int) string { return counting("bop smget 1 1 0..9 1 %d|b|")(n - 1) }, "END|", badValue},
	{"Commands in a pipe", config.Arcus, 500, func(n int) string { return strings.Repeat("lop delete l 0 pipe|", n-1) + "lop delete l 0|" },
		"END|", "PIPE_ERROR command overflow|"},
	{"Count of `scan`", config.Arcus, 2000, counting("scan key 0 count %d|"), "END|", "CLIENT_ERROR bad count value|"},
	{"Glob", config.Arcus, 64, filling("scan key 0 match %[1]s|"), "END|", "CLIENT_ERROR bad pattern string|"},
}

// withCommas writes a number as the manual does.
func withCommas(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", withCommas(n/1000), n%1000)
}

func TestEachLimitIsWhereTheManualSays(t *testing.T) {
	page, err := os.ReadFile("../../../docs/limits.md")
	must.Succeed(t, err)
	servers := map[config.Dialect]*servertest.Server{}
	for _, dialect := range []config.Dialect{config.Memcached, config.Arcus} {
		servers[dialect] = servertest.Start(t, func(cfg *config.Config, _ *server.Options) { cfg.Dialect = dialect })
	}
	for _, l := range limits {
		_, row, _ := strings.Cut(string(page), "\n| "+l.row)
		if row, _, _ = strings.Cut(row, "\n"); !strings.Contains(row, " "+withCommas(l.value)) {
			t.Errorf("the manual's row for %s lacks %d: %s", l.row, l.value, row)
		}
		for n, want := range map[int]string{l.value: l.within, l.value + 1: l.beyond} {
			c := servers[l.dialect].Dial()
			c.Send("flush_all noreply\r\n" + barsToLines(l.request(n)) + "mn\r\n")
			c.CloseWrite()
			reply, _ := io.ReadAll(c) // A reset ends it as a close does.
			// The answer to mn shows that the connection is still in step.
			if got := string(reply); want == hangsUp && got != "" || want != hangsUp && !strings.HasSuffix(got, barsToLines(want+"MN|")) {
				t.Errorf("%s of %d: the reply ends in %q, want %q", l.row, n, got[max(len(got)-100, 0):], want)
			}
		}
	}
}

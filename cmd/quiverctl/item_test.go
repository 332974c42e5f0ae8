package main

import (
	"encoding/base64"
	"math"
	"os"
	"strings"
	"testing"

	"github.com/quiver-cache/quiver/internal/ctl"
	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/tests/quivertest"
	"github.com/quiver-cache/quiver/internal/textconn/texttest"
)

func (s shell) exits(code int, want string, args ...string) {
	s.Helper()
	if _, err := s.run(args...); err == nil || ctl.ExitCode(err) != code || !strings.Contains(err.Error(), want) {
		s.Errorf("%.100q: exit %d with %v, want %d with %q", args, ctl.ExitCode(err), err, code, want)
	}
}

type itemFacts struct {
	Flags uint32
	TTL   int64
}

func (s shell) facts(key string) (facts itemFacts) {
	s.Helper()
	s.decode(&facts, "get", "--long", key)
	return facts
}

func TestOneKeyInBothDialects(t *testing.T) {
	for _, dialect := range []string{"memcached", "arcus"} {
		address := quivertest.Start(t, "--dialect", dialect, "-I", "100k").Addr
		s, conn := shellFor(t, address), texttest.Dial(t, address)
		s.prints("ready", "ready")
		s.store("witness")
		for key, value := range map[string]string{
			"k": "", "a b\r\nflush_all": "v\r\nflush_all\r\n", "\xff\x1b[2J": "\x00\xff\x1b", "noreply": "END\r\n", strings.Repeat("\t", 250): "v",
		} {
			requireText(t, s.output("set", key, value))
			if got := s.output("get", "--base64", base64.StdEncoding.EncodeToString([]byte(key))); got != value {
				t.Errorf("%q holds %q, want %q", key, got, value)
			}
			s.exits(2, "already exists", "set", key, "other", "--add-only")
			requireText(t, s.output("get", key, "--json")+s.output("get", key, "--long")+s.output("delete", key))
			s.exits(2, "not found", "get", key)
		}

		s.output("set", "k", "v", "--flags", "4294967295", "--ttl", "2400h")
		if facts := s.facts("k"); facts.Flags != math.MaxUint32 || facts.TTL > 8_641_000 || facts.TTL < 8_639_000 {
			t.Errorf("%+v", facts)
		}
		s.exits(2, "absent: not found", "delete", "absent", "k")
		s.exits(2, "--base64 YSBi", "get", "a%20b")
		s.exits(2, "--base64 YSBi", "delete", "a%20b")
		s.exits(1, "--ttl", "set", "k", "v", "--ttl", "1.5s")
		s.exits(1, "a key has", "get", "")
		s.exits(1, "base64", "get", "--base64", "!")
		s.exits(1, "too large", "set", "k", strings.Repeat("flush_all\r\n", 10_000))
		s.exits(1, "a key has", "set", strings.Repeat(" ", 15_000), "flush_all")

		s.send("bop insert tree 1 1 create 0 0 0 noreply\r\nv\r\n")
		s.exits(3, "a b+tree with a count of 1", "get", "tree")
		s.exits(3, "delete it first", "set", "tree", "v")
		s.prints("delete tree", "deleted  tree")
		s.prints("keys", "witness")

		conn.Expect("md witness I E77", "HD")
		s.matches(s.output("get", "witness", "--long"), "stale true")
		conn.Expect("mg witness c", "HD c77 X W") // A client can still win the refill.
	}
}

func requireText(t *testing.T, output string) {
	t.Helper()
	if strings.ContainsAny(output, "\x00\r\x1b") {
		t.Errorf("not text: %q", output)
	}
}

func TestSetReadsAllOfTheStandardInput(t *testing.T) {
	s, value := shellFor(t, quivertest.Start(t).Addr), strings.Repeat("\x00\xff\r\n", 200_000)
	file, err := os.Open(quivertest.File(t, value))
	must.Succeed(t, err)
	defer file.Close()
	defer func(stdin *os.File) { os.Stdin = stdin }(os.Stdin)
	os.Stdin = file
	s.output("set", "k")
	if got := s.output("get", "k"); got != value {
		t.Errorf("got %d bytes, want %d", len(got), len(value))
	}
}

func TestAServerThatHasStoppedIsNotReady(t *testing.T) {
	server := quivertest.Prepare(t, "-s", "socket", "-t", "1").Start()
	s := shellFor(t, server.Dir+"/socket")
	s.prints("ready --wait 1m --json", `{"ready":true}`)
	server.Stop()
	s.exits(1, "socket", "ready", "--wait", "20ms")
}

func TestUsageCountsOrEstimates(t *testing.T) {
	for _, flags := range [][]string{{"-t", "4", "-m", "256"}, {"-E", "simple"}} {
		s := shellFor(t, quivertest.Start(t, flags...).Addr)
		s.store(append(numbered("memc.sess.key.", 9000), numbered("views/", 3000)...)...)
		s.output("set", "\x1b[2J", strings.Repeat("v", 100_000))
		var report struct {
			Estimate bool
			Sampled  int `json:"sampled_items"`
			Patterns []struct {
				Pattern string
				Items   int
			}
		}
		s.decode(&report, "usage", "--sample", "2000", "memc*")
		// The bounds are eight standard deviations away.
		if p := report.Patterns; !report.Estimate || report.Sampled < 1000 || report.Sampled > 3000 || len(p) != 1 || p[0].Items < 8000 || p[0].Items > 10_000 {
			t.Errorf("%q: %+v", flags, report)
		}
		s.matches(s.output("usage", "--sample", "2000"), "About 12.0k items .* estimates.*")
		output := s.output("usage")
		requireText(t, output)
		s.matches(output, "12.0k items .* Every key was counted.", `.* 9.0k .* never \S+ memc\.sess\.key\.\*`, `.* 3.0k .* views/\*`, `.* KiB kv never \S+ %1B%5B2J`)
		s.matches(s.output("usage", "-n1"), `.* \(2 more patterns\)`)
		s.fails("--sample", "usage", "--sample", "0")
		s.fails("a glob has", "usage", "")
	}
}

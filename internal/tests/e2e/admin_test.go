package e2e

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/quiver-cache/quiver/engine/engines"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/security/auth"
	"github.com/quiver-cache/quiver/internal/server"
	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/tests/servertest"
	"github.com/quiver-cache/quiver/internal/tests/wait"
	"github.com/quiver-cache/quiver/internal/textconn/texttest"
)

// proseOf returns a reply for an operator, which ends with an empty line.
func proseOf(c *texttest.Conn, command string) (text string) {
	for line := c.Ask(command); line != ""; line = c.Line() {
		text += line + "\n"
	}
	return text
}

func expectMatch(t *testing.T, text, pattern string) {
	t.Helper()
	if !regexp.MustCompile(pattern).MatchString(text) {
		t.Errorf("%q does not match %s", text, pattern)
	}
}

func TestScansVisitEverythingOnce(t *testing.T) {
	for _, engine := range engines.Names() {
		_, c := startWith(t, func(cfg *config.Config) { cfg.Engine, cfg.Dialect = engine, config.Arcus })
		storeKeys(c, "p%d:k", 500, 1)
		storeKeys(c, "long:%d"+strings.Repeat("k", 15000), 60, 1)
		perform(c, "bop create p7:tree 0 90 0")
		for options, want := range map[string]int{
			"key %s": 561, "key %s count 2000": 561, "key %s count 1 match p?:*": 11, "key %s type B": 1,
			"prefix %s count 7": 501, "prefix %s count 2000 match p4*": 111,
		} {
			var found []string
			for cursor := "0"; ; {
				page := c.Lines("scan " + fmt.Sprintf(options, cursor))
				header := strings.Fields(page[0])
				if found, cursor = append(found, page[1:]...), header[2]; header[1] != fmt.Sprint(len(page)-1) {
					t.Fatalf("%s heads %d lines", page[0], len(page)-1)
				}
				if cursor == "0" {
					break
				}
			}
			if slices.Sort(found); len(found) != want || len(slices.Compact(found)) != want {
				t.Errorf("%s on %s found %d, not %d", options, engine, len(found), want)
			}
		}
		expectMatch(t, strings.Join(c.Lines("scan prefix 0 count 2000 match p7"), "|"), `^PREFIXES 1 0\|p7 2 \d+ \d{14}$`)
	}
}

func TestNoKeyBreaksAListing(t *testing.T) {
	const encoded = "a%20b%0D%0AEND%3Ak"
	dir := t.TempDir()
	_, c := startWith(t, func(cfg *config.Config) { cfg.DumpDir, cfg.DetailOn = dir, true })
	c.Expect("ms YSBiDQpFTkQ6aw== 1 b T60 F5\r\nv", "HD")
	metadata := c.Lines("lru_crawler metadump all")
	expectMatch(t, strings.Join(metadata, "|"), `^OK\|key=`+encoded+` exp=1767225660 la=1767225600 cas=\d+ fetch=no cls=\d+ size=\d+ flags=5 $`)
	class := regexp.MustCompile(`cls=(\d+)`).FindStringSubmatch(metadata[1])[1]
	for command, want := range map[string]string{
		"scan key 0 count 2000":           `KEYS 1 0\|` + encoded + ` K 60`,
		"scan prefix 0 count 2000":        `PREFIXES 1 0\|a%20b%0D%0AEND 1 \d+ \d+`,
		"stats cachedump " + class + " 0": `ITEM ` + encoded + ` \[1 b; 1767225660 s\]`,
		"stats cachedump 63 0":            ``,
		"lru_crawler metadump 62,63":      `OK`,
		"stats prefixes":                  `PREFIX a%20b%0D%0AEND itm 1 [^|]*`,
		"stats detail dump":               `PREFIX a%20b%0D%0AEND get 0 hit 0 set 1 del 0`,
	} {
		expectMatch(t, strings.Join(c.Lines(command), "|"), "^"+want+"$")
	}
	c.Send("lru_crawler mgdump hash\r\n")
	c.Receive("OK\r\nmg YSBiDQpFTkQ6aw== b\r\nEN\r\n")
	if got := dumpToFile(t, c, dir, ""); got != "K "+encoded+" 60\nDUMP SUMMARY: { prefix=<all>, count=1, elapsed=0 }\n" {
		t.Errorf("the file has %q", got)
	}
}

func dumpToFile(t *testing.T, c *texttest.Conn, dir, prefix string) string {
	t.Helper()
	expectReplies(t, c, "dump start key "+prefix+" keys", "OK")
	wait.Until(t, "the dump has ended", func() bool { return statsOf(t, c, "dump")["dumper:status"] == "stopped" })
	content, err := os.ReadFile(filepath.Join(dir, "keys"))
	must.Succeed(t, err)
	return string(content)
}

func TestDumpAndScrub(t *testing.T) {
	dir := t.TempDir()
	_, c := startWith(t, func(cfg *config.Config) { cfg.DumpDir = dir })
	storeKeys(c, "a:%d", 300, 1)
	perform(c, "sop create bare 0 0 0")
	expectMatch(t, dumpToFile(t, c, dir, "a"), `^(K a:\d+ 0\n){300}DUMP SUMMARY: { prefix=a, count=300, elapsed=0 }\n$`)
	expectMatch(t, dumpToFile(t, c, dir, "<null>"), `^S bare 0\nDUMP SUMMARY: [^\n]*\n$`)
	expectStats(t, c, "dump", "dumper:success=true dumper:dumped=1 dumper:prefix=<null> dumper:filepath=keys")
	expectReplies(t, c, "dump start key ../keys", "SERVER_ERROR failed. refer to the reason in server log.",
		"dump start item keys", "NOT_SUPPORTED", "dump stop", "OK", "scrub stale", "NOT_SUPPORTED", "scrub", "OK")
	wait.Until(t, "the scrub has ended", func() bool { return statsOf(t, c, "scrub")["scrubber:status"] == "stopped" })
	expectStats(t, c, "scrub", "scrubber:visited=301 scrubber:cleaned=0")

	const refusal = "SERVER_ERROR files are written only if the server has a --dump-dir"
	_, c = startWith(t, asArcus)
	expectReplies(t, c, "dump start key keys", refusal, "cmdlog start", refusal)
}

func TestASlowReaderOfADumpStallsNobody(t *testing.T) {
	const items = 20000
	s, c := startWith(t, func(cfg *config.Config) { cfg.Workers = 1 })
	storeKeys(c, "%0200d", items, 1)
	slow := s.Dial()
	slow.Expect("mn", "MN")
	narrowServer(t, s)
	slow.Expect("lru_crawler metadump all", "OK")
	awaitState(t, s, "mwrite")
	if held := s.Buffers.Bytes(); held > 1<<20 {
		t.Errorf("buffers hold %d bytes", held)
	}
	expectReplies(t, c, "set other 0 0 1\r\nv", "STORED", "delete other", "DELETED")
	lines := 0
	for ; slow.Line() != "END"; lines++ {
	}
	if lines != items {
		t.Errorf("%d lines", lines)
	}
}

func TestSettingsChangeAtRunTime(t *testing.T) {
	const badValue = "CLIENT_ERROR bad value"
	_, c := startWith(t, asMemcached)
	storeKeys(c, "k%d", 200, 100_000)
	expectReplies(t, c, "config memlimit 10", badValue, "config sticky_limit 65", badValue, "config scrub_count 15", badValue,
		"config maxconns 1", "CLIENT_ERROR the value is out of range", "config maxconns 100", "END",
		"config verbosity 3", "SERVER_ERROR cannot change the verbosity over the limit", "config get cluster", "ERROR",
		"config max_set_size -1", "END", "config scrub_count 16", "END",
		"cache_memlimit 7", "MEMLIMIT_TOO_SMALL cannot set maxbytes to less than 8m", "cache_memlimit 10", "OK")
	expectStats(t, c, "settings", "maxbytes=10485760 maxconns=100 max_set_size=1000000 max_map_size=50000 scrub_count=16")
}

func TestCommandsForMachineryThatQuiverLacks(t *testing.T) {
	_, c := startWith(t, asMemcached)
	expectReplies(t, c, "slabs automove 1", "OK", "lru mode flat", "OK", "lru_crawler enable", "OK", "lru_crawler crawl all", "OK",
		"lru_crawler sleep 5", "OK", "lru_crawler crawl 64", "BADCLASS invalid class id", "lru_crawler x y", "ERROR",
		"slabs reassign 1 2", "CLIENT_ERROR pages move between classes by themselves", "extstore item_size 1", "ERROR",
		"refresh_certs", "ERROR TLS is not enabled", "zkensemble get", "ERROR not using ZooKeeper", "drain", "ERROR not using ZooKeeper",
		"stats cachedump 64 0", "CLIENT_ERROR Illegal slab id")
	expectMatch(t, proseOf(c, "help"), `^usage: help .*btree`)
	expectMatch(t, proseOf(c, "help btree"), `(?m)^bop smget <`)
	expectMatch(t, proseOf(c, "help config"), `max_element_bytes`)
}

func TestFlagsForbidTheTwinsToo(t *testing.T) {
	for _, test := range []struct {
		forbid   func(*config.Config)
		commands string
	}{
		{func(cfg *config.Config) { cfg.ForbidFlush = true }, "flush_all|flush_prefix <null>"},
		{func(cfg *config.Config) { cfg.ForbidDump = true },
			"lru_crawler metadump all|lru_crawler mgdump all|stats cachedump 1 0|scan key 0|dump start key f|stats hotkeys"},
		{func(cfg *config.Config) { cfg.ForbidWatch = true }, "watch|cmdlog start|lqdetect start|lqdetect show|stats hotkeys"},
		{func(cfg *config.Config) { cfg.ForbidDetail = true }, "stats detail on|stats detail dump|stats prefixlist operation"},
		{func(cfg *config.Config) { cfg.AllowShutdown = false }, "shutdown|shutdown 0|shutdown graceful"},
	} {
		_, c := startWith(t, func(cfg *config.Config) { asArcus(cfg); cfg.DumpDir = t.TempDir(); test.forbid(cfg) })
		for command := range strings.SplitSeq(test.commands, "|") {
			expectMatch(t, command+": "+c.Ask(command), `: \w*ERROR.* (not allowed|not enabled|disabled)$`)
		}
	}
}

func TestAReaderMayOnlyReadStats(t *testing.T) {
	s := servertest.Start(t, func(cfg *config.Config, opts *server.Options) {
		cfg.AllowShutdown, cfg.DumpDir, cfg.TextAuth = true, t.TempDir(), true
		cfg.AuthFile = filepath.Join(cfg.DumpDir, "users")
		err := os.WriteFile(cfg.AuthFile, []byte("[read-only]\nreader:secret\n"), 0o600)
		if err == nil {
			opts.Users, err = auth.Load(cfg.AuthFile)
		}
		must.Succeed(t, err)
	})
	c := s.Dial()
	expectReplies(t, c, "stats", "CLIENT_ERROR unauthenticated", "set auth 0 0 13\r\nreader secret", "STORED", "ready", "READY")
	for command := range strings.SplitSeq("stats reset|stats detail on|stats conns|stats hotkeys|stats cachedump 1 0|scan key 0|"+
		"flush_prefix <null>|config verbosity 1|verbosity 1|cache_memlimit 64|shutdown|scrub|dump stop|cmdlog stats|lqdetect show|"+
		"watch|lru_crawler metadump all|lru mode flat|slabs automove 1|refresh_certs|zkensemble get|drain", "|") {
		expectReplies(t, c, command, "CLIENT_ERROR permission denied")
	}
	for command := range strings.SplitSeq("stats|stats settings|stats items|stats slabs|stats sizes|stats workers|stats prefixes|"+
		"stats detail dump|stats scrub|stats dump|scan prefix 0|config memlimit", "|") {
		if text := strings.Join(c.Lines(command), " "); strings.Contains(text, "secret") {
			t.Errorf("%s: %s", command, text)
		}
	}
}

func awaitShutdown(t *testing.T, s *servertest.Server) {
	t.Helper()
	select {
	case <-s.ShutdownRequested():
	case <-time.After(30 * time.Second):
		t.Error("the server was not asked to stop")
	}
}

func TestShutdown(t *testing.T) {
	allow := func(cfg *config.Config) { cfg.AllowShutdown = true }
	s, c := startWith(t, allow)
	expectReplies(t, c, "shutdown now", "CLIENT_ERROR invalid shutdown mode", "shutdown 601", "CLIENT_ERROR invalid arguments", "ready", "READY")
	c.Send("shutdown graceful\r\n")
	c.ReceiveEnd()
	awaitShutdown(t, s)

	s, c = startWith(t, func(cfg *config.Config) { allow(cfg); asArcus(cfg) })
	expectReplies(t, c, "shutdown 600", "OK", "ready", "NOT_READY", "get k", "END")
	if _, err := net.Dial("tcp", s.Addr()); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("a new client got %v", err)
	}
	expectStats(t, c, "", "accepting_conns=0 max_connections=1024 rejected_connections=0 listen_disabled_num=0")
	expectStats(t, c, "settings", "dialect=arcus")
	c.Expect("shutdown now", "CLIENT_ERROR bad command line format")
	c.Expect("shutdown", "OK")
	awaitShutdown(t, s)
	c.Expect("shutdown 5", "DENIED")
}

func TestRefreshCertsKeepsTheOldOnesAfterAFailure(t *testing.T) {
	rig := newTLSRig(t)
	s := servertest.Start(t, rig.configure)
	c := rig.dial(s)
	c.Expect("mn", "MN")
	must.Succeed(t, os.WriteFile(rig.options.ChainFile, []byte("damaged"), 0o600))
	c.Send("refresh_certs\r\nmn\r\n")
	c.Receive("SERVER_ERROR failed. refer to the reason in server log.\r\nMN\r\n")
	rig.dial(s).Expect("mn", "MN")

	rig.client.RootCAs.AddCert(selfSigned(t, rig.options.ChainFile).Leaf)
	before := rig.store.LastRefresh()
	c.Send("refresh_certs\r\n")
	c.Receive("OK\r\n")
	if rig.dial(s).Expect("mn", "MN"); !rig.store.LastRefresh().After(before) {
		t.Error("the files were not read")
	}
}

func TestRandomAdministrationKeepsTheConnectionInStep(t *testing.T) {
	verbs := strings.Fields("stats stats stats scan scan config scrub dump cmdlog lqdetect lru_crawler lru slabs flush_prefix help zkensemble")
	words := strings.Fields(`0 1 63 64 -1 4294967296 99999999999999999999 x * \ , 1,2 <null> <all> noreply key prefix count match type K
		start stop show stats on dump detail prefixlist item operation prefixes cachedump hotkeys conns items sizes metadump mgdump all
		crawl scrub_count max_stats_prefixes max_map_size`)
	random := rand.New(rand.NewPCG(5, 6))
	for _, dialect := range []config.Dialect{config.Memcached, config.Arcus} {
		_, c := startWith(t, func(cfg *config.Config) { cfg.Dialect, cfg.TrackSizes = dialect, true })
		storeKeys(c, "p%d:k", 60, 1)
		for range 60 {
			var batch string
			for range 50 {
				batch += verbs[random.IntN(len(verbs))]
				for range random.IntN(5) {
					batch += " " + words[random.IntN(len(words))]
				}
				batch += "|"
			}
			perform(c, batch+"set probe 0 0 1|v")
			c.Expect("mg probe s", "HD s1")
		}
	}
}

func TestTheManualNamesEverySetting(t *testing.T) {
	page, err := os.ReadFile("../../../docs/commands.md")
	must.Succeed(t, err)
	_, c := startWith(t, func(*config.Config) {})
	c.Ask("help config")
	names, ok := strings.CutPrefix(c.Line(), "names: ")
	for name := range strings.FieldsSeq(names + " zkfailstop hbtimeout hbfailstop") {
		if !ok || !strings.Contains(string(page), "`"+name+"`") {
			t.Errorf("config %s has no row", name)
		}
	}
}

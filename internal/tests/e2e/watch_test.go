package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/quiver-cache/quiver/engine/engines"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/tests/binarytest"
	"github.com/quiver-cache/quiver/internal/tests/servertest"
	"github.com/quiver-cache/quiver/internal/tests/wait"
	"github.com/quiver-cache/quiver/internal/textconn/texttest"
)

func startWatching(t *testing.T, s *servertest.Server, kinds string) *texttest.Conn {
	t.Helper()
	watcher := s.Dial()
	expectReplies(t, watcher, "watch "+kinds, "OK")
	return watcher
}

// expectEvents takes a pattern for each line, from after its type=.
func expectEvents(t *testing.T, watcher *texttest.Conn, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		expectMatch(t, watcher.Line(), `^ts=\d+\.\d{6} gid=\d+ type=`+pattern+`$`)
	}
}

func TestWatchersGetTheirKinds(t *testing.T) {
	s, c := startWith(t, asMemcached)
	fetches, changes := startWatching(t, s, ""), startWatching(t, s, "mutations deletions")
	perform(c, "set a:1 0 90 4|text|get a:1 no|add a:1 0 0 1|v|cas a:1 0 0 1 0|v|md a:1 I|md a:1|delete a:1|"+
		"ms YSBiCg== 2 b|vv|set big 0 0 2000000|"+strings.Repeat("v", 2000000)+"|set b 0 0 0||delete b")
	expectEvents(t, fetches, `item_get key=a%3A1 status=found clsid=\d+ cfd=\d+ size=4`, `item_get key=no status=not_found clsid=0 cfd=\d+ size=0`)
	expectEvents(t, changes,
		`item_store key=a%3A1 status=stored cmd=set ttl=90 clsid=\d+ cfd=\d+ size=4`,
		`item_store key=a%3A1 status=not_stored cmd=add .*`, `item_store key=a%3A1 status=exists cmd=cas .*`,
		`deleted key=a%3A1 cmd=md clsid=\d+ size=4`, `item_store key=a%20b%0A status=stored .* size=2`,
		`item_store key=big status=too_large .*`, `item_store key=b .*`, `deleted key=b cmd=delete .*`)
	expectStats(t, c, "", "log_watchers=2 log_watcher_sent=10 log_watcher_skipped=0")
	fetches.Close()
	changes.Close()
	wait.Until(t, "nothing is wanted", func() bool { return s.Hub.Events.Wanted() == 0 })
	c.Expect("watch nonsense", "ERROR")
}

func TestWatchersSeeTheWholeSizeOfWhatIsStored(t *testing.T) {
	for _, engine := range engines.Names() {
		s, c := startWith(t, func(cfg *config.Config) { cfg.Engine = engine })
		watcher := startWatching(t, s, "mutations")
		perform(c, "set k 0 0 2|ab|append k 0 0 3|cde|prepend k 0 0 50000|"+strings.Repeat("v", 50000)+"|set k 0 -1 1|v")
		for _, size := range []string{"2", "5", "50005", "1"} {
			expectEvents(t, watcher, `item_store key=k status=stored .* size=`+size)
		}
	}
}

func TestWatchingEvictions(t *testing.T) {
	for _, engine := range engines.Names() {
		s, c := startWith(t, func(cfg *config.Config) { cfg.Engine, cfg.Limits.MemoryBytes = engine, 8<<20 })
		watcher := startWatching(t, s, "evictions")
		storeKeys(c, "k%d", 1000, 10000)
		expectEvents(t, watcher, `eviction key=k\d+ fetch=no ttl=-1 la=0 clsid=\d+ size=10000`)
	}
}

func TestWatchingConnections(t *testing.T) {
	s := servertest.Start(t, nil)
	watcher := startWatching(t, s, "connevents")
	const fields = ` rip=127\.0\.0\.1 rport=\d+ transport=tcp `
	for _, test := range []struct {
		reason string
		leave  func(*texttest.Conn)
	}{
		{"normal", func(*texttest.Conn) {}},
		{"normal", func(c *texttest.Conn) { c.Send("quit\r\n") }},
		{"error", func(c *texttest.Conn) { c.Abort() }},
		{"error", func(c *texttest.Conn) { c.Send("GET / HTTP/1.1\r\n") }},
		{"error", func(c *texttest.Conn) { c.Send(strings.Repeat("x", 3000)) }},
		{"error", func(c *texttest.Conn) { c.Send(binarytest.Packet{Opcode: binarytest.SetQ}.Request()) }},
		{"normal", func(c *texttest.Conn) { c.Expect("watch evictions", "OK") }},
		{"normal", func(c *texttest.Conn) { c.Expect("mn", "MN") }},
	} {
		c := s.Dial()
		expectEvents(t, watcher, `conn_new`+fields+`cfd=\d+`)
		test.leave(c)
		c.Close()
		expectEvents(t, watcher, `conn_close`+fields+`reason=`+test.reason+` cfd=\d+`)
	}
}

func TestAWatcherOutlastsTheIdleTimeout(t *testing.T) {
	s, idle := startWith(t, func(cfg *config.Config) { cfg.IdleTimeout = 5 * time.Second })
	idle.Expect("mn", "MN")
	watcher := startWatching(t, s, "connevents")
	s.Settle()
	s.Advance(10 * time.Second)
	expectEvents(t, watcher, `conn_close .* reason=idle_timeout .*`)
}

func TestASlowWatcherLosesLinesAndStallsNobody(t *testing.T) {
	s, c := startWith(t, func(cfg *config.Config) { cfg.Workers = 1 })
	watcher := startWatching(t, s, "fetchers")
	narrowServer(t, s)
	const keys = 20000
	perform(c, "get"+strings.Repeat(" "+strings.Repeat("#", 200), keys))
	skipped, seen := regexp.MustCompile(`^skipped=(\d+)$`), 0
	for ; !skipped.MatchString(watcher.Line()); seen++ {
	}
	if got := s.Hub.Events.Stats(); seen == 0 || got.Skipped == 0 {
		t.Errorf("%d lines came, with %+v", seen, got)
	}
}

func TestWatchersAreLimited(t *testing.T) {
	s := servertest.Start(t, nil)
	for range 20 {
		startWatching(t, s, "deletions")
	}
	expectReplies(t, s.Dial(), "watch", "WATCHER_TOO_MANY log watcher limit reached", "mn", "MN")
}

func TestCommandLogHasCommandsButNoData(t *testing.T) {
	dir := t.TempDir()
	_, c := startWith(t, func(cfg *config.Config) { cfg.DumpDir = dir })
	c.Expect("cmdlog start ..", "SERVER_ERROR failed. refer to the reason in server log.")
	expectMatch(t, proseOf(c, "cmdlog start"), `^command logging started`)
	expectMatch(t, proseOf(c, "cmdlog start"), `already started`)
	perform(c, "set k 0 0 6|secret|user secret|get a\x1b\rb")
	expectMatch(t, proseOf(c, "cmdlog stop"), `^command logging stopped`)
	expectMatch(t, proseOf(c, "cmdlog stats"), `(?s)on request.*logged commands : 5\nskipped commands : 0\nfiles : 1`)

	names, _ := filepath.Glob(dir + "/command_*_*_*_0.log")
	if len(names) != 1 {
		t.Fatalf("the files are %q", names)
	}
	content, _ := os.ReadFile(names[0])
	commands := regexp.MustCompile(`\d\d:\d\d:\d\d\.\d{6} 127\.0\.0\.1 `).ReplaceAllString(string(content), "")
	if commands != "cmdlog start\nset k 0 0 6\nget a%1B%0Db\nmn\ncmdlog stop\n" {
		t.Errorf("the log has %q", content)
	}
}

func TestLongQueries(t *testing.T) {
	_, c := startWith(t, asArcus)
	perform(c, strings.Repeat("lop insert l -1 1 create 0 0 0|v|", 50)+"lop get l 0..-1")
	expectMatch(t, proseOf(c, "lqdetect start 30"), `started`)
	perform(c, "lop get l 0..1|lop get l 0..-1|lop get l 0..-1|lop get l 0..39 delete")
	expectMatch(t, proseOf(c, "lqdetect stop"), `detection stopped`)
	perform(c, "lop get l 0..-1")
	const sample = `[\d:.]{15} 127\.0\.0\.1 <\d\d> lop get l `
	expectMatch(t, proseOf(c, "lqdetect show"), `^sop get : 0\n(.* : 0\n){4}lop get : 3\n`+sample+`0\.\.-1\n`+sample+`0\.\.39 delete\n(.* : 0\n){4}$`)
	expectMatch(t, proseOf(c, "lqdetect stats"), `threshold : 30\nlong queries : 3`)
}

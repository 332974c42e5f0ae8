package e2e

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/observe/report"
	"github.com/quiver-cache/quiver/internal/protocol/admin"
	"github.com/quiver-cache/quiver/internal/server"
	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/tests/servertest"
	"github.com/quiver-cache/quiver/internal/textconn/texttest"
)

var adminSeeds = []string{
	"sasl mech|version|ready|help|help admin|help scan|verbosity 3 noreply|quit|",
	"flush_all 5 noreply|flush_all|flush_prefix a 9|flush_prefix <null> noreply|",
	"stats|stats " + strings.Join(report.Groups(), "|stats ") + "|stats cachedump 0 0|stats hotkeys 3|",
	"stats detail on|get a:1|stats detail dump|stats prefixlist item a <null>|stats prefixlist operation|",
	"cache_memlimit 9|config memlimit 32|config maxconns 100|config max_list_size|config sticky_limit 1|",
	"scan key 0 count 9 match a*?\\* type B|scan prefix 0 match *|scrub|scrub stale|",
	"dump start key a keys|dump stop|dump start key ../outside|cmdlog start|get k|cmdlog stats|cmdlog stop|",
	"lqdetect start 1|bop get a:2 0..9|lqdetect show|lqdetect stats|lqdetect stop|",
	"lru_crawler metadump all|lru_crawler mgdump 1,2|lru_crawler crawl all|lru tune 1|slabs automove 1|",
	"refresh_certs|zkensemble get|zkensemble rejoin|drain|switchover|replicate 1 2 3|",
	"local|flush_all|", "snapshot dump|", "snapshot restore|junk", "watch fetchers mutations|get k|", "shutdown 5|shutdown graceful|",
	"lop insert l 0 1 create 0 0 0 pipe|v|stats|flush_all|",
}

// FuzzAdmin checks that no input makes a whole server panic, hang, leak, stop
// answering others, or write beside its dump folder. The server has no network address.
func FuzzAdmin(f *testing.F) {
	for _, seed := range adminSeeds {
		f.Add(strings.ReplaceAll(seed, "|", "\r\n"), true)
		f.Add(strings.ReplaceAll(seed, "|", "\r\n"), false)
	}
	f.Fuzz(func(t *testing.T, input string, arcus bool) {
		dir := t.TempDir()
		s := servertest.Start(t, func(cfg *config.Config, _ *server.Options) {
			cfg.Listeners = []config.Listener{{Network: "unix", Address: filepath.Join(dir, "s")}}
			cfg.DumpDir, cfg.AllowShutdown, cfg.TrackSizes = filepath.Join(dir, "dumps"), true, true
			must.Succeed(t, os.Mkdir(cfg.DumpDir, 0o700))
			if arcus {
				asArcus(cfg)
			}
		})
		other, c := texttest.Dial(t, s.Addr()), texttest.Dial(t, s.Addr())
		perform(other, "set k 0 0 1|v|set a:1 0 9 1|v|bop insert a:2 1 1 create 0 0 0|v")
		go func() {
			_, _ = io.WriteString(c, input) // The server may close first.
			c.CloseWrite()
		}()
		if _, err := io.Copy(io.Discard, c); os.IsTimeout(err) {
			t.Fatal("the server did not close after the end of the input")
		}
		other.Expect("mn", "MN")
		entries, _ := os.ReadDir(dir)
		if slices.ContainsFunc(entries, func(e os.DirEntry) bool { return e.Name() != "s" && e.Name() != "dumps" }) {
			t.Errorf("the folder has %v", entries)
		}
	})
}

func TestEveryAdminCommandHasAFuzzSeed(t *testing.T) {
	seeds := "|" + strings.Join(adminSeeds, "|")
	topics := new(admin.Admin).Verbs().Topics
	for _, topic := range topics[len(topics)-2:] {
		for _, verb := range topic.Verbs {
			if !strings.Contains(seeds, "|"+verb.Name+" ") && !strings.Contains(seeds, "|"+verb.Name+"|") {
				t.Errorf("%s has no seed", verb.Name)
			}
		}
	}
}

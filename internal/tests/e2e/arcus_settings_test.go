package e2e

import (
	"testing"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/config"
)

func TestArcusNamesOfStats(t *testing.T) {
	s, c := startWith(t, func(cfg *config.Config) {
		cfg.Dialect, cfg.MaxConnections, cfg.DetailOn = config.Arcus, 77, true
		cfg.Limits.MemoryBytes, cfg.Limits.StickyBytes = 8<<20, 1<<20
	})
	leaving := s.Dial()
	leaving.Send("quit\r\n")
	if n, err := leaving.Read(make([]byte, 1)); err == nil {
		t.Fatalf("quit was answered with %d bytes", n)
	}
	c.Send("set a:1 0 -1 1\r\nv\r\nset b:1 0 0 1\r\nv\r\n")
	c.Receive("STORED\r\nSTORED\r\n")
	expectStats(t, c, "", "limit_maxconns=77 reject_connections=0 cmd_auth=0 quit_connections=1 daemon_connections=0 stat_prefixes=2")
	expectStats(t, c, "", "engine_malloced="+statsOf(t, c, "slabs")["total_malloced"])
	expectStats(t, c, "items", "items:0:number=2 items:0:sticky=1")
	expectStats(t, c, "slabs", "memory_limit=8388608 0:mem_requested="+statsOf(t, c, "")["bytes"])
	expectStats(t, c, "settings", "auth_required_sasl=no keep_recent=40")
}

func TestAForcedOverflowActionBindsTheTreesOfItsPrefix(t *testing.T) {
	s, _ := startWith(t, func(cfg *config.Config) {
		cfg.Dialect, cfg.ForcedOverflow = config.Arcus, config.ForcedOverflow{Prefix: "feed:", Action: engine.LargestTrim}
	})
	s.Script(`
		=== at creation
		> bop create feed:a 0 0 5 error
		> bop insert feed:b 1 1 create 0 0 5
		> v
		> getattr feed:a overflowaction
		> getattr feed:b overflowaction
		< CREATED
		< CREATED_STORED
		< ATTR overflowaction=largest_trim
		< END
		< ATTR overflowaction=largest_trim
		< END

		=== when it is set
		> bop create feed:c 0 0 5
		> setattr feed:c overflowaction=head_trim
		> setattr feed:c overflowaction=error maxcount=7
		> getattr feed:c overflowaction maxcount
		< CREATED
		< ATTR_ERROR bad value
		< OK
		< ATTR overflowaction=largest_trim
		< ATTR maxcount=7
		< END

		=== other keys and types
		> bop create feeds:a 0 0 5 error
		> lop create feed:list 0 0 5
		> setattr feed:list overflowaction=error
		> getattr feeds:a overflowaction
		> getattr feed:list overflowaction
		< CREATED
		< CREATED
		< OK
		< ATTR overflowaction=error
		< END
		< ATTR overflowaction=error
		< END
	`)
}

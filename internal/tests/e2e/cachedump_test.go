package e2e

import (
	"slices"
	"testing"
	"time"

	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/server"
	"github.com/quiver-cache/quiver/internal/tests/servertest"
)

func TestCacheDumpOfClassZero(t *testing.T) {
	for dialect, want := range map[config.Dialect][]string{
		config.Memcached: nil,
		config.Arcus:     {"ITEM lasting [acctime=7, exptime=0]", "ITEM passing [acctime=7, exptime=67]"},
	} {
		s := servertest.Start(t, func(cfg *config.Config, _ *server.Options) { cfg.Dialect = dialect })
		s.Advance(7 * time.Second)
		c := s.Dial()
		c.Send("set lasting 0 0 1\r\nx\r\nset passing 0 60 1\r\nx\r\n")
		c.Receive("STORED\r\nSTORED\r\n")
		if got := slices.Sorted(slices.Values(c.Lines("stats cachedump 0 0"))); !slices.Equal(got, want) {
			t.Errorf("dialect %d: got %q, want %q", dialect, got, want)
		}
	}
}

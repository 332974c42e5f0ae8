package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/server"
	"github.com/quiver-cache/quiver/internal/tests/servertest"
)

// The keys take three times the memory, and are read in the order of their storing. The
// sample is chosen at random, so the bounds leave many standard deviations of room.
func TestTheEstimateFollowsTheCommands(t *testing.T) {
	const keys, batch = 24_000, 200
	value := strings.Repeat("v", 900)
	for name, c := range map[string]struct {
		store, between, read string
		helps                bool
	}{
		"items":       {"set k:%d 0 0 900 noreply", "", "mg k:%d q", true},
		"collections": {"lop insert k:%d 0 900 create 0 0 0 noreply", "", "lop get k:%d 5", true},
		"expiry":      {"set k:%d 0 2 900 noreply", "", "mg k:%d q", false},
		"touch":       {"set k:%d 0 0 900 noreply", "touch k:%d 2 noreply", "mg k:%d q", false},
		"flush":       {"set k:%d 0 0 900 noreply", "flush_all", "mg k:%d q", false},
		"prefix":      {"set k:%d 0 0 900 noreply", "flush_prefix k", "mg k:%d q", false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := servertest.Start(t, func(cfg *config.Config, _ *server.Options) { cfg.Limits.MemoryBytes = 8 << 20 })
			conn := s.Dial()
			each := func(format string) {
				for first := 0; first < keys; first += batch {
					var request strings.Builder
					for id := first; id < first+batch; id++ {
						fmt.Fprintf(&request, format, id)
					}
					for conn.Send(request.String() + "mn\r\n"); conn.Line() != "MN"; {
					}
				}
				s.Advance(3 * time.Second)
			}
			each(c.store + "\r\n" + value + "\r\n")
			if got := conn.Stats().Get("estimate_state"); got != "too_few_reads" {
				t.Errorf("the state is %q before any read", got)
			}
			if strings.Contains(c.between, "%d") {
				each(c.between + "\r\n")
			} else if c.between != "" {
				conn.Ask(c.between)
			}
			each(c.read + "\r\n")
			stats := conn.Stats()
			gain := stats.Number("estimate_hit_ratio_800") - stats.Number("estimate_hit_ratio_100")
			if stats.Get("estimate_state") != "ready" || c.helps && gain < 0.4 || !c.helps && gain > 0.05 {
				t.Errorf("the state is %q, and the gain %.2f", stats.Get("estimate_state"), gain)
			}
			conn.Ask("stats reset")
			if got := conn.Stats().Get("estimate_state"); got != "too_few_reads" {
				t.Errorf("the state is %q after a reset", got)
			}
		})
	}
}

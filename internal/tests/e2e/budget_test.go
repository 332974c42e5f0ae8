package e2e

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/observe/stats"
	"github.com/quiver-cache/quiver/internal/server"
	"github.com/quiver-cache/quiver/internal/tests/servertest"
	"github.com/quiver-cache/quiver/internal/tests/wait"
	"github.com/quiver-cache/quiver/internal/textconn/texttest"
	"github.com/quiver-cache/quiver/internal/wire"
)

func startWithBudget(t *testing.T, bytes int64) *servertest.Server {
	return servertest.Start(t, func(cfg *config.Config, _ *server.Options) { cfg.Workers, cfg.BufferBytes = 1, bytes })
}

// shortNames returns distinct names, of which 5,000 fit a buffer that is always granted.
func shortNames(count int) []string {
	names := make([]string, count)
	for i := range names {
		names[i] = strconv.FormatInt(int64(i), 36)
	}
	return names
}

func TestTheStateOfACommandCountsAgainstTheBudget(t *testing.T) {
	for name, test := range map[string]struct {
		// The request is short, and has a reply beyond what the sockets hold.
		setup, request, first string
		budget                int64
	}{
		"smget":   {"bop insert 0 %d 16000 create 0 noreply", withNames("bop smget %s 0..9999 2000 unique", shortNames(5000)), "ELEMENTS 2000", 1500 << 10},
		"mop get": {"mop insert 0 %d 16000 create 0 noreply", withNames("mop get 0 %s", strings.Fields(strings.Repeat("1 ", 5000))), "VALUE 0 5000", 300 << 10},
	} {
		t.Run(name, func(t *testing.T) {
			s := startWithBudget(t, test.budget)
			slow, other, value := s.Dial(), s.Dial(), strings.Repeat("v", 16000)
			for i := range 2000 {
				slow.Send(fmt.Sprintf(test.setup+"\r\n%s\r\n", i, value))
			}
			slow.Send(test.request)
			slow.Receive(test.first + "\r\n")
			other.Send(test.request)
			wait.Until(t, "the second request waits", func() bool { return s.Counter(stats.MemoryWaits) > 0 })
			wait.Until(t, "the stalled client is closed", func() bool {
				s.Advance(time.Second / 4)
				return s.Counter(stats.StallKicks) == 1
			})
			other.Receive(test.first + "\r\n")
			other.Close()
			wait.Until(t, "the budget is given back", func() bool { return s.Buffers.ExtraBytes() == 0 })
		})
	}
}

func TestASmallSmgetNeedsNoBudgetEvenAfterALargeOne(t *testing.T) {
	const budget = 1 << 20
	s := startWithBudget(t, budget)
	c := s.Dial()
	c.Send(withNames("bop smget %s 0..9 2000 unique", shortNames(1)))
	want := barsToLines("ELEMENTS 0|MISSED_KEYS 1|0 NOT_FOUND|TRIMMED_KEYS 0|END|")
	c.Receive(want)

	other := wire.NewPool(s.Buffers)
	if !other.Reserve(budget) {
		t.Fatal("the budget is not free")
	}
	defer other.Unreserve(budget)
	c.Send(withNames("bop smget %s 0..9 20 unique", shortNames(1)))
	c.Receive(want)
	c.Send(withNames("bop smget %s 0..9 2000 unique", shortNames(1)))
	c.Receive("SERVER_ERROR out of memory\r\n")
}

func TestAListingOfLongKeysHoldsFewAtATime(t *testing.T) {
	const keys = 400
	s := servertest.Start(t, func(cfg *config.Config, _ *server.Options) { cfg.Dialect, cfg.BufferBytes = config.Arcus, 1 })
	c := s.Dial()
	for i := range keys {
		c.Send(fmt.Sprintf("set %016000d 0 0 0 noreply\r\n\r\n", i))
	}
	listed, pages := scanAll(c)
	if listed != keys || listed/pages > 4 {
		t.Errorf("%d keys on %d pages", listed, pages)
	}
	if reply := c.Ask("snapshot dump"); reply != "SERVER_ERROR out of memory" {
		t.Errorf("a dump without a budget: %s", reply)
	}
}

func scanAll(c *texttest.Conn) (listed, pages int) {
	for cursor := ""; cursor != "0"; pages++ {
		page := c.Lines("scan key 0" + cursor + " count 2000")
		listed, cursor = listed+len(page)-1, strings.Fields(page[0])[2]
	}
	return listed, pages
}

func TestAScanWithoutBudgetHasShorterPages(t *testing.T) {
	const keys = 1000
	for budget, whole := range map[int64]bool{1: false, 1 << 20: true} {
		c := startWithBudget(t, budget).Dial()
		for i := range keys {
			c.Send(fmt.Sprintf("set %0200d 0 0 0 noreply\r\n\r\n", i))
		}
		if listed, pages := scanAll(c); listed != keys || (pages == 1) != whole {
			t.Errorf("with a budget of %d: %d keys on %d pages", budget, listed, pages)
		}
	}
}

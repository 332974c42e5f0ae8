//go:build !race

package statemachine

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/observe/stats"
)

func (c *crowd) wantStored(uploads []*fakeSocket) {
	c.Helper()
	for i, s := range uploads {
		if string(s.output) != "STORED\r\n" {
			c.Fatalf("upload %d got %q", i, s.output)
		}
	}
}

// storeWithin stores a value in perfect weather, which must take no longer than limit.
func (c *crowd) storeWithin(limit time.Duration, key string, size int) {
	c.Helper()
	s := c.join(storeOf(key, size), weather{})
	c.finish(limit, s)
	c.wantStored([]*fakeSocket{s})
}

func TestReadersThatMoveCannotPinOutHotItems(t *testing.T) {
	simulateCrowd(t, nil, func(c *crowd) {
		c.store("hot", 200, 100)
		for i := range 160 {
			key := fmt.Sprint("k", i)
			c.storeWithin(slowReplyTime+200*time.Millisecond, key, stalledValueBytes)
			if i < 80 { // Later writes make the pinned values old.
				c.join("get "+key+"\r\n", weather{departure: always(200)})
			}
			if hits := strings.Count(c.ask(getOf("hot", 200, 200)), "VALUE"); hits < 180 {
				c.Fatalf("%d of 200 hot items are left after %d stores", hits, i+1)
			}
		}
		if closed := c.count(stats.StallKicks); closed == 0 || closed > 58 {
			c.Errorf("%d of 80 readers were closed", closed)
		}
	})
}

func TestSlowUploadsDoNotDelayAFastOne(t *testing.T) {
	for name, test := range map[string]struct {
		count, size, fastSize int
		full                  bool
	}{
		"many in an empty cache":      {45, 250_000, 50_000, false},
		"a few large ones":            {3, 4_000_000, 2_500_000, false},
		"twice as much as cache size": {130, 250_000, 100_000, true},
	} {
		t.Run(name, func(t *testing.T) {
			simulateCrowd(t, func(cfg *config.Config) { cfg.Limits.MaxItemBytes = 4 * mib }, func(c *crowd) {
				if test.full {
					c.fill()
				}
				for i := range test.count {
					c.join(storeOf(fmt.Sprint("up", i), test.size), weather{arrival: always(200)})
				}
				for range 4 {
					c.wait(time.Second)
					c.storeWithin(100*time.Millisecond, "fast", test.fastSize)
				}
				c.wantKicks(0, 0)
			})
		})
	}
}

func TestAWaitBehindOtherUploadsEnds(t *testing.T) {
	simulateCrowd(t, func(cfg *config.Config) { cfg.Limits.MaxItemBytes = 8 * mib }, func(c *crowd) {
		c.fill()
		for i := range 2 {
			c.join(storeOf(fmt.Sprint("up", i), 6*mib), weather{arrival: always(1000)})
		}
		c.wait(time.Second)
		s := c.join(storeOf("late", 6*mib)+"mn\r\n", weather{})
		c.finish(maxMemoryWait+time.Second, s)
		if string(s.output) != "SERVER_ERROR out of memory storing object\r\nMN\r\n" {
			c.Errorf("got %q", s.output)
		}
	})
}

func TestSteadyReadersStayInAFullCacheThatTakesWrites(t *testing.T) {
	simulateCrowd(t, nil, func(c *crowd) {
		c.fill()
		c.store("big", 5, 900*kib)
		for i := range 5 {
			c.join(fmt.Sprint("get big", i, "\r\n"), weather{departure: inBursts(256*kib, 8*time.Second)})
		}
		for i := range 400 {
			c.store(fmt.Sprint("new", i, "-"), 1, 70*kib)
			c.wait(40 * time.Millisecond)
		}
		c.wantKicks(0, 0)
	})
}

func TestUploadsMayPauseWhileOthersWrite(t *testing.T) {
	simulateCrowd(t, nil, func(c *crowd) {
		c.fill()
		var uploads []*fakeSocket
		for i := range 40 {
			uploads = append(uploads, c.join(storeOf(fmt.Sprint("up", i), 250_000), weather{arrival: stopsAfter(200_000)}))
		}
		for i := range 30 {
			c.storeWithin(50*time.Millisecond, fmt.Sprint("new", i), 70*kib)
			c.wait(40 * time.Millisecond)
		}
		for _, s := range uploads {
			s.arrival = always(2000)
		}
		c.finish(time.Second, uploads...)
		c.wantStored(uploads)
	})
}

func TestAPipelineThatIsReadSlowlyIsHeldBack(t *testing.T) {
	const budget = 16 * mib
	simulateCrowd(t, func(cfg *config.Config) { cfg.BufferBytes = budget }, func(c *crowd) {
		c.storeForBlockingGets()
		command := "get " + strings.Repeat("k", 98) + "0\r\n"
		c.join(strings.Repeat(command, 20*mib/len(command)), weather{departure: inBursts(100*kib, 5*time.Second)})
		c.wait(12 * time.Second)
		if held := c.worlds[0].buffers.Budget().ExtraBytes(); held > budget/4*3 {
			c.Errorf("%d bytes were read ahead", held)
		}
		s, keys := c.blockingGet(2 * mib)
		c.finish(time.Second, s)
		c.wantValues(s, keys)
		c.wantKicks(0, 0)
	})
}

func TestAPipelineThatIsNeverReadIsClosed(t *testing.T) {
	simulateCrowd(t, nil, func(c *crowd) {
		s := c.join(strings.Repeat("get k\r\n", mib/2), weather{writesFirst: true})
		c.wait(blockedTime - time.Second)
		c.wantKicks(0, 0)
		c.finish(urgentStallTime+2*time.Second, s)
		c.wantKicks(0, 1)
	})
}

func TestWithoutEvictionARefusalClosesNoReader(t *testing.T) {
	simulateCrowd(t, func(cfg *config.Config) { cfg.NoEviction = true }, func(c *crowd) {
		for i := range 30 {
			stallers["get"](c, fmt.Sprint("k", i, "-"))
		}
		c.wait(stallTime + time.Second)
		refused := false
		for i := 0; i < 100 && !refused; i++ {
			s := c.join(storeOf(fmt.Sprint("new", i), 200*kib), weather{})
			c.finish(100*time.Millisecond, s)
			refused = strings.HasPrefix(string(s.output), "SERVER_ERROR out of memory")
		}
		if !refused {
			c.Error("no store was refused")
		}
		c.wantKicks(0, 0)
	})
}

func TestItemsThatWereReadOnceDoNotPushOutHotOnes(t *testing.T) {
	simulateCrowd(t, nil, func(c *crowd) {
		c.store("hot", 200, 100)
		for i := range 100 {
			key := fmt.Sprint("once", i, "-")
			c.store(key, 1, stalledValueBytes)
			c.ask("get " + key + "0\r\n")
			if hits := strings.Count(c.ask(getOf("hot", 200, 200)), "VALUE"); hits < 180 {
				c.Fatalf("%d of 200 hot items are left after %d stores", hits, i+1)
			}
		}
	})
}

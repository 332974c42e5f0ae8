//go:build !race

package statemachine

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/observe/stats"
)

const (
	stalledValueBytes = 250 * kib
	readsAhead        = "get with more behind it"
)

// stallers each leave a peer stalled on a new value of stalledValueBytes.
var stallers = map[string]func(c *crowd, key string) *fakeSocket{
	"get": func(c *crowd, key string) *fakeSocket {
		c.store(key, 1, stalledValueBytes)
		return c.join("get "+key+"0\r\n", weather{departure: stopsAfter(20 * kib)})
	},
	"get that trickles": func(c *crowd, key string) *fakeSocket {
		c.store(key, 1, stalledValueBytes)
		return c.join("get "+key+"0\r\n", weather{departure: always(1)})
	},
	readsAhead: func(c *crowd, key string) *fakeSocket {
		c.store(key, 1, stalledValueBytes)
		return c.join(strings.Repeat("get "+key+"0\r\n", 20_000), weather{departure: always(0)})
	},
	"bop get": func(c *crowd, key string) *fakeSocket {
		c.buildTree(key, stalledValueBytes/(10*kib), 10*kib)
		return c.join("bop get "+key+" 0..999\r\n", weather{departure: always(0)})
	},
	"bop mget": func(c *crowd, key string) *fakeSocket {
		c.buildTree(key, stalledValueBytes/(10*kib), 10*kib)
		return c.join(fmt.Sprintf("bop mget %d 1 0..999 50\r\n%s\r\n", len(key), key), weather{departure: always(0)})
	},
	"bop smget": func(c *crowd, key string) *fakeSocket {
		c.buildTree(key, stalledValueBytes/(10*kib), 10*kib)
		return c.join(fmt.Sprintf("bop smget %d 1 0..999 50 unique\r\n%s\r\n", len(key), key), weather{departure: always(0)})
	},
	"upload": func(c *crowd, key string) *fakeSocket {
		return c.join(storeOf(key, stalledValueBytes+20*kib), weather{arrival: stopsAfter(stalledValueBytes)})
	},
	"upload that trickles": func(c *crowd, key string) *fakeSocket {
		most := stopsAfter(stalledValueBytes)
		return c.join(storeOf(key, stalledValueBytes+20*kib), weather{arrival: func() int { return most() + 1 }})
	},
}

func TestStalledClientsGoInOrderAndHotItemsStay(t *testing.T) {
	const hotItems = 200
	for name, stall := range stallers {
		t.Run(name, func(t *testing.T) {
			simulateCrowd(t, nil, func(c *crowd) {
				c.fill()
				c.store("hot", hotItems, 100)
				var stalled []*fakeSocket
				for i := range 100 {
					stalled = append(stalled, stall(c, fmt.Sprint("k", i, "-")))
					hits := strings.Count(c.ask(getOf("hot", hotItems, hotItems)), "VALUE")
					if hits < hotItems*9/10 {
						c.Fatalf("%d of %d hot items are left beside %d stalled clients", hits, hotItems, i+1)
					}
					c.wait(20 * time.Millisecond)
				}
				c.wait(maxMemoryWait + stallTime)
				for i := range 80 {
					c.store(fmt.Sprint("new", i, "-"), 2, 50*kib)
					c.wait(20 * time.Millisecond)
				}
				if memory := c.worlds[0].engine.Memory(); memory.Pinned > memory.Limit/5 || memory.Pinned < memory.Limit/8 {
					c.Errorf("%d bytes of %d are pinned, want about a sixth", memory.Pinned, memory.Limit)
				}
				// Input that is read ahead or waits its turn is progress, and the server decides when that happens.
				first := slices.IndexFunc(stalled, func(s *fakeSocket) bool { return !s.closed })
				gone := len(slices.DeleteFunc(stalled, func(s *fakeSocket) bool { return !s.closed }))
				if first != gone && name != readsAhead && !strings.HasPrefix(name, "upload") {
					c.Errorf("client %d stayed while %d were closed", first, gone)
				}
				c.wantKicks(gone, 0)
				if logged := strings.Count(c.log.String(), "while holding"); logged != gone {
					c.Errorf("%d of %d closes were logged", logged, gone)
				}
			})
		})
	}
}

func TestNobodyIsClosedWhileMemoryIsPlentiful(t *testing.T) {
	simulateCrowd(t, nil, func(c *crowd) {
		for i := range 3 {
			for name, stall := range stallers {
				stall(c, fmt.Sprint(strings.ReplaceAll(name, " ", "-"), i, "-"))
			}
		}
		for range 10 {
			c.store("other", 2, 100*kib)
			c.wait(time.Second)
		}
		c.wantKicks(0, 0)
	})
}

func TestAFewStalledClientsStayInAFullCache(t *testing.T) {
	simulateCrowd(t, nil, func(c *crowd) {
		for i := range 5 {
			stallers["get"](c, fmt.Sprint("k", i, "-"))
		}
		c.wait(stallTime)
		c.fill()
		c.wait(3 * time.Second)
		c.wantKicks(0, 0)
	})
}

func TestSlowClientsOutlastStalledOnes(t *testing.T) {
	simulateCrowd(t, nil, func(c *crowd) {
		c.fill()
		c.store("big", 1, 500*kib)
		want := c.ask("get big0\r\n")
		readers := []*fakeSocket{
			c.join("get big0\r\n", weather{departure: always(400)}),
			c.join("get big0\r\n", weather{departure: inBursts(64*kib, 600*time.Millisecond)}),
		}
		writer := c.join(storeOf("slow", 500*kib), weather{arrival: always(400)})
		c.wait(time.Second)
		for i := range 120 {
			stallers["get"](c, fmt.Sprint("k", i, "-"))
			c.wait(20 * time.Millisecond)
		}
		c.finish(10*time.Second, readers[0], readers[1], writer)
		for i, s := range readers {
			if string(s.output) != want {
				c.Errorf("reader %d got %d of %d bytes", i, len(s.output), len(want))
			}
		}
		if string(writer.output) != "STORED\r\n" || c.count(stats.StallKicks) < 50 {
			c.Errorf("the upload got %q, and %d stalled clients were closed", writer.output, c.count(stats.StallKicks))
		}
	})
}

func TestWritesWaitOutReadersThatPinNearlyAllAtOnce(t *testing.T) {
	simulateCrowd(t, nil, func(c *crowd) {
		c.store("big", 58, stalledValueBytes)
		c.store("hot", 200, 100)
		for i := range 58 {
			c.join(fmt.Sprint("get big", i, "\r\n"), weather{departure: always(0)})
		}
		c.tick()
		for i := range 10 {
			if hits := strings.Count(c.ask(getOf("hot", 200, 200)), "VALUE"); hits < 180 {
				c.Fatalf("%d of 200 hot items are left", hits)
			}
			c.store(fmt.Sprint("new", i, "-"), 30, 10*kib)
		}
		if c.count(stats.StallKicks) == 0 {
			c.Error("no reader was closed")
		}
	})
}

func TestAStalledDumpOrRestoreIsClosed(t *testing.T) {
	large := func(cfg *config.Config) { cfg.Limits.MaxItemBytes = 4 * mib }
	for _, restoring := range []bool{false, true} {
		t.Run(fmt.Sprint("restoring=", restoring), func(t *testing.T) {
			simulateCrowd(t, large, func(c *crowd) {
				c.store("big", 1, 3800*kib)
				var s *fakeSocket
				if restoring {
					dump := strings.TrimPrefix(c.ask("snapshot dump\r\n"), "OK\r\n")
					s = c.join("snapshot restore\r\n"+dump, weather{arrival: stopsAfter(3600 * kib)})
				} else {
					s = c.join("snapshot dump\r\n", weather{departure: stopsAfter(100 * kib)})
				}
				c.wait(stallTime + time.Second)
				c.wantKicks(0, 0)
				c.fill()
				c.finish(2*time.Second, s)
				c.wantKicks(1, 0)
			})
		})
	}
}

func TestConcurrentUploadsAllSucceed(t *testing.T) {
	for name, test := range map[string]struct {
		count, size int
		full        bool
	}{
		"that fit an empty cache":    {40, 250_000, false},
		"that fit a full cache":      {40, 250_000, true},
		"of twice the cache":         {130, 250_000, true},
		"of five times the cache":    {330, 250_000, false},
		"of nearly half of it, each": {5, 6 * mib, true},
	} {
		t.Run(name, func(t *testing.T) {
			simulateCrowd(t, func(cfg *config.Config) { cfg.Limits.MaxItemBytes = 8 * mib }, func(c *crowd) {
				if test.full {
					c.fill()
				}
				var uploads []*fakeSocket
				for i := range test.count {
					arrival := func() int { return c.random.IntN(test.size / 20) }
					uploads = append(uploads, c.join(storeOf(fmt.Sprint("up", i), test.size), weather{arrival: arrival}))
				}
				c.wait(100 * time.Millisecond)
				c.store("small", 10, 100)
				c.finish(10*time.Second, uploads...)
				for i, s := range uploads {
					if string(s.output) != "STORED\r\n" {
						c.Fatalf("upload %d got %q", i, s.output)
					}
				}
			})
		})
	}
}

func TestStalledUploadsBlockNobodyForLong(t *testing.T) {
	for _, noEviction := range []bool{false, true} {
		t.Run(fmt.Sprint("noEviction=", noEviction), func(t *testing.T) {
			simulateCrowd(t, func(cfg *config.Config) { cfg.NoEviction = noEviction }, func(c *crowd) {
				for i := range 200 {
					c.join(storeOf(fmt.Sprint("up", i), 125_000), weather{arrival: stopsAfter(75_000 + c.random.IntN(49_000))})
				}
				c.wait(100 * time.Millisecond)
				for _, size := range []int{100, 20_000, 200_000} {
					c.store(fmt.Sprint("s", size, "-"), 5, size)
				}
			})
		})
	}
}

// shortHandle has no memory while more than limit bytes are pinned.
type shortHandle struct {
	engine.Handle
	store engine.Engine
	limit int64
}

func (h *shortHandle) Allocate(req *engine.Request, size int, draft *engine.Draft) engine.Status {
	if h.store.Memory().Pinned > h.limit {
		return engine.NoMemory
	}
	return h.Handle.Allocate(req, size, draft)
}

func (h *shortHandle) Put(req *engine.Request, value []byte, item *engine.Item) engine.Status {
	if h.store.Memory().Pinned > h.limit {
		return engine.NoMemory
	}
	return h.Handle.Put(req, value, item)
}

func (h *shortHandle) AllocateElement(key []byte, size int, draft *engine.Draft) engine.Status {
	if h.store.Memory().Pinned > h.limit {
		return engine.NoMemory
	}
	return h.Handle.AllocateElement(key, size, draft)
}

func (c *crowd) refuseAllocationsAbove(pinned int64) {
	for _, w := range c.worlds {
		w.faults.Handle = &shortHandle{w.faults.Handle, w.engine, pinned}
	}
}

func TestANoMemoryThatAStalledClientCausesIsWaitedOut(t *testing.T) {
	for request, want := range map[string]string{
		"set k 5 0 2\r\nab\r\nget k\r\n":                         "STORED\r\nVALUE k 5 2\r\nab\r\nEND\r\n",
		"set k 0 0 0\r\n\r\nget k\r\n":                           "STORED\r\nVALUE k 0 0\r\n\r\nEND\r\n",
		"ms k 2 k\r\nab\r\n":                                     "HD kk\r\n",
		"lop insert l 0 2 create 0 0 0\r\nab\r\nlop get l 0\r\n": "CREATED_STORED\r\nVALUE 0 1\r\n2 ab\r\nEND\r\n",
	} {
		t.Run(request[:9], func(t *testing.T) {
			simulateCrowd(t, nil, func(c *crowd) {
				for i := range 10 {
					stallers["get"](c, fmt.Sprint("k", i, "-"))
				}
				c.tick()
				c.refuseAllocationsAbove(1500 * kib)
				if got := c.ask(request); got != want {
					c.Errorf("got %q", got)
				}
				if closed := c.count(stats.StallKicks); closed < 3 || closed > 6 || c.count(stats.StoreNoMemory) != 0 {
					c.Errorf("%d clients were closed, and %d stores refused", closed, c.count(stats.StoreNoMemory))
				}
			})
		})
	}
}

func TestAWaitForMemoryEnds(t *testing.T) {
	simulateCrowd(t, nil, func(c *crowd) {
		c.store("k", 1, 100)
		c.store("big", 1, 900*kib)
		c.join("get big0\r\n", weather{departure: always(300)})
		c.tick()
		c.refuseAllocationsAbove(0)
		s := c.join("set k0 0 0 9\r\nflush_all\r\nget k0\r\nmg big0\r\n", weather{})
		c.finish(maxMemoryWait+time.Second, s)
		if string(s.output) != "SERVER_ERROR out of memory storing object\r\nEND\r\nHD\r\n" {
			c.Errorf("got %q", s.output)
		}
		c.wantKicks(0, 0)
	})
}

// blockingGet joins a peer that writes a get of so many bytes before it reads, and returns its number of keys.
func (c *crowd) blockingGet(bytes int) (*fakeSocket, int) {
	stem := strings.Repeat("k", 98)
	arrival := func() int { return c.random.IntN(200 * kib) }
	return c.join(getOf(stem, bytes/100, 10), weather{writesFirst: true, arrival: arrival}), bytes / 100
}

func (c *crowd) storeForBlockingGets() { c.store(strings.Repeat("k", 98), 10, 10) }

func (c *crowd) wantValues(s *fakeSocket, keys int) {
	c.Helper()
	if got := bytes.Count(s.output, []byte("VALUE ")); got != keys || !bytes.HasSuffix(s.output, []byte("END\r\n")) {
		c.Errorf("%d of %d values came", got, keys)
	}
}

func TestBlockingMultiGetsTakeTheBudgetInTurn(t *testing.T) {
	simulateCrowd(t, nil, func(c *crowd) {
		c.storeForBlockingGets()
		keys := map[*fakeSocket]int{}
		for range 16 {
			s, n := c.blockingGet(200*kib + c.random.IntN(1500*kib))
			keys[s] = n
		}
		for ticks := 0; len(c.peers) > 0 && ticks < 2000; ticks++ {
			c.tick()
			if available := c.worlds[0].buffers.Budget().Available(); available < 0 {
				c.Fatalf("the budget is overdrawn by %d bytes", -available)
			}
		}
		for s, n := range keys {
			c.wantValues(s, n)
		}
		c.wantKicks(0, 0)
	})
}

func TestABlockingClientMayTakeAllTheBudget(t *testing.T) {
	simulateCrowd(t, func(cfg *config.Config) { cfg.BufferBytes = 6 * mib }, func(c *crowd) {
		c.storeForBlockingGets()
		s, keys := c.blockingGet(6*mib - 64*kib)
		c.finish(time.Second, s)
		c.wantValues(s, keys)

		const commands = 5 * mib / 100
		s = c.join(strings.Repeat("get "+strings.Repeat("k", 98)+"0\r\n", commands), weather{writesFirst: true})
		c.finish(5*time.Second, s)
		c.wantValues(s, commands)
	})
}

func TestAGetThatNeedsMoreThanTheBudgetIsClosed(t *testing.T) {
	simulateCrowd(t, nil, func(c *crowd) {
		c.storeForBlockingGets()
		before, keysBefore := c.blockingGet(mib)
		huge, _ := c.blockingGet(3 * mib)
		c.wait(200 * time.Millisecond)
		after, keysAfter := c.blockingGet(mib)
		c.finish(urgentStallTime+2*time.Second, before, huge, after)
		c.wantValues(before, keysBefore)
		c.wantValues(after, keysAfter)
		c.wantKicks(0, 1)
		if !strings.Contains(c.log.String(), "read_buf_mem_limit") {
			c.Errorf("the log has %q", &c.log)
		}
	})
}

func TestAStalledHolderOfBuffersGoesOnlyWhenOthersWait(t *testing.T) {
	names := strings.TrimSpace(strings.Repeat(strings.Repeat("k", 98)+"0 ", 5000))
	for name, request := range map[string]string{
		"get":  "get " + strings.Repeat(names+" ", 2) + "\r\n",
		"mget": fmt.Sprintf("mget %d 5000\r\n%s\r\n", len(names), names),
	} {
		t.Run(name, func(t *testing.T) {
			simulateCrowd(t, nil, func(c *crowd) {
				c.storeForBlockingGets()
				dead := c.join(getOf(strings.Repeat("k", 98), 30_000, 10), weather{writesFirst: true, arrival: stopsAfter(1800 * kib)})
				c.wait(5 * time.Second)
				c.wantKicks(0, 0)
				s := c.join(request, weather{writesFirst: true})
				c.finish(time.Second, s, dead)
				c.wantValues(s, strings.Count(request, "k0"))
				c.wantKicks(1, 0)
			})
		})
	}
}

func TestStalledSelectionsStayWithinTheBudget(t *testing.T) {
	const budget, elements = 256 * kib, 6500
	simulateCrowd(t, func(cfg *config.Config) { cfg.BufferBytes = budget }, func(c *crowd) {
		c.buildTree("t", elements, 600)
		c.buildTree("small", 10, 10)
		buffers, store := c.worlds[0].buffers.Budget(), c.worlds[0].engine
		for range 40 {
			c.join("bop get t 0..99999\r\n", weather{departure: always(0)})
		}
		c.wait(100 * time.Millisecond)
		if held, pins := buffers.ExtraBytes(), store.Stats().Pins; held < budget/2 || held > budget+64*kib || pins >= 40 {
			c.Errorf("%d selections take %d bytes of the budget", pins, held)
		}
		small := c.join("bop get small 0..99\r\nbop get t 0..99999 10\r\n", weather{})
		c.finish(50*time.Millisecond, small)
		c.wantKicks(0, 0)
		for _, s := range c.peers {
			if s.conn.need == needBuffers {
				s.departure = nil
			}
		}
		s := c.join("bop get t 0..99999\r\n", weather{})
		c.finish(urgentStallTime+2*time.Second, s)
		if lines := bytes.Count(s.output, []byte("\n")); lines != elements+2 || c.count(stats.StallKicks) == 0 {
			c.Errorf("%d lines came, after %d closes", lines, c.count(stats.StallKicks))
		}
	})
}

func TestAWorkerThatMissedTheAlarmIsAskedAgain(t *testing.T) {
	simulateCrowd(t, nil, func(c *crowd) {
		c.storeForBlockingGets()
		huge, _ := c.blockingGet(3 * mib)
		c.wait(500 * time.Millisecond)
		if huge.conn.need != needReadAheadBuffers {
			c.Fatalf("the get has need %d", huge.conn.need)
		}
		for _, w := range c.worlds {
			w.drainQueue()
			w.surveying, w.arbiter.reports[w.index] = false, nil
		}
		c.finish(urgentStallTime+time.Second, huge)
		c.wantKicks(0, 1)
	})
}

func TestUploadsThatPauseTogetherStayWhileNobodyElseWrites(t *testing.T) {
	simulateCrowd(t, nil, func(c *crowd) {
		c.fill()
		var uploads []*fakeSocket
		for i := range 40 {
			uploads = append(uploads, c.join(storeOf(fmt.Sprint("up", i), 250_000), weather{arrival: stopsAfter(230_000)}))
		}
		c.wait(time.Second)
		for _, s := range uploads {
			s.arrival = always(2000)
		}
		c.finish(time.Second, uploads...)
		c.wantKicks(0, 0)
	})
}

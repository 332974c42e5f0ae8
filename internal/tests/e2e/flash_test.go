package e2e

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/cache/flash/flashtest"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/observe/stats"
	"github.com/quiver-cache/quiver/internal/server"
	"github.com/quiver-cache/quiver/internal/snapshot"
	"github.com/quiver-cache/quiver/internal/tests/binarytest"
	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/internal/tests/servertest"
	"github.com/quiver-cache/quiver/internal/tests/wait"
	"github.com/quiver-cache/quiver/internal/textconn/texttest"
)

// flashServer has one worker, and moves every idle value.
type flashServer struct {
	*servertest.Server
	t    *testing.T
	disk *flashtest.Disk
}

func startFlash(t *testing.T) flashServer {
	t.Parallel()
	disk := flashtest.NewDisk(flashtest.Faults{}, 1)
	return flashServer{servertest.Start(t, func(cfg *config.Config, opts *server.Options) {
		servertest.UseFlash(cfg, opts, disk, 64<<20)
		cfg.Workers, cfg.Flash.IdleSeconds, cfg.Flash.RestoreRate = 1, 0, 0
	}), t, disk}
}

func flashValue(n, size int) string { return strings.Repeat(fmt.Sprintf("%07d,", n), size/8+1)[:size] }

func flashHit(n, size int) string {
	return fmt.Sprintf("VALUE k%d 0 %d\r\n%s\r\n", n, size, flashValue(n, size))
}

func expectAll(c *texttest.Conn, request, reply string) {
	c.Send(request)
	c.Receive(reply)
}

func setFlashValues(c *texttest.Conn, first, end, size int) {
	for n := first; n < end; n++ {
		c.Send(fmt.Sprintf("set k%d 0 0 %d noreply\r\n%s\r\n", n, size, flashValue(n, size)))
	}
	expectAll(c, "mn\r\n", "MN\r\n")
}

// fill returns once so many keys have their values on flash.
func (s flashServer) fill(count, size int) *texttest.Conn {
	c := s.Dial()
	setFlashValues(c, 0, count, size)
	wait.Until(s.t, "the values have moved", func() bool { return s.Cache.Flash().Stats().Items == int64(count) })
	return c
}

func (s flashServer) awaitReads(count int64) {
	s.t.Helper()
	wait.Until(s.t, fmt.Sprint(count, " reads are out"), func() bool { return s.Cache.Flash().Stats().ReadsOut == count })
}

// hangReads ends with the test, if not before.
func (s flashServer) hangReads() (release func()) {
	release = s.disk.HangReads()
	s.t.Cleanup(release)
	return release
}

// flashText and flashBinary add the commands and the sizes that a flash tier has to do with.
func (s script) flashValue() string {
	return flashValue(s.IntN(1e6), 65+s.IntN(1<<(1+s.IntN(16))))
}

func (s script) flashText() string {
	key, value := s.key("k"), s.flashValue()
	switch s.IntN(8) {
	case 0:
		return fmt.Sprintf("%s %s 1 %s %d%s\r\n%s\r\n", s.oneOf("set", "add", "append", "prepend"), key, s.oneOf("0", "9"), len(value), s.oneOf("", " noreply"), value)
	case 1:
		return fmt.Sprintf("ms %s %d k s %s\r\n%s\r\n", key, len(value), s.oneOf("MS", "MA", "MP q", "MA N50"), value)
	case 2:
		return "mg " + key + s.oneOf(" v h s f t", " s h", " v T70 t", " v u", " v R30 N9") + "\r\n"
	case 3:
		return s.oneOf("md "+key+" I T30", "md "+key+" x", "incr "+key+" 1", "touch "+key+" 40", "getattr "+key, "get "+key, "get "+key) + "\r\n"
	}
	return s.text()
}

func (s script) flashBinary() string {
	const appendOpcode, gatOpcode = 0x0e, 0x1d
	switch key := s.key("k"); s.IntN(6) {
	case 0:
		return binarytest.Store(binarytest.Set, key, s.flashValue()).Request()
	case 1:
		return binarytest.Packet{Opcode: appendOpcode, Key: key, Value: s.flashValue()}.Request()
	case 2:
		return binarytest.Packet{Opcode: gatOpcode, Key: key, Extras: "\x00\x00\x00\x50"}.Request()
	}
	return s.binary()
}

func TestServersWithFlashAnswerAsOneWithoutDoes(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			configure := func(cfg *config.Config, _ *server.Options) {
				cfg.Dialect, cfg.NoCAS, cfg.Limits.MaxItemBytes = []config.Dialect{config.Memcached, config.Arcus}[seed%2], true, 400_000
			}
			plain := servertest.Start(t, configure)
			nodes := servertest.StartCluster(t, 1+int(seed/2)*2, func(cfg *config.Config, opts *server.Options) {
				configure(cfg, opts)
				servertest.UseRestlessFlash(cfg, opts, flashtest.NewDisk(flashtest.Faults{Uncached: 2, Slow: 50}, seed), 8<<20)
			})
			hits := func() (sum int64) {
				for _, node := range nodes {
					sum += node.Cache.Flash().Stats().Hits
				}
				return sum
			}
			s := script{rand.New(rand.NewPCG(seed, 0))}
			for round := 0; round < 40 || hits() < 300; round++ {
				if round == 2000 {
					t.Fatalf("only %d values have come from flash", hits())
				}
				plain.Advance(time.Second)
				nodes[0].Advance(time.Second)
				command := s.flashText
				if round%4 == 3 {
					command = s.flashBinary
				}
				compareRound(t, round, command, 1+s.IntN(60), nodes[round%len(nodes)], plain)
			}
		})
	}
}

func TestReadsAreIssuedTogetherAndHoldUpNobodyElse(t *testing.T) {
	const count, size = 20, 2000
	var keys []string
	var gets, metaGets, binaryGets, hits, ends, metaHits string
	for n := range count {
		key := fmt.Sprint("k", n)
		keys, hits, ends = append(keys, key), hits+flashHit(n, size), ends+flashHit(n, size)+"END\r\n"
		gets, metaGets = gets+"get "+key+"\r\n", metaGets+"mg "+key+" v\r\n"
		metaHits += fmt.Sprintf("VA %d\r\n%s\r\n", size, flashValue(n, size))
		binaryGets += binarytest.Packet{Opcode: binarytest.Get, Key: key}.Request()
	}
	list := strings.Join(keys, " ")
	for name, pair := range map[string][2]string{
		"multi-get": {"get absent " + list + "\r\n", hits + "END\r\n"},
		"gat":       {"gat 100 " + list + "\r\n", hits + "END\r\n"},
		"mget":      {fmt.Sprintf("mget %d %d\r\n%s\r\n", len(list), count, list), hits + "END\r\n"},
		"pipelined": {gets, ends},
		"meta":      {metaGets, metaHits},
		"binary":    {binaryGets},
	} {
		t.Run(name, func(t *testing.T) {
			s := startFlash(t)
			other, c := s.fill(count, size), s.Dial()
			release := s.hangReads()
			c.Send(pair[0])
			s.awaitReads(count)
			expectAll(other, "set small 0 0 1\r\nx\r\nget small\r\nmg k3 s\r\n", "STORED\r\nVALUE small 0 1\r\nx\r\nEND\r\nHD s2000\r\n")
			release()
			c.Receive(pair[1])
			for n := 0; n < count && name == "binary"; n++ {
				if reply := must.Get(binarytest.ReadReply(c.Socket())); reply.Value != flashValue(n, size) {
					t.Fatalf("reply %d is %.40q", n, reply.Value)
				}
			}
			figures := other.Stats()
			if got := figures.Get("get_extstore") + " " + figures.Get("extstore_objects_read"); got != "20 20" || s.Counter(stats.GetHits)+s.Counter(stats.TouchHits) != count+2 {
				t.Errorf("hits and reads: %s, of %d", got, s.Counter(stats.GetHits))
			}
		})
	}
}

func TestAKeyThatChangesDuringItsReadGivesTheNewValue(t *testing.T) {
	s := startFlash(t)
	other, c := s.fill(3, 500), s.Dial()
	release := s.hangReads()
	c.Send("get k0 k1 k2\r\n")
	s.awaitReads(3)
	expectAll(other, "delete k0\r\nset k1 0 0 3\r\nnew\r\n", "DELETED\r\nSTORED\r\n")
	release()
	c.Receive("VALUE k1 0 3\r\nnew\r\n" + flashHit(2, 500) + "END\r\n")
	wait.Until(t, "the unused values are freed", func() bool { return s.Engine.Stats().Pins == 0 })
}

func TestAValueThatIsGoneTakesItsKeyAlong(t *testing.T) {
	s := startFlash(t)
	c := s.fill(4, 500)
	s.disk.Change(func(data []byte) { clear(data[64:]) })
	expectAll(c, "get k0\r\nadd k0 0 0 1\r\nx\r\n", "END\r\nSTORED\r\n")
	expectAll(c, "mg k1 v k O7\r\ntouch k1 9\r\n", "EN kk1 O7\r\nNOT_FOUND\r\n")
	expectAll(c, "append k2 0 0 1\r\nx\r\ndelete k2\r\n", "NOT_STORED\r\nNOT_FOUND\r\n")
	figures := c.Stats()
	if got := figures.Get("badcrc_from_extstore") + figures.Get("miss_from_extstore") + figures.Get("get_hits") + figures.Get("curr_items"); got != "3302" {
		t.Errorf("bad checksums, lost items, hits and items: %s", got)
	}
}

func TestADiskThatHangsGivesMissesAndBoundsItsReads(t *testing.T) {
	const count, size, fitting = 12, 1_000_000, 4
	s := startFlash(t)
	other := s.fill(count, size)
	release := s.hangReads()
	var clients []*texttest.Conn
	for n := range count - 1 {
		clients = append(clients, s.Dial())
		clients[n].Send(fmt.Sprintf("get k%d\r\n", n))
	}
	s.Settle()
	s.awaitReads(fitting)
	clients[0].Abort()
	clients[count-2].Abort()
	wait.Until(t, "two have left", func() bool { return s.Listener.Stats().Open == count-2 })
	for range 6 {
		s.Advance(time.Second)
	}
	for _, c := range clients[1 : count-2] {
		c.Receive("END\r\n")
	}
	expectAll(other, "mg k1\r\n", "EN\r\n")
	release()
	s.awaitReads(0)
	expectAll(other, fmt.Sprintf("get k%d\r\n", count-1), flashHit(count-1, size)+"END\r\n")
}

func TestABurstOfWritersIsSlowedAndLosesNothing(t *testing.T) {
	// With two nodes, the writers' commands are forwarded by the second.
	for _, c := range [][2]int{{1500, 1}, {300_000, 1}, {20_000, 2}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			const writers = 8
			t.Parallel()
			size, disk, first := c[0], flashtest.NewDisk(flashtest.Faults{}, 1), true
			nodes := servertest.StartCluster(t, c[1], func(cfg *config.Config, opts *server.Options) {
				cfg.Limits.MemoryBytes, opts.Clock = 16<<20, time.Now // Workers look by the clock whether their stores may go on.
				if first {
					servertest.UseFlash(cfg, opts, disk, 64<<20)
				}
				first = false
			})
			nodes.Give(0, 2)
			s, each := nodes[0], (40<<20)/size/writers
			release := disk.HangWrites()
			defer release()
			var writing sync.WaitGroup
			for w := range writers {
				c := nodes[len(nodes)-1].Dial()
				writing.Go(func() { setFlashValues(c, w*each, (w+1)*each, size) })
			}
			wait.Until(t, "writers wait", func() bool { return s.Counter(stats.MemoryWaits) > 0 })
			release()
			writing.Wait()
			c := s.Dial()
			for n := 0; n < writers*each; n += 1 + each/100 {
				expectAll(c, fmt.Sprintf("get k%d\r\n", n), flashHit(n, size)+"END\r\n")
			}
			if items := s.Engine.Stats().Items; items != int64(writers*each) {
				t.Errorf("%d of %d items are left", items, writers*each)
			}
		})
	}
}

func TestScansDumpsAndFlushesSeeWhatIsOnFlash(t *testing.T) {
	const count, size = 3000, 9000
	source := startFlash(t)
	c := source.fill(count, size)
	source.disk.SetFaults(flashtest.Faults{Uncached: 2})
	if lines := c.Lines("lru_crawler metadump all"); len(lines) != count+1 { // The last is END.
		t.Errorf("a scan has %d lines", len(lines))
	}
	var stream bytes.Buffer
	expectAll(c, "snapshot dump\r\n", "OK\r\n")
	if items := must.Get(snapshot.Relay(&stream, c, func(_, _ uint64) {})); items != count {
		t.Errorf("the dump has %d items", items)
	}
	expectAll(c, "flush_prefix <null>\r\nget k7\r\n", "OK\r\nEND\r\n")

	// The target has room for them only on flash.
	target := servertest.Start(t, func(cfg *config.Config, opts *server.Options) {
		cfg.Limits.MemoryBytes, opts.Clock = 8<<20, time.Now
		servertest.UseFlash(cfg, opts, flashtest.NewDisk(flashtest.Faults{Slow: 1}, 1), 64<<20)
	}).Dial()
	expectAll(target, "snapshot restore\r\n", "OK\r\n")
	expectAll(target, stream.String(), fmt.Sprintf("RESTORED %d 0 0\r\n", count))
	for n := range count {
		expectAll(target, fmt.Sprintf("get k%d\r\n", n), flashHit(n, size)+"END\r\n")
	}
}

func TestReadersWaitForMemoryAndEvictNothing(t *testing.T) {
	const count, size = 24, 3_000_000
	t.Parallel()
	disk := flashtest.NewDisk(flashtest.Faults{}, 1)
	s := servertest.Start(t, func(cfg *config.Config, opts *server.Options) {
		cfg.Limits.MemoryBytes, cfg.Limits.MaxItemBytes, cfg.Workers, opts.Clock = 16<<20, 4<<20, 8, time.Now
		servertest.UseFlash(cfg, opts, disk, 256<<20)
	})
	setFlashValues(s.Dial(), 0, count, size)
	release := disk.HangReads()
	defer release()
	var readers []*texttest.Conn
	for n := range count {
		readers = append(readers, s.Dial())
		readers[n].Send(fmt.Sprintf("get k%d\r\n", n))
	}
	wait.Until(t, "reads pin much of the memory", func() bool { return s.Cache.Flash().Stats().ReadsOut >= 2 })
	s.Settle()
	release()
	var reading sync.WaitGroup
	for n, c := range readers {
		reading.Go(func() { c.Receive(flashHit(n, size) + "END\r\n") })
	}
	reading.Wait()
	if items, refused := s.Engine.Stats().Items, s.Cache.Flash().Stats().ReadsRefused; items != count || refused != 0 {
		t.Errorf("%d of %d items are left, and %d reads were refused", items, count, refused)
	}
}

func TestQueuedReadsThatFindNoMemoryHoldUpNobodyElse(t *testing.T) {
	const count, size, fitting = 12, 1_000_000, 4
	t.Parallel()
	disk := flashtest.NewDisk(flashtest.Faults{}, 1)
	s := flashServer{servertest.Start(t, func(cfg *config.Config, opts *server.Options) {
		servertest.UseFlash(cfg, opts, disk, 64<<20)
		cfg.Workers, cfg.Flash.IdleSeconds, cfg.NoEviction, opts.Clock = 1, 0, true, time.Now
	}), t, disk}
	other := s.fill(count, size)
	release := s.hangReads()
	var readers []*texttest.Conn
	for n := range count {
		readers = append(readers, s.Dial())
		readers[n].Send(fmt.Sprintf("get k%d\r\n", n))
	}
	s.Settle()
	s.awaitReads(fitting)
	handle := s.Engine.NewHandle().(engine.FlashHandle)
	var pinned engine.FlashValue
	if status := handle.Reserve(nil, 50<<20, &pinned); status != engine.OK {
		t.Fatal(status)
	}
	release()
	wait.Until(t, "the other reads wait", func() bool { return s.Counter(stats.MemoryWaits) >= count-fitting })
	expectAll(other, "mn\r\n", "MN\r\n")
	handle.Release(pinned.Pin)
	for n, c := range readers {
		c.Receive(flashHit(n, size) + "END\r\n")
	}
}

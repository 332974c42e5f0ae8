//go:build !race

package statemachine

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/observe/stats"
)

const (
	kib = 1 << 10
	mib = 1 << 20
	// crowdTick is how far the clock moves between two rounds.
	crowdTick = 5 * time.Millisecond
)

// crowd is a server of several workers and many peers, which a seed spreads and interleaves.
type crowd struct {
	*testing.T
	random *rand.Rand
	worlds []*world
	// peers are those that are still open.
	peers []*fakeSocket
	log   bytes.Buffer
}

// simulateCrowd runs a test on both engines, with 16 MiB of cache and 2 MiB of buffers.
func simulateCrowd(t *testing.T, configure func(*config.Config), test func(*crowd)) {
	for engineName, workers := range map[string]int{"default": 3, "simple": 1} {
		for seed := range *seeds {
			t.Run(fmt.Sprintf("%s/seed=%d", engineName, seed), func(t *testing.T) {
				t.Parallel()
				first := newWorld(t, engineName, func(cfg *config.Config) {
					cfg.Limits.MaxItemBytes, cfg.BufferBytes, cfg.Workers = mib, 2*mib, workers
					if configure != nil {
						configure(cfg)
					}
				})
				c := &crowd{T: t, random: rand.New(rand.NewPCG(seed, 1)), worlds: first.all}
				first.hub.Log = zerolog.New(&c.log)
				test(c)
				c.end()
			})
		}
	}
}

func (c *crowd) end() {
	for _, s := range c.peers {
		if !s.closed {
			s.conn.closeNow()
		}
	}
	shared := c.worlds[0].arbiter
	for i, q := range []*turnQueue{&shared.uploadTurns, &shared.longLineTurns, &shared.pipelineTurns} {
		if q.current != nil || len(q.waiting) != 0 {
			c.Errorf("queue %d: a turn or %d places are left", i, len(q.waiting))
		}
	}
	if held, announced := shared.uploads.held.Load(), shared.uploads.announced.Load(); held != 0 || announced != 0 {
		c.Errorf("uploads still count as holding %d of %d bytes", held, announced)
	}
	for _, w := range c.worlds {
		if len(w.holders) != 0 || w.buffers.Lent() != 0 {
			c.Errorf("%d holders and %d buffers are left", len(w.holders), w.buffers.Lent())
		}
	}
	for _, w := range c.worlds[1:] {
		w.Close()
	}
	c.worlds[0].end()
}

func (c *crowd) join(input string, weather weather) *fakeSocket {
	s := c.worlds[c.random.IntN(len(c.worlds))].connect(input, weather)
	c.peers = append(c.peers, s)
	return s
}

func (c *crowd) tick() {
	*c.worlds[0].now = c.worlds[0].now.Add(crowdTick)
	c.random.Shuffle(len(c.peers), func(i, j int) { c.peers[i], c.peers[j] = c.peers[j], c.peers[i] })
	for _, s := range c.peers {
		if events, _ := s.pass(); !s.closed && events&s.interest != 0 {
			s.conn.Ready(events & s.interest)
		}
	}
	for range 4 { // A round takes much less than a tick.
		for _, w := range c.worlds {
			w.drainQueue()
			w.round(w.handle.Now)
		}
	}
	c.peers = slices.DeleteFunc(c.peers, func(s *fakeSocket) bool { return s.closed })
}

func (c *crowd) wait(d time.Duration) {
	for range d / crowdTick {
		c.tick()
	}
}

// finish runs until the peers have closed, which must take no longer than limit.
func (c *crowd) finish(limit time.Duration, peers ...*fakeSocket) {
	c.Helper()
	for _, s := range peers {
		for ; !s.closed; limit -= crowdTick {
			if limit <= 0 {
				c.Fatalf("a peer hangs in %v, with need %d", s.conn.state, s.conn.need)
			}
			c.tick()
		}
	}
}

// ask holds one conversation in perfect weather.
func (c *crowd) ask(input string) string {
	c.Helper()
	s := c.join(input, weather{})
	c.finish(5*time.Second, s)
	return string(s.output)
}

func (c *crowd) count(counter stats.Counter) (n int) {
	for _, w := range c.worlds {
		n += int(w.counters.Load(counter))
	}
	return n
}

func (c *crowd) wantKicks(stalled, readingAhead int) {
	c.Helper()
	if s, r := c.count(stats.StallKicks), c.count(stats.ReadAheadKicks); s != stalled || r != readingAhead {
		c.Errorf("%d were closed as stalled and %d for reading ahead, want %d and %d", s, r, stalled, readingAhead)
	}
}

func (c *crowd) store(stem string, count, size int) {
	c.Helper()
	var script strings.Builder
	for i := range count {
		script.WriteString(storeOf(fmt.Sprint(stem, i), size))
	}
	if replies := c.ask(script.String()); replies != strings.Repeat("STORED\r\n", count) {
		c.Fatalf("%d of %d stores of %d bytes succeeded", strings.Count(replies, "STORED"), count, size)
	}
}

func (c *crowd) fill() { c.store("old", 400, 50*kib) }

func (c *crowd) buildTree(key string, elements, size int) {
	c.Helper()
	var script strings.Builder
	for i := range elements {
		fmt.Fprintf(&script, "bop insert %s %d %d create 0 0 -1\r\n%s\r\n", key, i, size, strings.Repeat("e", size))
	}
	if stored := strings.Count(c.ask(script.String()), "STORED"); stored != elements {
		c.Fatalf("%d of %d elements were stored", stored, elements)
	}
}

// getOf returns one get of so many keys, from stem0 on and round again after distinct.
func getOf(stem string, keys, distinct int) string {
	var line strings.Builder
	line.WriteString("get")
	for i := range keys {
		fmt.Fprint(&line, " ", stem, i%distinct)
	}
	return line.String() + "\r\n"
}

// stopsAfter moves so many bytes at once, and then none.
func stopsAfter(bytes int) func() int {
	return func() (n int) { n, bytes = bytes, 0; return n }
}

// inBursts moves so many bytes once in each period.
func inBursts(bytes int, period time.Duration) func() int {
	var ticks time.Duration
	return func() int {
		ticks++
		if ticks%(period/crowdTick) != 0 {
			return 0
		}
		return bytes
	}
}

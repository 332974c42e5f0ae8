//go:build !race

package statemachine

import (
	"bytes"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/quiver-cache/quiver/engine/engines"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/observe/stats"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/security/auth"
	"github.com/quiver-cache/quiver/reactor"
)

// A failure's name ends in its seed, so -run replays it.
var seeds = flag.Uint64("seeds", 1, "how many seeds each simulation tries")

// trial is one seed of one dialogue on one engine.
type trial struct {
	*testing.T
	dialogue
	engine string
	random *rand.Rand
}

func simulate(t *testing.T, test func(*trial)) {
	for engine := range engines.ByName {
		for name, dialogue := range dialogues {
			for seed := range *seeds {
				t.Run(fmt.Sprintf("%s/%s/seed=%d", engine, name, seed), func(t *testing.T) {
					t.Parallel()
					test(&trial{t, dialogue, engine, rand.New(rand.NewPCG(seed, 0))})
				})
			}
		}
	}
}

// run holds one conversation with a new server, whose allocation number failAt fails.
func (t *trial) run(script string, weather weather, failAt int) (s *fakeSocket, allocations int) {
	t.Helper()
	w := newWorld(t, t.engine, func(cfg *config.Config) { cfg.RequestsPerTurn = 1 + t.random.IntN(20) })
	w.faults.failAt = failAt
	s = w.converse(script, weather)
	w.end()
	return s, w.faults.allocations
}

// replies returns the replies to a script in perfect weather.
func (t *trial) replies(script string, failAt int) []byte {
	t.Helper()
	s, _ := t.run(script, weather{}, failAt)
	if !bytes.HasSuffix(s.output, []byte(t.reply)) {
		t.Fatalf("out of step: the replies end in %q", s.output[max(len(s.output)-200, 0):])
	}
	return s.output
}

func (t *trial) requireSame(what string, got, want []byte) {
	t.Helper()
	if !bytes.Equal(got, want) {
		at := 0
		for at < min(len(got), len(want)) && got[at] == want[at] {
			at++
		}
		from := max(at-40, 0)
		t.Fatalf("%s: the replies differ at byte %d\n got %.120q\nwant %.120q", what, at, got[from:], want[from:])
	}
}

func (t *trial) requirePrefix(what string, got, want []byte) {
	t.Helper()
	t.requireSame(what, got, want[:min(len(got), len(want))])
}

func always(n int) func() int { return func() int { return n } }

func TestInputCutAtEveryByte(t *testing.T) {
	simulate(t, func(t *trial) {
		script := t.script(t.random, 8, 40)
		want := t.replies(script, 0)
		s, _ := t.run(script, weather{arrival: always(1), departure: always(1)}, 0)
		t.requireSame("byte by byte", s.output, want)
		for cut := 1; cut < len(script); cut++ {
			next := cut
			s, _ = t.run(script, weather{arrival: func() (n int) { n, next = next, len(script); return n }}, 0)
			t.requireSame(fmt.Sprint("cut at ", cut), s.output, want)
			s, _ = t.run(script[:cut], weather{}, 0)
			t.requirePrefix(fmt.Sprint("ended at ", cut), s.output, want)
		}
	})
}

func TestRepliesDoNotDependOnTheWeather(t *testing.T) {
	simulate(t, func(t *trial) {
		script := t.script(t.random, 80, 250<<10)
		want := t.replies(script, 0)
		for i := range 4 {
			weather := stormy(t.random)
			weather.writesFirst = weather.writesFirst && len(script) < pipelineBytes/2
			s, _ := t.run(script, weather, 0)
			t.requireSame(fmt.Sprint("storm ", i), s.output, want)
		}
	})
}

func TestASeedReplays(t *testing.T) {
	simulate(t, func(t *trial) {
		seed := t.random.Uint64()
		var runs [2]*fakeSocket
		for i := range runs {
			t.random = rand.New(rand.NewPCG(seed, 0))
			runs[i], _ = t.run(t.script(t.random, 40, 50<<10), stormy(t.random), 5)
		}
		course := func(s *fakeSocket) [4]int { return [4]int{s.reads, s.writes, s.waits, s.turns} }
		if t.requireSame("replay", runs[1].output, runs[0].output); course(runs[1]) != course(runs[0]) {
			t.Errorf("reads, writes, waits and turns were %v, and then %v", course(runs[0]), course(runs[1]))
		}
	})
}

func TestEachAllocationFails(t *testing.T) {
	simulate(t, func(t *trial) {
		script := t.script(t.random, 25, 200<<10)
		_, allocations := t.run(script, weather{}, 0)
		for failAt := 1; failAt <= allocations; failAt++ {
			s, _ := t.run(script, weather{arrival: always(1 + t.random.IntN(9000))}, failAt)
			t.requireSame(fmt.Sprint("allocation ", failAt), s.output, t.replies(script, failAt))
		}
	})
}

func TestInterruptionAtEveryPoint(t *testing.T) {
	simulate(t, func(t *trial) {
		script := t.script(t.random, 20, 300<<10)
		want := t.replies(script, 0)
		arrival, departure := always(len(script)/20+1), always(len(want)/20+1)
		whole, _ := t.run(script, weather{arrival: arrival, departure: departure}, 0)
		for at := 1; at <= whole.calls; at++ {
			s, _ := t.run(script, weather{arrival: arrival, departure: departure, resetAt: at}, 0)
			t.requirePrefix(fmt.Sprint("reset at call ", at), s.output, want)
		}
		for at := 1; at <= whole.waits; at += 1 + t.random.IntN(8) {
			s, _ := t.run(script, weather{arrival: arrival, departure: departure, unwatchableAt: at}, 0)
			t.requirePrefix(fmt.Sprint("refused wait ", at), s.output, want)
		}
		for at := 1; at <= whole.turns; at++ {
			s, _ := t.run(script, weather{arrival: arrival, departure: departure, killAt: at}, 0)
			t.requirePrefix(fmt.Sprint("killed in turn ", at), s.output, want)
		}
	})
}

func storeOf(key string, size int) string {
	return fmt.Sprintf("set %s 0 0 %d\r\n%s\r\n", key, size, strings.Repeat("v", size))
}

// Waiting and write neither use the socket nor end a turn, so nothing can happen in
// them. Parse_cmd does so only for a parked connection, which has the test below.
func TestInterruptionsReachEveryStateThatCanMeetOne(t *testing.T) {
	script := storeOf("k", 50_000) + "get k k k\r\n" + storeOf("refused", 300_000) + strings.Repeat("mn\r\n", 50) +
		"quit\r\n" + strings.Repeat("x", 50_000)
	met := map[state]bool{}
	for at := 1; at < 150; at++ {
		for _, weather := range []weather{{resetAt: at}, {killAt: at}} {
			weather.arrival, weather.departure = always(10_000), always(20_000)
			w := newWorld(t, "simple", func(cfg *config.Config) { cfg.RequestsPerTurn = 8 })
			met[w.converse(script, weather).interruptedIn] = true
			w.end()
		}
	}
	for _, s := range []state{stateNewCmd, stateRead, stateNread, stateSwallow, stateMwrite, stateClosing} {
		if !met[s] {
			t.Errorf("nothing interrupted %v", s)
		}
	}
}

// parker is a codec that only waits.
type parker struct{ parses, resets int }

func (p *parker) Parse() protocol.Step      { p.parses++; return protocol.Park }
func (p *parker) FirstKey() []byte          { return nil }
func (p *parker) InPipe() bool              { return false }
func (p *parker) Finish(bool) protocol.Step { return protocol.Close }
func (p *parker) Reset()                    { p.resets++ }

func TestAParkedConnection(t *testing.T) {
	for name, test := range map[string]struct {
		event  func(*world, *fakeSocket)
		closes bool
	}{
		"is woken":         {event: func(w *world, s *fakeSocket) { s.conn.Wake(); w.drainQueue() }},
		"gets input":       {event: func(_ *world, s *fakeSocket) { s.readable = 1; s.conn.Ready(reactor.Readable) }},
		"loses its sender": {event: func(_ *world, s *fakeSocket) { s.ended = true; s.conn.Ready(reactor.Readable) }},
		"is reset":         {func(_ *world, s *fakeSocket) { s.resetAt = 1; s.conn.Ready(reactor.Readable) }, true},
		"is hung up on":    {func(_ *world, s *fakeSocket) { s.conn.Ready(reactor.Broken) }, true},
		"is killed":        {func(_ *world, s *fakeSocket) { s.conn.closeNow() }, true},
	} {
		w, codec := newWorld(t, "simple", nil), &parker{}
		s := w.connect("x", weather{})
		s.conn.codec, s.conn.state = codec, stateNewCmd
		s.conn.drive()
		test.event(w, s)
		if s.closed != test.closes || (codec.parses > 1) == test.closes || s.ended && s.interest != 0 {
			t.Errorf("%s: closed %t after %d parses, waiting for %#x", name, s.closed, codec.parses, s.interest)
		}
		if !s.closed {
			s.conn.closeNow()
		}
		s.conn.Wake()
		w.drainQueue()
		if w.end(); codec.resets != 1 {
			t.Errorf("%s: the codec was reset %d times", name, codec.resets)
		}
	}
}

func TestSpentBufferBudgetOnlySlowsAReader(t *testing.T) {
	script := storeOf("k", 2000) + strings.Repeat("get k\r\n", 20_000)
	w := newWorld(t, "simple", func(cfg *config.Config) { cfg.BufferBytes = 0 })
	s := w.converse(script, weather{departure: always(20_000)})
	w.end()
	if got := bytes.Count(s.output, []byte("END\r\n")); got != 20_000 {
		t.Errorf("%d gets were answered", got)
	}
}

func TestReadAheadIsBounded(t *testing.T) {
	for role, limit := range map[auth.Role]int{auth.Full: ownReadAheadBytes + pipelineBytes, auth.None: strangerReadAheadBytes} {
		w := newWorld(t, "simple", nil)
		s := w.connect(strings.Repeat("version\r\n", 1<<20), weather{departure: always(0)})
		s.conn.session.Cache.Role = role
		for range 100 {
			w.turn(s)
		}
		if held := s.conn.session.In.Len() + s.conn.backlog.Len(); held < limit/2 || held > limit || len(s.input) == 0 {
			t.Errorf("role %d: %d bytes are buffered and %d unread", role, held, len(s.input))
		}
		s.conn.closeNow()
		w.end()
	}
}

func TestABatchTakesOneReadAndOneWrite(t *testing.T) {
	w := newWorld(t, "simple", nil)
	s := w.connect(storeOf("k", 2000)+strings.Repeat("get k\r\nmg k v\r\nset x 0 0 1\r\nx\r\n", 16), weather{})
	if w.turn(s); s.reads != 1 || s.writes != 1 || bytes.Count(s.output, []byte("STORED")) != 17 {
		t.Errorf("%d reads and %d writes, for %d bytes of replies", s.reads, s.writes, len(s.output))
	}
	s.conn.closeNow()
	w.end()
}

func TestAHeavyClientLetsItsNeighbourRun(t *testing.T) {
	w := newWorld(t, "simple", func(cfg *config.Config) { cfg.RequestsPerTurn = 10 })
	w.converse("set n 0 0 1\r\n0\r\n", weather{})
	heavy := w.connect(strings.Repeat("incr n 1 noreply\r\n", 500), weather{})
	w.turn(heavy)
	light := w.connect("incr n 0\r\n", weather{})
	w.turn(light)
	var seen int
	if _, err := fmt.Sscan(string(light.output), &seen); err != nil || seen == 0 || seen > 30 {
		t.Errorf("the neighbour saw %q of 500 increments", light.output)
	}
	if w.counters.Load(stats.ConnYields) == 0 {
		t.Error("no yield was counted")
	}
	heavy.conn.closeNow()
	light.conn.closeNow()
	w.end()
}

func TestACostlyCommandEndsItsTurnEarly(t *testing.T) {
	const elements, repeats = 4000, 50
	var setup strings.Builder
	for bkey := range elements {
		fmt.Fprintf(&setup, "bop insert b %d 0 create 0 noreply\r\n\r\n", bkey)
	}
	setup.WriteString(storeOf("big", 190_000))
	for engineName := range engines.ByName {
		w := newWorld(t, engineName, nil)
		w.converse(setup.String(), weather{})
		for command, costly := range map[string]bool{
			"bop count b 0..9 0 EQ 0x01":             false,
			"bop count b 0..9999 0 EQ 0x01":          true,
			"bop delete b 0..9999 0 EQ 0x01":         true,
			"bop mget 1 1 0..9999 0 EQ 0x01 1\r\nb":  true,
			"bop smget 1 1 0..9999 0 EQ 0x01 1\r\nb": true,
			"append big 0 0 1\r\nx":                  true,
			"stats hotkeys":                          true,
		} {
			before := w.counters.Load(stats.ConnYields)
			w.converse(strings.Repeat(command+"\r\n", repeats), weather{})
			if yields := w.counters.Load(stats.ConnYields) - before; yields >= 2 != costly {
				t.Errorf("%s: %d of %q yielded %d times", engineName, repeats, command, yields)
			}
		}
		w.end()
	}
}

func TestTheClockEndsConnectionsThatNeverWill(t *testing.T) {
	for script, seconds := range map[string]int{
		"quit\r\n":                       lingerTicks,
		"":                               61,
		"set k 0 0 9\r\nhalf":            61,
		storeOf("k", 5000) + "get k\r\n": 61,
	} {
		w := newWorld(t, "simple", func(cfg *config.Config) { cfg.IdleTimeout = time.Minute })
		s := w.connect(script, weather{departure: always(0)})
		if script != "" {
			w.turn(s)
		}
		elapsed := 0
		for ; !s.closed && elapsed < 100; elapsed++ {
			w.round(w.handle.Now + 1)
		}
		if elapsed != seconds {
			t.Errorf("%.20q: closed after %d seconds, want %d", script, elapsed, seconds)
		}
		w.end()
	}
}

func TestARecycledConnectionStartsAfresh(t *testing.T) {
	w := newWorld(t, "simple", nil)
	var first *conn
	for _, unfinished := range []string{"set k 0 0 9\r\nhalf", "set k 0 0 999999\r\nhalf", "get a b", "\x80\x01\x00", "lop insert l 0 1 pipe\r\nx\r\n"} {
		w.converse(unfinished, weather{})
		s := w.converse("get k\r\n", weather{})
		if first == nil {
			first = s.conn
		}
		if string(s.output) != "END\r\n" || s.conn != first {
			t.Errorf("after %q: got %q, recycled %t", unfinished, s.output, s.conn == first)
		}
	}
	w.end()
}

//go:build !race

package statemachine

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rs/zerolog"
	"golang.org/x/sys/unix"

	"github.com/quiver-cache/quiver/internal/tests/binarytest"
	"github.com/quiver-cache/quiver/internal/tests/must"
	"github.com/quiver-cache/quiver/reactor"
)

// event is what happens at one place of a poll.
type event func()

func (e event) Ready(reactor.Events) { e() }

// poll runs one round whose poll has found these events, in this order. Each stands behind a descriptor that is always readable.
func (w *world) poll(events ...event) {
	for _, e := range events {
		descriptor, err := unix.Eventfd(1, unix.EFD_CLOEXEC)
		must.Succeed(w.t, err)
		watch, err := w.loop.Add(reactor.Socket(descriptor), reactor.Readable, e)
		must.Succeed(w.t, err)
		defer func() {
			w.loop.Remove(watch)
			must.Succeed(w.t, unix.Close(descriptor))
		}()
	}
	must.Succeed(w.t, w.loop.Wait(0))
	w.round(w.handle.Now)
	if len(w.early) > 0 {
		w.t.Fatalf("the round has left %d connections without their turn", len(w.early))
	}
}

// ready lets time pass for a socket, and gives its connection the events that it waits for.
func (s *fakeSocket) ready() {
	if now, _ := s.pass(); !s.closed && now&s.interest != 0 {
		s.conn.Ready(now & s.interest)
	}
}

// sends returns the event of a request's arrival.
func (s *fakeSocket) sends(request string) event {
	return func() {
		s.input = append(s.input, request...)
		s.ready()
	}
}

// idle returns connections that have had a first request answered.
func (w *world) idle(count int, request string) (peers []*fakeSocket) {
	for range count {
		s := w.connect(request, weather{})
		w.turn(s)
		s.output, s.reads = nil, 0
		peers = append(peers, s)
	}
	return peers
}

func (w *world) endWith(peers ...*fakeSocket) {
	w.t.Helper()
	for _, s := range peers {
		if !s.closed {
			s.conn.closeNow()
		}
	}
	w.end()
}

// amongNeighbours runs a script whose every turn shares a poll with the requests of others. If
// its connection is read early for the killAt'th time, it is closed before the rest of that turn.
func (t *trial) amongNeighbours(script string, weather weather, killAt int) (s *fakeSocket, earlyTurns int) {
	w := newWorld(t, t.engine, nil)
	neighbours := w.idle(earlyReads+1, "mn\r\n")
	s = w.connect(script, weather)
	for rounds := 1; !s.closed; rounds++ {
		var events []event
		for i, n := range neighbours {
			events = append(events, n.sends(fmt.Sprintf("mg neighbour%d k\r\n", i)))
		}
		w.poll(slices.Insert(events, t.random.IntN(len(events)), func() {
			if s.ready(); s.conn.early {
				if earlyTurns++; earlyTurns == killAt {
					s.conn.closeNow()
				}
			}
		})...)
		for i, n := range neighbours {
			t.requireSame(fmt.Sprint("a neighbour in round ", rounds), n.output, fmt.Appendf(nil, "EN kneighbour%d\r\n", i))
			n.output = nil
		}
		if rounds > 100_000 {
			t.Fatalf("no end in sight, in %v", s.conn.state)
		}
	}
	w.endWith(neighbours...)
	return s, earlyTurns
}

func TestRepliesDoNotDependOnEarlyReads(t *testing.T) {
	simulate(t, func(t *trial) {
		var requests []string
		for range 20 {
			requests = append(requests, t.request(&author{t.random, 20 << 10}))
		}
		requests = append(requests, t.last)
		script := strings.Join(requests, "")
		want := t.replies(script, 0)
		// Only a connection that is between two requests is read early.
		oneByOne := func() func() int {
			rest := requests
			return func() (n int) {
				if len(rest) > 0 {
					n, rest = len(rest[0]), rest[1:]
				}
				return n
			}
		}
		whole, earlyTurns := t.amongNeighbours(script, weather{arrival: oneByOne()}, 0)
		t.requireSame("one by one", whole.output, want)
		if earlyTurns < len(requests)/2 {
			t.Fatalf("only %d turns began early", earlyTurns)
		}
		s, _ := t.amongNeighbours(script, stormy(t.random), 0)
		t.requireSame("storm", s.output, want)
		for at := 1; at <= earlyTurns; at += 1 + t.random.IntN(4) {
			s, _ = t.amongNeighbours(script, weather{arrival: oneByOne()}, at)
			t.requirePrefix(fmt.Sprint("killed after early read ", at), s.output, want)
		}
		for at := 1; at <= whole.calls; at += 1 + t.random.IntN(6) {
			s, _ = t.amongNeighbours(script, weather{arrival: oneByOne(), resetAt: at}, 0)
			t.requirePrefix(fmt.Sprint("reset at call ", at), s.output, want)
		}
	})
}

func TestBetweenAnEarlyReadAndItsTurn(t *testing.T) {
	for name, test := range map[string]struct {
		event  func(*world, *fakeSocket)
		output string
	}{
		"nothing happens":      {func(*world, *fakeSocket) {}, "END\r\n"},
		"it has another event": {func(_ *world, s *fakeSocket) { s.conn.Ready(reactor.Readable) }, "END\r\n"},
		"it is closed":         {func(_ *world, s *fakeSocket) { s.conn.closeNow() }, ""},
		"another node hangs up": {func(_ *world, s *fakeSocket) {
			s.conn.session.Cache.Relayed = true
			s.conn.Ready(reactor.Broken)
		}, ""},
		"it is recycled": {func(w *world, s *fakeSocket) {
			s.conn.closeNow()
			next := w.connect("", weather{})
			if w.driveEarly(len(w.early)); next.conn != s.conn || next.reads > 0 {
				w.t.Errorf("recycled %t, and read %d times without an event", next.conn == s.conn, next.reads)
			}
			next.conn.closeNow()
		}, ""},
		"a job runs": {func(w *world, s *fakeSocket) {
			var seen state
			w.Post(func() { seen = s.conn.state })
			if w.drainQueue(); seen != stateRead {
				w.t.Errorf("the job has found the connection in %v", seen)
			}
		}, "END\r\n"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "simple", nil)
			s := w.idle(1, "mn\r\n")[0]
			w.poll(s.sends("get k\r\n"), func() {
				if s.reads != 1 || len(s.output) > 0 {
					t.Fatalf("before its turn: %d reads, and the reply %q", s.reads, s.output)
				}
				test.event(w, s)
			})
			if string(s.output) != test.output || s.reads != 1 {
				t.Errorf("%d reads, and the reply %q", s.reads, s.output)
			}
			w.endWith(s)
		})
	}
}

func TestTheEngineHearsOfKeysThatAreReadEarly(t *testing.T) {
	binaryGet := binarytest.Packet{Opcode: binarytest.Get, Key: "key"}.Request()
	for request, key := range map[string]string{
		"get key other\r\n": "key", "mg key v\r\n": "key", "replace key 0 0 1\r\nx\r\n": "key", binaryGet: "key",
		"mn\r\n": "", "get ke": "", "g": "", "lop get key 0\r\n": "", binaryGet[:25]: "",
	} {
		w, first := newWorld(t, "simple", nil), "mn\r\n"
		if request[0] == binaryGet[0] {
			first = binaryGet
		}
		peers := w.idle(2, first)
		w.poll(peers[0].sends(first)) // A lone request has nothing to overlap with.
		w.poll(peers[1].sends(request), func() {})
		if got := strings.Join(w.faults.expected, " "); got != key {
			t.Errorf("%q: the engine expects %q", request, got)
		}
		w.endWith(peers...)
	}
}

func TestEarlyTurnsKeepTheOrderOfThePoll(t *testing.T) {
	w := newWorld(t, "simple", nil)
	peers := w.idle(3*earlyReads, storeOf("n", 0))
	var events []event
	for i, s := range peers {
		events = append(events, s.sends(fmt.Sprintf("append n 0 0 1 noreply\r\n%d\r\n", i)), func() {
			if len(w.early) >= earlyReads {
				t.Errorf("%d connections wait for their turns", len(w.early))
			}
		})
	}
	w.poll(events...)
	if s := w.converse("mg n v\r\n", weather{}); string(s.output) != "VA 9\r\n012345678\r\n" {
		t.Errorf("got %q", s.output)
	}
	w.endWith(peers...)
}

func TestATraceHasEveryChangeOfState(t *testing.T) {
	w := newWorld(t, "simple", nil)
	peers := w.idle(2, "mn\r\n")
	var log bytes.Buffer
	w.hub.Log = zerolog.New(&log)
	w.hub.Verbosity.Store(3)
	w.poll(peers[0].sends("mn\r\n"), peers[1].sends("mn\r\n"))
	if got := strings.Count(log.String(), `"from":"read","to":"parse_cmd"`); got != len(peers) {
		t.Errorf("%d of %d reads are in the trace:\n%s", got, len(peers), &log)
	}
	w.endWith(peers...)
}

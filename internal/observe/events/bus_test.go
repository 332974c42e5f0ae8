package events

import (
	"bytes"
	"math"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"
)

func TestLines(t *testing.T) {
	at, peer := time.Unix(1700000000, 1000).UTC(), netip.MustParseAddrPort("[::1]:7")
	for want, e := range map[string]Event{
		"ts=1700000000.000001 gid=4 type=item_get key=a%0Ab status=found clsid=2 cfd=9 size=3": {
			Kind: Fetches, Text: []byte("a\nb"), Status: "found", Class: 2, Conn: 9, Size: 3},
		"ts=1700000000.000001 gid=4 type=eviction key=k fetch=no ttl=-1 la=5 clsid=1 size=0": {
			Kind: Evictions, Text: []byte("k"), Status: "no", TTL: -1, IdleSeconds: 5, Class: 1},
		"ts=1700000000.000001 gid=4 type=conn_new rip=::1 rport=7 transport=tcp cfd=0": {Kind: Connections, Verb: "tcp", Peer: peer},
		"22:13:20.000001 unix get a%1B b":                                              {Kind: Commands, Text: []byte("get a\x1b b")},
	} {
		if e.Time = at; string(e.appendLine(nil, 4)) != want+"\n" {
			t.Errorf("got %q, want %q", e.appendLine(nil, 4), want)
		}
	}
}

func TestNoLineExceedsItsEstimate(t *testing.T) {
	for kind := Fetches; kind <= Commands; kind <<= 1 {
		e := Event{
			Kind: kind, Time: time.Now(), Text: make([]byte, 100), Verb: "prepend", Status: "idle_timeout", TTL: math.MinInt64,
			IdleSeconds: math.MinInt64, Size: math.MaxInt, Conn: math.MaxInt, Class: 255,
			Peer: netip.MustParseAddrPort("[ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff%interface0123456]:65535"),
		}
		if line := e.appendLine(nil, math.MaxInt64); len(line) > e.maxLineBytes() {
			t.Errorf("%s is longer than %d bytes", line, e.maxLineBytes())
		}
	}
}

func TestWantedFollowsListeners(t *testing.T) {
	var bus Bus
	expect := func(want Kinds) {
		t.Helper()
		if bus.Wanted() != want {
			t.Fatalf("wanted is %b, not %b", bus.Wanted(), want)
		}
	}
	first, second := bus.Subscribe(Fetches|Deletions, 0, nil), bus.Subscribe(Fetches, 0, nil)
	bus.Switch(PrefixUse, true)
	expect(Fetches | Deletions | PrefixUse)
	first.Close()
	expect(Fetches | PrefixUse)
	second.Close()
	bus.Switch(PrefixUse, false)
	expect(0)
}

func TestEveryEventIsDeliveredOrCounted(t *testing.T) {
	const publishers, each, bufferBytes = 4, 5000, 2048
	var bus Bus
	woken := make(chan struct{}, publishers*each)
	s := bus.Subscribe(Fetches, bufferBytes, func() { woken <- struct{}{} })
	var group sync.WaitGroup
	for range publishers {
		group.Go(func() {
			for range each {
				bus.Publish(&Event{Kind: Fetches, Text: []byte("key")})
				bus.Publish(&Event{Kind: Mutations, Text: []byte("other")})
			}
		})
	}
	var lines, lost int64
	for lines+lost < publishers*each {
		<-woken // A lost wakeup hangs here.
		text, skipped := s.Take()
		if cap(text) != bufferBytes || strings.Contains(string(text), "other") {
			t.Fatalf("took %q from a buffer of %d bytes", text, cap(text))
		}
		lines, lost = lines+int64(bytes.Count(text, []byte("\n"))), lost+skipped
	}
	group.Wait()
	if got := bus.Stats(); got != (Stats{Watchers: 1, Sent: lines, Skipped: lost}) {
		t.Errorf("%+v after %d lines and %d losses", got, lines, lost)
	}
}

func TestPublishingAllocatesNothing(t *testing.T) {
	var bus Bus
	s := bus.Subscribe(Fetches, 4096, func() {})
	key := []byte("a key")
	if n := testing.AllocsPerRun(100, func() {
		bus.Publish(&Event{Kind: Fetches, Time: time.Now(), Text: key})
		s.Take()
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

package workload

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/quiver-cache/quiver/internal/tests/must"
)

var (
	key7, value7 = Key(7), string(value(7, 3))
	anyCAS       = "\x00\x00\x00\x00\x00\x00\x00\x2a"
	binaryHit    = "\x81\x0c\x00\x14\x04\x00\x00\x00\x00\x00\x00\x1b\x00\x00\x00\x00" + anyCAS + "\x00\x00\x00\x00" + key7 + value7
	binaryMiss   = "\x81\x0c\x00\x14\x00\x00\x00\x01\x00\x00\x00\x14\x00\x00\x00\x00" + anyCAS + key7
	binaryStored = "\x81\x01" + strings.Repeat("\x00", 14) + anyCAS
	metaHit      = "VA 3 f0 k" + key7 + "\r\n" + value7 + "\r\n"
	metaMiss     = "EN k" + key7 + "\r\n"
)

func TestMetaAndBinaryReplies(t *testing.T) {
	for name, c := range map[string]struct {
		ask          func(*Exchange)
		reply        string
		hits, misses int64
	}{
		"ms":               {func(e *Exchange) { e.metaSet(7, 3) }, "HD\r\n", 0, 0},
		"mg":               {func(e *Exchange) { e.metaGet(7, 3, false) }, metaHit, 1, 0},
		"mg that hits":     {func(e *Exchange) { e.metaGet(7, 3, true) }, metaHit, 1, 0},
		"mg that misses":   {func(e *Exchange) { e.metaGet(7, 3, true) }, metaMiss, 0, 1},
		"set":              {func(e *Exchange) { e.binarySet(7, 3) }, binaryStored, 0, 0},
		"getk":             {func(e *Exchange) { e.binaryGet(7, 3, false) }, binaryHit, 1, 0},
		"getk that hits":   {func(e *Exchange) { e.binaryGet(7, 3, true) }, binaryHit, 1, 0},
		"getk that misses": {func(e *Exchange) { e.binaryGet(7, 3, true) }, binaryMiss, 0, 1},
	} {
		t.Run(name, func(t *testing.T) {
			latency := NewHistogram()
			for i := range len(c.reply) {
				e, tally := &Exchange{}, Tally{Latency: latency}
				c.ask(e)
				c.ask(e)
				if !settles(e, []byte(c.reply+c.reply), i+1, &tally) || tally != (Tally{2, 2 * c.hits, 2 * c.misses, latency}) {
					t.Fatalf("in pieces of %d: %+v", i+1, tally)
				}
				changed := []byte(c.reply)
				changed[i] ^= 1
				c.ask(e)
				inCAS := c.reply[0] == replyMagic && i >= casStart && i < headerBytes
				if got := settles(e, changed, len(changed), &tally); got != inCAS {
					t.Errorf("with byte %d changed, accepted: %v", i, got)
				}
			}
		})
	}
}

func FuzzVerifyPacket(f *testing.F) {
	for _, reply := range []string{binaryHit, binaryMiss, binaryStored, binaryHit + binaryMiss, "ERROR\r\n"} {
		f.Add([]byte(reply), uint8(4), true)
		f.Add([]byte(reply), uint8(0), false)
	}
	tally := Tally{Latency: NewHistogram()}
	f.Fuzz(func(t *testing.T, data []byte, piece uint8, mayMiss bool) {
		e, usual := &Exchange{}, slices.Clone(data)
		e.binaryGet(7, 3, mayMiss)
		copy(usual[min(casStart, len(usual)):], anyCAS)
		want := string(usual) == binaryHit || mayMiss && string(usual) == binaryMiss
		if got := settles(e, data, 1+int(piece), &tally); got != want {
			t.Errorf("accepted %q: %v, want %v", data, got, want)
		}
	})
}

// firstLine returns the words of the command that a source adds next.
func firstLine(next Source) []string {
	var e Exchange
	next(&e)
	line, _, _ := strings.Cut(string(e.Out), "\r\n")
	return strings.Fields(line)
}

func TestMixedHasItsShares(t *testing.T) {
	const requests = 20_000
	spec, err := Named("mixed")
	must.Succeed(t, err)
	next, counts, lengths := spec.Mix(0, 1), map[string]float64{}, []int{}
	for range requests {
		words := firstLine(next)
		counts[words[0]]++
		lengths = append(lengths, len(words[1]))
		if words[0] == "get" {
			counts["keys"] += float64(len(words) - 1)
			counts["absent"] += float64(strings.Count(strings.Join(words, " "), ":1"))
		}
	}
	for name, share := range map[string]float64{"set": 0.1, "touch": 0.03, "delete": 0.02, "keys": 0.85 * 4.5, "absent": 0.85 * 0.45} {
		if got := counts[name] / requests; math.Abs(got/share-1) > 0.15 {
			t.Errorf("%s: %.3f per request, want %.3f", name, got, share)
		}
	}
	if least, most := slices.Min(lengths), slices.Max(lengths); least != 20 || most != 80 {
		t.Errorf("keys have %d to %d bytes", least, most)
	}
}

func TestEvictingTakesKeysInTurn(t *testing.T) {
	spec, err := Named("evicting")
	must.Succeed(t, err)
	spec.Keys = 6
	next := spec.Mix(1, 2)
	for _, id := range []int{1, 3, 5, 1} {
		if words := firstLine(next); words[0] != "set" || words[1] != Key(id) {
			t.Errorf("got %q, want a set of key %d", words, id)
		}
	}
}

package text

import (
	"bytes"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/engine/simple"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/observe/stats"
	"github.com/quiver-cache/quiver/internal/security/auth"
)

// nearlyPlain returns a get, an mg, a set or an ms that now and then departs from the plain form.
func nearlyPlain(random *rand.Rand) string {
	pick := func(usual string, others ...string) string {
		if random.IntN(12) > 0 {
			return usual
		}
		return others[random.IntN(len(others))]
	}
	space := func() string { return pick(" ", "", "  ", "\t") }
	number := func(usual string) string {
		return space() + pick(usual, "", "-1", "7", "007", "1x", "1767225601", "2147483646", "4294967295", "4294967296", "00000000003")
	}
	key := space() + pick(strings.Repeat("k", 1+random.IntN(18)), "", "a\tb", "a b", "\xff", strings.Repeat("k", 250), strings.Repeat("k", 251))
	end := pick(crlf, "\n", " \r\n", "\r\r\n", " noreply\r\n", " noreply\n", " noreply x\r\n")
	if random.IntN(4) == 0 {
		flag := func() string {
			return space() + pick(string("vkfstqhlu"[random.IntN(9)]), "", "b", "T9", "O", "vv", "z", "~")
		}
		return "mg" + key + flag() + flag() + pick("", flag()) + end
	}
	if random.IntN(6) == 0 {
		flags := pick(" F5 T60", "", " k q", " MA", " ME", " F", " z", " T1\tk", " O"+strings.Repeat("o", 120))
		return "ms" + key + space() + pick("3", "", "0", "4", "-3", "3x") + flags + end + "abc\r\n"
	}
	if random.IntN(3) > 0 {
		return pick("get", "gets", "gat") + key + strings.Repeat(space()+"kk", random.IntN(2)*random.IntN(40)) + end
	}
	return "set" + key + number("5") + number("0") + space() + pick("3", "", "0", "4", "-3", "3x", "00000000003") + end + "abc\r\n"
}

func TestThePlainWayAgreesWithTheGeneralOne(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		var input []byte
		for range 50 {
			input = append(input, nearlyPlain(random)...)
		}
		var outputs [2][]byte
		var counters [2]*stats.Counters
		for i, verbosity := range []int32{0, 2} { // Logging each command forces the general way.
			r := newRig(t, []config.Dialect{config.Memcached, config.Arcus}[seed%2], simple.New)
			r.session.Hub.Verbosity.Store(verbosity)
			r.putAllowance *= 1 - i
			if seed%10 >= 8 {
				r.cache.Role = auth.ReadOnly
			}
			r.feed(input)
			r.close()
			outputs[i], counters[i] = r.output, r.cache.Counters
		}
		if !bytes.Equal(outputs[0], outputs[1]) {
			t.Fatalf("seed %d: %q\n  plain: %q\ngeneral: %q", seed, input, outputs[0], outputs[1])
		}
		if !reflect.DeepEqual(counters[0], counters[1]) {
			t.Fatalf("seed %d: %q\n  plain: %v\ngeneral: %v", seed, input, counters[0], counters[1])
		}
	}
}

func TestARunOfGetsKeepsToTheTurnAndTheReply(t *testing.T) {
	r := newRig(t, config.Memcached, simple.New)
	defer r.close()
	r.feed(wireForm("set large 0 0 100000|" + strings.Repeat("v", 100000) + "|"))
	for _, c := range []struct {
		command       string
		steps, served int
	}{{"get k|", 0, 1}, {"get k|", 4, 5}, {"get k|", 100, keysPerStep}, {"get large|", 100, 11}} {
		command := wireForm(c.command)
		r.in.Reset()
		r.in.Commit(copy(r.in.Space(1<<20), bytes.Repeat(command, 100)))
		r.cache.BeginTurn(c.steps)
		r.Parse()
		if served := 100 - r.in.Len()/len(command); served != c.served || r.cache.StepsLeft() != c.steps-(served-1) {
			t.Errorf("%q with %d more steps: served %d, leaving %d steps", c.command, c.steps, served, r.cache.StepsLeft())
		}
		r.flush()
	}
}

func TestAGetOfManyKeysGoesOnAfterAFullReply(t *testing.T) {
	r := newRig(t, config.Memcached, simple.New)
	defer r.close()
	value := strings.Repeat("v", 1000)
	r.feed(wireForm("set k 0 0 1000 noreply|" + value + "|"))
	for keys := 28; keys <= 33; keys++ {
		r.output = nil
		r.feed(wireForm("get" + strings.Repeat(" k", keys) + "|mn|"))
		if want := wireForm(strings.Repeat("VALUE k 0 1000|"+value+"|", keys) + "END|MN|"); !bytes.Equal(r.output, want) {
			t.Errorf("%d keys: got %d bytes, want %d", keys, len(r.output), len(want))
		}
	}
}

// unreadableKey is an engine that has no memory to read the key "bad" into, as one with flash may not.
type unreadableKey struct{ engine.Engine }

func (e unreadableKey) NewHandle() engine.Handle { return unreadableKeyHandle{e.Engine.NewHandle()} }

type unreadableKeyHandle struct{ engine.Handle }

func (h unreadableKeyHandle) Get(req *engine.Request, item *engine.Item) engine.Status {
	if string(req.Key) == "bad" {
		return engine.NoMemory
	}
	return h.Handle.Get(req, item)
}

func TestNoreplyDoesNotSilenceTheNextCommandOfARun(t *testing.T) {
	for _, read := range []string{"get bad|", "get bad other|", "gets other bad|", "mg bad v|"} {
		r := newRig(t, config.Memcached, func(settings engine.Config) (engine.Engine, error) {
			e, err := simple.New(settings)
			return unreadableKey{e}, err
		})
		r.feed(wireForm("set k 0 0 1 noreply|x|" + read + "mn|"))
		if want := statusReplies[engine.NoMemory] + "MN\r\n"; string(r.output) != want {
			t.Errorf("%q: got %q, want %q", read, r.output, want)
		}
		r.close()
	}
}

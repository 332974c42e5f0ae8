package workload

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/ulikunitz/xz"

	"github.com/quiver-cache/quiver/internal/tests/must"
)

func hit(id, size int) string {
	return fmt.Sprintf("VALUE bench:%014d 0 %d\r\n%s\r\n", id, size, value(id, size))
}

// owing returns an exchange that awaits a set, and then a get of two keys that may miss.
func owing() *Exchange {
	e := &Exchange{}
	e.set(7, 3)
	e.get([]int{7, 12345}, Size(3), ignoreMiss)
	return e
}

// settles reports whether data, offered in pieces of the given size, is accepted as all that is owed.
func settles(e *Exchange, data []byte, piece int, tally *Tally) bool {
	var kept []byte
	for chunk := range slices.Chunk(data, piece) {
		kept = append(kept, chunk...)
		used, err := e.Verify(kept, 0, tally)
		if err != nil {
			return false
		}
		kept = kept[used:]
	}
	return e.Owed() == 0 && len(kept) == 0
}

var rightReplies = []string{
	"STORED\r\n" + hit(7, 3) + hit(12345, 3) + "END\r\n",
	"STORED\r\n" + hit(7, 3) + "END\r\n",
	"STORED\r\n" + hit(12345, 3) + "END\r\n",
	"STORED\r\nEND\r\n",
}

func TestRequestsAndRepliesInAnyPieces(t *testing.T) {
	want := fmt.Sprintf("set bench:00000000000007 0 0 3\r\n%s\r\nget bench:00000000000007 bench:00000000012345\r\n", value(7, 3))
	if got := string(owing().Out); got != want {
		t.Errorf("requests are %q, want %q", got, want)
	}
	for _, reply := range rightReplies {
		for piece := 1; piece <= len(reply); piece++ {
			tally, hits := Tally{Latency: NewHistogram()}, int64(strings.Count(reply, "VALUE"))
			if !settles(owing(), []byte(reply), piece, &tally) || tally.Requests != 2 || tally.Hits != hits || tally.Misses != 2-hits {
				t.Fatalf("%q in pieces of %d: %d requests, %d hits, %d misses", reply, piece, tally.Requests, tally.Hits, tally.Misses)
			}
		}
	}
}

func TestEveryChangedByteIsNoticed(t *testing.T) {
	tally := Tally{Latency: NewHistogram()}
	for i := range rightReplies[0] {
		reply := []byte(rightReplies[0])
		reply[i] ^= 1
		if settles(owing(), reply, len(reply), &tally) {
			t.Errorf("accepted %q", reply)
		}
	}
}

func FuzzVerify(f *testing.F) {
	for _, reply := range append(rightReplies, "STORED\r\n"+hit(12345, 3)+hit(7, 3)+"END\r\n", "STORED\r\nEND\r\nEND\r\n", "ERROR\r\n") {
		f.Add([]byte(reply), uint8(4))
	}
	tally := Tally{Latency: NewHistogram()}
	f.Fuzz(func(t *testing.T, data []byte, piece uint8) {
		if got, want := settles(owing(), data, 1+int(piece), &tally), slices.Contains(rightReplies, string(data)); got != want {
			t.Errorf("accepted %q: %v, want %v", data, got, want)
		}
	})
}

func TestSteadyExchangeAllocatesNothing(t *testing.T) {
	spec := Spec{Keys: 1, Sizes: Size(100), KeysPerGet: 1, Zipf: 0.9}
	next, reply, e, tally := spec.Mix(0, 1), []byte(hit(0, 100)+"END\r\n"), &Exchange{}, Tally{Latency: NewHistogram()}
	allocations := testing.AllocsPerRun(100, func() {
		e.Out = e.Out[:0]
		next(e)
		if _, err := e.Verify(reply, 0, &tally); err != nil {
			t.Fatal(err)
		}
	})
	if allocations > 0 {
		t.Errorf("%v allocations per request", allocations)
	}
}

func TestPickerFollowsZipfsLaw(t *testing.T) {
	const n, draws = 20, 200_000
	for _, exponent := range []float64{0, 0.5, 0.99, 1, 1.5} {
		p, counts, total := newPicker(rand.New(rand.NewPCG(1, 2)), n, exponent), make([]float64, n), 0.0
		for range draws {
			counts[p.next()]++
		}
		for k := range n {
			total += math.Pow(float64(k+1), -exponent)
		}
		for k, got := range counts {
			if want := draws * math.Pow(float64(k+1), -exponent) / total; math.Abs(got-want) > 4*math.Sqrt(want) {
				t.Errorf("exponent %v: drew %d %v times, want about %.0f", exponent, k, got, want)
			}
		}
	}
}

func TestParseSizes(t *testing.T) {
	sizes, err := ParseSizes("32 - 1024")
	must.Succeed(t, err)
	var all []int
	for id := range 10_001 {
		all = append(all, sizes.Of(id))
	}
	slices.Sort(all)
	if all[0] != 32 || all[10_000] != 1024 || all[5000] < 170 || all[5000] > 192 {
		t.Errorf("sizes run from %d through %d to %d, want 32, about 181, 1024", all[0], all[5000], all[10_000])
	}
	for _, bad := range []string{"", "0", "-1", "9-8", "1k", "1-2-3", "1048577"} {
		if _, err := ParseSizes(bad); err == nil {
			t.Errorf("accepted %q", bad)
		}
	}
}

func compress(t *testing.T, plain string) []byte {
	t.Helper()
	var b bytes.Buffer
	w, err := xz.NewWriter(&b)
	must.Succeed(t, err)
	if _, err := w.Write([]byte(plain)); err != nil {
		t.Fatal(err)
	}
	must.Succeed(t, w.Close())
	return b.Bytes()
}

func TestReadTrace(t *testing.T) {
	whole := compress(t, "aaaabbbbaaaa\xff\xff\xff\xff")
	trace, err := ReadTrace(bytes.NewReader(whole))
	if err != nil || trace.Keys != 3 || !slices.Equal(trace.Requests, []uint32{0, 1, 0, 2}) {
		t.Errorf("got %+v, %v", trace, err)
	}
	for name, bad := range map[string][]byte{
		"plain": []byte("aaaabbbbccccdddd"), "nothing": nil, "no keys": compress(t, ""),
		"half a key": compress(t, "aaaabb"), "cut short": whole[:len(whole)-8],
	} {
		if _, err := ReadTrace(bytes.NewReader(bad)); err == nil {
			t.Errorf("%s: no error", name)
		}
	}
}

func BenchmarkExchange(b *testing.B) {
	spec := Spec{Keys: 1, Sizes: Size(100), KeysPerGet: 1}
	next, reply, e, tally := spec.Mix(0, 1), []byte(hit(0, 100)+"END\r\n"), &Exchange{}, Tally{Latency: NewHistogram()}
	for b.Loop() {
		e.Out = e.Out[:0]
		next(e)
		if _, err := e.Verify(reply, 0, &tally); err != nil {
			b.Fatal(err)
		}
	}
}

package wire

import (
	"bytes"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/quiver-cache/quiver/engine"
)

func FuzzNumbers(f *testing.F) {
	for _, seed := range []string{
		"", "-", "0", "-0", "007", "+1", "1 ", "9", "10", "999", "1000", "9999", "10000", "4294967295", "4294967296", "9223372036854775807",
		"9223372036854775808", "-9223372036854775808", "-9223372036854775809", "18446744073709551615", "18446744073709551616", "/", ":",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, word string) {
		want, err := strconv.ParseUint(word, 10, 64)
		if got, ok := ParseUint([]byte(word)); ok != (err == nil) || ok && got != want {
			t.Errorf("ParseUint = %d, %t", got, ok)
		}
		if got, ok := ParseUint32([]byte(word)); ok != (err == nil && want <= math.MaxUint32) || ok && uint64(got) != want {
			t.Errorf("ParseUint32 = %d, %t", got, ok)
		}
		if got := string(AppendUint([]byte("x"), want)); got != "x"+strconv.FormatUint(want, 10) {
			t.Errorf("AppendUint = %s", got)
		}
		signed, err := strconv.ParseInt(word, 10, 64)
		if got, ok := ParseInt([]byte(word)); ok != (err == nil && !strings.HasPrefix(word, "+")) || ok && got != signed {
			t.Errorf("ParseInt = %d, %t", got, ok)
		}
	})
}

func TestTheBudgetLimitsOnlyLargeBuffers(t *testing.T) {
	budget := NewBudget(128 << 10)
	pool := NewPool(budget)
	large := pool.Get(100 << 10)
	if len(large) != 128<<10 || pool.Get(basicBufferBytes+1) != nil {
		t.Fatalf("the budget granted %d bytes, or more after them", len(large))
	}
	var basic [][]byte
	for range 3 * keptPerSize {
		basic = append(basic, pool.Get(basicBufferBytes))
	}
	for _, buffer := range append(basic, large) {
		pool.Put(buffer[:1])
	}
	if pool.Lent() != 0 || budget.ExtraBytes() != 0 || budget.Bytes() != keptPerSize*basicBufferBytes {
		t.Errorf("%d lent, %d extra bytes, %d in all", pool.Lent(), budget.ExtraBytes(), budget.Bytes())
	}
	if allocs := testing.AllocsPerRun(10, func() { pool.Put(pool.Get(basicBufferBytes)) }); allocs != 0 {
		t.Errorf("reuse allocates %v times", allocs)
	}
}

func TestInputIsAQueue(t *testing.T) {
	const limit = 256 << 10
	for seed := range uint64(10) {
		random, source := rand.New(rand.NewPCG(seed, 0)), rand.NewChaCha8([32]byte{byte(seed)})
		pool := NewPool(NewBudget(int64(random.IntN(4 * limit))))
		in := NewInput(pool)
		var model []byte
		for step := range 1000 {
			switch random.IntN(4) {
			case 0, 1:
				space := in.Space(limit)
				if len(space) == 0 && in.Len() <= basicBufferBytes/4*3 {
					t.Fatalf("seed %d, step %d: no room after %d bytes", seed, step, in.Len())
				}
				n, _ := source.Read(space[:min(len(space), random.IntN(2*len(space)+1))])
				in.Commit(n)
				model = append(model, space[:n]...)
			case 2:
				n := min(len(model), random.IntN(2*len(model)+1))
				in.Consume(n)
				model = model[n:]
			default:
				if in.Shrink(); in.Len() == 0 && pool.Lent() != 0 {
					t.Fatalf("seed %d, step %d: an empty input keeps its buffer", seed, step)
				}
			}
			if !bytes.Equal(in.Bytes(), model) || in.Len() > limit {
				t.Fatalf("seed %d, step %d: %d bytes differ from the model's %d", seed, step, in.Len(), len(model))
			}
		}
		if in.Reset(); pool.Lent() != 0 || pool.budget.ExtraBytes() != 0 {
			t.Fatalf("seed %d: a buffer has not come back", seed)
		}
	}
}

// lender lends values in pieces, and spoils each when it is released.
type lender struct {
	engine.Handle
	values map[engine.Pin][]byte
	last   engine.Pin
}

const pieceBytes = 700

func (l *lender) lend(value []byte) *engine.Item {
	l.last++
	l.values[l.last] = value
	item := &engine.Item{Pin: l.last, Value: engine.Value{Len: len(value), More: uint64(l.last) << 32}}
	l.NextChunk(&item.Value)
	return item
}

func (l *lender) NextChunk(v *engine.Value) {
	rest := l.values[engine.Pin(v.More>>32)][uint32(v.More):]
	v.Chunk = rest[:min(len(rest), pieceBytes)]
	if v.More += pieceBytes; len(rest) <= pieceBytes {
		v.More = 0
	}
}

func (l *lender) Release(pin engine.Pin) {
	value, lent := l.values[pin]
	if !lent {
		panic("released twice")
	}
	clear(value)
	delete(l.values, pin)
}

func TestAReplySurvivesShortWrites(t *testing.T) {
	for seed := range uint64(20) {
		random, source := rand.New(rand.NewPCG(seed, 0)), rand.NewChaCha8([32]byte{byte(seed)})
		pool, values := NewPool(NewBudget(0)), &lender{values: map[engine.Pin][]byte{}}
		reply := NewReply(pool, values)
		var want, got []byte
		for range 5 {
			for !reply.Full() {
				data := make([]byte, random.IntN(1<<random.IntN(19)))
				_, _ = source.Read(data)
				if want = append(want, data...); random.IntN(2) == 0 {
					reply.Value(values.lend(data))
				} else {
					reply.String(string(data))
				}
			}
			for !reply.Empty() {
				pending := bytes.Join(reply.Pending(), nil)
				n := min(len(pending), random.IntN(1<<random.IntN(20)))
				got = append(got, pending[:n]...)
				reply.Sent(n)
			}
		}
		reply.Value(values.lend(make([]byte, 2*copyBytes)))
		if reply.Reset(); !bytes.Equal(got, want) || len(values.values) != 0 || pool.Lent() != 0 {
			t.Fatalf("seed %d: %d bytes for %d, %d pins and %d buffers left", seed, len(got), len(want), len(values.values), pool.Lent())
		}
	}
}

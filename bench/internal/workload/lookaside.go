package workload

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"

	"github.com/ulikunitz/xz"
)

const (
	keysPerLookup = 100
	// MaxTraceRequests bounds a trace, which is held in memory.
	MaxTraceRequests = 200_000_000
)

// A Trace is a sequence of key numbers. Misses count only for numbers below
// Keys, and only after the first WarmUp requests.
type Trace struct {
	Requests     []uint32
	Keys, WarmUp int
}

// ZipfTrace draws keys with an exponent of 1, and spends half on warming up. With
// scan, every fifth request is for a key that never returns and is not counted.
func ZipfTrace(keys, requests int, scan bool) Trace {
	t := Trace{Requests: make([]uint32, requests), Keys: keys, WarmUp: requests / 2}
	popular := newPicker(rand.New(rand.NewPCG(3, 0)), keys, 1)
	for i := range t.Requests {
		if scan && i%5 == 0 {
			t.Requests[i] = uint32(keys + i/5)
		} else {
			t.Requests[i] = uint32(popular.next())
		}
	}
	return t
}

// ReadTrace reads an xz stream of big-endian 32-bit keys, and numbers them from 0.
func ReadTrace(compressed io.Reader) (Trace, error) {
	plain, err := xz.NewReader(bufio.NewReader(compressed))
	if err != nil {
		return Trace{}, fmt.Errorf("not an xz stream: %w", err)
	}
	var t Trace
	var word [4]byte
	numbers, in := map[uint32]uint32{}, bufio.NewReader(plain)
	for len(t.Requests) <= MaxTraceRequests {
		if _, err := io.ReadFull(in, word[:]); errors.Is(err, io.EOF) {
			t.Keys = len(numbers)
			if t.Keys == 0 {
				return Trace{}, errors.New("the trace is empty")
			}
			return t, nil
		} else if err != nil {
			return Trace{}, fmt.Errorf("not a whole stream of 32-bit keys: %w", err)
		}
		key := binary.BigEndian.Uint32(word[:])
		number, seen := numbers[key]
		if !seen {
			number = uint32(len(numbers))
			numbers[key] = number
		}
		t.Requests = append(t.Requests, number)
	}
	return Trace{}, fmt.Errorf("the trace has over %d requests", MaxTraceRequests)
}

// A LookAside replays a trace as an application would: it gets keys, and stores
// those that missed. It needs one connection with one batch in flight.
type LookAside struct {
	Trace Trace
	Sizes Sizes

	done          int
	counting      bool
	ids, absent   []int
	asked, missed int
}

// Next is the replay's Source.
func (l *LookAside) Next(e *Exchange) bool {
	batch := l.Trace.Requests[l.done:min(l.done+keysPerLookup, len(l.Trace.Requests))]
	if len(batch) == 0 {
		return false
	}
	for _, id := range l.absent {
		e.setQuietly(id, l.Sizes.Of(id), 0)
	}
	l.ids, l.absent, l.counting = l.ids[:0], l.absent[:0], l.done+len(batch) > l.Trace.WarmUp
	for _, id := range batch {
		l.ids = append(l.ids, int(id))
		if l.counts(int(id)) {
			l.asked++
		}
	}
	l.done += len(batch)
	e.get(l.ids, l.Sizes, l.miss)
	return true
}

func (l *LookAside) counts(id int) bool { return l.counting && id < l.Trace.Keys }

// miss counts a key once per batch, since its repeats would have been hits if the
// requests had been sent one at a time.
func (l *LookAside) miss(id int) {
	if slices.Contains(l.absent, id) {
		return
	}
	l.absent = append(l.absent, id)
	if l.counts(id) {
		l.missed++
	}
}

// MissRatio returns the share of counted requests that missed.
func (l *LookAside) MissRatio() float64 { return float64(l.missed) / float64(l.asked) }

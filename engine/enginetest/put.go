package enginetest

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/quiver-cache/quiver/engine"
)

// putSide is an engine that takes all its stores in one way.
type putSide struct {
	*rig
	store func(engine.Request, []byte) (engine.Item, engine.Status)
	// told is what the feed has heard of the latest store.
	told    string
	usedCAS map[uint64]bool
}

func (s *putSide) Changed(change *engine.Change) {
	if change.Kind == engine.Stored {
		s.told += fmt.Sprintf("%s %+v %q", change.Key, outcomeOf(&change.Item), digestOf(change.Value, change.Item.Value.Len))
	}
}

// putOutcome is all that a store shows of itself.
type putOutcome struct {
	Status                   engine.Status
	Written, Read            itemOutcome
	ItemBytes                int
	Class                    uint8
	Told                     string
	Items, Bytes, TotalItems int64
	Prefix                   engine.PrefixStats
}

// outcome runs a store. req.CAS is a distance below the item's CAS value, since the sides choose different ones.
func (s *putSide) outcome(req engine.Request, value []byte) (o putOutcome) {
	if before, found := s.peek(req.Key); found {
		req.CAS = before.CAS - req.CAS
	}
	s.told = ""
	written, status := s.store(req, value)
	read, readValue, readStatus := s.get(engine.Request{Key: req.Key, Options: engine.Peek})
	if readStatus == engine.OK {
		o.Read = outcomeOf(&read)
		o.Read.Value = readValue
	}
	if status == engine.OK {
		o.Written, o.ItemBytes, o.Class = writtenOutcome(&written), written.Bytes, written.Class
		o.Written.PriorExpiry = written.PriorExpiry
		want(s.rig, "the CAS value is the given one", written.CAS == req.NewCAS, req.Has(engine.SetCAS))
		want(s.rig, "the CAS value has been used before", s.usedCAS[written.CAS], false)
		want(s.rig, "a read agrees in CAS value and hash", readStatus != engine.OK || read.CAS == written.CAS && read.Hash == written.Hash, true)
		s.usedCAS[written.CAS] = true
	}
	stats := s.engine.Stats()
	o.Status, o.Told, o.Items, o.Bytes, o.TotalItems = status, s.told, stats.Items, stats.Bytes, stats.TotalItems
	o.Prefix, _ = s.engine.Prefix(engine.PrefixOf(req.Key))
	return o
}

// putAgreesWithStore gives two engines the same stores, one by Put and the other by drafts.
// The values of a key are close in size, so that an engine may write one over another.
func putAgreesWithStore(t *testing.T, build func(engine.Config) (engine.Engine, error), seed uint64) {
	history, random := newHistory(t, seed), rand.New(rand.NewPCG(seed, 2))
	var sides [2]*putSide
	for i := range sides {
		r := newRig(t, build, func(c *engine.Config) { c.StickyBytes, c.Workers = mib, 1 })
		sides[i] = &putSide{rig: r, store: r.storeByDraft, usedCAS: map[uint64]bool{}}
		r.engine.SetFeed(sides[i])
	}
	sides[0].store = sides[0].put
	sizes := []int{0, 100, 500, 1020, 2000, engine.MaxPutBytes - 20}
	for step := range uint64(2000) {
		n, now := random.IntN(len(sizes)), sides[0].now
		req := engine.Request{
			Key:     keyf("p%d:%d", random.IntN(2), n),
			Flags:   mostly[uint32](random, 0, 7, 1<<31),
			Expiry:  mostly(random, engine.Never, now+1, now+100, now+100, engine.Expired, engine.Sticky),
			Mode:    mostly(random, engine.ModeSet, engine.ModeAdd, engine.ModeReplace),
			Options: mostly(random, 0, engine.CompareCAS, engine.CompareCAS|engine.Invalidate, engine.SetCAS),
			CAS:     random.Uint64N(2), NewCAS: 1<<40 + step,
		}
		value, prelude := noise(step, sizes[n]+random.IntN(8)), random.IntN(40)
		history.notef("prelude %d, then %d bytes with %+v", prelude, len(value), req)
		for _, s := range sides {
			s.prelude(prelude, req.Key)
		}
		want(sides[0].rig, "Put beside Store", sides[0].outcome(req, value), sides[1].outcome(req, value))
	}
}

func mostly[T any](random *rand.Rand, usual T, others ...T) T {
	if random.IntN(4) > 0 {
		return usual
	}
	return others[random.IntN(len(others))]
}

// prelude varies what the next store finds at its key.
func (s *putSide) prelude(choice int, key []byte) {
	switch choice {
	case 0:
		s.advance(1)
	case 1:
		s.engine.FlushPrefix(engine.PrefixOf(key))
	case 2, 3:
		s.delete(engine.Request{Key: key, Options: engine.Invalidate})
		s.getStatus(engine.Request{Key: key, Options: engine.Claim})
	case 4, 5:
		s.getStatus(engine.Request{Key: key})
	}
	// One engine may reclaim what has expired sooner than the other, which would show in their counts.
	s.scanAll(100, func(*engine.Item) {})
}

func putLimits(r *rig) {
	key := keyf("key")
	for _, c := range []struct {
		maxItemBytes, size int
		status             engine.Status
	}{{mib, engine.MaxPutBytes, engine.OK}, {1024, 1024, engine.OK}, {1024, 1025, engine.TooLarge}} {
		r.setLimits(func(l *engine.Limits) { l.MaxItemBytes = c.maxItemBytes })
		value := noise(0, c.size-len(key))
		r.set(key, "old")
		_, status := r.put(engine.Request{Key: key}, value)
		want(r, fmt.Sprint("a Put of ", c.size, " bytes"), status, c.status)
		if status != engine.OK {
			value = []byte("old")
		}
		r.holds(key, string(value))
	}
}

// overwrittenItems checks that a Put makes an item young again, and that it counts as written.
func overwrittenItems(r *rig) {
	const size, count = 500, 1000
	value := noise(0, size)
	putAll := func() {
		for i := range count {
			_, status := r.put(engine.Request{Key: keyf("kept%d", i)}, value)
			want(r, "Put", status, engine.OK)
		}
	}
	putAll()
	for round := range 6 {
		r.flood(size+1+round, smallMemory*3/10)
		for i := range count {
			r.holds(keyf("kept%d", i), string(value))
		}
		putAll()
	}
	for range smallMemory / 2 / (size * count) {
		putAll()
	}
	recent := 0
	for band := 1; band < engine.AgeBands; band++ {
		visit := func(*engine.Item) { recent++ }
		for cursor := r.ScanBand(band, 0, 1000, visit); cursor != 0; {
			cursor = r.ScanBand(band, cursor, 1000, visit)
		}
	}
	want(r, "items that are still recent", recent, count)
}

// wrongHints announces keys, and then asks for others from the same memory.
func wrongHints(r *rig) {
	const count = 40
	keys := make([][]byte, count)
	for i := range keys {
		keys[i] = keyf("key%03d", i)
		r.set(keys[i], string(keys[i]))
	}
	for _, shift := range []int{0, 1, count / 2} {
		r.Expect(keys[0])
		r.Prefetch(keys)
		for i, key := range keys {
			copy(key, keyf("key%03d", i+shift))
			_, value, status := r.get(engine.Request{Key: key})
			want(r, "a hit on "+string(key), status == engine.OK, i+shift < count)
			want(r, "the value is the key's", status != engine.OK || value == string(key), true)
		}
	}
}

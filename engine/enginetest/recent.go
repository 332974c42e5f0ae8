package enginetest

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/quiver-cache/quiver/engine"
)

// recency tries to make an engine evict an item too early. It mixes overwrites,
// deletes, touches, counters and collections with reads that make old items hot,
// in phases with different sizes, and checks the age of every victim.
type recency struct {
	*rig
	*history
	random *rand.Rand
	limits engine.Limits
	value  []byte
	// written is at least the engine's own count, and includes the write in progress.
	written int64
	changed map[string]int64
	// Sizes are spread evenly over the powers of two from least to most.
	least, most int
	fresh       int
}

// KeepsRecent checks the rule that recent items are kept, on an engine with this configuration.
func KeepsRecent(t *testing.T, build func(engine.Config) (engine.Engine, error), configure func(*engine.Config)) {
	for _, seed := range seeds(t, 1) {
		p := &recency{history: newHistory(t, seed), random: rand.New(rand.NewPCG(seed, 1)), changed: map[string]int64{}}
		p.rig = newRig(t, build, func(c *engine.Config) {
			configure(c)
			c.Evicted = p.checkVictim
		})
		p.run()
	}
}

func (p *recency) checkVictim(item *engine.Item) {
	p.evictions.Add(1)
	age := p.written - p.changed[string(item.Key)]
	if age < p.limits.MemoryBytes*int64(p.limits.KeepRecentPercent)/100 && !p.t.Failed() {
		p.t.Errorf("%s was evicted after %d of %d bytes, among sizes from %d to %d", item.Key, age, p.limits.MemoryBytes, p.least, p.most)
	}
	delete(p.changed, string(item.Key))
}

func (p *recency) run() {
	p.limits = p.engine.Limits()
	largest := p.limits.MaxItemBytes - 100
	p.value = noise(0, largest)
	// Tiny items would take too long to fill a large engine.
	scale := 1
	if p.limits.MemoryBytes > smallMemory {
		scale = int(p.limits.MemoryBytes / (3 * mib))
	}
	phases := [][2]int{{1, 200 * scale}, {1000 * scale, 1000 * scale}, {1, 5000 * scale}, {1, largest}, {largest / 2, largest}}
	for _, i := range append(p.random.Perm(len(phases)), p.random.Perm(len(phases))...) {
		p.least, p.most = phases[i][0], min(phases[i][1], largest)
		for end := p.written + p.limits.MemoryBytes*3/4; p.written < end && !p.t.Failed(); {
			p.step()
		}
	}
	stats := p.engine.Stats()
	want(p.rig, "something was evicted", p.evictions.Load() > 0, true)
	want(p.rig, "EvictedRecent", stats.EvictedRecent, 0)
	want(p.rig, "items", stats.Items, int64(len(p.changed)))
}

func (p *recency) size() int {
	return int(float64(p.least) * math.Pow(float64(p.most)/float64(p.least), p.random.Float64()))
}

func (p *recency) step() {
	// Half of the steps go to a few keys, and the others to those made lately.
	var key []byte
	if p.random.IntN(2) == 0 {
		key = numbered("k:", p.random.IntN(1<<p.random.IntN(12)))
	} else {
		key = numbered("k:new", p.fresh-p.random.IntN(1<<p.random.IntN(18)))
	}
	switch choice := p.random.IntN(100); {
	case choice < 30:
		p.fresh++
		p.write(numbered("k:new", p.fresh), engine.ModeSet, p.size())
	case choice < 40:
		p.write(key, engine.ModeSet, p.size())
	case choice < 42:
		p.write(key, engine.ModeAppend, 10)
	case choice < 48:
		p.remove(key)
		p.write(key, engine.ModeAdd, 8)
	case choice < 50:
		if p.getStatus(engine.Request{Key: key, Options: engine.Touch | engine.NoValue}) == engine.OK {
			p.changed[string(key)] = p.written
		}
	case choice < 52:
		key = keyf("k:count%d", p.random.IntN(1000))
		p.written += 256
		want(p.rig, "Increment", p.countStatus(engine.Request{Key: key, Options: engine.Vivify, Delta: 1}), engine.OK)
		p.changed[string(key)] = p.written
	case choice < 58:
		p.insert()
	case choice < 99:
		p.getStatus(engine.Request{Key: key, Options: engine.NoValue})
	default:
		p.Maintain(p.random.IntN(workers), workers)
	}
}

func (p *recency) remove(key []byte) {
	p.delete(engine.Request{Key: key, Options: engine.AnyType})
	delete(p.changed, string(key))
}

func (p *recency) write(key []byte, mode engine.Mode, size int) {
	p.note(func() string { return fmt.Sprintf("Store %s, mode %d, %d bytes", key, mode, size) })
	p.written += int64(len(key) + size)
	item, status := p.store(engine.Request{Key: key, Mode: mode}, p.value[:size])
	if mode == engine.ModeAppend && status == engine.NotStored {
		return
	}
	want(p.rig, "the store", status, engine.OK)
	if len(key)+size < 256 {
		p.written += int64(item.Bytes - len(key) - item.Value.Len)
	}
	p.changed[string(key)] = p.written
}

func (p *recency) insert() {
	// The collections in use move on, so that old ones are left to be evicted.
	number := int(p.written*20/p.limits.MemoryBytes) + p.random.IntN(8)
	key, size := keyf("k:collection%d", number), min(8+p.size(), p.limits.MaxElementBytes)
	p.notef("insert into %s, %d bytes", key, size)
	p.written += int64(size + 256)
	c, _ := adding(key, collectionTypes[number%len(collectionTypes)], p.random.Uint64(), noise(p.random.Uint64(), size))
	c.Attrs.MaxCount = -1
	want(p.rig, "the insert", p.collectStatus(c), engine.OK)
	p.changed[string(key)] = p.written
}

// renewedItems touches more than the engine can keep. The least recently changed must go first.
func renewedItems(r *rig) {
	const size, touched = 2000, smallMemory / 2000 * 7 / 10
	value := noise(0, size)
	for i := range touched {
		r.mustStore(engine.Request{Key: keyf("touched%d", i)}, value)
	}
	for i := range 2 * touched {
		r.mustStore(engine.Request{Key: keyf("new%d", i)}, value)
		for j := range 50 {
			key := keyf("touched%d", (i*50+j)%touched)
			want(r, "a touch of "+string(key), r.getStatus(engine.Request{Key: key, Options: engine.Touch | engine.NoValue}), engine.OK)
		}
		_, found := r.peek(keyf("new%d", max(i-100, 0)))
		want(r, "one of the latest items is kept", found, true)
	}
	want(r, "EvictedRecent is counted", r.engine.Stats().EvictedRecent > 0, true)
	r.withinLimit()
}

// largeValueAmongRecent checks that a draft is not refused because of the memory that it holds itself.
func largeValueAmongRecent(r *rig) {
	const size = 2000
	r.flood(size, smallMemory)
	var keys [][]byte
	r.scanAll(1000, func(item *engine.Item) { keys = append(keys, bytes.Clone(item.Key)) })
	for _, key := range keys {
		r.mustGet(engine.Request{Key: key, Options: engine.Touch | engine.NoValue})
	}
	r.mustStore(engine.Request{Key: keyf("large")}, noise(0, smallMemory*35/100))
}

// longElementNames writes elements that are nearly all name. Unless names count as
// written, no collection ever ages, and they push out the item that is in use.
func longElementNames(r *rig) {
	field, eflag := noise(0, 250), noise(0, engine.MaxEflagBytes)
	r.set(keyf("hot"), "value")
	for name, request := range map[string]func(n uint64) call{
		"map": func(n uint64) call {
			c, _ := adding(keyf("map%d", n/100), engine.Map, n, []byte("v"))
			c.Names[0] = append(c.Names[0], field[len(c.Names[0]):]...)
			return c
		},
		"counters": func(n uint64) call {
			c, _ := adding(keyf("tree%d", n/100), engine.BTree, n, []byte("0"))
			c.From, c.Eflag = engine.BkeyOf(keyf("%031d", n), true), eflag
			if n%100 > 0 {
				c = call{CollectionRequest: c.CollectionRequest}
				c.Op, c.Create, c.HasInitial = engine.OpIncrement, false, true
			}
			return c
		},
	} {
		for n, before := uint64(0), r.evictions.Load(); r.evictions.Load() < before+100; n++ {
			want(r, "writing to the "+name, r.collectStatus(request(n)), engine.OK)
			if n%100 == 0 {
				r.mustGet(engine.Request{Key: keyf("hot")})
			}
		}
	}
	want(r, "EvictedRecent", r.engine.Stats().EvictedRecent, 0)
}

// growingCollection must stop at its bound, and leave the items in use alone.
func growingCollection(r *rig) {
	const hot = 1000
	for i := range hot {
		r.set(keyf("hot%d", i), "value")
	}
	key, value, refused := keyf("list"), noise(0, 16_000), 0
	for i := range 2 * smallMemory / len(value) {
		c, _ := adding(key, engine.List, 0, value)
		if status := r.collectStatus(c); status != engine.OK {
			want(r, "the refusal", status, engine.NoMemory)
			refused++
		}
		for j := 0; j < hot && i%20 == 0; j++ {
			r.mustGet(engine.Request{Key: keyf("hot%d", j)})
		}
	}
	item, _ := r.peek(key)
	want(r, "the list has half of the memory", refused > 0 && item.Bytes >= smallMemory/2 && item.Bytes < smallMemory/2+2*len(value), true)
}

func evictionStats(r *rig) {
	const early = 1000
	value := noise(0, 1000)
	for i := range early {
		r.mustStore(engine.Request{Key: keyf("early%d", i)}, value)
	}
	r.advance(100)
	for i := 0; r.evictions.Load() < 2*early; i++ {
		r.mustStore(engine.Request{Key: keyf("late%d", i)}, value)
	}
	gone := int64(0)
	for i := range early {
		if _, found := r.peek(keyf("early%d", i)); !found {
			gone++
		}
	}
	stats, all := r.engine.Stats(), r.evictions.Load()
	want(r, "EvictedWithin", stats.EvictedWithin, [...]int64{all - gone, all - gone, all, all, all})
	want(r, "EvictedIdleSeconds", stats.EvictedIdleSeconds, 100*gone)
	want(r, "GetEvicted after peeking", stats.GetEvicted, 0)
	for i := range early {
		r.getStatus(engine.Request{Key: keyf("unknown%d", i)})
	}
	want(r, "keys that were never stored are hardly counted", r.engine.Stats().GetEvicted < 5, true)
	for i := range early {
		r.getStatus(engine.Request{Key: keyf("early%d", i)})
	}
	missed := r.engine.Stats().GetEvicted
	want(r, "misses of evicted keys are counted", missed > gone/2 && missed < gone+5, true)
}

package enginetest

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/quiver-cache/quiver/engine"
)

// pressure writes far more than fits, in sizes that shift. An item may vanish if
// Config.Evicted is told; otherwise it must be whole, and no write may be refused.
type pressure struct {
	*rig
	*history
	random      *rand.Rand
	values      map[string][]byte
	collections map[string][]element
	held        []func() // Each verifies and releases something lent.
	size        int      // The longest value of the present phase.
}

func runPressure(t *testing.T, build func(engine.Config) (engine.Engine, error), seed uint64) {
	p := &pressure{
		history: newHistory(t, seed), random: rand.New(rand.NewPCG(seed, 0)),
		values: map[string][]byte{}, collections: map[string][]element{},
	}
	p.rig = newRig(t, build, func(c *engine.Config) {
		c.MemoryBytes = smallMemory
		c.Evicted = func(item *engine.Item) {
			p.evictions.Add(1)
			p.forget(string(item.Key))
		}
	})
	sizes := []int{40, 300, 1000, 4000, 20_000, 100_000, 400_000}
	for _, i := range append(p.random.Perm(len(sizes)), p.random.Perm(len(sizes))...) {
		p.size = sizes[i]
		for range min(4*smallMemory/p.size, 6000) {
			p.step()
		}
		p.check()
		p.withinLimit()
	}
	p.release(0)
	want(p.rig, "something was evicted", p.evictions.Load() > 0, true)
	want(p.rig, "items", p.engine.Stats().Items, int64(len(p.values)+len(p.collections)))
	for key, value := range p.values {
		p.holds([]byte(key), string(value))
	}
	for key := range p.collections {
		p.readCollection([]byte(key))
		p.release(0)
	}
}

func (p *pressure) forget(key string) {
	delete(p.values, key)
	delete(p.collections, key)
}

// release verifies and gives back the oldest loans, leaving so many.
func (p *pressure) release(keep int) {
	for ; len(p.held) > keep; p.held = p.held[1:] {
		p.held[0]()
	}
}

func (p *pressure) step() {
	// Low numbers come up more often, so that some items are hot.
	key := keyf("v%d:%d", p.random.IntN(3), p.random.IntN(1<<p.random.IntN(20)))
	number := p.random.IntN(1 << p.random.IntN(9))
	collection := keyf("c:%d", number)
	switch choice := p.random.IntN(100); {
	case choice < 45:
		p.write(key, engine.ModeSet)
	case choice < 48:
		p.write(key, engine.ModeAppend)
	case choice < 65:
		p.read(key)
	case choice < 93:
		p.insert(collection, collectionTypes[number%len(collectionTypes)])
	case choice < 96:
		p.readCollection(collection)
	case choice < 98:
		p.remove(key)
	default:
		p.notef("Maintain")
		p.Maintain(p.random.IntN(workers), workers)
	}
	p.release(4)
}

func (p *pressure) remove(key []byte) {
	p.notef("Delete %s", key)
	present := p.values[string(key)] != nil || p.collections[string(key)] != nil
	want(p.rig, "Delete finds the item", p.delete(engine.Request{Key: key, Options: engine.AnyType}) == engine.OK, present)
	p.forget(string(key))
}

func (p *pressure) write(key []byte, mode engine.Mode) {
	value := noise(p.random.Uint64(), p.size-p.random.IntN(p.size/2))
	if len(p.values[string(key)])+len(value) > mib/2 {
		mode = engine.ModeSet
	}
	p.notef("Store %s, mode %d, %d bytes", key, mode, len(value))
	p.mustStore(engine.Request{Key: key, Mode: mode, Options: engine.Vivify}, value)
	if mode == engine.ModeAppend {
		value = slices.Concat(p.values[string(key)], value)
	}
	p.values[string(key)] = value
}

func (p *pressure) read(key []byte) {
	p.notef("Get %s", key)
	var item engine.Item
	status := p.Get(&engine.Request{Key: key}, &item)
	value, present := p.values[string(key)]
	want(p.rig, "Get finds the item", status == engine.OK, present)
	if present {
		read := p.borrow(item)
		p.held = append(p.held, func() { want(p.rig, "the value of "+string(key), read(), digest(value)) })
	}
}

func (p *pressure) insert(key []byte, kind engine.Type) {
	if len(p.collections[string(key)]) >= 200 {
		p.remove(key)
	}
	n, size := p.random.Uint64(), 8+p.random.IntN(min(p.size, 2000))
	if p.random.IntN(100) == 0 {
		size = 16_000
	}
	p.notef("insert into %s, type %d, %d bytes", key, kind, size)
	c, e := adding(key, kind, n, noise(n, size))
	result, status := p.collect(c)
	want(p.rig, "the insert", status, engine.OK)
	want(p.rig, "the insert made the collection", result.Created, p.collections[string(key)] == nil)
	p.collections[string(key)] = append(p.collections[string(key)], e)
}

func (p *pressure) readCollection(key []byte) {
	p.notef("export %s", key)
	result, status := p.collect(exporting(key))
	elements := slices.Clone(p.collections[string(key)])
	want(p.rig, "the export finds the collection", status == engine.OK, elements != nil)
	read := p.borrowElements(result.Elements, p.random.IntN(10))
	p.held = append(p.held, func() {
		got := read()
		if result.Attrs.Type != engine.List {
			got, elements = sorted(got), sorted(elements)
		}
		want(p.rig, "the elements of "+string(key)+" are right", slices.Equal(got, elements), true)
	})
}

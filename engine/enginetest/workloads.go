package enginetest

import (
	"slices"
	"strings"

	"github.com/quiver-cache/quiver/engine"
)

var keyPrefixes = []string{"", ":", "a:", "a:b:", "ab:", "not/valid:"}

// shapes returns keys of many prefixes and lengths, each with the collection it usually holds.
func (g *generator) shapes(count int) []shape {
	shapes := make([]shape, count)
	for i := range shapes {
		key := keyf("%s%d", pick(g, keyPrefixes...), i)
		if g.oneIn(8) {
			key = append(key, strings.Repeat("k", pick(g, 250, 256, 5000, engine.MaxKeyBytes)-len(key))...)
		}
		names := pick(g, 6, 12, 40)
		kind := []engine.Type{engine.List, engine.Set, engine.Map, engine.BTree, engine.BTree, engine.BTree}[i%6]
		shapes[i] = shape{key: key, kind: kind, style: bkeyStyle(g.IntN(int(bkeyStyles))), names: names, reach: names}
	}
	return shapes
}

func mixedItems(p *pair) {
	shapes := p.shapes(60)
	for range 10_000 {
		s := shapes[p.IntN(len(shapes))]
		if p.oneIn(25) {
			p.smallCollectionStep(s)
		} else {
			p.itemStep(s.key)
		}
		p.backgroundStep(s.key, 1)
	}
}

func smallCollections(p *pair) {
	shapes := p.shapes(18)
	for range 10_000 {
		s := shapes[p.IntN(len(shapes))]
		switch {
		case p.oneIn(400):
			p.itemStep(s.key)
		case p.oneIn(100):
			p.delete(engine.Request{Key: s.key, Options: engine.AnyType})
		default:
			p.smallCollectionStep(s)
		}
		p.backgroundStep(s.key, 4)
	}
}

// backgroundStep now and then does what concerns the whole engine; the higher
// calm is, the more rarely.
func (p *pair) backgroundStep(key []byte, calm int) {
	switch n := p.IntN(2000 * calm); {
	case n < 1:
		p.flush()
	case n < 5:
		p.flushPrefix(engine.PrefixOf(key))
	case n < 10:
		p.audit()
	case n < 40:
		p.tick(engine.Time(1 + p.IntN(2)))
	case n < 80:
		p.maintain()
	}
}

func (p *pair) itemStep(key []byte) {
	const cas = engine.CompareCAS | engine.SetCAS
	switch n := p.IntN(20); {
	case n < 7:
		p.get(p.request(key, engine.Touch|engine.Peek|engine.NoValue|engine.AnyType|engine.Claim|engine.Recache|engine.TouchFirst|engine.Vivify|engine.SetCAS))
	case n < 14:
		value := p.value(20_000, 4)
		if p.oneIn(100) {
			value = noise(p.Uint64(), pick(&p.generator, p.IntN(mib), mib-len(key), mib-len(key)+1))
		}
		p.store(p.request(key, cas|engine.Invalidate|engine.Vivify), value)
	case n < 16:
		p.countItem(p.request(key, cas|engine.Decrement|engine.Vivify|engine.Touch))
	case n < 19:
		p.delete(p.request(key, cas|engine.AnyType|engine.Invalidate|engine.DropValue|engine.Touch))
	default:
		p.setAttributes(key, engine.Attributes{Expiry: p.expiry()}, engine.AttrExpiry|engine.AttrMaxCount)
	}
}

func (p *pair) smallCollectionStep(s shape) {
	if p.oneIn(40) {
		s.kind = pick(&p.generator, collectionTypes...)
	}
	if p.oneIn(25) {
		s.style = bkeyStyle(p.IntN(int(bkeyStyles)))
	}
	attrs := p.generator.attributes(&s)
	switch n := p.IntN(50); {
	case n < 1:
		c := on(s.kind, engine.OpCreate)
		c.Key, c.Attrs = s.key, attrs
		p.collect(c)
	case n < 2:
		p.export(s.key)
	case n < 4:
		p.attributes(s.key)
	case n < 7:
		if p.oneIn(8) {
			attrs.Overflow = p.overflow(pick(&p.generator, collectionTypes...))
		}
		which := engine.AttributeSet(1<<p.IntN(6) | p.IntN(64)&p.skewed(63))
		p.setAttributes(s.key, attrs, which)
	default:
		c := p.call(&s)
		if c.Op == engine.OpInsert || c.Op == engine.OpUpsert {
			c.Create, c.Attrs = !p.oneIn(4), attrs
		}
		p.collect(c)
	}
}

// largeCollection grows a collection until its tree has several levels, works on
// it, makes it overflow, and takes most of it apart in large bites.
func largeCollection(p *pair, s shape) {
	const size = 21_000
	s.key, s.names, s.reach = keyf("large:key"), size*3/2, 30
	c := create(s.kind, -1, engine.OverflowDefault)
	c.Key = s.key
	p.collect(c)

	// A third each in ascending, descending and random order.
	names := p.Perm(s.names)[:size]
	slices.Sort(names[:size*2/3])
	slices.Reverse(names[:size/3])
	for _, n := range names {
		p.collect(p.callOf(&s, engine.OpInsert, n))
	}
	work := func(steps int) {
		for range steps {
			p.collect(p.call(&s))
		}
		p.audit()
	}
	work(1200)
	p.export(s.key)

	attrs := engine.Attributes{MaxCount: p.model.attributes(s.key).Count, Overflow: p.overflow(s.kind)}
	p.setAttributes(s.key, attrs, engine.AttrMaxCount|engine.AttrOverflow)
	for range 1000 {
		p.collect(p.callOf(&s, engine.OpInsert, p.IntN(s.names)))
	}
	work(300)
	if s.kind == engine.BTree {
		narrowTree(p, &s)
	}
	s.reach = s.names / 6
	for range 3 {
		work(100)
	}
}

// narrowTree makes one insert remove thousands of elements, through MaxBkeyRange.
func narrowTree(p *pair, s *shape) {
	attrs := engine.Attributes{MaxBkeyRange: s.bkey(s.names+1, true), Overflow: engine.SmallestTrim}
	p.setAttributes(s.key, attrs, engine.AttrMaxBkeyRange|engine.AttrOverflow)
	p.collect(p.callOf(s, engine.OpInsert, s.names*5/4))
	p.attributes(s.key)
}

package enginetest

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/quiver-cache/quiver/engine"
)

// Compare drives the same random operations through two engines, and fails at the
// first difference in anything that the interface fixes. A failure gives its
// seed and the latest operations.
func Compare(t *testing.T, subject, model func(engine.Config) (engine.Engine, error)) {
	run := func(name string, seed uint64, workload func(*pair)) {
		t.Run(name, func(t *testing.T) {
			configure := func(c *engine.Config) {
				c.StickyBytes, c.MaxElementBytes, c.StrictPrefixes = ampleMemory/2, maxElementBytes, seed%2 == 1
			}
			p := &pair{history: newHistory(t, seed), t: t, generator: generator{Rand: rand.New(rand.NewPCG(seed, 0)), now: epoch}}
			p.subject = &side{newRig(t, subject, configure), map[uint64]bool{}}
			p.model = &side{newRig(t, model, configure), map[uint64]bool{}}
			workload(p)
			p.empty()
		})
	}
	for _, seed := range seeds(t, 2) {
		run("items", seed, mixedItems)
	}
	for _, seed := range seeds(t, 4) {
		run("small collections", seed, smallCollections)
	}
	seed := seeds(t, 1)[0]
	for i, large := range []shape{
		{kind: engine.List}, {kind: engine.Set}, {kind: engine.Map},
		{kind: engine.BTree, style: denseNumbers}, {kind: engine.BTree, style: longHex},
	} {
		run("large collection", seed+uint64(i), func(p *pair) { largeCollection(p, large) })
	}
}

// side is one of the two engines.
type side struct {
	*rig
	usedCAS map[uint64]bool
}

// pair keeps two engines in step. Whatever an operation needs to know beforehand
// is asked of the model, so that the subject meets dead items in every kind of call.
type pair struct {
	*history
	generator
	t              *testing.T
	subject, model *side
	held           []func() // Each compares and releases what both engines lent.
}

func (p *pair) same(what string, subject, model any) {
	if !reflect.DeepEqual(subject, model) {
		p.t.Helper()
		p.t.Fatalf("%s (-model +subject):\n%.3000s", what, cmp.Diff(model, subject, cmp.AllowUnexported(engine.Bkey{})))
	}
}

// both requires a function to give the same on each side.
func (p *pair) both(what string, do func(*side) any) {
	p.t.Helper()
	p.same(what, do(p.subject), do(p.model))
}

// nowOrLater compares what was lent, sometimes after many more operations.
func (p *pair) nowOrLater(subject, model func() any) {
	operation := p.count - 1
	compare := func() {
		if got, wanted := subject(), model(); !reflect.DeepEqual(got, wanted) {
			p.same(fmt.Sprint("what was lent by operation ", operation), got, wanted)
		}
	}
	if !p.oneIn(6) {
		compare()
		return
	}
	p.held = append(p.held, compare)
	if len(p.held) > 12 {
		i := p.IntN(len(p.held))
		p.held[i]()
		p.held = slices.Delete(p.held, i, i+1)
	}
}

func (p *pair) tick(seconds engine.Time) {
	p.notef("Tick by %d", seconds)
	p.now += seconds
	p.subject.advance(seconds)
	p.model.advance(seconds)
}

func (p *pair) flush() {
	p.notef("Flush")
	p.subject.engine.Flush()
	p.model.engine.Flush()
}

// flushPrefix compares the answer only if it cannot hang on expired items.
func (p *pair) flushPrefix(prefix []byte) {
	exact := p.oneIn(2)
	if exact {
		p.audit()
	}
	p.notef("FlushPrefix %.40q", prefix)
	p.both("FlushPrefix", func(s *side) any { return s.engine.FlushPrefix(prefix) && exact })
}

func (p *pair) maintain() {
	part := p.IntN(workers)
	p.notef("Maintain part %d", part)
	p.subject.Maintain(part, workers)
	p.model.Maintain(part, workers)
}

// audit compares all that the engines hold, and has them check themselves.
func (p *pair) audit() {
	p.notef("audit")
	p.both("a scan", func(s *side) any {
		s.check()
		items := map[string]itemOutcome{}
		s.scanAll(100, func(item *engine.Item) {
			outcome := outcomeOf(item)
			outcome.Value = digestOf(s.pieces(item.Value), item.Value.Len) + items[string(item.Key)].Value
			items[string(item.Key)] = outcome
		})
		return items
	})
	p.both("item counts", func(s *side) any {
		s.maintain()
		stats := s.engine.Stats()
		return map[string]int64{"Items": stats.Items, "Prefixes": stats.Prefixes, "StickyItems": stats.StickyItems, "evictions": s.evictions.Load()}
	})
	p.both("prefixes", func(s *side) any { return s.prefixItems() })
}

// empty compares and deletes every item, and requires nothing to be left.
func (p *pair) empty() {
	p.audit()
	var keys []string
	p.model.scanAll(100, func(item *engine.Item) { keys = append(keys, string(item.Key)) })
	slices.Sort(keys)
	for _, key := range keys {
		p.export([]byte(key))
		p.delete(engine.Request{Key: []byte(key), Options: engine.AnyType})
	}
	for _, compare := range p.held {
		compare()
	}
	for _, s := range []*side{p.subject, p.model} {
		s.maintainUntil("nothing", func(stats *engine.Stats) bool {
			return stats.Items|stats.Bytes|stats.StickyItems|stats.StickyBytes|stats.Pins == 0
		})
		want(s.rig, "bytes left in the classes", s.classTotal(func(c engine.ClassStats) int64 { return c.Bytes }), 0)
		want(s.rig, "prefixes left", len(s.prefixItems()), 0)
	}
}

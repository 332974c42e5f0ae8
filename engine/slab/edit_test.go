package slab

import (
	"math"
	"testing"

	"github.com/quiver-cache/quiver/engine"
)

// The copies of the pinned leaves need every spare page, so the leaves between
// them must not shrink into the same pages.
func TestARemovalThatNeedsEverySparePage(t *testing.T) {
	const perLeaf, size = 6, 640
	f, key := newFixture(t, 8<<20, 1), []byte("tree")
	s, pinned := f.shards[0], reservePages*chunksPerPage[classOf(4*size+100)]
	for bkey := range 2 * pinned * perLeaf {
		f.push(key, bkey, size, byte(bkey%perLeaf))
	}
	run := func(op engine.Op, from, to uint64, filter *engine.Filter) (result engine.CollectionResult) {
		req := engine.CollectionRequest{Key: key, Type: engine.BTree, Op: op, From: engine.NumberBkey(from), To: engine.NumberBkey(to), Filter: filter}
		if status := f.Collection(&req, &result); status != engine.OK {
			t.Fatal(status)
		}
		return result
	}
	for leaf := range uint64(pinned) {
		defer run(engine.OpRead, 2*leaf*perLeaf, 2*leaf*perLeaf, nil).Elements.Release()
	}
	for len(s.spare) > reservePages {
		s.pool.put(s.takeSpare())
	}
	run(engine.OpRemove, 0, math.MaxUint64, &engine.Filter{Length: 1, Comparison: engine.Less, Values: []byte{2}})
}

// This can fail only under the race detector.
func TestASelectionIsReadWhileItsLeafIsReplaced(t *testing.T) {
	f, key := newFixture(t, 8<<20, 1), []byte("tree")
	f.push(key, 0, 10)
	var result engine.CollectionResult
	f.NewHandle().Collection(&engine.CollectionRequest{Key: key, Op: engine.OpExport}, &result)
	read := make(chan bool)
	go func() { read <- result.Elements.Next(new(engine.Element)) }()
	f.push(key, 1, 10)
	if !<-read {
		t.Error("the element is lost")
	}
	result.Elements.Release()
}

package slab

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/quiver-cache/quiver/engine"
)

// audit recounts a shard from its index, and compares that with what it has recorded.
type audit struct {
	*shard
	faults []error
	// reached counts the chunks that belong to something in the cache.
	reached      int
	live, sticky tally
	flushedItems int64
	// movable and stubs are sizes, as in tiers.
	movable, stubs int64
	byStage        [stages]tally
	demand         [maxClasses]int64
	prefixItems    map[uint32]uint32
}

func (c *cache) Check() error {
	var faults []error
	var pages, used int64
	c.everyShard(func(s *shard) {
		a := audit{shard: s, prefixItems: map[uint32]uint32{}}
		a.run()
		faults = append(faults, a.faults...)
		pages += int64(s.chunkPages + s.tablePages() + len(s.spare))
		used = c.pool.used.Load()
	})
	// A page may be on its way from one shard to another.
	if pages > used || pages <= used-int64(len(c.shards)) {
		faults = append(faults, fmt.Errorf("the shards hold %d pages, but the pool has lent %d", pages, used))
	}
	return errors.Join(faults...)
}

func (a *audit) require(holds bool, what string) {
	if !holds && len(a.faults) < 10 {
		a.faults = append(a.faults, fmt.Errorf("shard %d: not so that %s", a.id, what))
	}
}

func (a *audit) run() {
	a.freeAside()
	for a.garbage != 0 {
		a.collectGarbage(1)
	}
	a.index(&a.items)
	a.index(&a.loners)
	a.require(a.live == a.shard.live && a.sticky == a.shard.sticky, "live items are counted")
	a.require(a.flushedItems == a.shard.flushedItems, "flushed items are counted")
	a.require(a.byStage == a.shard.byStage, "each stage counts its items")
	a.require(a.demand == a.shard.demand, "each size counts its items")
	a.require(a.movable == a.tiers.movable && a.stubs == a.tiers.stubs, "each tier counts its items")
	a.queue()
	a.require(len(a.prefixItems) == a.prefixes.records, "every prefix has items")
	for number, items := range a.prefixItems {
		record := a.prefix(a.prefixAt(number))
		a.require(record.kind() == kindPrefix && record.number == number && record.items == items, "a prefix counts its items")
		a.reached++
	}
	used := a.pages()
	a.require(used == a.reached || a.pins > 0 && used > a.reached, "every chunk is reachable or pinned")
	a.require(a.pins > 0 || a.lent.bytes == 0, "only pins and drafts count as pinned")
}

func (a *audit) index(x *index) {
	indexed, previous := 0, uint64(0)
	x.each(0, ^uint64(0), func(tag uint64, r ref) {
		a.require(tag >= previous, "the index is sorted")
		home, keyTag := a.locate(a.key(r))
		a.require(home == a.shard && a.lookUp(a.key(r), keyTag).item == r, "an item is found by its key")
		ownIndex, ownTag := a.homeOf(r)
		a.require(ownIndex == x && ownTag == tag, "an item knows its index")
		indexed, previous = indexed+1, tag
		a.item(r)
	})
	a.require(indexed == x.count, "the index knows its size")
}

// queue checks that every item on probation has a tag in its own segment.
func (a *audit) queue() {
	q := &a.probation
	queued := map[ref]bool{}
	p, i, tags := q.tags.first, q.tags.head, 0
	for n, segment := 0, q.oldest; n < q.count; n, segment = n+1, segment.next() {
		for range q.segments[segment].tags {
			if i == tagsPerPage {
				p, i = a.info[p].links[0].next, 0
			}
			tag := uint64(*a.fifoTag(p, i)) << 32
			a.eachItem(tag, tag, func(_ uint64, r ref) {
				if a.word(r).stage() == segment {
					queued[r] = true
				}
			})
			i, tags = i+1, tags+1
		}
	}
	a.require(tags == q.tags.length, "the segments cover the queue")
	a.require(int64(a.itemCount()-len(queued)) == a.byStage[inMain].items+a.byStage[unevictable].items, "every item on probation is queued")
}

// pages checks the allocator, and returns the number of chunks in use.
func (a *audit) pages() (used int) {
	var classes [maxClasses]classPages
	p := a.sweep.next
	for range a.chunkPages {
		info, inUse := &a.info[p], 0
		a.chunks(p, func(ref) bool { inUse++; return true })
		a.require(inUse == int(info.used) && inUse > 0, "a page counts its chunks")
		classes[info.class].pages++
		classes[info.class].free += chunksPerPage[info.class] - inUse
		used, p = used+inUse, info.links[ringOfAll].next
	}
	a.require(p == a.sweep.next, "the ring has every page")
	for c, want := range classes {
		have := a.classes[c]
		a.require(have.pages == want.pages && have.free == want.free && (have.open == 0) == (want.free == 0), "a class counts its pages")
	}
	return used
}

func (a *audit) item(r ref) {
	h, size := a.header(r), a.itemBytes(r)
	a.require(h.stage() != unlinked, "an indexed item is linked")
	a.require(h.expires() == engine.Never || a.info[r.page()].earliest <= h.expires(), "a page knows its earliest expiry")
	if number := h.prefixNumber(); number != flushedLoner {
		a.require(a.isLoner(r) || bytes.Equal(a.prefixName(a.prefixAt(number)), engine.PrefixOf(a.key(r))), "an item has its prefix")
		a.prefixItems[number]++
	}
	a.byStage[h.stage()].add(1, size)
	a.demand[a.closestClass(r)]++
	a.require(a.isSmall(r) || r%wideAlign == 0, "a large item is aligned")
	a.require((h.stage() == unevictable) == (h.sticky() || a.config.NoEviction), "only the evictable are queued")
	if !a.hasEpoch(r) {
		a.flushedItems++
	} else {
		a.live.add(1, size)
		if h.sticky() {
			a.sticky.add(1, size)
		}
	}
	if h.isStub() {
		a.stubs += size
	} else if a.flash != nil && a.mayMoveOut(r) {
		a.require(a.info[r.page()].mayHaveCold, "a page knows of its items that could move")
		a.movable += size
	}
	a.valueOf(r)
	if a.typeOf(r) != engine.KV {
		c, t := a.collection(r), treeAudit{audit: a, unique: a.typeOf(r) == engine.BTree}
		if c.root != 0 {
			t.subtree(c.root, r, 1)
		}
		a.require(t.elements == tally{int64(c.size), c.elementBytes}, "a collection counts its elements")
	}
}

func (a *audit) valueOf(owner ref) {
	v := a.value(owner)
	size := len(v.Chunk)
	for a.reached++; v.More != 0; a.reached++ {
		f := a.fragment(ref(v.More))
		a.require(f.kind() == kindFragment && (f.owner == owner || int(f.payloadLen) == pagePayload), "a block knows its owner")
		a.nextChunk(&v)
		size += len(v.Chunk)
	}
	a.require(size == v.Len, "a value has its length")
	a.require(a.pins > 0 || a.word(owner).kind() == kindBlob || !a.pinned(owner), "only readers pin items")
}

type treeAudit struct {
	*audit
	unique    bool
	elements  tally
	leafDepth int
	lastKey   []byte
}

func (t *treeAudit) subtree(r, parent ref, depth int) {
	n := t.node(r)
	t.reached++
	t.require(n.parent == parent && n.count() > 0, "a node is linked to its parent, and not empty")
	t.require(n.pins == 0 || t.pins > 0, "only selections pin leaves")
	if n.kind() == kindLeaf {
		t.require(t.leafDepth == 0 || t.leafDepth == depth, "leaves are at one depth")
		t.leafDepth = depth
		t.entries(r)
		return
	}
	in := t.inner(r)
	for i, child := range in.children[:n.count()] {
		first, size := t.summary(child)
		t.require(first == in.firsts[i] && size == in.sizes[i], "a parent describes its child")
		t.subtree(child, r, depth+1)
	}
}

func (t *treeAudit) entries(leaf ref) {
	e := t.leaf(leaf)
	t.require(e.leafBytes(0, len(e.ends)) <= chunkBytes[t.info[leaf.page()].class], "a leaf fits its chunk")
	for i := range e.ends {
		p := e.at(i)
		t.require(t.elements.items == 0 || precedes(t.lastKey, p.key(), !t.unique), "keys are in order")
		t.elements.add(1, p.bytes())
		t.lastKey = p.key()
		if b := p.blob(); b != 0 {
			t.require(*t.word(leaf)&hasBlobs != 0 && t.blob(b).leaf == leaf, "a blob knows its leaf")
			t.require(t.large(b).pins == 1 || t.pins > 0 && t.large(b).pins > 1, "a blob counts its leaves")
			t.valueOf(b)
		}
	}
}

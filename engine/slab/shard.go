package slab

import (
	"bytes"
	"math/bits"
	"sync/atomic"

	"github.com/quiver-cache/quiver/engine"
)

// casBlock is how many CAS values a shard takes from the cache at once.
const casBlock = 4096

// shard is an independent part of the cache. Its lock guards all its fields and pages.
type shard struct {
	_ cacheLinePad

	// These seldom change, and Prefetch reads the index's tables unlocked.
	*cache
	arena // A copy of the cache's, which saves an indirection on every access.
	id    int
	// mostlyLoners says which index Prefetch should read.
	mostlyLoners atomic.Bool
	// publishedGhosts is a copy of ghosts, as of their last resize.
	publishedGhosts atomic.Pointer[ghosts]
	// items has the items by the tags of their keys, and loners by those of their prefixes.
	items, loners index

	mu sequenceLock
	// spare pages let an operation allocate without evicting.
	spare []page
	// successor is the shard that this one has been merged into. It is nil while the shard is live.
	successor *shard
	// hashBits is how many low bits of a key's hash must match the id.
	hashBits int
	// searchesAway counts the searches for room that have unlocked this shard to
	// visit another. The shard must not be merged until they are back.
	searchesAway int

	// aside is a freed chunk that has not been returned to its page; see setAside.
	// There is none if asideClass is 0.
	aside      ref
	asideClass class

	// flushedItems are still indexed, under prefixes that have been flushed.
	flushedItems int64
	// pendingFlushes are oldest first. Their items count as live until they are applied.
	pendingFlushes []*pendingFlush

	live, sticky tally
	totalItems   int64
	pins         int64
	lent         pinCount

	usedCAS, lastCAS uint64
	// feed is nil while nobody listens.
	feed *feeder

	// nextCensusRound is the first that the shard has not joined.
	nextCensusRound uint64

	prefixes prefixTable
	sweep    sweep
	tiers    tiers
	// garbage lists tree nodes that are waiting to be freed, with all below them.
	garbage ref
	// hasGarbage follows garbage, for other shards to read unlocked.
	hasGarbage atomic.Bool

	probation probation
	hand      hand
	ghosts    ghosts
	byStage   [stages]tally
	// freedBytes is what has been evicted since the shard compared itself with others.
	freedBytes int64
	evictions  engine.EvictionStats
	// evicted is the view for Config.Evicted; a local would be allocated.
	evicted engine.Item

	chunkPages int
	// looseClasses has a bit for each class that may have a page's worth of free chunks.
	looseClasses classSet
	classes      [maxClasses]classPages
	// demand counts the linked items by their closest class.
	demand     [maxClasses]int64
	classStats [engine.Classes]engine.ClassStats

	getExpired, getFlushed int64

	_ cacheLinePad
}

func newShard(c *cache, id int) *shard {
	// The spare list is as long as a pad, so that it shares no line with another shard's.
	s := &shard{cache: c, arena: c.arena, id: id, spare: make([]page, 0, len(cacheLinePad{})/4)}
	s.prefixes.epoch = 1
	s.sweep.earliest = engine.Sticky
	s.hashBits = bits.Len(uint(len(c.routes) - 1))
	s.probation.oldestEnd.Store(never)
	s.hand.position.Store(never)
	s.hand.speed = minSpeed
	for _, x := range s.indexes() {
		s.spare = append(s.spare, c.pool.take())
		s.startIndex(x)
	}
	return s
}

func (s *shard) indexes() [3]*index { return [...]*index{&s.items, &s.loners, &s.prefixes.names} }

// lock locks the shard or, if that has been merged into another, its successor, and
// returns the one that it has locked.
func (s *shard) lock() *shard {
	for s.mu.Lock(); s.successor != nil; s.mu.Lock() {
		s.mu.Unlock()
		s = s.successor
	}
	return s
}

// unlock gives surplus spare pages back to the pool, and unlocks the shard.
func (s *shard) unlock() {
	if len(s.spare) > maxSparePages {
		s.returnSpare()
	}
	s.noteGarbage()
	s.mu.Unlock()
}

func (s *shard) noteGarbage() {
	if has := s.garbage != 0; has != s.hasGarbage.Load() {
		s.hasGarbage.Store(has)
	}
}

func (s *shard) returnSpare() {
	for len(s.spare) > maxSparePages {
		s.pool.put(s.takeSpare())
	}
}

// entry is where a key is indexed. If it is not, the item is 0, the tag is the key's,
// and the place, unless it is zero, is where the index of items would take it.
type entry struct {
	item  ref
	tag   uint64
	place probe
}

// lookUp finds a key's item, whether or not that is still alive.
func (s *shard) lookUp(key []byte, tag uint64) entry {
	for p := s.items.seek(tag); ; p.at++ {
		r := s.items.match(p, tag)
		if r == 0 && s.loners.count > 0 {
			return s.lookUpLoner(key, tag)
		}
		if r == 0 || bytes.Equal(s.key(r), key) {
			return entry{r, tag, p}
		}
	}
}

// find is lookUp that reclaims an expired or flushed item, instead of returning it.
func (s *shard) find(key []byte, tag uint64) entry {
	e := s.lookUp(key, tag)
	if e.item != 0 && s.dead(e.item) {
		s.reclaim(e)
		return entry{tag: tag}
	}
	return e
}

// entryOf returns the entry of an item that is linked.
func (s *shard) entryOf(item ref) entry {
	x, tag := s.homeOf(item)
	return entry{item, tag, x.placeOf(tag, item)}
}

func (s *shard) dead(item ref) bool {
	return s.header(item).expires().Passed(s.time()) || s.flushed(item)
}

func (s *shard) flushed(item ref) bool {
	return (s.flushedItems > 0 || len(s.pendingFlushes) > 0) && s.prefixFlushed(item)
}

func (s *shard) reclaim(e entry) {
	stats := &s.classStats[s.classOfItem(e.item)]
	stats.Reclaimed++
	if !s.flushed(e.item) && *s.word(e.item)&fetched == 0 {
		stats.ExpiredUnfetched++
	}
	s.unlink(e)
}

// link makes an item visible in the place of e's, which is alive or absent, and
// returns its entry. It may need three spare pages. If it fails, it frees the item.
func (s *shard) link(e entry, item ref) (entry, engine.Status) {
	if e.item != 0 && s.swapAlike(e, item) {
		return entry{item, e.tag, e.place}, engine.OK
	}
	h, bytes := s.header(item), s.itemBytes(item)
	record, status := s.prefixFor(e, item)
	if status != engine.OK {
		s.freeItem(item)
		return e, status
	}
	number, x, tag, place := s.prefix(record).number, &s.items, e.tag, e.place
	if e.item == 0 && *s.word(record)&shared != 0 {
		x, tag, place = &s.loners, s.tagOf(engine.PrefixOf(s.key(item))), probe{}
	}
	if place.table == nil {
		place = x.seek(tag)
	}
	if !s.canEnqueue() || e.item == 0 && !x.insertAt(place, tag, item) && !s.insertAtEnd(x, tag, item) {
		s.dropPrefixIfUnused(number)
		s.freeItem(item)
		return e, engine.NoMemory
	}
	h.setLastAccess(s.time())
	h.setPrefixNumber(number)
	s.noteExpiry(item)
	s.totalItems++
	if e.item == 0 {
		if s.takeGhost(e.tag) {
			h.setUses(1)
		}
		h.setStage(s.stageFor(h, tag, unlinked, bytes))
		s.account(item, 1, bytes)
		s.trimProbation(bytes)
		s.grow(x)
		return entry{item: item, tag: tag}, engine.OK
	}
	old := *s.word(e.item)
	h.setUses(old.uses())
	h.setStage(s.stageFor(h, e.tag, old.stage(), bytes))
	s.account(item, 1, bytes)
	s.repointSlot(e.place, item)
	s.retire(e.item)
	s.trimProbation(bytes)
	return entry{item, e.tag, e.place}, engine.OK
}

// swapAlike is link for the commonest overwrite: one small item by another of
// its class, neither sticky. Most counts then stay, but for a few bytes.
func (s *shard) swapAlike(e entry, item ref) bool {
	old, h := s.header(e.item), s.header(item)
	if !old.small() || !h.small() || old.sticky() || h.sticky() || !s.canEnqueue() {
		return false
	}
	if s.flash != nil && (old.isStub() || s.mayMoveOut(e.item) || s.mayMoveOut(item)) {
		return false
	}
	size := h.smallItemBytes()
	oldSize := size
	if !h.sameLayout(old) {
		oldSize = old.smallItemBytes()
		if classOf(size) != classOf(oldSize) {
			return false
		}
	}
	h.word |= old.word & (stageMask | usesMask)
	h.succeed(old, s.time())
	if size != oldSize {
		s.account(item, 0, int64(size-oldSize))
		s.demand[classesOf(size).closest]++
		s.demand[classesOf(oldSize).closest]--
	}
	s.noteExpiry(item)
	s.totalItems++
	s.repointSlot(e.place, item)
	s.setAside(e.item, s.classOfSmall(e.item, oldSize))
	s.requeue(h, e.tag, int64(size))
	return true
}

// repointSlot puts an item in a place of either index. Their slots are alike.
func (s *shard) repointSlot(place probe, item ref) { s.items.replace(place, item) }

// unlink removes an item from the cache.
func (s *shard) unlink(e entry) {
	x := s.indexOf(e.item)
	if e.place.table == nil { // An item that link has just added may have moved in a resize.
		e.place = x.placeOf(e.tag, e.item)
	}
	if s.feed != nil && !s.flushed(e.item) {
		s.tell(engine.Removed, s.key(e.item))
	}
	x.remove(e.place)
	s.retire(e.item)
}

// retire frees an item that has left the index, unless a reader still has it.
func (s *shard) retire(item ref) {
	s.account(item, -1, -s.itemBytes(item))
	s.word(item).setStage(unlinked)
	if !s.pinned(item) {
		s.freeItem(item)
	}
}

func (t *tally) add(items, bytes int64) {
	t.items += items
	t.bytes += bytes
}

// account adds to every figure that counts a linked item.
func (s *shard) account(item ref, items, bytes int64) {
	h := s.header(item)
	var pair classPair
	if h.small() {
		pair = classesOf(h.smallItemBytes())
	} else {
		pair = classPair{s.classOfItem(item), s.closestClass(item)}
	}
	stats := &s.classStats[pair.broad]
	stats.Items += items
	stats.Bytes += bytes
	s.demand[pair.closest] += items
	s.byStage[h.stage()].add(items, bytes)
	if s.flash != nil {
		s.countTier(item, items, bytes)
	}
	if h.prefixNumber() == flushedLoner {
		s.flushedItems += items
		return
	}

	r := s.prefixAt(h.prefixNumber())
	record, isSticky := s.prefix(r), h.sticky()
	record.items += uint32(items)
	if record.epoch != s.prefixes.epoch {
		s.flushedItems += items
	} else {
		s.live.add(items, bytes)
		tallies := s.tallies(r)
		tallies[s.typeOf(item)].add(items, bytes)
		if isSticky {
			tallies[stickyTally].add(items, bytes)
			s.addSticky(items, bytes)
		}
	}
	if record.items == 0 {
		s.dropPrefixIfUnused(record.number)
	}
}

func (s *shard) addSticky(items, bytes int64) {
	s.sticky.add(items, bytes)
	s.stickyBytes.Add(bytes)
}

func (c *cache) stickyFull() bool { return c.stickyBytes.Load() >= c.limits.Load().StickyBytes }

// newCAS returns the CAS value for a change that req makes.
func (s *shard) newCAS(req *engine.Request) uint64 {
	if req.Has(engine.SetCAS) {
		return req.NewCAS
	}
	return s.freshCAS()
}

func (s *shard) freshCAS() uint64 {
	if s.usedCAS == s.lastCAS {
		s.lastCAS = s.cache.lastCAS.Add(casBlock)
		s.usedCAS = s.lastCAS - casBlock
	}
	s.usedCAS++
	return s.usedCAS
}

func (s *shard) addStats(total *engine.Stats) {
	s.freeAside()
	total.Items += s.live.items
	total.Bytes += s.live.bytes
	total.StickyItems += s.sticky.items
	total.StickyBytes += s.sticky.bytes
	total.IndexBytes += int64(s.tablePages()) * pageCostBytes
	total.Pins += s.pins
	total.TotalItems += s.totalItems
	total.GetExpired += s.getExpired
	total.GetFlushed += s.getFlushed
	total.Add(&s.evictions)
	for c := range s.classStats {
		sum := &total.Classes[c]
		sum.ChunkBytes, sum.ChunksPerPage = int64(chunkBytes[c]), int64(chunksPerPage[c])
		sum.Add(&s.classStats[c])
	}
	for c := range s.classes {
		if pages := &s.classes[c]; pages.pages > 0 {
			sum := &total.Classes[classOf(chunkBytes[c])]
			sum.Pages += int64(pages.pages)
			sum.UsedChunks += int64(pages.pages*chunksPerPage[c] - pages.free)
		}
	}
}

// tablePages counts the pages that serve lookup and eviction.
func (s *shard) tablePages() int {
	return s.items.pages + s.loners.pages + s.prefixes.names.pages + len(s.prefixes.pages) + s.probation.tags.pages + len(s.ghosts.pages)
}

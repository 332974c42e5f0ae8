package sizing

import "github.com/quiver-cache/quiver/engine"

// place is where a key stands in one miniature, and how often it has been used there.
type place uint8

const (
	usesMask place = 3

	onProbation place = 1 << 2
	inMain      place = 1 << 3
	// evicted marks a key that the miniature no longer holds, and may remember as a ghost.
	evicted place = 1 << 4
)

func (p place) held() bool { return p&(onProbation|inMain) != 0 }

func (p *place) use() {
	if *p&usesMask != usesMask {
		*p++
	}
}

// handSpeed is how many rounds the hand makes while a cache's worth is evicted. The engine varies it.
const handSpeed = 0.6

// miniature is a cache that has only the sizes of its items. It evicts much as the default engine does.
// A write puts an item on probation. Once it has aged, it goes unless it has been used, and
// otherwise joins the main part. A clock's hand evicts from that what is no longer used.
type miniature struct {
	keys *keyTable
	// size is the miniature's index in the arrays of a key.
	size int

	capacity, keptBytes, bytes int64
	probation, main            queue
	// written is the clock by which items age, and evictions that by which ghosts do.
	written, evictions uint32
	// handSteps is how many items the hand is due to visit.
	handSteps float64

	// misses is scaled up to all keys.
	misses float64

	links [maxKeys + 1]link
}

type queue struct {
	first, last ref
	length      int
}

type link struct {
	previous, next ref
	// stamp is the clock written for a key on probation, and the clock evictions for one that was evicted.
	stamp uint32
}

func (c *miniature) start(keys *keyTable, size int) { c.keys, c.size = keys, size }

// ageShift makes the unit of the clock written, which would otherwise wrap within one large miniature.
const ageShift = 4

func (c *miniature) queueOf(p place) *queue {
	if p&inMain != 0 {
		return &c.main
	}
	return &c.probation
}

// push makes a key that the miniature lacks the newest of a part.
func (c *miniature) push(k ref, p place) {
	key, q := c.keys.at(k), c.queueOf(p)
	key.places[c.size], c.links[k] = p, link{previous: q.last, stamp: c.written}
	if q.last == 0 {
		q.first = k
	} else {
		c.links[q.last].next = k
	}
	q.last = k
	q.length++
	c.bytes += int64(key.bytes)
}

// remove does nothing to a key that the miniature lacks.
func (c *miniature) remove(k ref) {
	key := c.keys.at(k)
	p := key.places[c.size]
	if !p.held() {
		return
	}
	q, l := c.queueOf(p), c.links[k]
	if l.previous == 0 {
		q.first = l.next
	} else {
		c.links[l.previous].next = l.next
	}
	if l.next == 0 {
		q.last = l.previous
	} else {
		c.links[l.next].previous = l.previous
	}
	q.length--
	c.bytes -= int64(key.bytes)
	key.places[c.size] = 0
}

// store may leave the miniature above its capacity.
func (c *miniature) store(k ref, expiry engine.Time) {
	key := c.keys.at(k)
	uses := key.places[c.size] & usesMask
	if key.places[c.size] == evicted && int(c.evictions-c.links[k].stamp) < c.probation.length+c.main.length {
		uses = 1
	}
	c.remove(k)
	c.written += key.bytes>>ageShift + 1
	c.push(k, onProbation|uses)
	key.expiries[c.size] = expiry
}

// evictStep visits one item, and returns it if it has been evicted. The miniature must not be empty.
func (c *miniature) evictStep() ref {
	k := c.probation.first
	aged := k != 0 && int64(c.written-c.links[k].stamp)<<ageShift >= c.keptBytes
	if c.main.first != 0 && (c.handSteps >= 1 || !aged) {
		k = c.main.first
		c.handSteps = max(c.handSteps-1, 0)
	}
	key := c.keys.at(k)
	uses := key.places[c.size] & usesMask
	c.remove(k)
	if uses > 0 {
		c.push(k, inMain|(uses-1))
		return 0
	}
	c.evictions++
	c.handSteps += handSpeed * float64(c.main.length) * float64(key.bytes) / float64(c.capacity)
	key.places[c.size], c.links[k].stamp = evicted, c.evictions
	return k
}

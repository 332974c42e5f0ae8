package sizing

import "github.com/quiver-cache/quiver/engine"

// maxKeys bounds the sample. The miniature of the real size then holds about a thousand.
const maxKeys = 8191

// ref is a place in the table of keys, or 0 for none.
type ref uint16

// key is a sampled key that at least one miniature holds. It fills one cache line.
type key struct {
	id, hash uint32
	bytes    uint32
	// storedAt and expiry are those of the last write to the real cache.
	storedAt, expiry engine.Time
	// next follows the key in its bucket, or in the list of free places.
	next ref
	used bool
	// ignoresStore has a bit for each miniature that has hit where the real cache has just missed.
	ignoresStore uint8

	places   [sizes]place
	expiries [sizes]engine.Time
	_        [10]byte
}

func (k *key) renewedExpiry(now engine.Time) engine.Time {
	if k.expiry == engine.Never || k.expiry == engine.Sticky {
		return k.expiry
	}
	return engine.Time(min(int64(k.expiry)+int64(now-k.storedAt), int64(engine.Sticky-1)))
}

// keyTable is a hash table of a fixed size, which allocates nothing.
type keyTable struct {
	keys    [maxKeys + 1]key
	buckets [2 * (maxKeys + 1)]ref
	// free begins the list of places that have been used and given back. Those above highest are unused.
	free, highest ref
	count         int
}

func (t *keyTable) at(k ref) *key { return &t.keys[k] }

func (t *keyTable) bucket(id uint32) *ref { return &t.buckets[id%uint32(len(t.buckets))] }

func (t *keyTable) find(id uint32) ref {
	k := *t.bucket(id)
	for k != 0 && t.keys[k].id != id {
		k = t.keys[k].next
	}
	return k
}

// add needs a table that is not full.
func (t *keyTable) add(id, hash uint32) ref {
	k := t.free
	if k != 0 {
		t.free = t.keys[k].next
	} else {
		t.highest++
		k = t.highest
	}
	t.keys[k] = key{id: id, hash: hash, next: *t.bucket(id), used: true}
	*t.bucket(id) = k
	t.count++
	return k
}

func (t *keyTable) removeIfUnheld(k ref) {
	gone := &t.keys[k]
	for _, place := range gone.places {
		if place.held() {
			return
		}
	}
	link := t.bucket(gone.id)
	for *link != k {
		link = &t.keys[*link].next
	}
	*link = gone.next
	gone.next, gone.used, t.free = t.free, false, k
	t.count--
}

// each visits the keys. Visit may remove the one that it is given.
func (t *keyTable) each(visit func(ref)) {
	for k := ref(1); k <= t.highest; k++ {
		if t.keys[k].used {
			visit(k)
		}
	}
}

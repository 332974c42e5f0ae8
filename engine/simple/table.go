package simple

import (
	"hash/maphash"

	"github.com/quiver-cache/quiver/engine"
)

const buckets = 4096

// table is a map that can be scanned with a cursor. The cursor is the number of
// a bucket, and a key never changes its bucket.
type table[V any] struct {
	buckets [buckets]map[string]V
}

// One seed for all tables keeps a cursor meaningful across a flush.
var seed = maphash.MakeSeed()

func newTable[V any]() *table[V] { return new(table[V]) }

// hashOf returns [engine.Item.Hash].
func hashOf(key []byte) uint32 { return uint32(maphash.Bytes(seed, key) >> 32) }

func bucketOf(key string) uint64 { return maphash.String(seed, key) % buckets }

func (t *table[V]) get(key string) V { return t.buckets[bucketOf(key)][key] }

func (t *table[V]) remove(key string) { delete(t.buckets[bucketOf(key)], key) }

func (t *table[V]) put(key string, value V) {
	bucket := &t.buckets[bucketOf(key)]
	if *bucket == nil {
		*bucket = map[string]V{}
	}
	(*bucket)[key] = value
}

// scan visits whole buckets until it has seen count entries, and returns the
// next cursor. visit may remove its entry.
func (t *table[V]) scan(cursor uint64, count int, visit func(string, V)) uint64 {
	for count = min(max(count, 1), engine.MaxScanCount); cursor < buckets; cursor++ {
		if count <= 0 {
			return cursor
		}
		for key, value := range t.buckets[cursor] {
			count--
			visit(key, value)
		}
	}
	return 0
}

func (t *table[V]) each(visit func(string, V)) {
	for _, bucket := range &t.buckets {
		for key, value := range bucket {
			visit(key, value)
		}
	}
}

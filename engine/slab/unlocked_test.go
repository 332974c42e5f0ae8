//go:build amd64 && !race

package slab

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/quiver-cache/quiver/engine"
)

func (f *fixture) readsUnlocked(at location, key []byte) bool {
	return f.getUnlocked(at, &engine.Request{Key: key}, &f.item)
}

func TestWhatAnUnlockedReadLeavesToTheLock(t *testing.T) {
	for name, change := range map[string]func(f *fixture, s *shard, key []byte){
		"a locked shard": func(f *fixture, s *shard, _ []byte) { s.mu.Lock(); f.Cleanup(s.mu.Unlock) },
		"a merged shard": func(f *fixture, s *shard, _ []byte) { // Its index pages may hold anything by now, even the same slots.
			s.successor = f.shards[0]
			f.Cleanup(func() { s.successor = nil })
		},
		"a deleted item": func(f *fixture, _ *shard, key []byte) { f.remove(key) },
		"a large item":   func(f *fixture, _ *shard, key []byte) { f.set(key, maxSmallValue+1) },
		"a collection":   func(f *fixture, _ *shard, key []byte) { f.remove(key); f.push(key, 0, 1) },
		"an expired item": func(f *fixture, _ *shard, key []byte) {
			f.try(engine.Request{Key: key, Expiry: epoch + 1}, 10)
			f.Tick(epoch + 1)
		},
		"a stale item": func(f *fixture, _ *shard, key []byte) {
			f.Delete(&engine.Request{Key: key, Options: engine.Invalidate}, &f.item)
		},
		"a flushed item": func(f *fixture, _ *shard, _ []byte) { f.Flush() },
		"a pending flush": func(_ *fixture, s *shard, _ []byte) {
			s.flushLater(&flushBatch{names: [][]byte{[]byte("key")}, position: map[string]int{"key": 0}})
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, 2*minShardBytes, 2)
			key := f.keyIn(1, 0)
			s, tag := f.locate(key)
			f.set(key, 10)
			for range maxUses + 1 { // The last of these has nothing left to note in the item.
				if !f.readsUnlocked(location{s, tag}, key) {
					t.Fatal("a plain read needs the lock")
				}
			}
			change(f, s, key)
			if f.readsUnlocked(location{s, tag}, key) {
				t.Error("it was read without the lock")
			}
		})
	}
}

func TestAReadIsNotedOnlyInAnUnchangedShard(t *testing.T) {
	f, key := newFixture(t, minShardBytes, 1), keyOf(0)
	f.set(key, 10)
	s, tag := f.locate(key)
	h, version := s.header(s.lookUp(key, tag).item), s.mu.read()
	word := h.word
	f.Put(&engine.Request{Key: key}, make([]byte, 10), &f.item)
	if h.word != word || s.useIfUnchanged(h, word, version) || h.word != word {
		t.Errorf("a read of the old value has turned the word from %#x into %#x", word, h.word)
	}
}

// watchedKeys is how many keys the readers of a race read.
const watchedKeys = 4

// race has one writer, whose values show which key and which generation they belong to.
type race struct {
	*fixture
	noise []byte
	// oldest is the earliest generation of each key that a read may still find.
	oldest     [watchedKeys]atomic.Uint32
	generation uint32
}

// valueOf keeps its length for a while, so that most values are written over the last.
func (r *race) valueOf(id int, generation uint32) []byte {
	return r.noise[id*256+int(generation%251):][:1000-generation/64%8*100-generation%2]
}

// expiryOf tells generations apart too. Only the race against the clock comes near it.
func expiryOf(generation uint32) engine.Time { return epoch + engine.Time(generation) }

func (r *race) write(id int) {
	r.generation++
	r.req = engine.Request{Key: keyOf(id), Flags: r.generation, Expiry: expiryOf(r.generation)}
	if status := r.Put(&r.req, r.valueOf(id, r.generation), &r.item); status != engine.OK {
		r.Errorf("Put: %v", status)
	}
	r.oldest[id].Store(r.generation)
}

// ended says that no value written so far may be read again.
func (r *race) ended() {
	for id := range r.oldest {
		r.oldest[id].Store(r.generation + 1)
	}
}

// read checks each key once. With lossy, a key may be missing.
func (r *race) read(h engine.Handle, keys [][]byte, lossy bool) error {
	var item engine.Item
	h.Prefetch(keys)
	for id, key := range keys {
		oldest := r.oldest[id].Load()
		switch status := h.Get(&engine.Request{Key: key}, &item); {
		case status == engine.NotFound && lossy:
		case status != engine.OK:
			return fmt.Errorf("key %d: %v", id, status)
		case item.Expiry != expiryOf(item.Flags) || !bytes.Equal(item.Value.Chunk, r.valueOf(id, item.Flags)):
			return fmt.Errorf("key %d: generation %d is torn, with %d bytes and expiry %d", id, item.Flags, item.Value.Len, item.Expiry)
		case item.Flags < oldest:
			return fmt.Errorf("key %d: got generation %d after %d", id, item.Flags, oldest)
		}
	}
	return nil
}

func TestUnlockedReadsBesideAWriter(t *testing.T) {
	const others = 1000 // Ids from here on are of keys that nobody reads.
	for name, c := range map[string]struct {
		memoryBytes int64
		steps       int
		lossy       bool
		disturb     func(r *race, step int)
	}{
		"overwrites": {minShardBytes, 200_000, false, func(*race, int) {}},
		"deletes": {minShardBytes, 100_000, true, func(r *race, step int) {
			id := (step + 1) % watchedKeys
			r.remove(keyOf(id))
			r.oldest[id].Store(r.generation + 1)
		}},
		"an index that grows and shrinks": {minShardBytes, 120_000, false, func(r *race, step int) {
			if key := keyOf(others + step%30_000); step/30_000%2 == 0 {
				r.set(key, 1)
			} else {
				r.remove(key)
				r.Maintain(0, 1)
			}
		}},
		"eviction and compaction": {minMemoryBytes, 60_000, false, func(r *race, step int) { r.set(keyOf(others+step), 300+step/3000%8*100) }},
		"flushes": {minShardBytes, 50_000, true, func(r *race, step int) {
			switch step % 16 {
			case 0:
				r.Flush()
				r.ended()
			case 8:
				r.FlushPrefix([]byte("key"))
				r.ended()
			}
		}},
		"expiry": {minShardBytes, 50_000, true, func(r *race, step int) {
			if step%8 == 0 {
				r.Tick(expiryOf(r.generation))
				r.ended()
				r.Maintain(0, 1)
			}
		}},
		"a lowered limit": {16 * minShardBytes, 25_000, false, func(r *race, step int) {
			r.set(keyOf(others+step), 900)
			if step%5000 == 0 {
				r.limitTo(16 * minShardBytes >> (step / 5000))
			}
			r.Maintain(0, 1)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			r := &race{fixture: newFixture(t, c.memoryBytes, 2), noise: make([]byte, 4096)}
			_, _ = rand.NewChaCha8([32]byte{}).Read(r.noise)
			var keys [][]byte
			for id := range watchedKeys {
				keys = append(keys, keyOf(id))
				r.write(id)
			}
			var readers sync.WaitGroup
			var done atomic.Bool
			defer readers.Wait()
			defer done.Store(true)
			for range 2 {
				readers.Go(func() {
					for h := r.NewHandle(); !done.Load(); {
						if err := r.read(h, keys, c.lossy); err != nil {
							t.Error(err)
							done.Store(true)
						}
					}
				})
			}
			for step := 0; step < c.steps && !done.Load(); step++ {
				r.write(step % watchedKeys)
				c.disturb(r, step)
			}
		})
	}
}

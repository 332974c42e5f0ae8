package stats

import (
	"cmp"
	"hash/maphash"
	"slices"
	"sync"

	"github.com/quiver-cache/quiver/engine"
)

const (
	// hotSlots makes sure of any key that has more than that fraction of a worker's sample.
	hotSlots = 128
	// HotKeyBytes is how much of a key is kept. Longer ones are told apart by their hash.
	HotKeyBytes = 250
	// hotWindow is the seconds that one table covers. A report joins the last two.
	hotWindow = 10
)

var hotSeed = maphash.MakeSeed()

// HotKeys finds the most frequent keys in one worker's sample, in fixed memory,
// by the Space-Saving algorithm: a new key takes the slot with the lowest count,
// and inherits that count as its possible error.
type HotKeys struct {
	mu     sync.Mutex // Contended only by a report.
	tables [2]hotTable
}

type hotTable struct {
	window engine.Time
	used   int
	total  int64
	slots  [hotSlots]hotSlot
	keys   [hotSlots][HotKeyBytes]byte
}

type hotSlot struct {
	hash             uint64
	count, inherited int64
	keyBytes         int
}

// Add records a sampled request that stands for weight requests.
func (h *HotKeys) Add(key []byte, weight int64, now engine.Time) {
	hash := maphash.Bytes(hotSeed, key)
	h.mu.Lock()
	defer h.mu.Unlock()
	t := &h.tables[now/hotWindow%2]
	if t.window != now/hotWindow {
		t.window, t.used, t.total = now/hotWindow, 0, 0
	}
	t.total += weight
	lowest := 0
	for i := range t.slots[:t.used] {
		if t.slots[i].hash == hash {
			t.slots[i].count += weight
			return
		}
		if t.slots[i].count < t.slots[lowest].count {
			lowest = i
		}
	}
	inherited := t.slots[lowest].count
	if t.used < hotSlots {
		lowest, inherited = t.used, 0
		t.used++
	}
	t.slots[lowest] = hotSlot{hash, inherited + weight, inherited, copy(t.keys[lowest][:], key)}
}

// HotKey is a key, cut to HotKeyBytes, with an estimate of its requests.
type HotKey struct {
	Key      string
	Requests int64
}

// HotSince returns the first second that Hottest covers.
func HotSince(now engine.Time) engine.Time { return (now/hotWindow - 1) * hotWindow }

// Hottest joins the workers' tables. It returns up to limit keys, the hottest
// first, and an estimate of all requests in the same time.
func Hottest(workers []*HotKeys, limit int, now engine.Time) (keys []HotKey, total int64) {
	places := map[uint64]int{}
	for _, h := range workers {
		h.mu.Lock()
		for i := range h.tables {
			t := &h.tables[i]
			if t.window*hotWindow < HotSince(now) {
				continue
			}
			total += t.total
			for j, slot := range t.slots[:t.used] {
				place, known := places[slot.hash]
				if !known {
					place, places[slot.hash] = len(keys), len(keys)
					keys = append(keys, HotKey{Key: string(t.keys[j][:slot.keyBytes])})
				}
				keys[place].Requests += slot.count - slot.inherited
			}
		}
		h.mu.Unlock()
	}
	slices.SortFunc(keys, func(a, b HotKey) int {
		return cmp.Or(cmp.Compare(b.Requests, a.Requests), cmp.Compare(a.Key, b.Key))
	})
	return keys[:min(limit, len(keys))], total
}

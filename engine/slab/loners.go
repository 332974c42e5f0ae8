package slab

import (
	"bytes"

	"github.com/quiver-cache/quiver/engine"
)

// Keys such as "1234:cart" each have a prefix of their own, and a record for each
// would double their size. So once a shard has many records, the first few items
// of a new prefix get none. They are called loners.
//
// A loner is in the shard's second index, under the tag of its prefix rather than
// that of its key. That index finds it by its key, and also finds all the loners of
// a prefix, for a flush or for statistics. An item and all that replace it stay in
// one index under one tag, so a scan meets a key once.
//
// Loners name a shared record, which has no name and lets Flush end them all.

const (
	// maxLoners is how many loners a prefix may get in a shard. A lookup may read them all.
	// Only a merge of shards leaves more.
	maxLoners = 3
	// memoryPerRecord lets records take about a 256th of the memory before there are loners.
	memoryPerRecord = 20 << 10
	// flushedLoner is the prefix number of a loner whose prefix has been flushed. It has no record.
	flushedLoner = 0
)

// itemCount includes dead items that are still indexed.
func (s *shard) itemCount() int { return s.items.count + s.loners.count }

func (s *shard) isLoner(item ref) bool {
	if s.loners.count == 0 {
		return false
	}
	number := s.header(item).prefixNumber()
	return number == flushedLoner || *s.word(s.prefixAt(number))&shared != 0
}

// indexOf returns the index of a linked item.
func (s *shard) indexOf(item ref) *index {
	if s.isLoner(item) {
		return &s.loners
	}
	return &s.items
}

// homeOf returns the index of a linked item, and its tag there.
func (s *shard) homeOf(item ref) (*index, uint64) {
	if s.isLoner(item) {
		return &s.loners, s.tagOf(engine.PrefixOf(s.key(item)))
	}
	return &s.items, s.tagOf(s.key(item))
}

// lookUpLoner is the rest of lookUp, for a key that the first index lacks.
func (s *shard) lookUpLoner(key []byte, keyTag uint64) entry {
	if name := engine.PrefixOf(key); len(name) > 0 {
		tag := s.tagOf(name)
		for p := s.loners.seek(tag); s.loners.match(p, tag) != 0; p.at++ {
			if r := s.loners.match(p, tag); bytes.Equal(s.key(r), key) {
				return entry{r, tag, p}
			}
		}
	}
	return entry{tag: keyTag}
}

// admitsLoner reports whether a new item of a prefix without a record should be a loner.
func (s *shard) admitsLoner(name []byte) bool {
	if len(name) == 0 || int64(s.prefixes.records)*int64(s.liveCount.Load()) < s.limits.Load().PlannedBytes()/s.memoryPerRecord {
		return false
	}
	tag, count := s.tagOf(name), 0
	for p := s.loners.seek(tag); s.loners.match(p, tag) != 0; p.at++ {
		count++
	}
	return count < maxLoners
}

// sharedRecord returns the record for a new loner, or 0 if there is no room to make it.
func (s *shard) sharedRecord() ref {
	t := &s.prefixes
	if t.shared != 0 && s.prefix(s.prefixAt(t.shared)).epoch == t.epoch {
		return s.prefixAt(t.shared)
	}
	if len(s.spare) < linkPages || t.unused == 0 && t.highest == maxPrefixes {
		return 0
	}
	t.shared = s.takePrefixNumber()
	return s.newRecord(prefix{word: kindPrefix | shared | allTallies, number: t.shared, epoch: t.epoch}, nil)
}

// eachLoner visits the loners of a prefix that have not been flushed, without regard to pending flushes.
func (s *shard) eachLoner(name []byte, visit func(item ref)) {
	if s.loners.count == 0 {
		return
	}
	tag := s.tagOf(name)
	s.loners.each(tag, tag, func(_ uint64, item ref) {
		if s.hasEpoch(item) && bytes.Equal(engine.PrefixOf(s.key(item)), name) {
			visit(item)
		}
	})
}

// flushLoner ends a loner's life. It stays indexed until it is reclaimed.
func (s *shard) flushLoner(item ref) {
	size := s.itemBytes(item)
	s.account(item, -1, -size)
	s.header(item).setPrefixNumber(flushedLoner)
	s.account(item, 1, size)
}

// noteLoners tells Prefetch which index has most of the items.
func (s *shard) noteLoners() {
	if most := s.loners.count > s.items.count; most != s.mostlyLoners.Load() {
		s.mostlyLoners.Store(most)
	}
}

// likelyIndex returns the index that has most of the items. It needs no lock.
func (s *shard) likelyIndex() *index {
	if s.mostlyLoners.Load() {
		return &s.loners
	}
	return &s.items
}

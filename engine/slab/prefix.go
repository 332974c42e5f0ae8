package slab

import (
	"bytes"
	"cmp"
	"hash/maphash"

	"github.com/quiver-cache/quiver/engine"
)

const (
	refsPerPage = pageBytes / 8
	// maxPrefixes is what the 22 bits in an item's header can number.
	maxPrefixes = 1<<22 - 1
	// fewPrefixes are quicker to find by number than in a page of empty slots.
	fewPrefixes = 32
)

// prefixTable has a shard's prefix records. Every item holds the number of one,
// and is alive only while that record has the table's epoch. So a flush changes
// one epoch, and the record stays until the last of its items has been reclaimed.
type prefixTable struct {
	epoch uint32
	// latest is the number most recently found by name, or 0.
	latest uint32
	// shared is the number of the record that was last made for loners, or 0.
	shared uint32
	// pages map numbers, from 1, to records. An unused number holds the next one.
	pages           []page
	highest, unused uint32
	records         int
	// names indexes numbers, in the place of refs. It may still have flushed records.
	names index
}

func (s *shard) numberSlot(number uint32) *ref {
	return at[ref](s.memory, s.prefixes.pages[number/refsPerPage].start()+ref(number%refsPerPage)*8)
}

func (s *shard) prefixAt(number uint32) ref { return *s.numberSlot(number) }

func tallyCount(w word) int {
	if w&allTallies != 0 {
		return stickyTally + 1
	}
	return 1
}

func (a *arena) tallies(r ref) []tally {
	return sliceAt[tally](a.memory, r+ref(prefixBytes), tallyCount(*a.word(r)))
}

func (a *arena) prefixName(r ref) []byte {
	return a.bytes(r+ref(prefixBytes+tallyCount(*a.word(r))*tallyBytes), int(a.prefix(r).nameLen))
}

// nameOf returns the prefix of a record or a loner.
func (a *arena) nameOf(r ref) []byte {
	if a.word(r).kind() == kindPrefix {
		return a.prefixName(r)
	}
	return engine.PrefixOf(a.key(r))
}

// prefixEntries returns how many records and loners eachPrefix has to read in all.
func (s *shard) prefixEntries() int { return s.prefixes.names.count + s.loners.count }

// findPrefix returns the live record of a name, or 0.
func (s *shard) findPrefix(name []byte) ref {
	if len(s.pendingFlushes) > 0 {
		s.applyFlushesOf(name)
	}
	return s.lookUpPrefix(name)
}

// lookUpPrefix is findPrefix without regard to pending flushes.
func (s *shard) lookUpPrefix(name []byte) ref {
	t := &s.prefixes
	if t.latest != 0 {
		if r := s.prefixAt(t.latest); s.prefix(r).epoch == t.epoch && bytes.Equal(s.prefixName(r), name) {
			return r
		}
	}
	tag := s.tagOf(name)
	for p := t.names.seek(tag); ; p.at++ {
		number := uint32(t.names.match(p, tag) / chunkAlign)
		if number == 0 {
			return 0
		}
		r := s.prefixAt(number)
		if !bytes.Equal(s.prefixName(r), name) {
			continue
		}
		if s.prefix(r).epoch != t.epoch {
			s.unname(r)
			return 0
		}
		t.latest = number
		return r
	}
}

// prefixFor returns the record that will count an item, which is about to take the place of e's.
func (s *shard) prefixFor(e entry, item ref) (ref, engine.Status) {
	isSticky := s.header(item).sticky()
	if isSticky && s.stickyFull() && (e.item == 0 || !s.header(e.item).sticky() || s.itemBytes(item) > s.itemBytes(e.item)) {
		return 0, engine.NoMemory
	}
	var r ref
	var name []byte
	if e.item != 0 {
		r = s.prefixAt(s.header(e.item).prefixNumber())
	} else {
		name = engine.PrefixOf(s.key(item))
		r = s.findPrefix(name)
	}
	w := kindPrefix | named
	if isSticky || s.typeOf(item) != engine.KV {
		w |= allTallies
	}
	switch {
	case r != 0 && (*s.word(r)&w == w || *s.word(r)&shared != 0):
	case r == 0 && s.config.StrictPrefixes && !engine.ValidPrefix(name):
		return 0, engine.BadPrefix
	case r == 0 && s.admitsLoner(name):
		r = s.sharedRecord()
	case len(s.spare) < linkPages:
		return 0, engine.NoMemory
	case r != 0:
		r = s.widenPrefix(r)
	default:
		r = s.addPrefix(w, name)
	}
	return r, allocated(r != 0)
}

func (s *shard) newRecord(record prefix, name []byte) ref {
	r := s.alloc(classOf(prefixBytes + tallyCount(record.word)*tallyBytes + len(name)))
	*s.prefix(r) = record
	clear(s.tallies(r))
	copy(s.prefixName(r), name)
	*s.numberSlot(record.number) = r
	return r
}

func (s *shard) addPrefix(w word, name []byte) ref {
	t := &s.prefixes
	number, tag := cmp.Or(t.unused, t.highest+1), s.tagOf(name)
	if r := ref(number) * chunkAlign; number > maxPrefixes || !t.names.insert(tag, r) && !s.insertAtEnd(&t.names, tag, r) {
		return 0
	}
	s.takePrefixNumber()
	r := s.newRecord(prefix{word: w, number: number, epoch: t.epoch, created: s.time(), nameLen: uint32(len(name))}, name)
	// The first key of a prefix takes this much more to write.
	s.wrote(prefixBytes + tallyBytes + len(name))
	s.grow(&t.names)
	return r
}

// takePrefixNumber returns an unused number, for which it may take a spare page.
func (s *shard) takePrefixNumber() uint32 {
	t := &s.prefixes
	t.records++
	if number := t.unused; number != 0 {
		t.unused = uint32(*s.numberSlot(number))
		return number
	}
	t.highest++
	if int(t.highest/refsPerPage) == len(t.pages) {
		t.pages = append(t.pages, s.takeSpare())
	}
	return t.highest
}

// prefixRecords returns all records, flushed ones too.
func (s *shard) prefixRecords() []ref {
	t := &s.prefixes
	unused := make([]bool, t.highest+1)
	for number := t.unused; number != 0; number = uint32(*s.numberSlot(number)) {
		unused[number] = true
	}
	records := make([]ref, 0, t.records)
	for number := uint32(1); number <= t.highest; number++ {
		if !unused[number] {
			records = append(records, s.prefixAt(number))
		}
	}
	return records
}

// widenPrefix gives a record all its tallies. Most prefixes never need them.
func (s *shard) widenPrefix(old ref) ref {
	record := *s.prefix(old)
	record.word |= allTallies
	r := s.newRecord(record, s.prefixName(old))
	copy(s.tallies(r), s.tallies(old))
	s.free(old)
	return r
}

func (s *shard) unname(r ref) {
	if record := s.prefix(r); record.word&named != 0 {
		record.word &^= named
		names := &s.prefixes.names
		names.remove(names.placeOf(s.tagOf(s.prefixName(r)), ref(record.number)*chunkAlign))
	}
}

func (s *shard) dropPrefixIfUnused(number uint32) {
	t, r := &s.prefixes, s.prefixAt(number)
	if s.prefix(r).items > 0 {
		return
	}
	s.unname(r)
	s.free(r)
	*s.numberSlot(number), t.unused, t.latest = ref(t.unused), number, 0
	t.records--
	if t.shared == number {
		t.shared = 0
	}
	if t.records == 0 {
		s.spare = append(s.spare, t.pages...)
		t.pages, t.highest, t.unused = t.pages[:0], 0, 0
	}
}

// eachPrefix visits the live records and loners whose tags lie from first to last,
// with the hashes of their prefixes. visit must not change them.
func (s *shard) eachPrefix(first, last uint64, visit func(hash uint64, r ref)) {
	t := &s.prefixes
	offer := func(r ref) {
		name := s.nameOf(r)
		hash := maphash.Bytes(s.seed, name)
		if tag := hash & s.tagMask; tag >= first && tag <= last && !s.awaitsFlush(name) {
			visit(hash, r)
		}
	}
	if s.loners.count > 0 {
		s.loners.each(first, last, func(_ uint64, item ref) {
			if s.hasEpoch(item) {
				offer(item)
			}
		})
	}
	consider := func(r ref) {
		if record := s.prefix(r); record.epoch == t.epoch && record.word&shared == 0 {
			offer(r)
		}
	}
	if t.highest > fewPrefixes {
		t.names.each(first, last, func(_ uint64, number ref) { consider(s.prefixAt(uint32(number / chunkAlign))) })
		return
	}
	for number := uint32(1); number <= t.highest; number++ {
		// An unused number holds another number, which is below every chunk.
		if r := s.prefixAt(number); r > fewPrefixes {
			consider(r)
		}
	}
}

func (c *cache) Prefix(name []byte) (stats engine.PrefixStats, found bool) {
	c.eachShard(func(s *shard) {
		add := func(r ref) {
			s.addPrefixStats(r, &stats)
			found = true
		}
		if r := s.findPrefix(name); r != 0 {
			add(r)
		}
		s.eachLoner(name, add)
	})
	return stats, found
}

// addPrefixStats adds a record or a loner. A loner knows no earlier time than that of its last use.
func (s *shard) addPrefixStats(r ref, stats *engine.PrefixStats) {
	var created engine.Time
	if s.word(r).kind() == kindPrefix {
		tallies := s.tallies(r)
		for i, t := range tallies[:min(len(tallies), engine.Types)] {
			stats.Items[i] += t.items
			stats.Bytes[i] += t.bytes
		}
		created = s.prefix(r).created
	} else {
		stats.Items[s.typeOf(r)]++
		stats.Bytes[s.typeOf(r)] += s.itemBytes(r)
		created = s.header(r).lastAccess(s.time())
	}
	if stats.Created == 0 || created < stats.Created {
		stats.Created = created
	}
}

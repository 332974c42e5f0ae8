package flash

import (
	"bytes"
	"errors"
	"time"

	"github.com/quiver-cache/quiver/engine"
)

const (
	// rescueRegions stay free for what a reclaim rewrites.
	rescueRegions = 1
	// A master leaves one part in marginParts of the regions free too.
	marginParts = 16
	// A region whose values have nowhere to go is tried again after strandedPause, and strandedTries times.
	strandedPause, strandedTries = time.Second, 10
	// sweepSteps bounds the sweep that precedes an eviction. A step covers about one page of memory.
	sweepSteps = 1024
)

// reclaim empties a region. If that has enough garbage it is compacted: all that is alive is
// rewritten. Otherwise it is the oldest, and only what is recent or in use is rewritten.
type reclaim struct {
	walk
	evicts bool
	// evicted says that it has done so.
	evicted bool
	// inVain says that no region could be freed in this tick.
	inVain bool
	// stranded says that a value could not be rewritten, because a failed write has cost the
	// region that was kept for that. Tries counts such reclaims in a row, and the next comes at retryAt.
	stranded bool
	tries    int
	retryAt  time.Duration

	// If stubs are left after the walk, the region is damaged. A scan of the engine then finds them.
	scanning bool
	cursor   uint64
	found    []stub
}

func (m *mover) wantedFree() int {
	wanted := rescueRegions + 1
	if m.leading.Load() {
		wanted += 1 + len(m.regions)/marginParts
	}
	return wanted
}

// releaseEmpty frees the regions whose items have all gone by themselves.
func (m *mover) releaseEmpty() {
	for i := range m.regions {
		if r := &m.regions[i]; m.closed(r) && r.items.Load() == 0 && r != m.reclaiming.region {
			m.endRegion(r, false)
		}
	}
}

func (m *mover) endRegion(r *region, evicted bool) {
	if m.shedding.region == r {
		m.shedding.region = nil
	}
	if evicted {
		m.counters.regionsEvicted.Add(1)
	} else {
		m.counters.regionsReclaimed.Add(1)
	}
	m.release(r)
}

// oldest returns the next region to evict from, or nil if all may have recent items.
func (m *mover) oldest() (oldest *region) {
	for i := range m.regions {
		r := &m.regions[i]
		if m.closed(r) && r.items.Load() > 0 && (oldest == nil || r.order < oldest.order) && m.engine.Aged(r.written) {
			oldest = r
		}
	}
	return oldest
}

// mostGarbage returns the region that is best to compact, or nil if none is worth it.
func (m *mover) mostGarbage() (victim *region) {
	most := int64(m.regionBytes) * int64(100-m.options.CompactPercent) / 100
	for i := range m.regions {
		switch r := &m.regions[i]; {
		case !m.closed(r):
		case r.items.Load() == 0:
			return r
		case r.garbage() > most && len(m.free) >= rescueRegions:
			victim, most = r, r.garbage()
		}
	}
	return victim
}

// sweep has the engine reclaim flushed and expired items, which count as alive in their regions
// until then. The workers do so too, but a burst of writers outruns them.
func (m *mover) sweep() {
	for left := sweepSteps; left > 0 && m.handle.Maintain(0, 1); left-- {
	}
}

// chooseVictim returns nil if no region can be freed.
func (m *mover) chooseVictim() (victim *region, evicts bool) {
	const secondChances = 16
	victim = m.mostGarbage()
	// Values that are only idle can stay in memory for as long as that has room.
	if memory := m.engine.Memory(); victim != nil || memory.Free > 2*m.wantedMemory(memory) {
		return victim, false
	}
	m.sweep()
	if victim = m.mostGarbage(); victim != nil {
		return victim, false
	}
	// A region that is mostly in use is kept as it is, which costs no write.
	victim = m.oldest()
	for left := secondChances; left > 0 && victim != nil && victim.read.Load() > victim.live.Load()/2; left-- {
		m.requeue(victim)
		victim = m.oldest()
	}
	return victim, true
}

// reclaimStep does a step towards a free region if one is wanted, and reports whether it did.
func (m *mover) reclaimStep(now time.Duration) bool {
	job := &m.reclaiming
	if job.region == nil && !m.startReclaim(now) {
		return false
	}
	r := job.region
	var ended bool
	if job.scanning {
		ended = m.scanStep()
	} else {
		ended = m.walkStep()
	}
	switch {
	case r.items.Load() == 0:
		job.region, job.scanning, job.tries = nil, false, 0
		m.endRegion(r, job.evicted)
	case ended && job.stranded:
		job.region, job.scanning, job.tries, job.retryAt = nil, false, job.tries+1, now+strandedPause
		if job.tries%strandedTries == 0 {
			m.requeue(r)
		}
	case ended:
		job.scanning, job.cursor, job.found = true, 0, job.found[:0]
	}
	return true
}

// walkStep reports whether the walk has come as far as it can.
func (m *mover) walkStep() (ended bool) {
	job := &m.reclaiming
	if job.region.items.Load() == 0 {
		return true
	}
	from := job.offset
	err := job.step(m.settle)
	if err != nil {
		m.noteReadFailure(job.region, err)
	}
	if !m.relocate() {
		job.offset = from
		return false
	}
	return err != nil || job.ended()
}

func (m *mover) startReclaim(now time.Duration) bool {
	job := &m.reclaiming
	if m.failures == 0 {
		m.reclaimedAt = 0
	}
	// A disk that takes no writes can still be read, so it must not be emptied in search of a region that does.
	if len(m.free) >= m.wantedFree() || job.inVain || now < job.retryAt || m.reclaimedAt != 0 && now-m.reclaimedAt < retireTime {
		return false
	}
	victim, evicts := m.chooseVictim()
	if victim == nil {
		job.inVain = true
		return false
	}
	job.start(victim)
	job.evicts, job.evicted, job.stranded, m.reclaimedAt = evicts, false, false, max(now, 1)
	return true
}

// scanStep settles the stubs that the walk has missed, and reports whether it has been through the engine.
func (m *mover) scanStep() (ended bool) {
	job := &m.reclaiming
	if len(job.found) == 0 {
		job.cursor, _ = m.handle.Scan(job.cursor, engine.MaxScanCount, func(item *engine.Item) {
			if item.At != 0 && m.regionOf(item.At) == job.region {
				job.found = append(job.found, stub{bytes.Clone(item.Key), item.At, item.Value.Len})
			}
		})
	}
	settled := 0
	for settled < len(job.found) && m.pickedBytes < windowBytes && m.settle(&job.found[settled]) {
		settled++
	}
	if m.relocate() {
		job.found = job.found[settled:]
	}
	return job.cursor == 0 && len(job.found) == 0
}

// settle evicts or rewrites one stub of the region, or reports that it must be tried again later.
func (m *mover) settle(s *stub) bool {
	job := &m.reclaiming
	if job.evicts {
		switch m.handle.EvictIdle(s.key, s.at) {
		case engine.Gone:
			return true
		case engine.Evicted:
			m.noteEviction(s)
			m.counters.itemsSkipped.Add(1)
			job.evicted = true
			return true
		}
	}
	// The stub's own length counts, since the walk's may be damaged.
	m.peek = engine.Request{Key: s.key, Options: engine.Peek | engine.NoValue}
	if m.handle.Get(&m.peek, &m.peeked) != engine.OK || m.peeked.At != s.at {
		return true
	}
	p := pick{start: len(m.staged), keyLen: len(s.key), value: engine.Value{Len: m.peeked.Value.Len}, from: s.at}
	m.staged = append(m.staged, s.key...)
	key, _ := m.stagedOf(&p)
	var err error
	switch p.to, err = m.begin(key, p.value.Len, 0); {
	case errors.Is(err, errNoRoom):
		job.stranded = true
		return true
	case err != nil:
		return false
	}
	if err = m.copyValue(key, &p); err == nil {
		m.picks, m.pickedBytes = append(m.picks, p), m.pickedBytes+p.value.Len
		return true
	}
	m.noteReadFailure(job.region, err)
	if m.handle.Lose(key, p.from) {
		m.counters.itemsLost.Add(1)
		job.evicted = true
	}
	return true
}

// copyValue completes the record that has been begun, even if its source proves bad.
func (m *mover) copyValue(key []byte, p *pick) (failure error) {
	job := &m.reclaiming
	check, offset := sum(m.seed(p.from), appendHead(m.head[:0], key, p.value.Len)), offsetOf(p.from)+headBytes+len(key)
	for left := p.value.Len; left > 0; {
		n := min(left, windowBytes)
		data := job.window[:n]
		if failure == nil {
			if data, failure = job.bytesAt(offset, n); failure != nil {
				data = job.window[:n]
			}
		}
		check = sum(check, data)
		m.add(data)
		offset, left = offset+n, left-n
	}
	m.finish()
	if failure != nil {
		return failure
	}
	stored, err := job.bytesAt(offset, sumBytes)
	if err == nil && le.Uint32(stored) != check {
		return errChecksum
	}
	return err
}

// relocate ends a step of a reclaim, and reports whether its records have been written.
func (m *mover) relocate() bool {
	written, rescued := m.flush(), int64(0)
	for i := range m.picks {
		p := &m.picks[i]
		if key, _ := m.stagedOf(p); written && m.handle.Relocate(key, p.from, p.to) {
			rescued++
		}
	}
	m.counters.itemsRescued.Add(rescued)
	m.endBatch()
	m.tellEvicted()
	return written
}

// shedStep evicts idle stubs of the oldest region, for the sake of their memory. It writes nothing.
func (m *mover) shedStep() bool {
	job := &m.shedding
	if job.region == nil {
		oldest := m.oldest()
		if oldest == nil {
			m.canShed.Store(false)
			return false
		}
		job.start(oldest)
	}
	err := job.step(func(s *stub) bool {
		if m.handle.EvictIdle(s.key, s.at) == engine.Evicted {
			m.noteEviction(s)
		}
		return true
	})
	m.tellEvicted()
	if err != nil {
		m.noteReadFailure(job.region, err)
	}
	if err != nil || job.ended() {
		// What is left counts as written now, so that it is not walked again at once.
		job.region.written = m.engine.Tiers().Written
		m.requeue(job.region)
		job.region = nil
	}
	return true
}

func (m *mover) noteEviction(s *stub) {
	m.counters.itemsEvicted.Add(1)
	m.counters.bytesEvicted.Add(int64(s.recordBytes()))
}

func (m *mover) tellEvicted() {
	if m.options.Evicted != nil {
		m.options.Evicted()
	}
}

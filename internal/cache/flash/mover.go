package flash

import (
	"time"

	"github.com/quiver-cache/quiver/engine"
)

const (
	tickTime = 100 * time.Millisecond
	// A batch is at most one part in batchParts of the memory, and maxBatchBytes, and then one more item.
	batchParts, maxBatchBytes = 64, 1 << 20
	// picksPerStep bounds the engine's locks that the search for one batch takes.
	picksPerStep = 64
	// idleSearchBytes is how much memory is searched for idle values in a tick.
	idleSearchBytes = 128 << 20
	// After so many rounds over the memory in vain, a value of any age may move. After twice as many, none can.
	patientRounds = 4
)

// mover does all the writing, in short steps on one goroutine.
type mover struct {
	writer
	handle engine.FlashHandle
	visit  func(*engine.Item)
	peek   engine.Request
	peeked engine.Item

	// picks are the batch that is under way, and staged has their keys and short values.
	picks       []pick
	staged      []byte
	pickedBytes int

	// reclaiming frees a region, and shedding frees the memory of stubs.
	reclaiming reclaim
	shedding   walk
	// reclaimedAt is when the last reclaim began, if no write has succeeded since.
	reclaimedAt time.Duration
	// wantedBytes is the length of the last record that found no room.
	wantedBytes int

	nextTick, nextSurvey time.Duration
	// written is the engine's clock as of the last step.
	written int64
	// agedCredit and idleCredit are how much memory may be searched for such values, and
	// fruitless is how much has been in vain since memory ran short.
	agedCredit, idleCredit, fruitless int64
}

// pick is an item whose record is being written.
type pick struct {
	// The key is staged from start on. Without a pin the value follows it there.
	start, keyLen int
	value         engine.Value
	pin           engine.Pin
	// from is set for a stub that is being rescued.
	from, to engine.Location
}

func newMover(t *Tier) *mover {
	m := &mover{writer: newWriter(t), handle: t.newHandle()}
	m.visit = m.stage
	t.link.Accepting.Store(true)
	t.canMove.Store(true)
	t.canShed.Store(!t.options.NoEviction)
	t.beat.Store(int64(t.elapsed()))
	return m
}

func (m *mover) run(stop <-chan struct{}) {
	ticker := time.NewTicker(tickTime)
	defer ticker.Stop()
	for {
		if m.step() {
			select {
			case <-stop:
				return
			default:
				continue
			}
		}
		select {
		case <-stop:
			return
		case <-m.nudges:
		case <-ticker.C:
		}
	}
}

// step reports whether there may be more to do at once.
func (m *mover) step() (worked bool) {
	now := m.elapsed()
	m.beat.Store(int64(now))
	memory, tiers := m.engine.Memory(), m.engine.Tiers()
	if now >= m.nextTick {
		m.tick(now, memory)
	}
	m.agedCredit, m.written = min(m.agedCredit+patientRounds*(tiers.Written-m.written), memory.Limit), tiers.Written

	mayWrite := m.mayWrite(now)
	worked = mayWrite && m.reclaimStep(now)
	room := mayWrite && m.hasRoom(m.wantedBytes, rescueRegions)
	m.link.Accepting.Store(room || worked && !m.reclaiming.scanning)

	short := memory.Free < m.wantedMemory(memory)+tiers.Excess
	crowded := short && tiers.Movable > memory.Limit/valueParts
	if room {
		worked = m.search(memory, tiers, short, crowded) || worked
	}
	// Stubs go only if moving values cannot free the memory.
	moving := crowded && m.link.Accepting.Load() && m.canMove.Load()
	if tiers.Excess > 0 {
		m.shrink(memory, tiers, moving)
	}
	if short && !moving && tiers.Stubs > memory.Limit/engine.StubShare && m.canShed.Load() {
		worked = m.shedStep() || worked
	}
	return worked
}

// shrink brings the memory down to a limit that has been lowered. It takes what is free beyond the
// headroom, and half of each batch. So clients need not wait for all of it, and cannot put it off.
func (m *mover) shrink(before engine.Memory, tiers engine.Tiers, moving bool) {
	memory := m.engine.Memory()
	switch {
	case moving:
		m.engine.Shrink(max(memory.Free-m.wantedMemory(memory), (memory.Free-before.Free)/2, 0))
	case m.options.NoEviction: // Over the limit there would be no room for reads.
		m.engine.Shrink(memory.Free)
	default:
		m.engine.Shrink(tiers.Excess)
	}
}

// tick has what has failed tried again.
func (m *mover) tick(now time.Duration, memory engine.Memory) {
	m.nextTick, m.reclaiming.inVain = now+tickTime, false
	m.demand.Store(0)
	m.canShed.Store(!m.options.NoEviction)
	if !m.canMove.Swap(true) {
		m.fruitless = 0
	}
	if m.options.IdleSeconds >= 0 {
		m.idleCredit = min(idleSearchBytes, memory.Limit-memory.Free)
	}
	if now >= m.nextSurvey {
		m.nextSurvey = now + time.Second
		m.recall(now)
		m.releaseEmpty()
	}
}

// search moves a batch of the values that are due, if any may be.
func (m *mover) search(memory engine.Memory, tiers engine.Tiers, short, crowded bool) (worked bool) {
	cold := engine.Cold{MinAge: -1, MinIdle: m.options.IdleSeconds, MaxBytes: int(min(memory.Limit/batchParts, maxBatchBytes))}
	round := memory.Limit + tiers.Excess - memory.Free
	switch {
	case crowded && m.canMove.Load():
		// Most of the values are older than this, so the newest are left alone.
		cold.MinAge = tiers.Movable / 4
		if m.fruitless > patientRounds*round {
			cold.MinAge = 0
		}
		m.fruitless += m.gather(cold)
		if len(m.picks) > 0 {
			m.fruitless = 0
		}
		m.canMove.Store(m.fruitless <= 2*patientRounds*round)
	case short && m.agedCredit > 0: // Other items fill the memory. Values move where they would be evicted.
		cold.MinAge = memory.Limit * engine.MaxKeepRecentPercent / 100
		m.agedCredit -= m.gather(cold)
	case m.idleCredit > 0:
		m.idleCredit -= m.gather(cold)
	default:
		return false
	}
	m.moveOut()
	return true
}

// gather picks a batch, and returns how much memory it has passed for that.
func (m *mover) gather(cold engine.Cold) (passed int64) {
	most := cold.MaxBytes
	// A small cache would be gone round several times, and have its items picked twice.
	limit := m.engine.Memory().Limit / 4
	for range picksPerStep {
		cold.MaxBytes = most - m.pickedBytes
		if cold.MaxBytes <= 0 || passed > limit {
			break
		}
		passed += max(m.handle.PickCold(cold, m.visit), 4<<10) // An empty shard is work too.
	}
	return passed
}

func (m *mover) stage(item *engine.Item) {
	m.picks = append(m.picks, pick{start: len(m.staged), keyLen: len(item.Key), value: item.Value, pin: item.Pin})
	m.staged = append(m.staged, item.Key...)
	if item.Pin == 0 {
		m.staged = append(m.staged, item.Value.Chunk...)
	}
	m.pickedBytes += item.Bytes
}

// stagedOf returns a pick's key and, if it has no pin, its value.
func (m *mover) stagedOf(p *pick) (key, value []byte) {
	rest := m.staged[p.start:]
	if p.pin == 0 && p.from == 0 {
		value = rest[p.keyLen:][:p.value.Len]
	}
	return rest[:p.keyLen], value
}

// moveOut writes the batch as far as there is room, and makes stubs of what has been written.
func (m *mover) moveOut() {
	m.wantedBytes = 0
	for i := range m.picks {
		p := &m.picks[i]
		key, value := m.stagedOf(p)
		var err error
		if p.to, err = m.begin(key, p.value.Len, rescueRegions); err != nil {
			m.wantedBytes = overheadBytes + len(key) + p.value.Len
			break
		}
		if p.pin == 0 {
			m.add(value)
		} else {
			for m.add(p.value.Chunk); p.value.More != 0; m.add(p.value.Chunk) {
				m.handle.NextChunk(&p.value)
			}
		}
		m.finish()
	}
	written, moved := m.flush(), int64(0)
	for i := range m.picks {
		p := &m.picks[i]
		key, value := m.stagedOf(p)
		if written && p.to != 0 && m.handle.MoveOut(key, value, p.pin, p.to) {
			moved++
		}
		m.handle.Release(p.pin)
	}
	m.counters.itemsWritten.Add(moved)
	m.endBatch()
}

func (m *mover) endBatch() { m.picks, m.staged, m.pickedBytes = m.picks[:0], m.staged[:0], 0 }

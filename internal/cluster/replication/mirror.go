package replication

import (
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"

	"github.com/rs/zerolog"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/record"
)

// endOfTerm is the position of a term's own master.
const endOfTerm = math.MaxUint64

// mirror is a node's cache in its part as a copy of the master's. It outlasts
// links and terms. One goroutine at a time changes it; any may ask what it holds.
type mirror struct {
	config *config.Config
	cache  *cache.Cache
	log    zerolog.Logger
	copies *atomic.Uint64

	// serial is the number of the latest copy to be begun.
	serial uint64
	// lossy says that a key of the master's could not be kept, and evictions is
	// the engine's count from before any could have been evicted.
	lossy     bool
	evictions int64
	// ahead says that changes were applied beyond the position that is held.
	ahead bool

	// What the stream that is being applied has said.
	applier  *record.Applier
	term     uint64
	schedule *record.FlushSchedule
	// putBackLimits is set while a copy is being stored under raised limits.
	putBackLimits func()

	mu     sync.Mutex
	held   holding
	latest mark
}

// watchfulHandle notices a touch that comes after the item has expired here.
type watchfulHandle struct {
	engine.Handle
	mirror *mirror
}

func (h watchfulHandle) SetAttributes(key []byte, attrs *engine.Attributes, which engine.AttributeSet) engine.Status {
	status := h.Handle.SetAttributes(key, attrs, which)
	if status == engine.NotFound && h.mirror.held.Copy != 0 {
		h.mirror.lossy = true
	}
	return status
}

func (m *mirror) holding() (holding, mark) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.held, m.latest
}

func (m *mirror) hold(held holding, latest mark) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.held, m.latest = held, latest
}

func (m *mirror) countEvictions() (total int64) {
	stats := m.cache.Stats()
	for i := range stats.Classes {
		total += stats.Classes[i].Evicted
	}
	return total
}

// clear empties the cache.
func (m *mirror) clear() {
	m.hold(holding{}, mark{})
	m.cache.Clear()
	m.lossy, m.ahead, m.evictions = false, false, m.countEvictions()
}

// adopt records the cache of a master that has stopped its writes as a complete copy
// of its own term.
func (m *mirror) adopt(term uint64) holding {
	m.serial++
	m.lossy, m.ahead, m.evictions = false, false, m.countEvictions()
	held := holding{Copy: m.serial, Term: term, Position: endOfTerm}
	m.hold(held, mark{})
	return held
}

// lineage describes the mirror as the start of a new term.
func (m *mirror) lineage(handedOver bool) lineage {
	held, _ := m.holding()
	whole := held.Copy != 0 && !m.lossy && !m.ahead && m.evictions == m.countEvictions()
	return lineage{holding: held, whole: whole, handedOver: handedOver}
}

func (m *mirror) request(term, member uint64) request {
	req := request{term: term, member: member, nextCopy: m.serial + 1}
	if !m.ahead {
		req.held, _ = m.holding()
	}
	return req
}

// begin readies the mirror for the stream of a term. Each begin needs an end.
func (m *mirror) begin(term uint64, resumed bool) {
	if resumed {
		held, _ := m.holding()
		m.hold(holding{Copy: held.Copy, Term: term}, mark{})
	} else {
		m.clear()
		m.serial++
		m.copies.Add(1)
	}
	m.applier = m.cache.NewApplier(func(h engine.Handle) engine.Handle { return watchfulHandle{h, m} })
	m.term, m.schedule = term, nil
	m.applier.Control = m.control
	if !resumed {
		m.raiseLimits()
	}
}

// raiseLimits lets a copy hold what its master holds under the same flags. The
// master's flags are not known, so what may not be evicted gets a bounded margin.
func (m *mirror) raiseLimits() {
	// A small cache needs more than its quarter, for pages that are partly filled.
	withMargin := func(bytes int64) int64 { return bytes + bytes/4 + min(bytes, 2<<20) }
	limits := m.cache.Limits()
	floor := engine.Limits{MaxElementBytes: record.MostElementBytes}
	if limits.StickyBytes > 0 {
		floor.StickyBytes = withMargin(limits.StickyBytes) + int64(limits.MaxItemBytes)
		floor.MemoryBytes = withMargin(limits.StickyBytes)
	}
	if m.config.NoEviction {
		floor.MemoryBytes = withMargin(limits.MemoryBytes)
	}
	m.applier.Widen = m.cache.ChangeLimits
	m.putBackLimits = m.applier.Widen.Raise(floor)
}

func (m *mirror) restoreLimits() {
	if m.putBackLimits != nil && !m.applier.InItem() {
		m.putBackLimits()
		m.putBackLimits, m.applier.Widen = nil, nil
	}
}

func (m *mirror) apply(records []byte) error {
	m.ahead = true
	return m.applier.Apply(records)
}

// end keeps a complete copy, which a failover may need, and no other.
func (m *mirror) end() {
	m.applier.Abandon()
	m.restoreLimits()
	m.lossy = m.lossy || m.applier.Dropped > 0
	if held, _ := m.holding(); held.Copy == 0 {
		m.clear()
	}
}

func (m *mirror) control(c *record.Control) error {
	switch c.Kind {
	case record.DelayedFlush:
		m.schedule = &record.FlushSchedule{All: c.Time}
	case record.DelayedPrefixFlush:
		if m.schedule == nil || !m.schedule.AddPrefix(c.Data, c.Time) {
			return errors.New("the master sent a delayed flush out of place")
		}
	case record.Position:
		m.reach(markOf(c))
	default:
		return fmt.Errorf("the master sent a record of kind %d", c.Kind)
	}
	return nil
}

func (m *mirror) reach(latest mark) {
	if m.schedule != nil {
		m.cache.SetFlushSchedule(*m.schedule)
		m.schedule = nil
	}
	held, _ := m.holding()
	if held.Copy != 0 || latest.echo > 0 {
		held = holding{Copy: m.serial, Term: m.term, Position: latest.position}
		m.restoreLimits()
	}
	m.ahead = false
	m.hold(held, latest)
}

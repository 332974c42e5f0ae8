package flash

import "github.com/quiver-cache/quiver/engine"

// A value is read into the engine's memory, and stays there until it has been sent. To take
// that memory by eviction would let readers empty the cache, so a read waits for it instead.

const (
	// Reads wait for pins to end once those have left less than one part in sparedParts of the memory to values.
	sparedParts = 4
	// Values of claimBytes or more are announced to the other workers before they get their memory.
	claimBytes = 32 << 10
)

// patientHandle is a handle whose Reserve fails if room for the value will come without an eviction.
type patientHandle struct {
	engine.FlashHandle
	tier *Tier
	// hurried is set for a read that cannot wait. Failed says that waiting would not have helped the latest.
	hurried, failed bool
}

func (h *patientHandle) Reserve(key []byte, size int, fetched *engine.FlashValue) engine.Status {
	t, claimed := h.tier, int64(size)
	if size >= claimBytes {
		claimed = t.claimed.Add(claimed)
		defer t.claimed.Add(-int64(size))
	}
	h.failed = false
	if !h.hurried && t.roomWillCome(int64(size), claimed) {
		return engine.NoMemory
	}
	status := h.FlashHandle.Reserve(key, size, fetched)
	if status != engine.OK && (h.hurried || t.engine.Memory().Pinned == 0 && t.counters.readsOut.Load() == 0) {
		h.failed = true
		t.counters.readsRefused.Add(1)
	}
	return status
}

// roomWillCome reports whether a read lacks memory that the mover, or the end of other reads,
// will free. Claimed is its size and that of the values which other workers are reserving.
func (t *Tier) roomWillCome(size, claimed int64) bool {
	memory := t.engine.Memory()
	// An append needs as much again, and other writers need some too.
	beside := max(size, t.headroom(memory)/4)
	spared := memory.Limit / sparedParts
	if memory.Pinned > spared && memory.Free+t.engine.Tiers().Movable < claimed+beside+spared {
		return true
	}
	if memory.Free >= claimed+beside {
		return false
	}
	if size+beside > t.demand.Load() {
		t.demand.Store(size + beside)
	}
	return t.Behind() || claimed > size && memory.Free >= size+beside
}

// Outcome is what has become of a client's wish for values.
type Outcome uint8

// The outcomes.
const (
	// Started says that the reads are under way or in the queue, or that none is needed.
	Started Outcome = iota
	// Postponed says that they should be asked for again, when more memory is free.
	Postponed
	// Refused says that there is no memory for the first, and Retry will say so.
	Refused
)

// TryStart is Start, which evicts for the values only if the client may not wait or that would not help.
// Reads that have been in the queue may yet be postponed, and Retry then returns NoMemory too.
func (c *Client) TryStart(mayWait bool) Outcome {
	if c.batch == nil || c.batch.stage != filled {
		return Started
	}
	h := c.reader.handle.(*patientHandle)
	h.hurried = !mayWait
	c.Start()
	h.hurried = false
	switch {
	case !c.batch.refused:
		return Started
	case h.failed:
		return Refused
	}
	c.Drop()
	return Postponed
}

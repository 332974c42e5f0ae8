package flash

import "sync/atomic"

type counters struct {
	itemsWritten, bytesWritten, writeErrors atomic.Int64
	itemsRead, bytesRead, itemsRestored     atomic.Int64
	readsOut, readsAborted, readsRefused    atomic.Int64
	readMisses, readErrors, badChecksums    atomic.Int64

	itemsEvicted, bytesEvicted                      atomic.Int64
	itemsRescued, itemsSkipped, itemsLost           atomic.Int64
	regionsOpened, regionsEvicted, regionsReclaimed atomic.Int64

	limited atomic.Bool
}

// Stats are a tier's gauges, and its counters since it was made. The table of figures says what each means.
type Stats struct {
	LimitBytes, Items, Bytes, GarbageBytes, RegionsUsed, RegionsFree int64

	ItemsWritten, BytesWritten, WriteErrors   int64
	ItemsRead, BytesRead, Hits, ItemsRestored int64
	ReadsOut, ReadsAborted, ReadsRefused      int64
	ReadMisses, ReadErrors, BadChecksums      int64

	ItemsEvicted, BytesEvicted                      int64
	ItemsRescued, ItemsSkipped, ItemsLost           int64
	RegionsOpened, RegionsEvicted, RegionsReclaimed int64

	// Limited is 1 while the write limit holds writes back.
	Limited int64
}

// Regions returns how many there are. Stats visits each.
func (t *Tier) Regions() int { return len(t.regions) }

// Region returns a region's sequence, which is 0 while it is free, and the bytes of its items.
func (t *Tier) Region(number int) (sequence uint64, bytes int64) {
	if r := &t.regions[number]; r.filled.Load() != 0 {
		return r.sequence.Load(), r.live.Load()
	}
	return 0, 0
}

// Stats takes no lock.
func (t *Tier) Stats() Stats {
	c := &t.counters
	s := Stats{
		LimitBytes:   int64(len(t.regions)) * int64(t.regionBytes),
		ItemsWritten: c.itemsWritten.Load(), BytesWritten: c.bytesWritten.Load(), WriteErrors: c.writeErrors.Load(),
		ItemsRead: c.itemsRead.Load(), BytesRead: c.bytesRead.Load(), ItemsRestored: c.itemsRestored.Load(),
		ReadsOut: c.readsOut.Load(), ReadsAborted: c.readsAborted.Load(), ReadsRefused: c.readsRefused.Load(),
		ReadMisses: c.readMisses.Load(), ReadErrors: c.readErrors.Load(), BadChecksums: c.badChecksums.Load(),
		ItemsEvicted: c.itemsEvicted.Load(), BytesEvicted: c.bytesEvicted.Load(),
		ItemsRescued: c.itemsRescued.Load(), ItemsSkipped: c.itemsSkipped.Load(), ItemsLost: c.itemsLost.Load(),
		RegionsOpened: c.regionsOpened.Load(), RegionsEvicted: c.regionsEvicted.Load(), RegionsReclaimed: c.regionsReclaimed.Load(),
	}
	if c.limited.Load() {
		s.Limited = 1
	}
	for _, r := range t.readers {
		s.Hits += r.hits.Load()
	}
	for i := range t.regions {
		if r := &t.regions[i]; r.filled.Load() != 0 {
			s.RegionsUsed++
			s.Items += r.items.Load()
			s.Bytes += r.live.Load()
			s.GarbageBytes += r.garbage()
		}
	}
	s.RegionsFree = int64(len(t.regions)) - s.RegionsUsed
	return s
}

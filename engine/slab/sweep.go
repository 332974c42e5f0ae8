package slab

import "github.com/quiver-cache/quiver/engine"

const (
	// A sweep that finds little may cover the cache once in sweepSeconds, or
	// minSweepPages in a second. Pages that yield well cost it nothing.
	sweepSeconds  = 16
	minSweepPages = 512
	// goodYield is the part of a page's chunks, as a divisor, that is worth a visit.
	goodYield = 16
	// skipsPerStep is how many pages without a dead item one step may pass over.
	skipsPerStep = 256
	// A request that needs room sweeps first. It evicts after sweepsBeforeEviction
	// steps that yield little, and is refused after sweepsBeforeRefusal.
	sweepsBeforeEviction, sweepsBeforeRefusal = 8, 64
)

// sweep reclaims dead items that nobody asks for, in rounds over a shard's pages.
type sweep struct {
	// next is where ringOfAll starts. New pages join just behind it.
	next page
	// left is how many pages this round has still to pass.
	left int
	// earliest is no later than the expiry of any item that this round has passed.
	earliest engine.Time
	// credit is how many pages may still be read in the second creditTime.
	credit     int
	creditTime engine.Time
	// fruitless counts the steps that yielded little since room was last asked for.
	fruitless int
}

func (s *shard) noteExpiry(item ref) {
	if expiry := s.header(item).expires(); expiry != engine.Never {
		info := &s.info[item.page()]
		info.earliest = min(info.earliest, expiry)
		s.sweep.earliest = min(s.sweep.earliest, expiry)
	}
}

// sweepPage does a step of the sweep, if one is due and affordable.
func (s *shard) sweepPage() bool {
	w, now := &s.sweep, s.time()
	if w.left == 0 && w.earliest > now && s.flushedItems == 0 {
		return false
	}
	if w.creditTime != now {
		w.credit, w.creditTime = max(s.chunkPages/sweepSeconds, minSweepPages/len(s.liveShards()), 1), now
	}
	return w.credit > 0 && s.sweepRegardless()
}

// sweepRegardless does a step if one is due, whatever it costs.
func (s *shard) sweepRegardless() bool {
	w, now := &s.sweep, s.time()
	if w.left == 0 {
		if w.earliest > now && s.flushedItems == 0 {
			return false
		}
		w.left, w.earliest = s.chunkPages, engine.Sticky
	}
	w.fruitless++
	for range skipsPerStep {
		if w.left == 0 || w.next == 0 {
			w.left = 0
			break
		}
		p := w.next
		info := &s.info[p]
		w.next = info.links[ringOfAll].next
		w.left--
		if info.earliest <= now || s.flushedItems > 0 {
			s.sweepChunks(p)
			break
		}
		w.earliest = min(w.earliest, info.earliest)
	}
	return true
}

func (s *shard) sweepChunks(p page) {
	info := &s.info[p]
	info.earliest = engine.Sticky
	var dead [16]entry
	found, reclaimed := dead[:0], 0
	// The index is read a batch behind, so that its cache misses overlap.
	reclaimFound := func() {
		for _, e := range found {
			s.reclaim(e)
		}
		found, reclaimed = dead[:0], reclaimed+len(found)
	}
	s.chunks(p, func(r ref) bool {
		switch w := *s.word(r); {
		case !w.small() && w.kind() != kindLarge || w.stage() == unlinked:
		case !s.dead(r):
			s.noteExpiry(r)
		default:
			x, tag := s.homeOf(r)
			x.prefetch(tag)
			found = append(found, entry{item: r, tag: tag})
			if len(found) == len(dead) {
				reclaimFound()
			}
		}
		return true
	})
	reclaimFound()
	if reclaimed*goodYield < chunksPerPage[info.class] {
		s.sweep.credit--
	} else {
		s.sweep.fruitless--
	}
}

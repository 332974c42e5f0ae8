package slab

// Maintain gives each of its shards one short step.
func (h *handle) Maintain(part, parts int) (more bool) {
	if h.mergeShards(0) {
		return true
	}
	shards := h.liveShards()
	if part >= len(shards) {
		return false
	}
	// Shards take turns, so that a slice stays short however many there are.
	for range (len(shards) - part + parts - 1) / parts {
		h.maintained += parts
		if h.maintained%parts != part || h.maintained >= len(shards) {
			h.maintained = part
		}
		s := shards[h.maintained].lock()
		more = s.maintain()
		s.unlock()
		if more {
			return true
		}
	}
	return h.pool.trim()
}

func (s *shard) maintain() (worked bool) {
	s.freeAside()
	s.noteLoners()
	switch {
	case len(s.pendingFlushes) > 0:
		s.continueFlush(flushStepsPerSlice)
		return true
	case s.joinCensus():
		return true
	case s.garbage != 0:
		s.collectGarbage(32)
		return true
	case s.sweepPage():
		return true
	case s.pool.overLimit():
		freed := s.findRoom(0, 1, search{})
		if freed {
			s.pool.put(s.takeSpare())
		}
		return freed
	}
	for _, x := range s.indexes() {
		if x.next.Load() != nil || s.wantedPages(x) != x.current.Load().size {
			s.refillFromPool()
			worked = s.resize(x, operationPages) || worked
		}
	}
	return worked || s.trimProbation(pageBytes) || s.shrinkGhosts()
}

func (s *shard) refillFromPool() {
	for len(s.spare) < reservePages && s.addSpare(s.pool.take()) {
	}
}

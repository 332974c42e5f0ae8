package slab

import "math/rand/v2"

const (
	// linkPages is what linking an item may take: a prefix record, and its number.
	linkPages = 2
	// operationPages is the most that an operation takes, unless it asks for
	// more: two leaves, inner nodes, and a copy of the leaf that it trims.
	operationPages = 4
	// reservePages is what makeRoom keeps spare. Those above operationPages feed
	// the index and the eviction tables.
	reservePages = operationPages + 2
	// maxSparePages leaves a margin, so that pages do not go to the pool and back.
	maxSparePages = reservePages + 2

	// stepsPerPage bounds the work of freeing one page. That is enough to evict
	// a page's worth in every class.
	stepsPerPage = 1 << 16
	// A search for a page is hurried after patientSteps steps, or after it has pushed
	// the hands by patientRounds. If all old items are in use, a request would
	// otherwise wait while the whole cache was visited several times.
	patientSteps  = 1 << 14
	patientRounds = maxUses + 1
	// maxRounds is how far one search may push the hands. Two hurried rounds
	// leave nothing in the main part.
	maxRounds = patientRounds + 2
	// recentPerStep is how many items the last resort evicts before it looks again for the oldest.
	recentPerStep = 256
	// shardsAskedToTidy bounds the locks that a refusal takes. A full cache that
	// may not evict refuses nearly every store.
	shardsAskedToTidy = 4
)

// makeRoom sees that the shard has so many spare pages beyond its reserve.
// It may evict, move chunks and let go of
// the lock meanwhile, so call it before looking anything up.
func (s *shard) makeRoom(pages int) bool {
	return s.garbage == 0 && s.hasRoom(0, pages) || s.findRoom(0, pages, search{forRequest: true})
}

func (s *shard) hasRoom(c class, pages int) bool {
	if c != 0 && !s.hasFree(c) {
		pages++
	}
	return len(s.spare) >= reservePages+pages
}

// search is the state of one call of findRoom.
type search struct {
	// forRequest is false if the memory is wanted only to come down to the limit.
	forRequest bool
	// heldBytes is the part of the pinned memory that is the request's own draft.
	heldBytes int64
	// pushed is how far the hands have been pushed for the next page, and steps
	// how many steps it has taken in all shards together.
	pushed int64
	steps  int
}

// gainedPage starts the counts anew. A search that has run out of steps stays
// hurried, or a request that needs many pages would wait as long for each.
func (state *search) gainedPage() {
	state.pushed = 0
	if state.steps < patientSteps {
		state.steps = 0
	}
}

// hurried reports whether the search should evict old items even if they are in use.
func (state *search) hurried() bool {
	return state.steps >= patientSteps || state.pushed >= patientRounds*round
}

func (s *shard) findRoom(c class, pages int, state search) bool {
	s.collectGarbage(2) // An operation makes less garbage than this, so none builds up.
	s.sweep.fruitless = 0
	for range (reservePages + pages + 1) * stepsPerPage {
		if s.hasRoom(c, pages) {
			return true
		}
		spare := len(s.spare)
		if !s.addSpare(s.pool.take()) && !s.tidy() && !s.evictFairly(&state) && !s.tryHarder(&state) {
			break
		}
		state.steps++
		if len(s.spare) > spare {
			state.gainedPage()
		}
	}
	return s.hasRoom(c, pages)
}

func (s *shard) addSpare(p page) bool {
	if p != 0 {
		s.spare = append(s.spare, p)
	}
	return p != 0
}

// tidy does one step towards free memory that costs no live item, or reports that none is left.
func (s *shard) tidy() bool {
	switch {
	case s.asideClass != 0:
		s.freeAside()
		return true
	case s.garbage != 0:
		s.collectGarbage(4)
		return true
	case s.sweep.fruitless < sweepsBeforeEviction && s.sweepPage():
		return true
	case s.looseClasses.first() != 0 && s.compact(false):
		return true
	default:
		return s.pool.overLimit() && s.shrinkTables()
	}
}

// tidyThoroughly is tidy without regard to cost.
func (s *shard) tidyThoroughly() bool {
	return s.tidy() || s.compact(true) || s.sweep.fruitless < sweepsBeforeRefusal && s.sweepRegardless()
}

// shrinkTables does one step of fitting the tables to fewer items. After a limit
// has been lowered they alone may be above it. An index may use up the reserve,
// since it soon gives back twice what it takes.
func (s *shard) shrinkTables() bool {
	for _, x := range s.indexes() {
		if s.shrinking(x) && s.resize(x, 0) {
			return true
		}
	}
	return s.trimProbation(0) || s.shrinkGhosts()
}

// evictFairly evicts what is due. After each page's worth it first looks for
// another shard that is more overdue, so a large value does not drain its own.
func (s *shard) evictFairly(state *search) bool {
	if s.config.NoEviction {
		return false
	}
	if s.freedBytes < pageBytes && s.evictDue(state.hurried()) {
		return true
	}
	if other := s.moreOverdue(); other != nil && s.takeFrom(other, (*shard).giveDue, state) {
		return true
	}
	s.freedBytes = 0
	return s.evictDue(state.hurried())
}

// tryHarder does one step when nothing is due in this shard or the few that it was
// compared with. It tries the least harmful source of memory first.
func (s *shard) tryHarder(state *search) bool {
	if s.config.NoEviction {
		return s.tidyEverywhere(state)
	}
	pushing := state.pushed < maxRounds*round
	if position := s.hand.position.Load(); pushing && position != never && state.pushed < push {
		// One push of the shard's own hand is mostly enough, and avoids the survey of all shards.
		s.pushTarget(position)
		state.pushed += push
		return true
	}
	found := s.survey()
	switch {
	case found.overdue != nil:
		s.takeFrom(found.overdue, (*shard).giveDue, state)
		return true
	case pushing && found.slowestHand != never:
		s.pushTarget(found.slowestHand)
		state.pushed += push
		return true
	case s.tidyEverywhere(state):
		return true
	case found.oldest == nil:
		return false
	case state.forRequest && s.addSpare(s.pool.overdraw()):
		return true
	case state.forRequest && s.pinnedBytes()-state.heldBytes > s.limits.Load().MemoryBytes/4:
		return false // The memory will come back when its readers and writers end.
	case !state.forRequest && !s.pool.overdrawn():
		return false
	}
	s.takeFrom(found.oldest, (*shard).giveRecent, state)
	return true
}

func (s *shard) tidyEverywhere(state *search) bool {
	if s.tidyThoroughly() {
		return true
	}
	shards := s.liveShards()
	first := rand.IntN(len(shards))
	for i := range min(len(shards), shardsAskedToTidy) {
		if other := shards[(first+i)%len(shards)]; other != s && s.takeFrom(other, (*shard).giveUnused, state) {
			return true
		}
	}
	return false
}

// takeFrom has a shard work towards a spare page, and takes the page if there is
// one. It holds one lock at a time.
func (s *shard) takeFrom(other *shard, give func(s *shard, hurried bool) (steps int), state *search) bool {
	if other == s {
		state.steps += give(s, state.hurried())
		return s.hasRoom(0, 1)
	}
	s.searchesAway++
	s.mu.Unlock()
	other = other.lock()
	other.sweep.fruitless = 0
	state.steps += give(other, state.hurried())
	var p page
	if other.hasRoom(0, 1) {
		p = other.takeSpare()
	}
	other.unlock()
	s.mu.Lock()
	s.searchesAway--
	return s.addSpare(p)
}

// untilSpare repeats a step until the shard has a page to give, or the step fails.
func (s *shard) untilSpare(step func() bool) (steps int) {
	for steps < patientSteps && !s.hasRoom(0, 1) && step() {
		steps++
	}
	return steps
}

func (s *shard) giveUnused(bool) (steps int) { return s.untilSpare(s.tidyThoroughly) }

func (s *shard) giveDue(hurried bool) (steps int) {
	// A shard that has a page to spare still does a step, or it would stay overdue.
	step := func() bool { return s.tidy() || s.evictDue(hurried) }
	step()
	steps = s.untilSpare(step)
	s.noteGarbage()
	return steps
}

func (s *shard) giveRecent(bool) (steps int) {
	q := &s.probation
	oldest, left := q.oldest, recentPerStep
	step := func() bool {
		if q.count == 0 || q.oldest != oldest || left == 0 {
			return false
		}
		if !s.tidy() {
			s.evictRecent()
			left--
		}
		return true
	}
	step()
	return s.untilSpare(step)
}

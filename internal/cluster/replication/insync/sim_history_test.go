package insync

// history is what the clients have been told. Writes are numbered as they are executed.
type history struct {
	writes int
	// acked is each key's latest write that a client has heard of, and deleted says that it was a delete.
	acked   [simKeys]int
	deleted [simKeys]bool
	acks    int
	// mayLack is the write up to which a key may be absent: it has been deleted or
	// evicted since, or the group has rightly started empty.
	mayLack [simKeys]int

	// epochs numbers the terms of all histories, and ackedEpoch is the latest to have acknowledged.
	epochs     map[[2]uint64]int
	ackedEpoch int
	// emptiedEpoch is the latest that started empty.
	emptiedEpoch int

	highestCAS, casOfEarlierTerms uint64
	casEpoch                      int
	// wiped lasts from a loss of ZooKeeper's data until it has a state again.
	wiped bool
}

// reply is a master's answer, which waits until the log is committed up to offset.
type reply struct {
	key, write int
	deleted    bool
	offset     uint64
	// ackedEpoch is the history's when the command was executed.
	ackedEpoch int
}

func (p *process) serveClients() {
	w := p.host.world
	if !p.leased() {
		return
	}
	for key := range p.cache {
		w.checkKey(p, key, "answers reads")
	}
	if p.status.Writable && !w.idle && !w.oneIn(3) {
		p.write()
		p.release()
	}
}

// write sets or deletes a key. As in the engine, the delete of a key that is absent logs nothing.
func (p *process) write() {
	w := p.host.world
	w.writes++
	r := reply{key: w.rand.IntN(simKeys), write: w.writes, deleted: w.oneIn(3), ackedEpoch: w.ackedEpoch}
	if r.deleted || p.epoch < w.emptiedEpoch {
		w.mayLack[r.key] = w.writes
	}
	if !r.deleted {
		p.apply(entry{r.key, r.write, p.cas + casStep})
		w.checkCAS(p)
	} else if p.cache[r.key] != 0 {
		p.apply(entry{key: r.key})
	}
	r.offset = p.head
	p.waiting = append(p.waiting, r)
	p.ship()
}

// release sends the replies that need wait no longer.
func (p *process) release() {
	w := p.host.world
	for len(p.waiting) > 0 && p.waiting[0].offset <= p.status.Commit {
		r := p.waiting[0]
		p.waiting = p.waiting[:copy(p.waiting, p.waiting[1:])]
		if r.ackedEpoch > p.epoch {
			w.fail("two masters: %s acknowledges a write that it took after its successor had acknowledged one", p.host.addr)
		}
		w.acks++
		w.ackedEpoch = max(w.ackedEpoch, p.epoch)
		if r.write > w.acked[r.key] {
			w.acked[r.key], w.deleted[r.key] = r.write, r.deleted
		}
		w.checkMembers(r.key)
	}
}

// checkKey fails if a member lacks the last acknowledged write of a key.
func (w *world) checkKey(p *process, key int, claim string) {
	switch value := p.cache[key]; {
	case value != 0 && value < w.acked[key]:
		w.fail("stale value: %s %s, and has write %d of key %d after write %d was acknowledged", p.host.addr, claim, value, key, w.acked[key])
	case value == 0 && w.acked[key] > w.mayLack[key]:
		w.fail("lost write: %s %s, and lacks the acknowledged write %d of key %d", p.host.addr, claim, w.acked[key], key)
	}
}

// checkMembers looks at all that could answer a read now, paused or not, and at all that could be elected.
func (w *world) checkMembers(key int) {
	for _, h := range w.hosts {
		switch p := h.process; {
		case p == nil:
		case p.leased():
			w.checkKey(p, key, "holds a lease")
		case w.zk.state != nil && w.zk.state.Has(p.id) && !p.lossy && p.lost == [simKeys]bool{} && w.zk.state.History == p.state.History:
			w.checkKey(p, key, "is in the in-sync set")
		}
	}
}

// checkState follows each write to ZooKeeper.
func (w *world) checkState(before, next *State) {
	term := [2]uint64{next.History, next.Term}
	if w.epochs == nil {
		w.epochs = map[[2]uint64]int{}
	}
	if w.epochs[term] == 0 {
		w.epochs[term] = len(w.epochs) + 1
		if before == nil || before.History != next.History {
			w.emptiedEpoch = w.epochs[term]
			for key := range w.mayLack {
				w.mayLack[key] = w.writes
			}
		}
	}
	w.wiped = false
	for _, h := range w.hosts {
		if p := h.process; p != nil && p.leased() && !next.Has(p.id) {
			w.fail("%s is removed from the in-sync set while it holds a lease", h.addr)
		}
	}
	for key := range simKeys {
		w.checkMembers(key)
	}
}

// checkEmptyStart fails if a member gives up on a copy whose holder it could see in ZooKeeper.
func (w *world) checkEmptyStart(p *process) {
	if w.wiped || w.zk.version() != p.state.Version {
		return
	}
	for _, h := range w.hosts {
		if other := h.process; other != nil && p.state.Has(other.id) && h.listed && h.listedAt < p.readAt {
			w.fail("lost writes: %s starts the group empty while %s is in sync and listed", p.host.addr, h.addr)
		}
	}
}

func (w *world) checkCAS(p *process) {
	if p.epoch > w.casEpoch {
		w.casEpoch, w.casOfEarlierTerms = p.epoch, w.highestCAS
	}
	if p.epoch == w.casEpoch && p.cas <= w.casOfEarlierTerms {
		w.fail("%s picks a CAS value that an earlier master may have picked", p.host.addr)
	}
	w.highestCAS = max(w.highestCAS, p.cas)
}

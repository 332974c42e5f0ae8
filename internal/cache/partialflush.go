package cache

import "github.com/quiver-cache/quiver/engine"

// maxTrackedBytes bounds the keys and prefixes that an inflow remembers. Each counts with trackedOverhead.
const maxTrackedBytes, trackedOverhead = 16 << 20, 64

// partialFlushes applies a source's flushes to the keys that arrive from it. The engine
// can flush a prefix only as a whole, which would take this node's own keys too.
//
// So the first flush of a prefix needs a sweep of the cache. That runs in steps between the
// records, for any number of prefixes at once, and spares the keys that have come since.
// Those are remembered, so a later flush of the same prefix just deletes them.
type partialFlushes struct {
	engine  engine.Engine
	arrives func(key []byte) bool
	sweeper sweeper

	// all is nil until everything is flushed.
	all      *flushed
	prefixes map[string]*flushed
	bytes    int

	// current are the flushes that the sweep under way will complete. Those in next came after it began.
	current, next []*flushed
	sweeps        int
}

// flushed is a prefix that has been flushed, or all keys.
type flushed struct {
	prefix string
	// since has the keys that have come since the latest flush.
	since map[string]struct{}
	// swept says that no other key is left.
	swept bool
}

func newPartialFlushes(store engine.Engine, handle engine.Handle, arrives func(key []byte) bool) *partialFlushes {
	return &partialFlushes{engine: store, arrives: arrives, sweeper: sweeper{handle: handle}, prefixes: map[string]*flushed{}}
}

func (p *partialFlushes) flushAll() { p.all = p.flush(p.all, nil) }

func (p *partialFlushes) flushPrefix(prefix []byte) {
	f := p.flush(p.prefixes[string(prefix)], prefix)
	p.prefixes[f.prefix] = f
}

func (p *partialFlushes) flush(f *flushed, prefix []byte) *flushed {
	if f == nil {
		f = &flushed{prefix: string(prefix)}
		p.next, p.bytes = append(p.next, f), p.bytes+len(prefix)+2*trackedOverhead
	}
	for key := range f.since {
		p.sweeper.remove([]byte(key))
		p.bytes -= len(key) + trackedOverhead
	}
	f.since = nil
	return f
}

// kills reports whether the cache may hold the key from before the flush.
func (f *flushed) kills(key []byte) bool {
	if f == nil || f.swept {
		return false
	}
	_, spared := f.since[string(key)]
	return !spared
}

// receive must see the key of each record before that is applied.
func (p *partialFlushes) receive(key []byte) {
	if p.bytes == 0 {
		return
	}
	for _, f := range [...]*flushed{p.all, p.prefixes[string(engine.PrefixOf(key))]} {
		if f == nil {
			continue
		}
		if _, known := f.since[string(key)]; known {
			continue
		}
		if !f.swept {
			p.sweeper.remove(key)
		}
		if f.since == nil {
			f.since = map[string]struct{}{}
		}
		f.since[string(key)], p.bytes = struct{}{}, p.bytes+len(key)+trackedOverhead
	}
}

func (p *partialFlushes) sweeping() bool { return len(p.current)+len(p.next) > 0 }

// step does a little of a sweep. It never fails.
func (p *partialFlushes) step() error {
	if len(p.current) == 0 {
		p.begin()
	}
	if len(p.current) > 0 && p.sweeper.step(p.doomed) {
		for _, f := range p.current {
			f.swept = true
		}
		p.current = nil
		p.sweeps++
	}
	return nil
}

// begin leaves out the prefixes that have no items. That is common, for the flush has been sent to this node too.
func (p *partialFlushes) begin() {
	for _, f := range p.next {
		found := f == p.all
		if !found {
			_, found = p.engine.Prefix([]byte(f.prefix))
		}
		f.swept = !found
		if found {
			p.current = append(p.current, f)
		}
	}
	p.next, p.sweeper.cursor = nil, 0
}

func (p *partialFlushes) doomed(key []byte) bool {
	return (p.all.kills(key) || p.prefixes[string(engine.PrefixOf(key))].kills(key)) && p.arrives(key)
}

// hurry makes one sweep do for all flushes, where otherwise a second would follow.
func (p *partialFlushes) hurry() {
	if len(p.next) > 0 {
		p.current, p.next = nil, append(p.next, p.current...)
	}
}

// full says that it is time to finish sweeping, and to forget.
func (p *partialFlushes) full() bool { return p.bytes > maxTrackedBytes }

func (p *partialFlushes) forget() {
	if !p.sweeping() {
		p.all, p.prefixes, p.bytes = nil, map[string]*flushed{}, 0
	}
}

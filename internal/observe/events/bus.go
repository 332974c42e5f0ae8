// Package events is the lossy bus of what requests do.
//
// While nobody listens, a request pays for one load of a word that nobody
// writes. A subscriber has two buffers of a fixed size: publishers write lines
// into one while it reads the other. When that is full, lines are dropped and
// counted, so a slow subscriber delays no request.
package events

import (
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/cpu"
)

// Kinds is a set of kinds of event.
type Kinds uint32

// The kinds that are published as lines.
const (
	Fetches Kinds = 1 << iota
	Mutations
	Evictions
	Deletions
	Connections
	Commands

	// The kinds that are only switched on and off here, and tallied by their owners.
	PrefixUse
	LongQueries
)

// maxWatchers bounds the subscribers to anything but Commands.
const maxWatchers = 20

// Bus joins publishers to subscribers. Its zero value is ready, and it is safe
// for concurrent use.
type Bus struct {
	_           cpu.CacheLinePad
	wanted      atomic.Uint32
	subscribers atomic.Pointer[[]*Subscription]
	_           cpu.CacheLinePad

	serial, sent, skipped atomic.Int64

	mu       sync.Mutex // Guards the rest, and changes of the first two.
	switched Kinds
	watchers int64
}

// Stats describe the watchers: all subscribers but those to Commands.
type Stats struct{ Watchers, Sent, Skipped int64 }

// Stats returns the current figures.
func (b *Bus) Stats() Stats {
	b.mu.Lock()
	defer b.mu.Unlock()
	return Stats{Watchers: b.watchers, Sent: b.sent.Load(), Skipped: b.skipped.Load()}
}

// Wanted returns the kinds that anybody listens to.
func (b *Bus) Wanted() Kinds { return Kinds(b.wanted.Load()) }

// Wants reports whether anybody listens to one of the kinds.
func (b *Bus) Wants(kinds Kinds) bool { return b.Wanted()&kinds != 0 }

// Switch turns kinds that have no subscriber on or off.
func (b *Bus) Switch(kinds Kinds, on bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.switched &^= kinds
	if on {
		b.switched |= kinds
	}
	b.install(b.list())
}

func (b *Bus) list() []*Subscription {
	if list := b.subscribers.Load(); list != nil {
		return *list
	}
	return nil
}

func (b *Bus) install(list []*Subscription) {
	wanted := b.switched
	b.watchers = 0
	for _, s := range list {
		wanted |= s.kinds
		if s.watching() {
			b.watchers++
		}
	}
	b.subscribers.Store(&list)
	b.wanted.Store(uint32(wanted))
}

// Subscribe starts collecting lines, up to bufferBytes between two calls of Take.
// Wake is called, on a publisher's goroutine, when there is something new to
// take; it must not block. The result is nil if there are too many watchers.
func (b *Bus) Subscribe(kinds Kinds, bufferBytes int, wake func()) *Subscription {
	b.mu.Lock()
	defer b.mu.Unlock()
	s := &Subscription{bus: b, kinds: kinds, wake: wake}
	if s.watching() && b.watchers == maxWatchers {
		return nil
	}
	s.filling, s.taken = make([]byte, 0, bufferBytes), make([]byte, 0, bufferBytes)
	b.install(append(slices.Clone(b.list()), s))
	return s
}

// Publish offers an event to the subscribers of its kind, and keeps nothing of it.
func (b *Bus) Publish(e *Event) {
	serial := b.serial.Add(1)
	for _, s := range b.list() {
		if s.kinds&e.Kind != 0 && s.offer(e, serial) {
			s.wake()
		}
	}
}

// Subscription is one reader's view of a bus.
type Subscription struct {
	bus   *Bus
	kinds Kinds
	wake  func()
	taken []byte

	mu             sync.Mutex // Guards the rest. It is held to write one line, or to swap.
	filling        []byte
	lines, skipped int64
}

func (s *Subscription) watching() bool { return s.kinds != Commands }

// offer reports whether the event is the first since the last Take. After one
// line is dropped so are all until then, which puts the gap in one known place.
func (s *Subscription) offer(e *Event, serial int64) (first bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	first = s.lines+s.skipped == 0
	if s.skipped > 0 || len(s.filling)+e.maxLineBytes() > cap(s.filling) {
		s.skipped++
		if s.watching() {
			s.bus.skipped.Add(1)
		}
	} else {
		s.filling = e.appendLine(s.filling, serial)
		s.lines++
	}
	return first
}

// Take returns the whole lines that have come since the last call, and how many
// were dropped after them. The text is valid until the next call.
func (s *Subscription) Take() (text []byte, skipped int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.filling, s.taken = s.taken[:0], s.filling
	if s.watching() {
		s.bus.sent.Add(s.lines)
	}
	skipped, s.lines, s.skipped = s.skipped, 0, 0
	return s.taken, skipped
}

// Close ends the subscription. A Publish that is under way may still wake it.
func (s *Subscription) Close() {
	b := s.bus
	b.mu.Lock()
	defer b.mu.Unlock()
	b.install(slices.DeleteFunc(slices.Clone(b.list()), func(other *Subscription) bool { return other == s }))
}

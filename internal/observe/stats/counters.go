// Package stats counts what the workers do.
//
// Each worker writes a Counters of its own, so counting takes no lock and shares
// no cache line. Readers add the workers' figures up.
package stats

import (
	"sync/atomic"

	"github.com/quiver-cache/quiver/engine"
)

// Counter names one figure that only grows.
type Counter uint8

// MaxCounters is the number of values that a Counter can have.
const MaxCounters = 256

// Definition is a counter's name in "stats", and what it counts.
type Definition struct {
	Name, Help string
}

var definitions []Definition

// define adds a counter to the table. Only variable initialisers call it.
func define(name, help string) Counter {
	if len(definitions) == MaxCounters {
		panic("stats: too many counters")
	}
	definitions = append(definitions, Definition{name, help})
	return Counter(len(definitions) - 1)
}

// Definitions returns the table of counters, indexed by Counter.
func Definitions() []Definition { return definitions }

// ClassCounter names one figure that is kept by size class.
type ClassCounter uint8

// The figures of "stats slabs" that count commands, and their number.
const (
	ClassGetHits ClassCounter = iota
	ClassSets
	ClassDeleteHits
	ClassIncrHits
	ClassDecrHits
	ClassCASHits
	ClassCASBadValues
	ClassTouchHits
	ClassCounters
)

// Counters are one worker's figures. Only that worker adds to them.
//
// An aligned word is written whole, so the single writer needs no atomic
// instruction, which would cost more than the rest of the count. The race
// detector cannot know that, hence the directives.
type Counters struct {
	values  [MaxCounters]uint64
	classes [engine.Classes][ClassCounters]uint64
}

// Add adds n to a counter.
//
//go:norace
func (c *Counters) Add(counter Counter, n int) { c.values[counter] += uint64(n) }

// Inc adds one to a counter.
//
//go:norace
func (c *Counters) Inc(counter Counter) { c.values[counter]++ }

// IncClass adds one to a figure of a size class.
//
//go:norace
func (c *Counters) IncClass(class uint8, counter ClassCounter) {
	c.classes[class%engine.Classes][counter]++
}

// Load reads a counter, from any goroutine.
func (c *Counters) Load(counter Counter) uint64 { return atomic.LoadUint64(&c.values[counter]) }

// LoadClass reads a figure of a size class, from any goroutine.
func (c *Counters) LoadClass(class uint8, counter ClassCounter) uint64 {
	return atomic.LoadUint64(&c.classes[class][counter])
}
